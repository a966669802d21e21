use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tieline_http::HttpErrorKind::{
    Connect, Forbidden, Interrupted, Invalid, Malformed, Timeout, TooLarge,
};
use tieline_http::{
    AddressFilter, Body, Bytes, ClientOptions, HttpError, Redirects, Request, Response,
    ServerOptions, response,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::support::{client, fetch, options, serve, serve_with};

/// Redirects `/STATUS?TARGET`, and elsewhere reports what it received.
async fn hop(request: Request) -> Response {
    let Ok(status) = request.path()[1..].parse() else {
        let key = request.header("x-key").unwrap_or("-");
        return response::text(
            StatusCode::OK,
            format!("{key} {}", request.body().escape_ascii()),
        );
    };
    let mut response = response::empty(status);
    let target = request.uri().query().unwrap_or(request.path());
    response
        .headers_mut()
        .insert("location", target.parse().unwrap());
    response
}

async fn body(options: ClientOptions, url: &str) -> Result<Bytes, HttpError> {
    fetch(options, url)
        .await?
        .error_for_status()
        .await?
        .bytes()
        .await
}

/// Resolves every name to this machine.
fn stubbed() -> ClientOptions {
    options().resolver(async |_| Ok(vec![Ipv4Addr::LOCALHOST.into()]))
}

/// A server under any name, and how many requests it got.
async fn counting() -> (String, Arc<AtomicUsize>) {
    let hits = Arc::new(AtomicUsize::new(0));
    let counter = hits.clone();
    let endpoint = async move |request: Request| {
        counter.fetch_add(1, Ordering::SeqCst);
        hop(request).await
    };
    (
        serve_with(endpoint, ServerOptions::new().allow_host("*")).await,
        hits,
    )
}

#[tokio::test]
async fn headers_follow_redirects_only_within_their_origin() {
    let (here, there) = (serve(hop).await, serve(hop).await);
    let keyed = || options().header("x-key", "old").header("X-Key", "k");
    assert_eq!(body(keyed(), &format!("{here}/302?/")).await.unwrap(), "k ");
    assert_eq!(body(keyed().without_headers(), &here).await.unwrap(), "- ");
    let away = format!("{here}/302?{there}");
    assert_eq!(fetch(keyed(), &away).await.unwrap().status(), 302);
    assert_eq!(
        body(keyed().redirects(Redirects::Any), &away)
            .await
            .unwrap(),
        "- "
    );
    assert_eq!(
        fetch(keyed().redirects(Redirects::None), &format!("{here}/302?/"))
            .await
            .unwrap()
            .status(),
        302
    );
    assert_eq!(
        fetch(keyed(), &format!("{here}/307"))
            .await
            .unwrap()
            .status(),
        307,
        "a loop ends"
    );

    let client = keyed().build().unwrap();
    let post = |status| {
        client.send(
            client
                .post(format!("{here}/{status}?/"))
                .header("x-key", "mine")
                .body("b"),
        )
    };
    assert_eq!(post(308).await.unwrap().bytes().await.unwrap(), "mine b");
    assert_eq!(
        post(302).await.unwrap().status(),
        302,
        "the body is never dropped"
    );
}

#[tokio::test]
async fn the_filter_holds_for_literals_names_and_redirects() {
    let ((closed, hits), (open, _)) = (counting().await, counting().await);
    let (named, open) = (
        closed.replace("127.0.0.1", "closed.test"),
        open.replace("127.0.0.1", "open.test"),
    );
    let filtered = || {
        stubbed()
            .address_filter(AddressFilter::public().allow_host("open.test"))
            .redirects(Redirects::Any)
    };
    for url in [
        format!("{open}/307?{closed}"),
        format!("{open}/307?{named}"),
        closed,
        named.clone(),
    ] {
        let error = fetch(filtered(), &url).await.unwrap_err();
        assert!(
            error.kind() == Forbidden && error.to_string().contains("loopback"),
            "{error}"
        );
    }
    assert_eq!(hits.load(Ordering::SeqCst), 0);
    body(filtered(), &open).await.unwrap();
    body(
        stubbed().address_filter(AddressFilter::public().allow_loopback()),
        &named,
    )
    .await
    .unwrap();
}

#[tokio::test]
async fn a_proxy_carries_requests_and_the_filter_looks_behind_it() {
    let ((proxy, carried), (target, reached)) = (counting().await, counting().await);
    let proxied = |filter| {
        stubbed()
            .proxy(proxy.replace("127.0.0.1", "proxy.test"))
            .address_filter(filter)
    };
    let target = target.replace("127.0.0.1", "target.test");
    assert_eq!(
        fetch(proxied(AddressFilter::public()), &target)
            .await
            .unwrap_err()
            .kind(),
        Forbidden
    );
    body(
        proxied(AddressFilter::public().allow_host("target.test")),
        &target,
    )
    .await
    .unwrap();
    assert_eq!(
        (
            carried.load(Ordering::SeqCst),
            reached.load(Ordering::SeqCst)
        ),
        (1, 0)
    );
}

#[tokio::test]
async fn a_response_may_reach_the_limit_but_not_pass_it() {
    let url = serve(async |request: Request| {
        let length = request.uri().query().unwrap().parse().unwrap();
        Response::new(match request.path() {
            "/whole" => "x".repeat(length).into(),
            _ => Body::stream(stream::repeat(Bytes::from("x")).take(length)),
        })
    })
    .await;
    let read = async |path| body(options().max_response(100), &format!("{url}/{path}")).await;
    for path in ["whole?100", "chunks?100"] {
        assert_eq!(read(path).await.unwrap().len(), 100);
    }
    for path in ["whole?101", "chunks?101", "chunks?4000000000"] {
        let error = read(path).await.unwrap_err();
        assert!(
            error.kind() == TooLarge && error.to_string().contains("100 bytes"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_timeout_covers_headers_and_body() {
    let url = serve(async |request: Request| match request.path() {
        "/headers" => std::future::pending().await,
        _ => Response::new(Body::stream(stream::pending())),
    })
    .await;
    for path in ["headers", "body"] {
        let error = body(
            options().timeout(Duration::from_millis(100)),
            &format!("{url}/{path}"),
        )
        .await
        .unwrap_err();
        assert!(error.kind() == Timeout && error.is_transient() && !error.never_sent());
    }
}

#[tokio::test]
async fn errors_tell_whether_the_request_left_and_show_no_credential() {
    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let rude = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let secret = |address| format!("http://me:hunter2@{address}/hunter2?key=hunter2");
    let (refused, cut) = (
        secret(deaf.local_addr().unwrap()),
        secret(rude.local_addr().unwrap()),
    );
    tokio::spawn(async move { rude.accept().await.unwrap().0.read(&mut [0]).await });
    let keyed = options().bearer("hunter2");
    for (options, url, kind) in [
        (keyed.clone(), &*refused, Connect),
        (keyed.clone(), &cut, Interrupted),
        (keyed.clone(), "hunter2", Invalid),
        (keyed.clone(), "ftp://me:hunter2@localhost/", Invalid),
        (keyed.clone(), "hunter2:x", Invalid),
        (options().header("x", "hunter2\nb"), &refused, Invalid),
        (
            options().header("authorization: hunter2", ""),
            &refused,
            Invalid,
        ),
        (options().proxy("http://me:hunter2@["), &refused, Invalid),
        (options().proxy(&*refused), &refused, Connect),
    ] {
        let error = fetch(options.clone(), url).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.never_sent()),
            (kind, kind != Interrupted),
            "{error}"
        );
        assert!(
            !format!("{error} {error:?} {options:?}").contains("hunter2"),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn a_refusal_is_quoted_unless_it_repeats_a_credential() {
    let url = serve(async |request: Request| match request.path() {
        "/token" => response::text(StatusCode::UNAUTHORIZED, "bad token hunter2"),
        "/json" => response::json(StatusCode::OK, "\u{feff}\"hunter2\""),
        _ => response::unavailable("try\x1b later"),
    })
    .await;
    let error = body(options().bearer("hunter2"), &url).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("{url}: the server answered 503 Service Unavailable: try  later")
    );
    assert!(error.is_transient() && error.retry_after() == Some(Duration::from_secs(1)));
    for (options, path) in [
        (options().bearer("hunter2"), "token"),
        (options(), "token?key=hunter2"),
    ] {
        let error = body(options, &format!("{url}/{path}")).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("{url}: the server answered 401 Unauthorized")
        );
        assert!(!error.is_transient());
    }
    let client = client();
    let json = async || {
        client
            .send(client.get(format!("{url}/json")))
            .await
            .unwrap()
    };
    assert_eq!(json().await.json::<String>().await.unwrap(), "hunter2");
    let error = json().await.json::<u32>().await.unwrap_err();
    assert!(
        error.kind() == Malformed && !error.to_string().contains("hunter2"),
        "{error}"
    );
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate_for_the_right_name() {
    let issued = rcgen::generate_simple_self_signed(["secure.test".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the client uses")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key)
        .unwrap();
    let (acceptor, listener) = (
        tokio_rustls::TlsAcceptor::from(Arc::new(config)),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let url = format!(
        "https://secure.test:{}",
        listener.local_addr().unwrap().port()
    );
    tokio::spawn(async move {
        loop {
            let Ok(mut stream) = acceptor.accept(listener.accept().await.unwrap().0).await else {
                continue;
            };
            _ = stream.read(&mut [0; 4096]).await;
            _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")
                .await;
            _ = stream.shutdown().await;
        }
    });
    let der = BASE64_STANDARD.encode(issued.cert.der());
    let pem = format!("-----BEGIN CERTIFICATE-----\n{der}\n-----END CERTIFICATE-----\n");
    for saved in [
        pem.clone(),
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        format!("# ours\n\n{}", pem.trim()),
    ] {
        assert_eq!(
            body(stubbed().root_certificates(saved), &url)
                .await
                .unwrap(),
            "ok"
        );
    }
    assert_eq!(body(stubbed(), &url).await.unwrap_err().kind(), Connect);
    assert_eq!(
        body(
            stubbed().root_certificates(pem),
            &url.replace("secure", "other")
        )
        .await
        .unwrap_err()
        .kind(),
        Connect
    );
    assert_eq!(
        options()
            .root_certificates("nonsense")
            .build()
            .unwrap_err()
            .kind(),
        Invalid
    );
}

#[test]
fn a_proxy_that_cannot_be_used_is_refused_rather_than_skipped() {
    for proxy in ["localhost:1", "HTTPS://localhost", "socks5h://localhost"] {
        options().proxy(proxy).build().unwrap();
    }
    for proxy in ["ftp://localhost", "socks://localhost:1"] {
        assert_eq!(options().proxy(proxy).build().unwrap_err().kind(), Invalid);
    }
}

#[tokio::test]
async fn a_socks_proxy_is_spoken_to_in_socks() {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxied = stubbed().proxy(format!("socks5h://{}", proxy.local_addr().unwrap()));
    let version = async { proxy.accept().await.unwrap().0.read_u8().await.unwrap() };
    let (_, version) = tokio::join!(fetch(proxied, "http://target.test"), version);
    assert_eq!(version, 5);
}

#[tokio::test]
async fn retry_after_may_be_a_date() {
    let url = serve(async |request: Request| {
        let mut response = response::empty(StatusCode::TOO_MANY_REQUESTS);
        let date = match request.path() {
            "/past" => "Sun, 06 Nov 1994 08:49:37 GMT",
            _ => "Fri, 31 Dec 9999 23:59:59 GMT",
        };
        (response.headers_mut()).insert("retry-after", date.parse().unwrap());
        response
    })
    .await;
    for (path, is_due) in [("past", true), ("future", false)] {
        let error = body(options(), &format!("{url}/{path}")).await.unwrap_err();
        assert_eq!(error.retry_after().unwrap().is_zero(), is_due);
    }
}

#[tokio::test]
async fn only_a_request_that_http2_says_was_not_begun_is_sent_again() {
    for (reason, is_repeated) in [
        (h2::Reason::REFUSED_STREAM, true),
        (h2::Reason::INTERNAL_ERROR, false),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let socket = listener.accept().await.unwrap().0;
            let mut server = h2::server::handshake(socket).await.unwrap();
            server.accept().await.unwrap().unwrap().1.send_reset(reason);
            while let Some(Ok((_, mut respond))) = server.accept().await {
                respond
                    .send_response(http::Response::new(()), true)
                    .unwrap();
            }
        });
        let response = fetch(options().http2_only(), &url).await;
        assert_eq!(response.is_ok(), is_repeated, "{response:?}");
    }
}

#[test]
fn an_address_without_a_scheme_is_told_what_it_lacks() {
    for address in ["127.0.0.1:8000", "localhost:8000", "example.com/mcp"] {
        let error = tieline_http::parse_url(address).unwrap_err();
        assert!(error.to_string().contains("start with http://"), "{error}");
    }
}
