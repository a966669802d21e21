//! Streams of notifications, bounded by their connection.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use futures_util::{Stream, StreamExt};

use crate::link::Link;
use crate::unwind::lock;
use crate::{Error, Result};

/// What a connection needs of a feed, whatever its items.
pub(crate) trait Holder: Send + Sync {
    fn bytes(&self) -> usize;
    fn last_progress(&self) -> Option<Instant>;
    /// Ends the feed after the items that it holds.
    fn end(&self);
    /// Drops the items, and ends the feed with `reason`.
    fn overflow(&self, reason: Error);
}

struct Channel<T> {
    link: Arc<Link>,
    state: Mutex<State<T>>,
}

struct State<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    last_progress: Option<Instant>,
    reader: Option<Waker>,
    has_ended: bool,
    error: Option<Error>,
}

pub(crate) fn new<T: Send + 'static>(link: &Arc<Link>) -> (Feeder<T>, Feed<T>) {
    let (items, bytes, last_progress, reader, has_ended, error) = Default::default();
    let state = Mutex::new(State {
        items,
        bytes,
        last_progress,
        reader,
        has_ended,
        error,
    });
    let channel = Arc::new(Channel {
        link: link.clone(),
        state,
    });
    let feeder = Feeder(Arc::new(Writing(channel.clone())));
    let key = lock(&link.feeds).insert(feeder.holder());
    if link.input_ended().is_cancelled() {
        channel.stop(None);
    }
    (feeder, Feed { channel, key })
}

impl<T> Channel<T> {
    /// Ends the feed. With an error, its items are dropped too.
    fn stop(&self, error: Option<Error>) {
        let mut state = lock(&self.state);
        state.has_ended = true;
        let dropped = error.map(|error| {
            state.error = Some(error);
            (
                std::mem::take(&mut state.items),
                std::mem::take(&mut state.bytes),
            )
        });
        let reader = state.reader.take();
        drop(state);
        dropped
            .into_iter()
            .for_each(|(_, bytes)| self.link.release(bytes));
        reader.into_iter().for_each(Waker::wake);
    }
}

impl<T: Send> Holder for Channel<T> {
    fn bytes(&self) -> usize {
        lock(&self.state).bytes
    }

    fn last_progress(&self) -> Option<Instant> {
        let state = lock(&self.state);
        // While items are unread, it is not the peer that is slow.
        if state.bytes > 0 {
            Some(self.link.runtime.now())
        } else {
            state.last_progress
        }
    }

    fn end(&self) {
        self.stop(None);
    }

    fn overflow(&self, reason: Error) {
        self.stop(Some(reason));
    }
}

/// Fills a [`Feed`], from [`Service::call`](crate::Service::call). The feed
/// ends when the last clone is dropped.
pub struct Feeder<T>(Arc<Writing<T>>);

struct Writing<T>(Arc<Channel<T>>);

impl<T> Drop for Writing<T> {
    fn drop(&mut self) {
        self.0.stop(None);
    }
}

impl<T: Send + 'static> Feeder<T> {
    /// Adds an item that counts for `size` bytes, as a rule
    /// [`Context::size`](crate::Context::size). It never waits: the connection
    /// stops reading instead. Gives `false` if nobody will read the item.
    pub fn push(&self, item: T, size: usize) -> bool {
        let channel = &self.0.0;
        let size = size.max(size_of::<T>()).max(1);
        let mut state = lock(&channel.state);
        if state.has_ended {
            return false;
        }
        channel.link.hold(size);
        state.bytes += size;
        state.items.push_back((item, size));
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
        true
    }

    /// Whether the feed takes no more items.
    pub fn has_ended(&self) -> bool {
        lock(&self.0.0.state).has_ended
    }

    /// Ends the feed after the items that it holds.
    pub fn end(&self) {
        self.0.0.stop(None);
    }

    pub(crate) fn holder(&self) -> Weak<dyn Holder> {
        Arc::<Channel<T>>::downgrade(&self.0.0)
    }
}

impl<T> Clone for Feeder<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Feeder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feeder").finish_non_exhaustive()
    }
}

/// A stream of what the peer sends for one call or one session.
///
/// A reader that falls behind slows the peer. One that thereby keeps another
/// call from its reply for the [stall grace](field@crate::Limits::stall_grace) loses
/// the unread items and gets an overloaded error. Dropping the feed discards
/// its items, and those still to come.
pub struct Feed<T> {
    channel: Arc<Channel<T>>,
    key: usize,
}

impl<T> Feed<T> {
    /// The next item, or `None` at the end.
    pub async fn next(&mut self) -> Option<Result<T>> {
        StreamExt::next(self).await
    }

    /// The next item, if one is waiting.
    pub fn try_next(&mut self) -> Option<Result<T>> {
        match self.poll_item(None) {
            Poll::Ready(item) => item,
            Poll::Pending => None,
        }
    }

    fn poll_item(&self, reader: Option<&Waker>) -> Poll<Option<Result<T>>> {
        let mut state = lock(&self.channel.state);
        if let Some((item, size)) = state.items.pop_front() {
            state.bytes -= size;
            if state.bytes == 0 {
                state.last_progress = Some(self.channel.link.runtime.now());
            }
            drop(state);
            self.channel.link.release(size);
            return Poll::Ready(Some(Ok(item)));
        }
        if state.has_ended {
            return Poll::Ready(state.error.take().map(Err));
        }
        state.reader = reader.cloned();
        Poll::Pending
    }
}

impl<T> Stream for Feed<T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.poll_item(Some(cx.waker()))
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        lock(&self.channel.link.feeds).try_remove(self.key);
        self.channel.stop(Some(Error::cancelled()));
    }
}

impl<T> fmt::Debug for Feed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}
