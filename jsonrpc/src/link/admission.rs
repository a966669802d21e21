//! What happens to a message between being read and being run.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;

use super::job::{Notice, Running, log_failure};
use super::outbox::Refusal;
use super::{BatchReply, Charge, Job, Link, Outbox};
use crate::envelope::{Decoders, Message};
use crate::json::Reader;
use crate::unwind::{catch, lock};
use crate::{
    Context, Decoded, Direction, Error, Extensions, Id, Payload, Reply, Request, Service,
    UnreadableId, span,
};

/// Admits the messages of one connection, or of one exchange.
pub(crate) struct Admission<'a> {
    pub(crate) link: &'a Arc<Link>,
    pub(crate) service: &'a dyn Service,
    /// Where the replies go.
    pub(crate) outbox: &'a Arc<Outbox>,
    pub(crate) extensions: Extensions,
    pub(crate) jobs: &'a mut Vec<Job>,
}

impl Admission<'_> {
    pub(crate) fn parse(&self, frame: &[u8]) -> Message {
        let config = &self.link.config;
        config.tap(Direction::Received, frame);
        let message = Message::parse(frame, config.limits.running_requests, self);
        if let Message::Invalid { error, .. }
        | Message::Response {
            id: None,
            outcome: Err(error),
        } = &message
        {
            // One warning for a connection and none for a body, so that no peer can fill a log.
            if self.link.note_bad_frame(frame) && self.link.has_driver() {
                tracing::warn!(%error, "a message from the peer was not understood");
            } else {
                tracing::debug!(%error, "a message from the peer was not understood");
            }
        }
        message
    }

    /// Deals with what needs no room and may not wait: responses, cancels of
    /// running requests, and bad frames. Gives back anything else.
    pub(crate) fn triage(&mut self, message: Message) -> Option<Message> {
        match message {
            Message::Batch(_) if !self.link.dialect().batches => {
                self.reject(
                    None,
                    Error::invalid_request("batches are not allowed"),
                    None,
                );
                None
            }
            Message::Batch(members) => {
                let rest = members.into_iter().filter_map(|member| match member {
                    Message::Invalid { .. } => Some(member),
                    _ => self.triage(member),
                });
                Some(Message::Batch(rest.collect()))
            }
            Message::Response { id, outcome } => {
                let number = id.as_ref().and_then(Id::call_number);
                if number.is_none_or(|number| self.link.resolve_call(number, outcome).is_some()) {
                    tracing::debug!("a response matches no waiting call");
                }
                None
            }
            Message::Invalid { id, error } => {
                self.reject(id, error, None);
                None
            }
            Message::Request { id: None, .. } => {
                let target = self.cancel_target(&message);
                let running =
                    target.and_then(|id| lock(&self.link.inbound).running.get(&id).cloned());
                match running {
                    Some(context) if self.link.dialect().answers_cancelled => context.cancel(),
                    Some(context) => context.cancel_silently(),
                    None => return Some(message),
                }
                None
            }
            Message::Request { .. } => Some(message),
        }
    }

    /// The request that `message` cancels, if it is a cancel.
    pub(crate) fn cancel_target(&self, message: &Message) -> Option<Id> {
        let Message::Request {
            id: None,
            method,
            params,
        } = message
        else {
            return None;
        };
        let (_, param) = self
            .link
            .dialect()
            .cancel
            .filter(|(name, _)| name == method)?;
        let mut target = None;
        let found = Reader::new(&params.json().ok()?).object(|key, reader| {
            let value = reader.raw()?;
            if key == param {
                target = Id::from_json(value);
            }
            Ok(())
        });
        found.ok().and(target)
    }

    /// Whether the requests in `message` may start now.
    pub(crate) fn has_room(&self, message: &Message) -> bool {
        let requests = message.requests();
        let limits = &self.link.config.limits;
        requests == 0 && !matches!(message, Message::Batch(_))
            || self.outbox.has_room_for_replies()
                && self.link.running_requests() + requests <= limits.running_requests
                && self.fits_budget(message)
    }

    pub(crate) fn fits_budget(&self, message: &Message) -> bool {
        let config = &self.link.config;
        let used = config.running_bytes.load(Ordering::Relaxed);
        used == 0 || used + message.size() <= config.limits.running_bytes
    }

    /// Passes a message to the service, and leaves its work in `jobs`.
    pub(crate) fn admit(&mut self, message: Message) {
        self.dispatch(message, None, false);
    }

    /// Answers the requests in a message as overloaded. Its notifications are admitted.
    pub(crate) fn refuse(&mut self, message: Message) {
        self.dispatch(message, None, true);
    }

    fn dispatch(&mut self, message: Message, batch: Option<&Arc<BatchReply>>, is_refused: bool) {
        let size = message.size();
        match message {
            Message::Batch(members) => {
                let batch = BatchReply::new(self.link, self.outbox, is_refused);
                for member in members {
                    self.dispatch(member, Some(&batch), is_refused);
                }
            }
            Message::Request { id: Some(id), .. } if is_refused => match batch {
                Some(batch) => batch.add(Some(&id), Err(self.link.config.busy())),
                None => self.outbox.refuse(Refusal::Overloaded(id)),
            },
            Message::Request {
                id: Some(id),
                method,
                params,
            } => {
                self.request(id, method, params, size, batch);
            }
            Message::Request {
                id: None,
                method,
                params,
            } => self.notification(method, params, size),
            Message::Invalid { id, error } => self.reject(id, error, batch),
            Message::Response { .. } => {}
        }
    }

    fn request(
        &mut self,
        id: Id,
        method: String,
        params: Payload,
        size: usize,
        batch: Option<&Arc<BatchReply>>,
    ) {
        let context = self.context(Some(id.clone()), size);
        let mut inbound = lock(&self.link.inbound);
        if inbound.close_reason.is_some() {
            return;
        }
        if id.is_null() && !inbound.dialect.null_ids {
            drop(inbound);
            return self.reject(None, Error::invalid_request("`id` must not be null"), batch);
        }
        match inbound.running.entry(id) {
            Entry::Vacant(entry) => drop(entry.insert(context.clone())),
            Entry::Occupied(_) => {
                drop(inbound);
                let error = Error::invalid_request("a request with this id is still running");
                return self.reject(context.id().cloned(), error, batch);
            }
        }
        drop(inbound);
        self.outbox.expect();
        let span = span::server(&method, context.id());
        let reply = span.in_scope(|| {
            self.call(Request {
                method,
                params,
                context: context.clone(),
            })
        });
        let charge = (!reply.is_ready()).then(|| Charge::new(&self.link.config, size));
        let (batch, cancelled) = (batch.cloned(), None);
        self.jobs.push(Job::Request(Running {
            context,
            reply,
            span,
            batch,
            charge,
            cancelled,
        }));
    }

    fn notification(&mut self, method: String, params: Payload, size: usize) {
        let span = span::server(&method, None);
        let context = self.context(None, size);
        let reply = span.in_scope(|| {
            self.call(Request {
                method,
                params,
                context,
            })
        });
        if reply.is_ready() {
            span.in_scope(|| reply.now_or_never().map(log_failure));
        } else {
            self.jobs
                .extend(Notice::line_up(self.link, reply, span, size));
        }
    }

    fn context(&self, id: Option<Id>, size: usize) -> Context {
        Context::new(self.link, self.outbox, id, size, self.extensions.clone())
    }

    fn call(&self, request: Request) -> Reply {
        catch(|| self.service.call(request)).unwrap_or_else(Reply::from)
    }

    /// Answers with an error although nothing ran.
    pub(crate) fn reject(&self, id: Option<Id>, error: Error, batch: Option<&Arc<BatchReply>>) {
        let dialect = self.link.dialect();
        let id = match (
            id.filter(|id| dialect.null_ids || !id.is_null()),
            dialect.unreadable_id,
        ) {
            (Some(id), _) => Some(id),
            (None, UnreadableId::Null) => Some(Id::NULL),
            (None, UnreadableId::Omit) => None,
            (None, UnreadableId::Silent) => return,
        };
        if let Some(batch) = batch {
            batch.add(id.as_ref(), Err(error));
        } else if let Ok(frame) = self.outbox.error_frame(id.as_ref(), error) {
            self.outbox.refuse(Refusal::Encoded(Box::new(frame)));
        }
    }
}

impl Decoders for Admission<'_> {
    fn params(&self, method: &str, reader: &mut Reader<'_>) -> Option<Decoded> {
        self.service.decode(method, reader)
    }

    fn result(&self, id: &Id, reader: &mut Reader<'_>) -> Option<Decoded> {
        self.link.result_decoder(id)?(reader)
    }

    fn awaits(&self, id: &Id) -> bool {
        self.link.result_decoder(id).is_some()
    }
}
