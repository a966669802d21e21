//! What differs between the protocols that stand on JSON-RPC.

/// A protocol's choices where JSON-RPC leaves room.
///
/// ```
/// use tieline_jsonrpc::{Dialect, UnreadableId};
///
/// const MINE: Dialect = Dialect::PLAIN
///     .batches(false)
///     .cancel("notifications/cancelled", "requestId")
///     .unreadable_id(UnreadableId::Omit);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Dialect {
    pub(crate) batches: bool,
    pub(crate) null_ids: bool,
    pub(crate) cancel: Option<(&'static str, &'static str)>,
    pub(crate) answers_cancelled: bool,
    pub(crate) unreadable_id: UnreadableId,
    pub(crate) interrupts: &'static [&'static str],
}

/// How a bad frame is answered when its id cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnreadableId {
    /// With `"id": null`, as JSON-RPC says.
    Null,
    /// Without an `id` member.
    Omit,
    /// Not at all, as suits a client that reads a server's stray output.
    Silent,
}

impl Dialect {
    /// JSON-RPC 2.0 as specified, with LSP's `$/cancelRequest`.
    pub const PLAIN: Self = Self {
        batches: true,
        null_ids: true,
        cancel: Some(("$/cancelRequest", "id")),
        answers_cancelled: true,
        unreadable_id: UnreadableId::Null,
        interrupts: &[],
    };

    /// Sets whether batches are served.
    pub const fn batches(self, batches: bool) -> Self {
        Self { batches, ..self }
    }

    /// Sets whether a request may have the id `null`.
    pub const fn null_ids(self, null_ids: bool) -> Self {
        Self { null_ids, ..self }
    }

    /// Names the notification that cancels a request, and its param that holds
    /// the id. One that matches no request goes to the service like any other.
    pub const fn cancel(self, method: &'static str, param: &'static str) -> Self {
        Self {
            cancel: Some((method, param)),
            ..self
        }
    }

    /// Neither sends nor understands a cancel notification.
    pub const fn no_cancel(self) -> Self {
        Self {
            cancel: None,
            ..self
        }
    }

    /// Sets whether a cancelled request still gets a reply.
    pub const fn answers_cancelled(self, answers_cancelled: bool) -> Self {
        Self {
            answers_cancelled,
            ..self
        }
    }

    /// Sets how a bad frame is answered when its id cannot be read.
    pub const fn unreadable_id(self, unreadable_id: UnreadableId) -> Self {
        Self {
            unreadable_id,
            ..self
        }
    }

    /// Names notifications that stop work. When requests are waiting for room,
    /// the service gets these at once, and then again in their turn.
    pub const fn interrupts(self, interrupts: &'static [&'static str]) -> Self {
        Self { interrupts, ..self }
    }
}

impl Default for Dialect {
    fn default() -> Self {
        Self::PLAIN
    }
}
