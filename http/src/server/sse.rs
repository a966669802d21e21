//! Writing server-sent events.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use http::header::CACHE_CONTROL;
use http::{HeaderValue, StatusCode};
use tokio::time::{Instant, Sleep, sleep};

use super::{Body, Response, response};
use crate::Event;

/// Events that are ready together leave in one chunk of about this size.
const CHUNK: usize = 32 << 10;

pub(super) fn respond(
    events: Pin<Box<dyn Stream<Item = Event> + Send>>,
    keep_alive: Duration,
) -> Response {
    let body = Body::stream(Chunks {
        events: Some(events),
        keep_alive,
        silence: None,
    });
    let mut response = response::typed(
        StatusCode::OK,
        HeaderValue::from_static("text/event-stream"),
        body,
    );
    let headers = response.headers_mut();
    headers.insert(
        CACHE_CONTROL,
        HeaderValue::from_static("no-cache, no-transform"),
    );
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

struct Chunks {
    events: Option<Pin<Box<dyn Stream<Item = Event> + Send>>>,
    keep_alive: Duration,
    silence: Option<Pin<Box<Sleep>>>,
}

impl Stream for Chunks {
    type Item = Bytes;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let this = self.get_mut();
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK
            && let Some(events) = &mut this.events
            && let Poll::Ready(event) = events.as_mut().poll_next(cx)
        {
            match event {
                Some(event) => encode(&event, &mut chunk),
                None => this.events = None,
            }
        }
        if chunk.is_empty() {
            if this.events.is_none() {
                return Poll::Ready(None);
            }
            ready!(
                this.silence
                    .get_or_insert_with(|| Box::pin(sleep(this.keep_alive)))
                    .as_mut()
                    .poll(cx)
            );
            chunk.extend_from_slice(b": keep-alive\n\n");
        }
        if let Some(silence) = &mut this.silence {
            silence.as_mut().reset(Instant::now() + this.keep_alive);
        }
        Poll::Ready(Some(chunk.into()))
    }
}

fn encode(event: &Event, out: &mut Vec<u8>) {
    out.reserve(event.data.len() + 16);
    let retry = event.retry.map(|delay| delay.as_millis().to_string());
    let fields = [
        ("event: ", event.name.as_deref()),
        ("id: ", event.id.as_deref()),
        ("retry: ", retry.as_deref()),
    ];
    for (field, value) in fields {
        let Some(value) = value else { continue };
        out.extend_from_slice(field.as_bytes());
        // A line break here would start a field of its own.
        out.extend(value.bytes().filter(|b| !matches!(b, b'\r' | b'\n' | 0)));
        out.push(b'\n');
    }
    let mut rest = &event.data[..];
    loop {
        let (line, tail) = rest.split_at(memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()));
        out.extend_from_slice(b"data: ");
        out.extend_from_slice(line);
        out.push(b'\n');
        match tail {
            [] => break,
            [b'\r', b'\n', tail @ ..] | [_, tail @ ..] => rest = tail,
        }
    }
    out.push(b'\n');
}
