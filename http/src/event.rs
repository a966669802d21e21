use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;

/// One server-sent event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The payload, as UTF-8. It may be empty and may hold line breaks.
    pub data: Bytes,
    /// The event's type. `None` stands for the default, `message`.
    pub name: Option<Cow<'static, str>>,
    /// Where a reader resumes. When reading, the newest id that the stream has named.
    pub id: Option<String>,
    /// How long a reader should wait before it reconnects.
    pub retry: Option<Duration>,
}

impl Event {
    /// A `message` event.
    pub fn new(data: impl Into<Bytes>) -> Self {
        Self {
            data: data.into(),
            ..Self::default()
        }
    }

    /// Sets the event's type.
    #[must_use]
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the event's id.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Sets the reconnection delay.
    #[must_use]
    pub fn retry(mut self, delay: Duration) -> Self {
        self.retry = Some(delay);
        self
    }
}
