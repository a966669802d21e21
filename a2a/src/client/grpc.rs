//! The gRPC binding. On the wire a single answer is a stream of one.

use base64::Engine as _;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use tieline_http::HttpError;
use tieline_http::http::header::{CONTENT_TYPE, TE};
use tieline_http::http::{HeaderMap, HeaderValue, Method};
use tonic::{Code, Status, Streaming};

use super::link::{Answers, Link, Wire, first, malformed};
use crate::Result;
use crate::binding::GRPC_SERVICE;
use crate::grpc::{Opaque, from_status};
use crate::types::{BASE64, Operation};

impl Link {
    pub(super) async fn grpc<R: Wire>(
        &self,
        operation: Operation,
        params: &impl Wire,
        headers: &HeaderMap,
    ) -> Result<Answers<R>> {
        let message = params.to_protobuf();
        let uncompressed = [0];
        let body = [
            &uncompressed[..],
            &u32::try_from(message.len())?.to_be_bytes(),
            &message,
        ]
        .concat();
        let mut url = self.url.clone();
        url.set_path(&format!("{GRPC_SERVICE}{}", operation.name()));
        let request = self.request(Method::POST, url, headers);
        let request = request
            .header(CONTENT_TYPE, "application/grpc")
            .header(TE, "trailers");
        let response = self.http.send(request.body(body)).await?;
        if let Some(status) = status_in(response.headers()).filter(|it| it.code() != Code::Ok) {
            return Err(from_status(status));
        }
        let response = response.error_for_status().await?;
        let content_type = response.header(CONTENT_TYPE).unwrap_or_default();
        if !content_type.starts_with("application/grpc") {
            return Err(malformed("it is not gRPC"));
        }
        let (head, body) = response.into_http().into_parts();
        // A response that has only headers has its status there.
        if head.headers.contains_key(Status::GRPC_STATUS) {
            return Ok(stream::empty().boxed());
        }
        let body = body.map_frame(|mut frame| {
            frame.trailers_mut().map(drop_bad_details);
            frame
        });
        let limit = self.http.options().response_limit();
        let messages = Streaming::new_response(Opaque, body, head.status, None, Some(limit));
        let read = move |message: Result<bytes::Bytes, Status>| match message {
            Ok(message) => R::from_protobuf(&message).map_err(malformed),
            Err(status) if is_over(&status, limit) => {
                Err(HttpError::too_large("a message", limit).into())
            }
            Err(status) => Err(from_status(status)),
        };
        // After an error tonic would read on, from the middle of a message.
        let until_error = |failed: &mut bool, answer: Result<R>| {
            let is_over = std::mem::replace(failed, answer.is_err());
            std::future::ready((!is_over).then_some(answer))
        };
        let mut answers = messages.map(read).scan(false, until_error).boxed();
        if operation.streams() {
            return Ok(answers);
        }
        // The status follows the answer.
        let answer = first(&mut answers).await?;
        answers.next().await.transpose()?;
        Ok(stream::iter([Ok(answer)]).boxed())
    }
}

fn status_in(headers: &HeaderMap) -> Option<Status> {
    headers.get(Status::GRPC_STATUS)?;
    let mut headers = headers.clone();
    drop_bad_details(&mut headers);
    Status::from_header_map(&headers)
}

/// tonic panics on details that are not base64.
fn drop_bad_details(headers: &mut HeaderMap) {
    let is_bad = |details: &HeaderValue| BASE64.decode(details).is_err();
    if headers.get(Status::GRPC_STATUS_DETAILS).is_some_and(is_bad) {
        headers.remove(Status::GRPC_STATUS_DETAILS);
    }
}

/// tonic reports its own size limit as if the agent had answered with that status.
fn is_over(status: &Status, limit: usize) -> bool {
    status.code() == Code::OutOfRange && status.message().ends_with(&format!(" {limit} bytes"))
}
