use std::sync::{Arc, Mutex};

use serde_json::json;
use tieline_a2a::{Client, Message, Part, TaskState};
use tieline_gateway::{Gateway, Running};
use tieline_mcp::client::Event;
use tieline_mcp::types::ElicitResult;

use crate::agents::{
    ERAS, Stops, TRACE, acp_agent, answering, message, over_mcp, read, serve, soon,
};

async fn over_a2a(stops: &Stops) -> (Client, Running) {
    let gateway = serve(Gateway::new().agent(acp_agent(stops).await)).await;
    (Client::connect(gateway.url()).await.unwrap(), gateway)
}

async fn task(client: &Client, message: impl Into<Message>) -> tieline_a2a::types::Task {
    soon(client.run(message.into()))
        .await
        .unwrap()
        .into_task()
        .unwrap()
}

#[tokio::test]
async fn a_context_is_one_session_and_the_trace_crosses() {
    let (client, _gateway) = over_a2a(&Stops::new()).await;
    let long = "word ".repeat(20_000);
    assert_eq!(task(&client, &*long).await.text(), long);
    let first = task(&client, "session").await;
    assert_eq!(
        task(
            &client,
            Message::user("session").context_id(&first.context_id)
        )
        .await
        .text(),
        first.text()
    );
    assert_ne!(task(&client, "session").await.text(), first.text());
    assert_eq!(
        task(&client.with_header("traceparent", TRACE).unwrap(), "trace")
            .await
            .text(),
        TRACE
    );
}

#[tokio::test]
async fn a_permission_is_input_required_and_only_a_choice_allows() {
    let (client, _gateway) = over_a2a(&Stops::new()).await;
    let answers = [
        (Part::text("allow_once"), "Edited."),
        (Part::text(" ALLOW "), "Edited."),
        (Part::data(json!({ "decision": "allow_once" })), "Edited."),
        (Part::text("reject_once"), "Left alone."),
        (Part::text("decline"), "Left alone."),
        (Part::data(json!({ "action": "cancel" })), "Left alone."),
    ];
    for (answer, outcome) in answers {
        let mut asked = task(&client, "edit").await;
        let question = asked.status.message.as_ref().unwrap().text();
        assert!(
            ["Edit a.txt", r#"{"line":7}"#, "allow_once"]
                .iter()
                .all(|it| question.contains(it)),
            "{question}"
        );
        assert_eq!(asked.text(), "Let me edit.");
        for vague in [
            Part::text("sure, why not"),
            Part::data(json!({ "action": "accept" })),
        ] {
            asked = task(&client, asked.answer(vague)).await;
            assert_eq!(*asked.state(), TaskState::InputRequired);
        }
        assert_eq!(
            task(&client, asked.answer(answer)).await.text(),
            format!("Let me edit.\n\n{outcome}")
        );
    }
    let asked = task(&client, "form").await;
    assert_eq!(
        task(&client, asked.answer("42")).await.text(),
        r#"{"age":42}"#
    );
}

#[tokio::test]
async fn a_cancel_reaches_the_agent_and_the_conversation_goes_on() {
    let stops = Stops::new();
    let (client, _gateway) = over_a2a(&stops).await;
    let mut following = client.start("hang").await.unwrap();
    while following.task().unwrap().text() != "Working" {
        following.next().await.unwrap().unwrap();
    }
    let cancelled = client
        .cancel(following.task().unwrap().id.as_str())
        .await
        .unwrap();
    assert_eq!(*cancelled.state(), TaskState::Canceled);
    stops.expect().await;
    assert_eq!(
        task(
            &client,
            Message::user("hi").context_id(cancelled.context_id)
        )
        .await
        .text(),
        "hi"
    );
}

#[tokio::test]
async fn a_new_message_replaces_a_turn_that_waits_for_an_answer() {
    let (client, _gateway) = over_a2a(&Stops::new()).await;
    let asked = task(&client, "edit").await;
    assert_eq!(
        task(&client, Message::user("hi").context_id(&asked.context_id))
            .await
            .text(),
        "hi"
    );
    let earlier = soon(
        client
            .follow(&asked.id)
            .await
            .unwrap()
            .through_questions()
            .finish(),
    )
    .await
    .unwrap();
    assert_eq!(*earlier.task().unwrap().state(), TaskState::Canceled);
}

#[tokio::test]
async fn errors_cross_by_meaning() {
    let stops = Stops::new();
    let (client, _gateway) = over_a2a(&stops).await;
    let tool = over_mcp(
        &acp_agent(&stops).await,
        tieline_mcp::Client::builder(),
        ERAS[0],
    )
    .await;
    // ACP's -32002 would be "task not cancelable" in A2A, and "resource not found" in MCP.
    let cases = [
        ("login", TaskState::AuthRequired, "Log in first"),
        ("missing", TaskState::Failed, "No such file"),
        ("refuse", TaskState::Rejected, "The agent refused."),
    ];
    for (prompt, state, words) in cases {
        let ended = task(&client, prompt).await;
        assert_eq!((ended.state(), &*ended.text()), (&state, words));
        let result = tool.call_tool("coder", message(prompt)).await.unwrap();
        assert!(result.failed() && result.text() == words, "{result:?}");
    }
}

#[tokio::test]
async fn as_a_tool_it_streams_and_keeps_a_conversation() {
    for revision in ERAS {
        let client = over_mcp(
            &acp_agent(&Stops::new()).await,
            tieline_mcp::Client::builder(),
            revision,
        )
        .await;
        let (mut call, mut streamed) = (
            client.call_tool("coder", message("one two three")),
            String::new(),
        );
        while let Some(Event::Progress(report)) = call.next().await {
            streamed += &report.message.unwrap();
        }
        assert_eq!(
            (&*streamed, &*read(&call.await.unwrap()).0),
            ("one two three", "one two three")
        );

        let (session, conversation) =
            read(&client.call_tool("coder", message("session")).await.unwrap());
        let again = |id: &str| {
            client.call_tool("coder", json!({ "message": "session", "conversation": id }))
        };
        assert_eq!(read(&again(&conversation).await.unwrap()).0, session);
        assert_ne!(read(&again("").await.unwrap()).0, session);
        assert!(again("made-up").await.unwrap().failed());
        assert!(again(&"x".repeat(5000)).await.unwrap().failed());
        assert_eq!(
            read(
                &client
                    .call_tool("coder", message("trace"))
                    .meta("traceparent", TRACE)
                    .await
                    .unwrap()
            )
            .0,
            TRACE
        );
    }
}

#[tokio::test]
async fn as_a_tool_a_permission_is_an_elicitation_and_never_assumed() {
    let agent = acp_agent(&Stops::new()).await;
    for revision in ERAS {
        let cases = [
            (
                answering(json!({ "action": "accept", "content": { "decision": "allow_once" } })),
                "Edited.",
            ),
            (answering(json!({ "action": "accept" })), "Left alone."),
            (
                answering(json!({ "action": "accept", "content": { "decision": "allow_always" } })),
                "Left alone.",
            ),
            (
                answering(json!({ "action": "decline", "content": { "decision": "allow_once" } })),
                "Left alone.",
            ),
            (
                tieline_mcp::Client::builder(),
                "got no consent.]\n\nLeft alone.",
            ),
        ];
        for (client, ending) in cases {
            let result = over_mcp(&agent, client, revision)
                .await
                .call_tool("coder", message("edit"))
                .await;
            let (answer, _) = read(&result.unwrap());
            assert!(
                answer.starts_with("Let me edit.") && answer.ends_with(ending),
                "{answer}"
            );
        }
    }
}

#[tokio::test]
async fn as_a_tool_a_dropped_call_stops_the_agent_and_an_abandoned_question_holds_nothing_up() {
    let stops = Stops::new();
    for revision in ERAS {
        let (asked, mut was_asked) = tokio::sync::mpsc::channel(1);
        let questions = Arc::new(Mutex::new(asked));
        let builder = tieline_mcp::Client::builder().on_form(async move |_| {
            questions.lock().unwrap().try_send(()).unwrap();
            std::future::pending::<tieline_mcp::Result<ElicitResult>>().await
        });
        let client = over_mcp(&acp_agent(&stops).await, builder, revision).await;
        let (_, conversation) = read(&client.call_tool("coder", message("hi")).await.unwrap());
        let say = |text: &str| {
            client.call_tool(
                "coder",
                json!({ "message": text, "conversation": conversation }),
            )
        };

        assert!(say("hang").next().await.is_some());
        stops.expect().await;
        tokio::select! {
            result = say("edit") => panic!("{result:?}"),
            _ = was_asked.recv() => {}
        }
        assert_eq!(read(&soon(say("on")).await.unwrap()).0, "on");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_turn_outlasts_its_callers_timeout() {
    let client = over_mcp(
        &acp_agent(&Stops::new()).await,
        tieline_mcp::Client::builder(),
        ERAS[0],
    )
    .await;
    let call = client.call_tool("coder", message("hang"));
    assert!(
        tokio::time::timeout(std::time::Duration::from_secs(600), call)
            .await
            .is_err()
    );
}
