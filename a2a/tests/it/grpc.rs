//! What is particular to gRPC: TLS, and statuses in headers and trailers.

use std::sync::Arc;

use futures_util::stream;
use http_body_util::{BodyExt, Empty};
use tieline_a2a::http::http::{HeaderMap, HeaderName, HeaderValue};
use tieline_a2a::http::{
    Body, Bytes, ClientOptions, HttpService, Listener, Request, Response, ServerOptions,
};
use tieline_a2a::types::AgentInterface;
use tieline_a2a::{Binding, Client, Error, ErrorKind, Next, Reason, TaskState};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::{ServerConfig, pki_types::PrivateKeyDer};

use crate::support::*;

#[tokio::test]
async fn every_binding_works_behind_a_tls_proxy() {
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the client uses")]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let public = format!("localhost:{}", proxy.local_addr().unwrap().port());
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let (behind, (report, mut protocols)) = (listener.local_addr(), tokio::sync::mpsc::channel(64));
    tokio::spawn(async move {
        while let Ok((socket, _)) = proxy.accept().await {
            let Ok(mut outer) = acceptor.accept(socket).await else {
                continue;
            };
            _ = report.try_send(outer.get_ref().1.alpn_protocol() == Some(b"h2"));
            let mut inner = TcpStream::connect(behind).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut outer, &mut inner).await },
            );
        }
    });
    let server = server().public_url(format!("https://{public}"));
    let server = server.grpc_address(&public).listen(listener).unwrap();

    let trusting = ClientOptions::new().resolver(async move |_| Ok(vec![behind.ip()]));
    let settings = Client::builder().http(trusting.clone().root_certificates(issued.cert.pem()));
    for client in on_bindings(settings, &server).await {
        while protocols.try_recv().is_ok() {}
        let events = client.stream("count").await.unwrap();
        assert_eq!(gists(events).await.last().unwrap(), "COMPLETED");
        assert_eq!(
            reason(client.get_task("x").await),
            Some(Reason::TaskNotFound)
        );
        let is_grpc = client.interface().binding() == Some(Binding::Grpc);
        assert_eq!(protocols.try_recv(), Ok(is_grpc));
    }

    let interface = AgentInterface::at(format!("https://{public}"), Binding::Grpc);
    let card = card().supported_interfaces([interface]);
    let wary = Client::builder().http(trusting).with_card(card).unwrap();
    let error = wary.send("hi").await.unwrap_err();
    assert!(error.message().contains("cannot connect"), "{error}");
}

fn fields(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
    let field = |&(name, value)| {
        (
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        )
    };
    pairs.iter().map(field).collect()
}

/// The error that a call gets from a server that answers with these fields and no message.
async fn error_from(headers: HeaderMap, trailers: Option<HeaderMap>) -> Error {
    let answer = async move |_: Request| {
        let mut response = Response::new(match trailers {
            Some(trailers) => {
                let trailers = std::future::ready(Some(Ok(trailers)));
                Body::wrap(Empty::<Bytes>::new().with_trailers(trailers))
            }
            None => Body::stream(stream::empty()),
        });
        *response.headers_mut() = headers;
        response
    };
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let interface = AgentInterface::at(listener.local_addr().to_string(), Binding::Grpc);
    tokio::spawn(listener.serve(HttpService::new(answer, ServerOptions::new())));
    let client = Client::builder().with_card(card().supported_interfaces([interface]));
    soon(client.unwrap().get_task("x")).await.unwrap_err()
}

#[tokio::test]
async fn a_status_is_read_whatever_its_details_and_other_answers_are_malformed() {
    let status = [
        ("content-type", "application/grpc"),
        ("grpc-status", "3"),
        ("grpc-message", "no%20good"),
        ("grpc-status-details-bin", "not base64!"),
    ];
    for error in [
        error_from(fields(&status), None).await,
        error_from(fields(&status[..1]), Some(fields(&status[1..]))).await,
    ] {
        assert_eq!((error.code(), error.message()), (-32602, "no good"));
    }
    let page = error_from(fields(&[("content-type", "text/html")]), None).await;
    assert_eq!(page.kind(), ErrorKind::Protocol, "{page}");
}

#[tokio::test]
async fn a_long_error_is_cut_to_fit_its_headers() {
    let refuse =
        async |_: tieline_a2a::Request, _: Next| -> tieline_a2a::Result<tieline_a2a::Payload> {
            let long = "é".repeat(20_000);
            let details = tieline_a2a::invalid_field("id", &long).data().cloned();
            Err(Reason::UnsupportedOperation.error(long).with_data(details))
        };
    let server = start(server().middleware(refuse)).await;
    let client = Client::builder()
        .binding(Binding::Grpc)
        .connect(server.url());
    let error = client.await.unwrap().get_task("x").await.unwrap_err();
    assert_eq!(
        Reason::of(&error),
        Some(Reason::UnsupportedOperation),
        "{error}"
    );
    assert_eq!(error.message(), "é".repeat(512));
}

#[tokio::test]
async fn a_connection_has_room_for_1024_calls() {
    let server = start(server()).await;
    let client = Client::builder()
        .binding(Binding::Grpc)
        .connect(server.url());
    let client = client.await.unwrap();
    let (task, mut streams) = (begin(&client, "hold").await, Vec::new());
    for _ in 0..1023 {
        streams.push(client.subscribe(&task.id).await.unwrap());
    }
    let canceled = client.cancel(&task.id).await.unwrap();
    assert_eq!(canceled.state(), &TaskState::Canceled);
}
