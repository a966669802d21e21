//! The bounds on what a peer can make this side hold.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

/// The engine's limits. Start from the defaults and set what you need.
///
/// ```
/// let limits = tieline_jsonrpc::Limits::default().message_bytes(1 << 20);
/// assert_eq!(limits.running_requests, 1024);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Limits {
    /// The longest message, in either direction. Default: 32 MiB.
    pub message_bytes: usize,
    /// Requests running on one connection, and members of a batch. Default: 1,024.
    pub running_requests: usize,
    /// Bytes queued on one connection, each way, beyond which one more message
    /// fits. Default: 4 MiB.
    pub queued_bytes: usize,
    /// Bytes held by the running requests of one [`Endpoint`](crate::Endpoint)
    /// and its clones. Default: 256 MiB.
    pub running_bytes: usize,
    /// How long a call may go without progress. Default: 60 s.
    pub call_timeout: Option<Duration>,
    /// How long requests may still run after the input has ended. Default: 30 s.
    pub closing_grace: Duration,
    /// How long a full connection may keep its own calls waiting, before the
    /// ones that hold it up fail as overloaded. Default: 5 s.
    pub stall_grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 32 * MIB,
            running_requests: 1024,
            queued_bytes: 4 * MIB,
            running_bytes: 256 * MIB,
            call_timeout: Some(Duration::from_secs(60)),
            closing_grace: Duration::from_secs(30),
            stall_grace: Duration::from_secs(5),
        }
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty),*) => {
        impl Limits {$(
            #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
            pub const fn $field(self, $field: $type) -> Self {
                Self { $field, ..self }
            }
        )*}
    };
}

setters!(
    message_bytes: usize,
    running_requests: usize,
    queued_bytes: usize,
    running_bytes: usize,
    call_timeout: Option<Duration>,
    closing_grace: Duration,
    stall_grace: Duration
);
