//! The gRPC binding. On the wire a single answer is a stream of one.

use futures_util::{StreamExt, stream};
use tieline_http::http::header::{CONTENT_TYPE, TE};
use tieline_http::http::{HeaderMap, Method};
use tonic::{Code, Status, Streaming};

use super::link::{Answers, Link, Wire, first, malformed};
use crate::Result;
use crate::binding::GRPC_SERVICE;
use crate::grpc::{Opaque, from_status};
use crate::types::Operation;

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
        if let Some(status) =
            Status::from_header_map(response.headers()).filter(|it| it.code() != Code::Ok)
        {
            return Err(from_status(status));
        }
        let (head, body) = response.error_for_status().await?.into_http().into_parts();
        let limit = self.http.options().response_limit();
        let messages = Streaming::new_response(Opaque, body, head.status, None, Some(limit));
        let read = |message: Result<bytes::Bytes, Status>| {
            R::from_protobuf(&message.map_err(from_status)?).map_err(malformed)
        };
        let mut answers = messages.map(read).boxed();
        if operation.streams() {
            return Ok(answers);
        }
        // The status follows the answer.
        let answer = first(&mut answers).await?;
        answers.next().await.transpose()?;
        Ok(stream::iter([Ok(answer)]).boxed())
    }
}
