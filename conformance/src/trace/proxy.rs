//! Recording HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{StreamExt, stream};
use tieline_http::http::{HeaderMap, StatusCode};
use tieline_http::{
    Body, ClientOptions, HttpClient, HttpService, Listener, Redirects, Request, Response,
    ServerOptions, parse_url, reqwest, response,
};
use tieline_jsonrpc::Result;

use super::Recorder;
use crate::wire::http::{BodyReader, part};
use crate::wire::{Head, Kind, Record, Side};

/// The headers that belong to one connection, and the one that would make bodies unreadable.
const NOT_PASSED: [&str; 7] = [
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "upgrade",
    "te",
    "accept-encoding",
];

impl Recorder {
    /// Passes each request that `listener` gets to the origin of `server`, under the same path.
    pub async fn proxy(self, listener: Listener, server: &str) -> Result<()> {
        let origin = parse_url(server)?.origin().ascii_serialization();
        let http = ClientOptions::new().redirects(Redirects::None).build()?;
        let count = Arc::new(AtomicU64::new(1));
        let forward = move |request| {
            self.forward(http, origin, count.fetch_add(1, Ordering::Relaxed), request)
        };
        Ok(listener
            .serve(HttpService::new(forward, ServerOptions::new()))
            .await?)
    }

    async fn forward(
        self,
        http: HttpClient,
        origin: String,
        exchange: u64,
        request: Request,
    ) -> Response {
        let info = request.info();
        let url = format!(
            "{origin}{}",
            info.uri()
                .path_and_query()
                .map_or("/", |path| path.as_str())
        );
        let mut record = Record::new(Side::Client, Kind::Message, request.body());
        record.exchange = Some(exchange);
        record.head = Some(Arc::new(Head::request(
            info.method().as_str(),
            &url,
            info.headers(),
        )));
        self.record([record]);

        let onward = http
            .request(info.method().clone(), url)
            .headers(passed(info.headers()));
        let answer = match http.send(onward.body(request.body().clone())).await {
            Ok(answer) => reqwest::Response::from(answer.into_http()),
            Err(error) => {
                self.record([part(exchange, Kind::End, error.to_string().as_bytes())]);
                return response::text(StatusCode::BAD_GATEWAY, error.to_string());
            }
        };
        let (status, headers) = (answer.status(), passed(answer.headers()));
        let (reader, head) =
            BodyReader::new(exchange, Head::response(status.as_u16(), answer.headers()));
        self.record([head]);
        let passing = Passing {
            recorder: self,
            reader,
            left: answer.content_length(),
            answer,
            is_over: false,
        };
        let chunks = stream::unfold(passing, async |mut passing| {
            Some((passing.next().await?, passing))
        });
        let mut response = Response::new(Body::stream(chunks.boxed()));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

fn passed(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    NOT_PASSED
        .iter()
        .for_each(|name| drop(headers.remove(*name)));
    headers
}

/// A response on its way. Dropping it closes the connection to the server.
struct Passing {
    recorder: Recorder,
    reader: BodyReader,
    answer: reqwest::Response,
    /// How many bytes are still to come, if the server said.
    left: Option<u64>,
    is_over: bool,
}

impl Passing {
    async fn next(&mut self) -> Option<tieline_http::Bytes> {
        let chunk = match self.answer.chunk().await {
            Ok(Some(chunk)) => chunk,
            end => {
                self.finish(
                    &end.err()
                        .map(|error| error.without_url().to_string())
                        .unwrap_or_default(),
                );
                return None;
            }
        };
        self.recorder.record(self.reader.feed(chunk.clone()));
        self.left = self
            .left
            .map(|left| left.saturating_sub(chunk.len() as u64));
        // The client may act on a whole body at once, and that must be recorded after it.
        if self.left == Some(0) {
            self.finish("");
        }
        Some(chunk)
    }

    fn finish(&mut self, fault: &str) {
        if !std::mem::replace(&mut self.is_over, true) {
            self.recorder.record(self.reader.finish(fault));
        }
    }
}

impl Drop for Passing {
    fn drop(&mut self) {
        self.finish(if self.left == Some(0) {
            ""
        } else {
            "the client left"
        });
    }
}
