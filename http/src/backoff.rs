use std::time::Duration;

/// Delays between attempts, which double up to a ceiling.
///
/// Each delay is drawn from the upper half of its step, so that clients which failed together
/// do not return together. The default starts at 250 ms, stops growing at 30 s and gives up
/// after 10 delays.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    attempts: u32,
    used: u32,
}

impl Backoff {
    /// Starts at `first` and grows to `max`, for 10 attempts.
    pub fn new(first: Duration, max: Duration) -> Self {
        Self {
            first,
            max,
            attempts: 10,
            used: 0,
        }
    }

    /// Sets how many delays are given before giving up.
    #[must_use]
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = attempts;
        self
    }

    /// How long to wait before the next attempt, or `None` when it is time to give up.
    pub fn next_delay(&mut self) -> Option<Duration> {
        if self.used >= self.attempts {
            return None;
        }
        let step = self
            .first
            .saturating_mul(2u32.saturating_pow(self.used))
            .min(self.max);
        self.used += 1;
        Some(step - (step / 2).mul_f64(fastrand::f64()))
    }

    /// Starts over. Call it on real progress, not on a connection that merely opened.
    pub fn reset(&mut self) {
        self.used = 0;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(30))
    }
}
