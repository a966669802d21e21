//! Each limit at its default, just below and just above.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use tieline_acp::{Prompt, StopReason, Turn};
use tieline_gateway::http::{Caller, Secret};
use tieline_gateway::{Acp, Agent, Auth, Gateway, Proxy, Result, Running};
use tieline_mcp::client::Call;
use tieline_mcp::types::{CallToolResult, Object, SubscriptionFilter};
use tieline_mcp::{CancelToken, Client, Rounds, Server};
use tokio::time::{sleep, timeout};

use crate::agents::{
    ERAS, Stops, acp_agent, acp_server, answering, message, over_mcp, read, serve,
};
use crate::proxy::{config, through};

const SECOND: Duration = Duration::from_secs(1);

async fn coder() -> Client {
    over_mcp(&acp_agent(&Stops::new()).await, Client::builder(), ERAS[0]).await
}

fn go_on(client: &Client, conversation: &str) -> Call<CallToolResult> {
    client.call_tool(
        "coder",
        json!({ "message": "hi", "conversation": conversation }),
    )
}

#[tokio::test]
async fn an_answer_has_12_mib_as_json() {
    let repeat = async |prompt: Prompt, turn: Turn| {
        let piece = prompt.text();
        for _ in 0..12 {
            turn.say(piece[..1].repeat(piece[1..].parse()?)).await?;
        }
        Result::<_>::Ok(StopReason::EndTurn)
    };
    let agent = Agent::acp(Acp::in_process(tieline_acp::Server::new("a", "1", repeat))).await;
    let client = over_mcp(&agent.unwrap(), Client::builder(), ERAS[0]).await;
    for (piece, fits) in [("x1048576", true), ("x1048577", false), ("\"524289", false)] {
        match client.call_tool("a", message(piece)).await {
            Ok(result) => assert!(fits && read(&result).0.len() == 12 << 20),
            Err(error) => assert!(!fits && error.message().contains("12582912"), "{error}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_turn_reports_every_20_s() {
    let mut call = coder().await.call_tool("coder", message("hang"));
    call.next().await.unwrap();
    assert!(timeout(SECOND * 19, call.next()).await.is_err());
    assert!(timeout(SECOND * 2, call.next()).await.unwrap().is_some());
}

#[tokio::test]
async fn a_caller_has_256_sessions() {
    let (client, mut busy) = (coder().await, Vec::new());
    for _ in 0..256 {
        busy.push_mut(client.call_tool("coder", message("hang")))
            .next()
            .await
            .unwrap();
    }
    let error = client.call_tool("coder", message("hi")).await.unwrap_err();
    assert!(
        error.is_retryable() && error.message().contains("256"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_session_may_be_idle_for_30_minutes_and_is_gone_1_later() {
    let client = coder().await;
    let (_, conversation) = read(&client.call_tool("coder", message("hi")).await.unwrap());
    sleep(SECOND * (30 * 60 - 1)).await;
    assert!(!go_on(&client, &conversation).await.unwrap().failed());
    sleep(SECOND * (31 * 60 + 1)).await;
    let result = go_on(&client, &conversation).await.unwrap();
    assert!(result.text().contains("no longer has"), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_conversation_is_kept_for_30_days() {
    for (seconds, word) in [
        (30 * 86_400 - 1, "no longer has"),
        (30 * 86_400 + 1, "no such"),
    ] {
        let client = coder().await;
        let (_, conversation) = read(&client.call_tool("coder", message("hi")).await.unwrap());
        tokio::time::advance(SECOND * (seconds - 120)).await;
        sleep(SECOND * 120).await;
        let result = go_on(&client, &conversation).await.unwrap();
        assert!(result.text().contains(word), "{result:?}");
    }
}

/// Serves `agent` to callers whose token is their name.
pub(crate) async fn for_callers(agent: Acp) -> Running {
    let auth = Auth::bearer(async |token: Secret| Ok(Caller::new(token.expose())));
    serve(
        Gateway::new()
            .agent(Agent::acp(agent).await.unwrap())
            .auth(auth),
    )
    .await
}

#[tokio::test]
#[ignore = "slow"]
async fn an_agent_in_process_has_1024_callers() {
    let gateway = for_callers(Acp::in_process(acp_server(Stops::new()))).await;
    let client = tieline_a2a::Client::connect(gateway.url()).await.unwrap();
    let say = async |caller: u32| {
        let client = client
            .clone()
            .with_header("authorization", format!("Bearer {caller}"));
        let message = tieline_a2a::Message::user("hi").context_id("c");
        client.unwrap().run(message).await.unwrap().text()
    };
    for caller in 0..1024 {
        say(caller).await;
    }
    assert_eq!(say(0).await, "hi");
    say(1024).await;
    assert_ne!(say(1).await, "hi");
}

#[tokio::test]
async fn a_shutdown_gives_turns_10_s() {
    let (begin, ended) = (CancelToken::new(), Arc::new(AtomicU32::new(0)));
    let (begun, sum) = (begin.clone(), ended.clone());
    let work = async move |prompt: Prompt, turn: Turn| {
        turn.say("Working").await?;
        begun.cancelled().await;
        let seconds = prompt.text().parse()?;
        sleep(SECOND * seconds).await;
        sum.fetch_add(seconds, SeqCst);
        Result::<_>::Ok(StopReason::EndTurn)
    };
    let agent = Agent::acp(Acp::in_process(tieline_acp::Server::new("a", "1", work))).await;
    let gateway = serve(Gateway::new().agent(agent.unwrap())).await;
    let client = Client::connect(format!("{}/mcp", gateway.url()))
        .await
        .unwrap();
    let mut calls = ["9", "11"].map(|seconds| client.call_tool("a", message(seconds)));
    for call in &mut calls {
        call.next().await.unwrap();
    }
    tokio::time::pause();
    begin.cancel();
    gateway.shutdown().await.unwrap();
    sleep(SECOND * 60).await;
    assert_eq!(ended.load(SeqCst), 9);
}

/// A proxy whose tool asks once, and a client that takes each round by hand.
async fn asker() -> Client {
    let ask = async |rounds: Rounds| rounds.confirm("sure", "Sure?").await;
    let proxy = Proxy::start([config(
        "a",
        Server::new("a", "1").tool("ask", "", ask),
        ERAS[0],
    )])
    .await;
    through(&proxy, answering(Value::Null), ERAS[0]).await
}

async fn ask(client: &Client) -> Value {
    client
        .request("tools/call", json!({ "name": "a__ask" }))
        .await
        .unwrap()
}

async fn is_open(client: &Client, asked: &Value) -> bool {
    let key = asked["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    let answers = json!({ key: { "action": "accept" } });
    let params = json!({ "name": "a__ask", "requestState": asked["requestState"], "inputResponses": answers });
    client.request::<Object>("tools/call", params).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_question_is_open_for_an_hour_and_is_gone_a_minute_later() {
    let client = asker().await;
    let (first, second) = (ask(&client).await, ask(&client).await);
    sleep(SECOND * 3599).await;
    assert!(is_open(&client, &first).await);
    sleep(SECOND * 62).await;
    assert!(!is_open(&client, &second).await);
}

#[tokio::test]
async fn there_are_4096_open_questions() {
    let client = asker().await;
    let (first, second) = (ask(&client).await, ask(&client).await);
    for _ in 2..4097 {
        ask(&client).await;
    }
    assert!(is_open(&client, &second).await && !is_open(&client, &first).await);
}

#[tokio::test]
async fn a_server_has_512_resources_watched_and_still_takes_calls() {
    let server = Server::new("a", "1")
        .tool("t", "", async || "ran")
        .template("a://{id}", "", async |_: Object| "");
    let _live = server.live();
    let proxy = Proxy::start([config("a", server, ERAS[0])]).await;
    let client = through(&proxy, Client::builder(), ERAS[0]).await;
    let uris = Vec::from_iter((0..1100).map(|n| format!("a://{n}")));
    let changes = client.listen(SubscriptionFilter::new().resource_subscriptions(uris.clone()));
    let granted = changes
        .await
        .unwrap()
        .granted()
        .resource_subscriptions
        .clone();
    assert_eq!(granted.unwrap(), uris[..512]);
    assert_eq!(client.call_tool("a__t", ()).await.unwrap().text(), "ran");
}
