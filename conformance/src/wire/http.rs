//! Frames in HTTP requests and responses.

use std::num::NonZeroUsize;
use std::sync::Arc;

use sse_core::{SseDecoder, SseEvent};
use tieline_http::reqwest::RequestBuilder;
use tieline_http::{Bytes, HttpClient};

use super::{Head, Kind, Log, MAX_FRAME, Record, Side};

/// Turns the chunks of a response body into records.
pub(crate) struct BodyReader {
    exchange: u64,
    events: Option<SseDecoder>,
    body: Vec<u8>,
    too_large: bool,
}

impl BodyReader {
    /// Also returns the record of the head.
    pub(crate) fn new(exchange: u64, head: Head) -> (Self, Record) {
        let limit = NonZeroUsize::new(MAX_FRAME).unwrap_or(NonZeroUsize::MAX);
        let reader = Self {
            exchange,
            events: head.is_stream().then(|| SseDecoder::with_limit(limit)),
            body: Vec::new(),
            too_large: false,
        };
        let mut record = part(exchange, Kind::Head, b"");
        record.head = Some(Arc::new(head));
        (reader, record)
    }

    pub(crate) fn feed(&mut self, mut chunk: Bytes) -> Vec<Record> {
        let mut records = Vec::new();
        let Some(events) = &mut self.events else {
            self.too_large |= self.body.len() + chunk.len() > MAX_FRAME;
            if !self.too_large {
                self.body.extend_from_slice(&chunk);
            }
            return records;
        };
        while let Some(event) = events.next(&mut chunk) {
            self.too_large |= event.is_err();
            if let Ok(SseEvent::Message(message)) = event {
                let mut record = part(self.exchange, Kind::Message, message.data.as_bytes());
                record.event = Some(message.event.into_owned()).filter(|name| name != "message");
                record.event_id = events.last_event_id().map(|id| id.to_string());
                records.push(record);
            }
        }
        records
    }

    /// The body, if it is whole, and the end.
    pub(crate) fn finish(&mut self, fault: &str) -> Vec<Record> {
        let too_large = format!("a frame is over {MAX_FRAME} bytes");
        let fault = if self.too_large { &too_large } else { fault };
        let is_whole = fault.is_empty() && !self.body.is_empty();
        let body = is_whole.then(|| part(self.exchange, Kind::Message, &self.body));
        let end = part(self.exchange, Kind::End, fault.as_bytes());
        body.into_iter().chain([end]).collect()
    }
}

pub(crate) fn part(exchange: u64, kind: Kind, bytes: &[u8]) -> Record {
    Record {
        exchange: Some(exchange),
        ..Record::new(Side::Server, kind, bytes)
    }
}

/// Sends `request` and logs its response as it arrives.
pub(crate) async fn fetch(http: HttpClient, request: RequestBuilder, exchange: u64, log: Arc<Log>) {
    let response = match http.send(request).await {
        Ok(response) => response,
        Err(error) => {
            log.admit(part(exchange, Kind::End, error.to_string().as_bytes()));
            return;
        }
    };
    let head = Head::response(response.status().as_u16(), response.headers());
    let (mut reader, head) = BodyReader::new(exchange, head);
    let admit = |records: Vec<Record>| records.into_iter().all(|record| log.admit(record));
    let mut response = tieline_http::reqwest::Response::from(response.into_http());
    admit(vec![head]);
    let fault = loop {
        match response.chunk().await {
            Ok(Some(chunk)) if !reader.too_large => {
                if !admit(reader.feed(chunk)) {
                    return;
                }
            }
            Ok(_) => break String::new(),
            Err(error) => break error.without_url().to_string(),
        }
    };
    admit(reader.finish(&fault));
}
