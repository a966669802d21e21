//! Reading a session's updates up to the end of a turn or of a replay.

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use tieline_jsonrpc::{CallOptions, Error, Result};

use super::link::{Attached, Open};
use super::route::Item;
use super::{Client, Handle, Session};
use crate::edge::{self, method};
use crate::types::{Event, Prompt, Setup, StopReason, Version};
use crate::{Transcript, lock};

pub(super) struct Reading {
    /// Sends the request, or finds out why the feed has ended.
    step: Option<BoxFuture<'static, Result<Arc<Attached>>>>,
    attached: Option<Arc<Attached>>,
    outcome: Option<Result<StopReason>>,
}

impl Reading {
    pub(super) fn of(attached: Arc<Attached>) -> Self {
        Self {
            step: None,
            attached: Some(attached),
            outcome: None,
        }
    }

    /// Unless it has to wait, the request leaves now.
    fn after(sending: impl Future<Output = Result<Arc<Attached>>> + Send + 'static) -> Self {
        let mut step = sending.boxed();
        match step.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(attached)) => return Self::of(attached),
            Poll::Ready(failed) => step = std::future::ready(failed).boxed(),
            Poll::Pending => {}
        }
        Self {
            step: Some(step),
            attached: None,
            outcome: None,
        }
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        while self.outcome.is_none() {
            if let Some(step) = &mut self.step {
                let stepped = ready!(step.poll_unpin(cx));
                self.step = None;
                match stepped {
                    Ok(attached) => self.attached = Some(attached),
                    Err(error) => return self.end(Err(error)),
                }
            }
            let Some(attached) = &self.attached else {
                break;
            };
            let item = ready!(lock(&attached.feed).poll_next_unpin(cx));
            match item {
                Some(Ok(Item::Event(event))) => return Poll::Ready(Some(Ok(event))),
                Some(Ok(Item::End(outcome))) => return self.end(outcome),
                Some(Err(error)) => return self.end(Err(error)),
                None => {
                    let peer = attached.link.peer.clone();
                    self.step = Some(Box::pin(async move {
                        Err(match peer.is_closed() {
                            true => peer.closed().await,
                            false => Error::closed("the session was closed, or opened again"),
                        })
                    }));
                }
            }
        }
        Poll::Ready(None)
    }

    /// A failure is an item too, so that a loop over the updates cannot miss it.
    fn end(&mut self, outcome: Result<StopReason>) -> Poll<Option<Result<Event>>> {
        Poll::Ready(self.outcome.insert(outcome).clone().err().map(Err))
    }

    pub(super) fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Result<StopReason>> {
        while ready!(self.poll_event(cx)).is_some() {}
        Poll::Ready(
            self.outcome
                .clone()
                .unwrap_or_else(|| Err(Error::cancelled())),
        )
    }
}

/// The agent's work on one prompt: a stream of updates, and then a future of how it ended.
///
/// Awaiting it discards the updates that were not read. Dropping it cancels the turn.
/// It has all the methods of the session's [`Handle`].
#[must_use = "dropping a turn cancels it"]
pub struct Turn<'a> {
    handle: &'a Handle,
    reading: Reading,
}

impl<'a> Turn<'a> {
    pub(super) fn new(handle: &'a Handle, mut prompt: Prompt) -> Self {
        let session = handle.clone();
        let reading = Reading::after(async move {
            let attached = session.attached().await?;
            let (link, route) = (&attached.link, attached.route.clone());
            if let Some(capability) =
                edge::missing_for(&prompt.content, &link.can().prompt_capabilities)
            {
                return Err(Error::unsupported(capability));
            }
            prompt.session_id = session.id().to_owned();
            prompt
                .idempotency_key
                .take_if(|_| link.version() == Version::V1);
            while let Err(earlier) = route.begin(prompt.idempotency_key.is_some()) {
                earlier.await;
            }
            if !route.feeder.has_ended() {
                let options = CallOptions::new().timeout(None).feed(&route.feeder);
                link.call_hooked(method::PROMPT, prompt, options, move |it| {
                    route.answered(it)
                });
            } else {
                route.end();
            }
            Ok(attached)
        });
        Self { handle, reading }
    }

    /// The next update, or `None` at the turn's end. If the turn fails, the error comes last.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        StreamExt::next(self).await
    }

    /// Reads to the end, and gives the text of the answer however the turn ended.
    pub async fn text(mut self) -> Result<String> {
        let mut transcript = Transcript::new();
        while let Some(event) = self.next().await {
            transcript.apply(event?);
        }
        Ok(transcript.answer())
    }

    /// Reads to the end, into `transcript`.
    pub async fn record(mut self, transcript: &mut Transcript) -> Result<StopReason> {
        while let Some(event) = self.next().await {
            transcript.apply(event?);
        }
        self.await
    }
}

impl Deref for Turn<'_> {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        self.handle
    }
}

impl Stream for Turn<'_> {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        self.reading.poll_event(cx)
    }
}

impl Future for Turn<'_> {
    type Output = Result<StopReason>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<StopReason>> {
        self.reading.poll_end(cx)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let (Some(attached), None) = (&self.reading.attached, &self.reading.outcome)
            && attached.route.abandon(|| attached.next_waiting())
        {
            self.handle.cancel();
        }
    }
}

impl fmt::Debug for Turn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").finish_non_exhaustive()
    }
}

/// A session being loaded: a stream of its history, and then a future of the session.
///
/// Awaiting it discards the updates that were not read. The agent sends no faster than
/// they are read, so a history of any length takes bounded memory.
#[must_use = "dropping a replay closes its session"]
pub struct Replay {
    client: Client,
    setup: Setup,
    reading: Reading,
}

impl Replay {
    pub(super) fn new(client: &Client, how: Open, setup: Setup) -> Self {
        let (asker, asked) = (client.clone(), setup.clone());
        Self {
            client: client.clone(),
            setup,
            reading: Reading::after(async move { asker.link().await?.attach(how, asked) }),
        }
    }

    /// The next update, or `None` once the session is open.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        StreamExt::next(self).await
    }

    /// Reads to the end, into `transcript`.
    pub async fn record(mut self, transcript: &mut Transcript) -> Result<Session> {
        while let Some(event) = self.next().await {
            transcript.apply(event?);
        }
        self.await
    }
}

impl Stream for Replay {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        self.reading.poll_event(cx)
    }
}

impl Future for Replay {
    type Output = Result<Session>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Session>> {
        ready!(self.reading.poll_end(cx))?;
        let attached = self.reading.attached.take().ok_or_else(Error::cancelled)?;
        Poll::Ready(Ok(Session::new(
            self.client.clone(),
            self.setup.clone(),
            attached,
        )))
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}
