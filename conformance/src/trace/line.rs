//! One line of a recording.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tieline_jsonrpc::json;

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
    #[serde(skip_serializing)]
    message: Option<Box<RawValue>>,
    /// Otherwise its text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    not_utf8: bool,
}

impl Line {
    /// Appends a record to `out`. Text that is known to be JSON is not read again.
    pub(super) fn write(out: &mut Vec<u8>, link: &str, mut record: Record, is_json: bool) {
        let text = &record.text;
        let is_message = text.starts_with(['{', '['])
            && !text.contains('\n')
            && !text.contains('\r')
            && (is_json || serde_json::from_str::<IgnoredAny>(text).is_ok());
        let message = is_message.then(|| std::mem::take(&mut record.text));
        let line = Self {
            time: record.time,
            link: link.to_owned(),
            from: record.from,
            kind: record.kind,
            exchange: record.exchange,
            http: record.head.map(Arc::unwrap_or_clone),
            event: record.event,
            event_id: record.event_id,
            message: None,
            text: record.text,
            not_utf8: record.not_utf8,
        };
        json::write(out, &line).expect("a line has only text and numbers");
        if let Some(message) = message {
            out.pop();
            out.extend_from_slice(br#","message":"#);
            out.extend_from_slice(message.as_bytes());
            out.push(b'}');
        }
        out.push(b'\n');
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
