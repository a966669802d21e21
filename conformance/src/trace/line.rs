//! One line of a recording.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::wire::{Head, Kind, Record, Side};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Line {
    time: u64,
    /// The server's name, `#`, and what tells this recorder from others.
    pub(super) link: String,
    from: Side,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<Head>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_id: Option<String>,
    /// The frame, if it is an object or an array on one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Box<RawValue>>,
    /// Otherwise its text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    not_utf8: bool,
}

impl Line {
    pub(super) fn new(link: &str, record: Record) -> Self {
        let fits = record.text.starts_with(['{', '[']) && !record.text.contains(['\n', '\r']);
        let message = fits
            .then(|| serde_json::from_str(&record.text).ok())
            .flatten();
        Self {
            time: record.time,
            link: link.to_owned(),
            from: record.from,
            kind: record.kind,
            exchange: record.exchange,
            http: record.head.map(Arc::unwrap_or_clone),
            event: record.event,
            event_id: record.event_id,
            text: if message.is_some() {
                String::new()
            } else {
                record.text
            },
            message,
            not_utf8: record.not_utf8,
        }
    }
}

impl From<Line> for Record {
    fn from(line: Line) -> Self {
        Self {
            time: line.time,
            from: line.from,
            kind: line.kind,
            exchange: line.exchange,
            head: line.http.map(Arc::new),
            event: line.event,
            event_id: line.event_id,
            text: line
                .message
                .map_or(line.text, |message| message.get().to_owned()),
            not_utf8: line.not_utf8,
            odd: false,
        }
    }
}
