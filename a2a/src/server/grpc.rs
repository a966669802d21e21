//! The gRPC binding. On the wire a single answer is a stream of one.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tieline_http::{Body, Bytes, Request, Response, http};
use tieline_jsonrpc::Payload;
use tonic::Status;
use tonic::server::{Grpc, ServerStreamingService};

use super::engine::Call;
use super::front::Front;
use crate::error::invalid;
use crate::grpc::{Opaque, to_status};
use crate::types::{Operation, Protobuf};
use crate::{Error, Result};

type Answers = BoxStream<'static, Result<Vec<u8>, Status>>;

#[derive(Clone, Copy)]
struct Exchange<'a> {
    front: &'a Front,
    method: &'a str,
    request: &'a Request,
    call: &'a Arc<Call>,
}

impl Front {
    pub(super) async fn serve_grpc(
        &self,
        method: &str,
        request: &Request,
        call: &Arc<Call>,
    ) -> Response {
        let mut framed = http::Request::new(Body::from(request.body().clone()));
        framed.headers_mut().clone_from(request.headers());
        let exchange = Exchange {
            front: self,
            method,
            request,
            call,
        };
        // The body was read within the server's own limit.
        let mut grpc = Grpc::new(Opaque).max_decoding_message_size(request.body().len());
        grpc.server_streaming(exchange, framed)
            .await
            .map(Body::wrap)
    }
}

impl<'a> ServerStreamingService<Bytes> for Exchange<'a> {
    type Response = Vec<u8>;
    type ResponseStream = Answers;
    type Future = BoxFuture<'a, Result<tonic::Response<Answers>, Status>>;

    fn call(&mut self, request: tonic::Request<Bytes>) -> Self::Future {
        let answers = self.answer(request.into_inner());
        Box::pin(async { answers.await.map(tonic::Response::new).map_err(to_status) })
    }
}

impl Exchange<'_> {
    async fn answer(self, message: Bytes) -> Result<Answers> {
        let Self {
            front,
            method,
            request,
            call,
        } = self;
        let operation = Operation::named(method).ok_or_else(|| Error::method_not_found(method))?;
        front.versions.expect_current(call.version)?;
        let params = with_types!(operation, |P, R| P::from_protobuf(&message)
            .map(Payload::new));
        let params = params
            .map_err(|bad| invalid(&bad.field, format_args!("is malformed: {}", bad.problem)))?;
        let result = front.perform(operation, params, call).await?;
        if operation.streams() {
            let events = front.events(result, call, request);
            return Ok(events
                .map_ok(|event| event.to_protobuf())
                .map_err(to_status)
                .boxed());
        }
        let answer = with_types!(operation, |P, R| result.decode::<R>()?.to_protobuf());
        Ok(stream::iter([Ok(answer)]).boxed())
    }
}
