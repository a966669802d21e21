//! Runs of the Agent Communication Protocol are the engine's tasks.

use serde_json::{Value, json};
use tieline_a2a::http::{Auth, Caller, Secret};
use tieline_a2a::{AgentCard, Running, Server};

use crate::support::*;

async fn request(server: &Running, method: &str, path: &str, body: Value) -> (u16, Value) {
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    let (status, _, body) = raw(method, &format!("{}{path}", server.url()), &[], &body).await;
    (status, body)
}

fn run(text: &str) -> Value {
    json!({ "agent_name": "test", "input": [{ "parts": [{ "content": text }] }] })
}

fn with(mut run: Value, member: &str, value: Value) -> Value {
    run[member] = value;
    run
}

#[tokio::test]
async fn a_run_is_a_task_that_either_protocol_can_answer() {
    let server = start(server().communication()).await;
    let (status, asked) = request(&server, "POST", "runs", run("ask")).await;
    assert_eq!((status, &asked["status"]), (200, &json!("awaiting")));
    assert_eq!(
        asked["await_request"]["message"]["parts"][0]["content"],
        "Which one?"
    );

    let (client, id) = (connect(&server).await, asked["run_id"].as_str().unwrap());
    let task = client.get_task(id).await.unwrap();
    assert_eq!(asked["session_id"], task.context_id);
    client.send(task.answer("count")).await.unwrap();

    let events = request(&server, "GET", &format!("runs/{id}/events"), Value::Null)
        .await
        .1;
    let types: Vec<_> = events["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["type"].as_str().unwrap())
        .collect();
    let told = "run.created run.in-progress run.awaiting run.in-progress \
                message.created message.part message.part message.completed run.completed";
    assert_eq!(types.join(" "), told);

    let session = request(
        &server,
        "GET",
        &format!("sessions/{}", task.context_id),
        Value::Null,
    )
    .await
    .1;
    let mut history = Vec::new();
    for url in session["history"].as_array().unwrap() {
        history
            .push(raw("GET", url.as_str().unwrap(), &[], "").await.2["parts"][0]["content"].take());
    }
    assert_eq!(history, ["ask", "Which one?", "count", "1"]);
}

#[tokio::test]
async fn a_direct_answer_is_still_a_run() {
    let server = start(server().communication()).await;
    let (_, done) = request(&server, "POST", "runs", run("reply")).await;
    assert_eq!(done["output"][0]["parts"][0]["content"], "at once");
    let path = format!("runs/{}", done["run_id"].as_str().unwrap());
    assert_eq!(request(&server, "GET", &path, Value::Null).await.1, done);
    assert_eq!(
        request(&server, "POST", &format!("{path}/cancel"), Value::Null)
            .await
            .0,
        403
    );
}

#[tokio::test]
async fn bad_runs_are_refused_by_field() {
    let server = start(server().communication()).await;
    let foreign = json!({ "id": tieline_a2a::types::new_id(), "history": ["http://localhost/1"] });
    let both = json!([{ "parts": [{ "content": "a", "content_url": "http://localhost/" }] }]);
    let cases = [
        ("mode", json!("later")),
        ("input", json!([])),
        ("input", both),
        ("session_id", json!("1")),
        ("session", foreign),
    ];
    for (member, value) in cases {
        let (status, error) =
            request(&server, "POST", "runs", with(run("hi"), member, value)).await;
        assert_eq!((status, &error["code"]), (422, &json!("invalid_input")));
        assert!(
            error["message"].as_str().unwrap().contains(member),
            "{error}"
        );
    }
    let (status, error) = request(
        &server,
        "POST",
        "runs",
        with(run("hi"), "agent_name", json!("other")),
    )
    .await;
    assert_eq!((status, &error["code"]), (404, &json!("not_found")));
}

#[tokio::test]
async fn runs_are_private_and_the_name_is_a_label() {
    let auth = Auth::bearer(async |token: Secret| Ok(Caller::new(token.expose()))).optional();
    let card = AgentCard::new("The Größe Agent!", "Measures", "1.0.0");
    let server = start(Server::new(card, script).auth(auth).communication()).await;
    assert_eq!(
        request(&server, "GET", "agents", Value::Null).await.1["agents"][0]["name"],
        "the-gr-e-agent"
    );

    let alice = tieline_a2a::Client::builder()
        .bearer("alice")
        .connect(server.url())
        .await
        .unwrap();
    let task = task_of(&alice, "hi").await;
    let (id, session) = (&task.id, &task.context_id);
    for path in [
        format!("runs/{id}"),
        format!("runs/{id}/events"),
        format!("sessions/{session}"),
        format!("resources/{id}.said-0"),
    ] {
        assert_eq!(request(&server, "GET", &path, Value::Null).await.0, 404);
        assert_eq!(
            raw(
                "GET",
                &format!("{}{path}", server.url()),
                &[("authorization", "Bearer alice")],
                ""
            )
            .await
            .0,
            200
        );
    }
}
