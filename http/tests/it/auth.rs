use std::sync::Arc;

use futures_util::stream;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tieline_http::{
    Auth, AuthError, Body, Caller, Endpoint, HttpService, Request, ResourceMetadata, Response,
    Secret, ServerOptions, response,
};

use crate::support::{call, get, head, soon, text};

const METADATA: &str =
    r#"resource_metadata="https://api.test/.well-known/oauth-protected-resource/mcp""#;

struct Whoami;

impl Endpoint for Whoami {
    async fn handle(&self, request: Request) -> Response {
        match request.path() {
            "/admin" => request.challenge(&AuthError::InsufficientScope(vec!["admin".into()])),
            "/debug" => response::text(
                StatusCode::OK,
                format!("{request:?} {:?}", request.headers()),
            ),
            _ => response::text(
                StatusCode::OK,
                request.caller().map_or("nobody", Caller::subject),
            ),
        }
    }

    fn is_public(&self, _: &Method, path: &str) -> bool {
        path == "/card"
    }
}

async fn verify(token: Secret) -> Result<Caller, AuthError> {
    match token.expose() {
        "hunter2" => Ok(Caller::new("ada").with_scopes(["read"])),
        "weak" => Ok(Caller::new("bob")),
        "outage" => Err(AuthError::Unavailable(
            "database at 10.0.0.3 is down".into(),
        )),
        _ => Err(AuthError::invalid("say \"no\"\r\nx: é")),
    }
}

fn guarded(auth: Auth) -> HttpService {
    HttpService::new(Whoami, ServerOptions::new().auth(auth))
}

fn oauth() -> HttpService {
    let metadata =
        ResourceMetadata::new("https://api.test/mcp", "https://id.test/org/").scopes(["read"]);
    guarded(
        Auth::bearer(verify)
            .require_scopes(["read"])
            .metadata(metadata),
    )
}

async fn outcome(service: &HttpService, path: &str, authorization: &str) -> (u16, String) {
    let response = get(service, path, &[("authorization", authorization)]).await;
    let status = response.status().as_u16();
    match response.headers().get("www-authenticate") {
        Some(challenge) => (status, challenge.to_str().unwrap().replace(METADATA, "…")),
        None => (status, text(response).await),
    }
}

#[tokio::test]
async fn each_failure_gets_its_challenge() {
    let service = oauth();
    for (path, authorization, status, answer) in [
        ("/", "bearer  hunter2", 200, "ada"),
        ("/card", "", 200, "nobody"),
        ("/", "Basic hunter2", 401, r#"Bearer scope="read", …"#),
        (
            "/?access_token=hunter2",
            "",
            401,
            r#"Bearer scope="read", …"#,
        ),
        (
            "/",
            "Bearer x",
            401,
            r#"Bearer error="invalid_token", error_description="say ?no???x: ?", scope="read", …"#,
        ),
        (
            "/",
            "Bearer weak",
            403,
            r#"Bearer error="insufficient_scope", scope="read", …"#,
        ),
        (
            "/admin",
            "Bearer hunter2",
            403,
            r#"Bearer error="insufficient_scope", scope="read admin", …"#,
        ),
        (
            "/",
            "Bearer outage",
            503,
            "tokens cannot be checked at the moment",
        ),
    ] {
        assert_eq!(
            outcome(&service, path, authorization).await,
            (status, answer.to_owned())
        );
    }
    assert_eq!(
        get(&service, "/", &[("authorization", "Bearer hunter2"); 2])
            .await
            .status(),
        401
    );
}

#[tokio::test]
async fn a_stranger_is_refused_before_the_body_is_read() {
    let (service, endless) = (oauth(), Body::stream(stream::pending()));
    assert_eq!(
        soon(call(&service, head("POST", "/", &[]), endless))
            .await
            .status(),
        401
    );
}

#[tokio::test]
async fn metadata_is_public_and_keeps_its_identifiers_as_given() {
    let service = oauth().at("/mcp");
    for path in [
        "/.well-known/oauth-protected-resource/mcp",
        "/.well-known/oauth-protected-resource",
    ] {
        let document = text(get(&service, path, &[("host", "api.test")]).await).await;
        let expected = json!({
            "resource": "https://api.test/mcp",
            "authorization_servers": ["https://id.test/org/"],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["read"],
        });
        assert_eq!(serde_json::from_str::<Value>(&document).unwrap(), expected);
    }
    let bare = ResourceMetadata::new("http://127.0.0.1:7001", "x");
    assert_eq!(
        bare.url(),
        "http://127.0.0.1:7001/.well-known/oauth-protected-resource"
    );
    assert!(bare.to_json().contains(r#""http://127.0.0.1:7001""#));
}

#[tokio::test]
async fn keys_fixed_tokens_and_optional_authentication_combine() {
    let keys = Arc::new(vec![Secret::new("k")]);
    let key = Auth::api_key("x-key", async move |key: Secret| {
        keys.contains(&key)
            .then(|| Caller::new("robot"))
            .ok_or_else(|| AuthError::invalid("unknown"))
    });
    assert_eq!(
        outcome(&guarded(key.clone()), "/", "").await,
        (401, r#"ApiKey header="x-key""#.into())
    );

    let service = guarded(key.or(Auth::token("t")).optional());
    assert_eq!(
        text(get(&service, "/", &[("x-key", "k")]).await).await,
        "robot"
    );
    assert_eq!(
        outcome(&service, "/", "Bearer t").await,
        (200, "token".into())
    );
    assert_eq!(text(get(&service, "/", &[]).await).await, "nobody");
    assert_eq!(outcome(&service, "/", "Bearer tt").await.0, 401);
    assert_eq!(
        outcome(&guarded(Auth::token("")), "/", "Bearer ").await.0,
        401
    );
}

#[tokio::test]
async fn a_layer_in_front_can_supply_the_caller() {
    let service = HttpService::new(Whoami, ServerOptions::new());
    let request = head("GET", "/", &[]).extension(Caller::new("eve"));
    assert_eq!(text(call(&service, request, "").await).await, "eve");
}

#[tokio::test]
async fn debug_output_shows_no_credential() {
    let (status, shown) = outcome(&oauth(), "/debug", "Bearer hunter2").await;
    let all = format!(
        "{shown} {:?} {:?}",
        guarded(Auth::token("hunter2")),
        Secret::new("hunter2")
    );
    assert!(
        status == 200 && all.contains("ada") && !all.contains("hunter2"),
        "{all}"
    );
}

#[test]
fn owners_differ_whenever_issuer_or_subject_does() {
    let callers = [
        ("a", "b#c"),
        ("a#b", "c"),
        ("a%23b", "c"),
        ("", "a#b#c"),
        ("", ""),
    ];
    let owners: std::collections::HashSet<_> = callers
        .map(|(issuer, subject)| Caller::new(subject).with_issuer(issuer).owner().to_owned())
        .into();
    assert_eq!(owners.len(), callers.len());
    assert!(!owners.contains(""));
}
