//! Cards name a URL that works, are cached, and are signed.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use tieline_a2a::http::http::StatusCode;
use tieline_a2a::http::{AddressFilter, HttpService, Listener, Request, ServerOptions, response};
use tieline_a2a::signing::{
    Algorithm, CardSigner, CardVerifier, DecodingKey, EncodingKey, unsigned_members,
};
use tieline_a2a::types::{
    AgentCardSignature, AgentExtension, AgentInterface, CARD_PATH, HttpAuthSecurityScheme,
};
use tieline_a2a::{AgentCard, Binding, Client};

use crate::support::*;

#[tokio::test]
async fn a_card_never_names_an_address_that_nobody_can_call() {
    for url in [
        "http://0.0.0.0:8000",
        "http://[::]:8000/",
        "agent.example.com",
    ] {
        let error = server().public_url(url).into_service().unwrap_err();
        assert!(error.message().contains(url), "{error}");
    }
    assert!(
        server()
            .into_service()
            .unwrap_err()
            .message()
            .contains("public_url")
    );
}

#[tokio::test]
async fn the_public_url_holds_behind_a_prefix_whatever_headers_say() {
    for strips_prefix in [true, false] {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/agents/one", listener.local_addr());
        let service = server().public_url(&url).into_service().unwrap();
        tokio::spawn(listener.serve(match strips_prefix {
            true => axum::Router::new().nest_service("/agents/one", service),
            false => axum::Router::new().fallback_service(service),
        }));
        for binding in [Binding::JsonRpc, Binding::HttpJson] {
            let settings = Client::builder()
                .header("x-forwarded-host", "evil.test")
                .binding(binding);
            let client = settings.connect(&url).await.unwrap();
            assert_eq!(client.interface().url, url);
            assert_eq!(client.run("hi").await.unwrap().text(), "hi");
        }
    }
}

#[tokio::test]
async fn a_card_is_cacheable_and_serves_both_versions() {
    let server = start(server()).await;
    let url = format!("{}{}", server.url(), &CARD_PATH[1..]);
    let (_, headers, card) = raw("GET", &url, &[CURRENT], "").await;
    assert_eq!(
        (card, &headers["cache-control"]),
        (json!(server.card()), &"max-age=300".parse().unwrap())
    );
    let held = [
        CURRENT,
        ("if-none-match", headers["etag"].to_str().unwrap()),
    ];
    assert_eq!(raw("GET", &url, &held, "").await.0, 304);
    let (status, _, dual) = raw("GET", &url, &held[1..], "").await;
    assert_eq!(
        (status, &dual["url"], &dual["protocolVersion"]),
        (200, &json!(server.url()), &json!("0.3.0"))
    );
}

#[tokio::test]
async fn a_client_revalidates_a_stale_card_and_prefers_the_current_version() {
    let (agent, listener) = (
        start(server()).await,
        Listener::bind("127.0.0.1:0").await.unwrap(),
    );
    let mut card = agent.card().clone();
    card.supported_interfaces.reverse();
    card.supported_interfaces.insert(
        0,
        AgentInterface::new("http://localhost/rpc", "urn:custom", "1.0"),
    );
    let (url, tags) = (
        format!("http://{}/rpc", listener.local_addr()),
        Arc::new(Mutex::new(Vec::new())),
    );
    let seen = tags.clone();
    let registry = async move |request: Request| {
        if request.path() != CARD_PATH {
            return response::empty(StatusCode::NOT_FOUND);
        }
        seen.lock()
            .unwrap()
            .push(request.header("if-none-match").map(str::to_owned));
        let mut response = match request.header("if-none-match") {
            Some(_) => response::empty(StatusCode::NOT_MODIFIED),
            None => response::json(StatusCode::OK, format!("\u{feff}{}", json!(card))),
        };
        response
            .headers_mut()
            .insert("etag", "\"1\"".parse().unwrap());
        response
    };
    tokio::spawn(listener.serve(HttpService::new(registry, ServerOptions::new())));

    let client = Client::connect(&url)
        .await
        .unwrap()
        .refresh()
        .await
        .unwrap();
    assert_eq!(*tags.lock().unwrap(), [None, Some("\"1\"".to_owned())]);
    assert_eq!(client.interface().binding(), Some(Binding::Grpc));
    assert_eq!(client.run("hi").await.unwrap().text(), "hi");

    let guarded = Client::builder()
        .address_filter(AddressFilter::public())
        .connect(&url)
        .await
        .unwrap();
    assert!(
        guarded
            .run("hi")
            .await
            .unwrap_err()
            .message()
            .contains("loopback")
    );
    let picky = Client::builder()
        .version("2.0")
        .connect(url.replace("/rpc", CARD_PATH))
        .await
        .unwrap_err();
    assert!(picky.message().contains("urn:custom 1.0"), "{picky}");
}

fn keys() -> (CardSigner, CardVerifier) {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let private = EncodingKey::from_ec_pem(pair.serialize_pem().as_bytes()).unwrap();
    let public = DecodingKey::from_ec_pem(pair.public_key_pem().as_bytes()).unwrap();
    (
        CardSigner::new("one", Algorithm::ES256, private),
        CardVerifier::new().key("one", public),
    )
}

fn awkward() -> AgentCard {
    let card = AgentCard::new("Prüfer ✓", "", "1.0.0").extension(AgentExtension::new("urn:a"));
    card.security("bearer", HttpAuthSecurityScheme::new("Bearer"), &[])
}

#[tokio::test]
async fn a_signature_covers_the_card_and_only_trusted_keys_count() {
    let (signer, verifier) = keys();
    let server = start(tieline_a2a::Server::new(awkward(), script).sign(signer)).await;
    let card = Client::builder()
        .verifier(verifier.clone())
        .connect(server.url())
        .await
        .unwrap()
        .card()
        .clone();
    assert!(
        Client::builder()
            .verifier(keys().1)
            .connect(server.url())
            .await
            .is_err()
    );

    let mut spelled_out = json!(card);
    spelled_out["capabilities"]["extensions"][0]["required"] = false.into();
    assert_eq!(
        verifier
            .verify(&serde_json::from_value(spelled_out).unwrap())
            .unwrap(),
        "one"
    );
    let mut altered = card.clone();
    altered.supported_interfaces[0].url.push('x');
    assert!(verifier.verify(&altered).is_err() && verifier.verify(&card.signatures([])).is_err());
    assert_eq!(
        unsigned_members(&awkward()),
        ["/description", "/securityRequirements"]
    );
}

#[test]
fn a_key_set_gives_its_usable_keys() {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let private = EncodingKey::from_ec_pem(pair.serialize_pem().as_bytes()).unwrap();
    let (x, y) = pair.public_key_raw()[1..].split_at(32);
    let [x, y] = [x, y].map(|bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes));
    let others = [
        json!({"kty": "new", "kid": "new"}),
        json!({"kty": "EC", "crv": "P-256", "x": x, "y": y}),
        json!({"kty": "EC", "crv": "P-256", "x": x, "y": y, "kid": "one", "use": "enc"}),
    ];
    let trust = |keys: &[_]| CardVerifier::new().jwks(&json!({ "keys": keys }).to_string());
    assert!(trust(&others).is_err());

    let usable = [
        json!({"kty": "OKP", "crv": "Ed25519", "x": "AAAA", "kid": "short"}),
        json!({"kty": "EC", "crv": "P-256", "x": x, "y": y, "kid": "one"}),
    ];
    let verifier = trust(&[&others[..], &usable].concat()).unwrap();
    let header = BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"EdDSA","kid":"short"}"#);
    let signer = CardSigner::new("one", Algorithm::ES256, private);
    // Only the first 16 signatures count.
    for (before, is_verified) in [(15, true), (16, false)] {
        let mut card = card().signatures(vec![AgentCardSignature::new(&header, "AAAA"); before]);
        signer.sign(&mut card).unwrap();
        assert_eq!(verifier.verify(&card).is_ok(), is_verified);
    }
}
