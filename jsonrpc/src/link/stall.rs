//! The way out when a connection is full and only breaking a bound would help.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Context;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Link;

/// Times how long a driver that has stopped reading sees nothing move.
#[derive(Default)]
pub(super) struct Stall(Option<(usize, BoxFuture<'static, ()>)>);

impl Stall {
    /// The driver is reading. A jam ends once half the room is free again.
    pub(super) fn clear(&mut self, link: &Link, backlog: usize) {
        self.0 = None;
        if link.is_jammed() && level(link, backlog) <= link.config.limits.queued_bytes / 2 {
            link.is_jammed.store(false, Ordering::Relaxed);
            link.outbox.set_jammed(false);
        }
    }

    /// The driver has stopped reading, and holds `backlog` bytes of requests.
    pub(super) fn poll(&mut self, link: &Link, backlog: usize, cx: &mut Context<'_>) {
        let level = level(link, backlog);
        loop {
            let timer = || (level, link.runtime.sleep(link.config.limits.stall_grace));
            let (level_before, sleep) = self.0.get_or_insert_with(timer);
            if sleep.poll_unpin(cx).is_pending() {
                return;
            }
            if *level_before == level {
                link.relieve();
            }
            self.0 = None;
        }
    }
}

fn level(link: &Link, backlog: usize) -> usize {
    backlog + link.held_bytes() + link.outbox.refusal_bytes()
}

impl Link {
    /// While jammed, requests are refused, and calls and waiting sends fail.
    pub(super) fn is_jammed(&self) -> bool {
        self.is_jammed.load(Ordering::Relaxed)
    }

    fn relieve(&self) {
        let reason = self.config.queue_full();
        let feeds = self.holders();
        let in_feeds: usize = feeds.iter().map(|feed| feed.bytes()).sum();
        if in_feeds > self.config.limits.queued_bytes / 2 {
            // A slow reader is no fault, unless it keeps another call from its reply.
            let fullest = feeds.iter().max_by_key(|feed| feed.bytes());
            if let Some(fullest) = fullest.filter(|_| self.has_starved_call()) {
                fullest.overflow(reason.clone());
                self.abandon_calls(&reason, |feed| {
                    feed.is_some_and(|feed| Arc::ptr_eq(&feed, fullest))
                });
            }
        } else if self.awaits_response()
            // A side that only ever answers can wait for its peer for good.
            || self.outbox.is_full() && (self.has_called() || self.is_notifying())
        {
            self.is_jammed.store(true, Ordering::Relaxed);
            self.abandon_calls(&reason, |_| true);
            self.outbox.set_jammed(true);
            self.outbox.signal();
        }
    }
}
