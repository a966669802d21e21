//! Outgoing messages.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::code::INTERNAL_ERROR;
use crate::envelope::{Message, too_long};
use crate::{Encode, Error, Extensions, Id, Payload, Result, json, unwind};

/// What a [`Frame`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameKind {
    /// A request.
    Request,
    /// A notification.
    Notification,
    /// The notification that cancels the request [`Frame::id`].
    Cancel,
    /// A response with a result.
    Result,
    /// A response with an error of this code.
    Error(i64),
    /// A batch of requests and notifications.
    Batch,
    /// The responses to a batch.
    BatchReply,
}

/// The envelope of an outgoing message.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub(crate) kind: FrameKind,
    pub(crate) id: Option<&'a Id>,
    pub(crate) method: &'a str,
}

impl<'a> Head<'a> {
    pub(crate) fn call(id: Option<&'a Id>, method: &'a str) -> Self {
        let kind = if id.is_some() {
            FrameKind::Request
        } else {
            FrameKind::Notification
        };
        Self { kind, id, method }
    }

    pub(crate) fn of(kind: FrameKind, id: Option<&'a Id>) -> Self {
        Self {
            kind,
            id,
            method: "",
        }
    }

    /// Appends the whole message, or on an error nothing.
    pub(crate) fn write(self, body: &dyn Encode, limit: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        let mut written = unwind::catch(|| self.write_envelope(body, out)).flatten();
        if out.len() - start > limit && !matches!(self.kind, FrameKind::Error(_)) {
            written = Err(too_long(limit, |why| Error::new(INTERNAL_ERROR, why)));
        }
        written.inspect_err(|_| out.truncate(start))
    }

    fn write_envelope(self, body: &dyn Encode, out: &mut Vec<u8>) -> Result<()> {
        if matches!(self.kind, FrameKind::Batch | FrameKind::BatchReply) {
            return body.encode(out);
        }
        out.extend_from_slice(br#"{"jsonrpc":"2.0""#);
        if let Some(id) = self.id.filter(|_| self.kind != FrameKind::Cancel) {
            out.extend_from_slice(br#","id":"#);
            id.write(out);
        }
        match self.kind {
            FrameKind::Result => {
                out.extend_from_slice(br#","result":"#);
                body.encode(out)?;
            }
            FrameKind::Error(_) => {
                out.extend_from_slice(br#","error":"#);
                body.encode(out)?;
            }
            _ => self.write_call(body, out)?,
        }
        out.push(b'}');
        Ok(())
    }

    fn write_call(self, params: &dyn Encode, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(br#","method":"#);
        json::write_str(out, self.method);
        let without_params = out.len();
        out.extend_from_slice(br#","params":"#);
        let start = out.len();
        params.encode(out)?;
        match out.get(start) {
            Some(b'{' | b'[') => {}
            Some(b'n') => out.truncate(without_params),
            _ => {
                return Err(Error::internal(
                    "params must be a struct, a map, a tuple or a list",
                ));
            }
        }
        Ok(())
    }
}

/// The members of a batch, encoded one by one.
#[derive(Default)]
pub(crate) struct BatchBody(Vec<u8>);

impl BatchBody {
    /// Adds a member, unless the whole would be longer than `limit`.
    pub(crate) fn push(&mut self, head: Head<'_>, body: &dyn Encode, limit: usize) -> Result<()> {
        head.write(body, limit.saturating_sub(self.0.len()), &mut self.0)?;
        self.0.push(b',');
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Encode for BatchBody {
    fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'[');
        out.extend_from_slice(self.0.strip_suffix(b",").unwrap_or_default());
        out.push(b']');
        Ok(())
    }
}

/// One outgoing message, for a transport that carries them one by one.
pub struct Frame {
    kind: FrameKind,
    id: Option<Id>,
    method: String,
    bytes: Vec<u8>,
    /// In process, this stands in for `bytes`.
    typed: Option<Payload>,
    pub(crate) batch: Vec<Id>,
    pub(crate) extensions: Extensions,
}

impl Frame {
    pub(crate) fn encode(head: Head<'_>, body: &dyn Encode, limit: usize) -> Result<Self> {
        // There are few results at a time, and they are longer than the rest.
        let mut bytes = Vec::with_capacity(match head.kind {
            FrameKind::Result => 1000,
            _ => 256,
        });
        head.write(body, limit, &mut bytes)?;
        Ok(Self::new(head, bytes, None))
    }

    pub(crate) fn typed(head: Head<'_>, body: Payload) -> Self {
        Self::new(head, Vec::new(), Some(body))
    }

    fn new(head: Head<'_>, bytes: Vec<u8>, typed: Option<Payload>) -> Self {
        let (id, method) = (head.id.cloned(), head.method.to_owned());
        let (batch, extensions) = Default::default();
        Self {
            kind: head.kind,
            id,
            method,
            bytes,
            typed,
            batch,
            extensions,
        }
    }

    /// What the frame holds.
    pub fn kind(&self) -> FrameKind {
        self.kind
    }

    /// Whether the frame answers a request or a batch.
    pub fn is_reply(&self) -> bool {
        matches!(
            self.kind,
            FrameKind::Result | FrameKind::Error(_) | FrameKind::BatchReply
        )
    }

    /// The id of the request that the frame makes, answers or cancels.
    pub fn id(&self) -> Option<&Id> {
        self.id.as_ref()
    }

    /// The method of a request or a notification.
    pub fn method(&self) -> Option<&str> {
        Some(&*self.method).filter(|method| !method.is_empty())
    }

    /// The calls that await a response to this frame.
    pub fn calls(&self) -> &[Id] {
        if self.kind == FrameKind::Request {
            self.id.as_slice()
        } else {
            &self.batch
        }
    }

    /// What the caller attached with [`CallOptions::extension`](crate::CallOptions::extension).
    pub fn extension<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.extensions.get()
    }

    /// The message as JSON on one line.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The message as JSON on one line.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The message as JSON on one line.
    pub fn into_string(self) -> String {
        String::from_utf8(self.bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// The bytes that the frame counts for while it is queued.
    pub(crate) fn size(&self) -> usize {
        let body = self
            .typed
            .as_ref()
            .map_or(self.bytes.capacity(), Payload::size);
        size_of::<Self>() + body
    }

    /// Shows the frame's text to `look`, encoding it if it is typed.
    pub(crate) fn inspect(&self, look: impl FnOnce(&[u8])) {
        let Some(body) = &self.typed else {
            return look(&self.bytes);
        };
        let head = Head {
            kind: self.kind,
            id: self.id.as_ref(),
            method: &self.method,
        };
        if let Ok(frame) = Self::encode(head, body, usize::MAX) {
            look(&frame.bytes);
        }
    }

    /// The message that a typed frame stands for, or else the frame's bytes.
    pub(crate) fn into_message(self) -> Result<Message, Vec<u8>> {
        let Self { id, method, .. } = self;
        match (self.kind, self.typed) {
            (FrameKind::Result, Some(result)) => Ok(Message::Response {
                id,
                outcome: Ok(result),
            }),
            (_, Some(params)) => Ok(Message::Request { id, method, params }),
            (_, None) => Err(self.bytes),
        }
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut frame = f.debug_struct("Frame");
        frame
            .field("kind", &self.kind)
            .field("id", &self.id)
            .field("method", &self.method);
        frame.finish_non_exhaustive()
    }
}
