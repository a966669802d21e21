use serde_json::json;
use tieline_http::{AuthError, ResourceMetadata, Secret};
use tieline_mcp::http::ServerOptions;
use tieline_mcp::{Auth, Caller, Server, TaskPolicy, ToolDef};

use super::rounds::{ada, hotel};
use super::web::Web;
use super::wire::{LEGACY, MODERN, Wire, text};

/// A token is a name, and then scopes, with dots between.
pub(super) fn auth() -> Auth {
    let verify = async |token: Secret| {
        let mut words = token.expose().split('.');
        let name = words
            .next()
            .filter(|it| *it != "forged")
            .ok_or(AuthError::invalid("it is forged"))?;
        Ok(Caller::new(name).with_scopes(words))
    };
    Auth::bearer(verify).metadata(ResourceMetadata::new(
        "https://example.com/mcp",
        "https://login.example.com",
    ))
}

fn guarded(auth: Auth) -> Server {
    let whoami = async |caller: Caller| caller.subject().to_owned();
    (hotel().0.auth(auth).http(ServerOptions::new()))
        .mount(ToolDef::new("whoami", "", whoami).task(TaskPolicy::new()))
        .mount(ToolDef::new("wipe", "", async || "wiped").scopes(["files:write"]))
}

pub(super) fn signed_in(web: &Web, token: &str) -> Web {
    web.with("authorization", &format!("Bearer {token}"))
}

#[tokio::test]
async fn a_challenge_points_at_the_metadata() {
    let web = Web::modern(&guarded(auth()));
    for web in [web.clone(), signed_in(&web, "forged")] {
        let answer = web.call("book").await;
        assert_eq!(answer.status, 401);
        assert!(
            answer.headers["www-authenticate"]
                .to_str()
                .unwrap()
                .contains("/.well-known/oauth-protected-resource/mcp")
        );
    }
    let metadata = web
        .send(
            "GET",
            "/.well-known/oauth-protected-resource/mcp",
            String::new(),
        )
        .await;
    assert_eq!(
        metadata.json().await["authorization_servers"],
        json!(["https://login.example.com"])
    );
}

#[tokio::test]
async fn a_tools_scopes_make_the_client_step_up() {
    let server = guarded(auth());
    let legacy = signed_in(&Web::new(&server), "ada").session(LEGACY).await;
    for web in [signed_in(&Web::modern(&server), "ada"), legacy] {
        let answer = web.call("wipe").await;
        let challenge = answer.headers["www-authenticate"].to_str().unwrap();
        assert_eq!(answer.status, 403);
        assert!(
            challenge.contains(r#"error="insufficient_scope", scope="files:write""#),
            "{challenge}"
        );
        assert_eq!(
            text(
                &signed_in(&web, "ada.files:write")
                    .call("wipe")
                    .await
                    .json()
                    .await["result"]
            ),
            "wiped"
        );
    }
    assert_eq!(
        Web::modern(&guarded(auth().optional()))
            .call("wipe")
            .await
            .status,
        401
    );
    assert_eq!(
        text(
            &Wire::open(&server, MODERN)
                .await
                .call("wipe", json!({}))
                .await
        ),
        "wiped"
    );
}

#[tokio::test]
async fn a_session_belongs_to_its_caller() {
    let session = signed_in(&Web::new(&guarded(auth())), "ada")
        .session(LEGACY)
        .await;
    let other = signed_in(&session, "bob");
    assert_eq!(
        [
            other.call("book").await.status,
            other.get().await.status,
            other.delete().await.status
        ],
        [404; 3]
    );
    assert_eq!(
        text(&session.call("whoami").await.json().await["result"]),
        "ada"
    );
}

#[tokio::test]
async fn state_and_tasks_belong_to_their_caller() {
    let web = signed_in(&Web::modern(&guarded(auth())), "ada");
    let other = signed_in(&web, "bob");
    let state = web.call("book").await.json().await["result"]["requestState"].take();
    let next =
        json!({ "name": "book", "requestState": state, "inputResponses": { "guest": ada() } });
    assert_eq!(
        other
            .request("tools/call", next.clone())
            .await
            .refusal()
            .await
            .1,
        -32602
    );
    assert!(web.result("tools/call", next).await["inputRequests"]["pay"].is_object());

    let task = web.result("tools/call", json!({ "name": "whoami" })).await;
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let params = json!({ "taskId": task["taskId"], "inputResponses": {} });
        assert_eq!(
            other.request(method, params).await.refusal().await.1,
            -32602
        );
    }
    assert_eq!(
        text(&web.task_in(&task, "completed").await["result"]),
        "ada"
    );
}
