use std::{fmt, iter};

use crate::{Error, Result};

const PREFIX: usize = size_of::<u32>();

/// A run of events in one buffer, each after its length as four little-endian bytes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Events {
    pub(crate) packed: Vec<u8>,
    len: usize,
}

impl Events {
    /// No events.
    pub fn new() -> Self {
        Self::default()
    }

    /// No events, and room for about `bytes` of them.
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            packed: Vec::with_capacity(bytes),
            len: 0,
        }
    }

    /// Adds an event.
    pub fn push(&mut self, event: &[u8]) {
        self.packed.reserve(PREFIX + event.len());
        self.packed
            .extend_from_slice(&(event.len() as u32).to_le_bytes());
        self.packed.extend_from_slice(event);
        self.len += 1;
    }

    /// Adds the event that `encode` appends to the buffer, or nothing if it fails.
    /// It must leave alone what the buffer already holds.
    pub fn push_with<T, E>(
        &mut self,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<T, E>,
    ) -> Result<T, E> {
        let start = self.packed.len();
        self.packed.extend_from_slice(&[0; PREFIX]);
        let output = encode(&mut self.packed).inspect_err(|_| self.packed.truncate(start))?;
        let (prefix, event) = self.packed[start..].split_at_mut(PREFIX);
        prefix.copy_from_slice(&(event.len() as u32).to_le_bytes());
        self.len += 1;
        Ok(output)
    }

    /// Adds the events of `other` that follow its first `skip`.
    pub fn extend_from(&mut self, other: &Events, skip: usize) {
        let offset: usize = other
            .iter()
            .take(skip)
            .map(|event| PREFIX + event.len())
            .sum();
        self.packed.extend_from_slice(&other.packed[offset..]);
        self.len += other.len.saturating_sub(skip);
    }

    /// The events, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Send {
        let mut rest = &self.packed[..];
        iter::from_fn(move || {
            let (prefix, after) = rest.split_first_chunk()?;
            let (event, after) = after.split_at_checked(u32::from_le_bytes(*prefix) as usize)?;
            rest = after;
            Some(event)
        })
    }

    /// How many events there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size of the buffer.
    pub fn bytes(&self) -> usize {
        self.packed.len()
    }

    /// The buffer, for a back end to store.
    pub fn as_packed(&self) -> &[u8] {
        &self.packed
    }

    /// Checks and adopts a buffer that came from [`as_packed`](Self::as_packed).
    pub fn from_packed(packed: Vec<u8>) -> Result<Self> {
        let mut events = Self { packed, len: 0 };
        let (len, bytes) = events.iter().fold((0, 0), |(len, bytes), event| {
            (len + 1, bytes + PREFIX + event.len())
        });
        if bytes != events.bytes() {
            return Err(Error::Failed("a stored batch of events is damaged".into()));
        }
        events.len = len;
        Ok(events)
    }
}

impl<E: AsRef<[u8]>> FromIterator<E> for Events {
    fn from_iter<I: IntoIterator<Item = E>>(source: I) -> Self {
        let mut events = Self::new();
        source
            .into_iter()
            .for_each(|event| events.push(event.as_ref()));
        events
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} events in {} bytes", self.len, self.bytes())
    }
}
