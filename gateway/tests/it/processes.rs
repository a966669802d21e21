use serde_json::json;
use tieline_a2a::{Client, Message, TaskState};
use tieline_gateway::{Acp, Agent, Gateway, Store};

use crate::agents::{ERAS, Stops, acp_server, message, over_mcp, read, serve};

#[tokio::test]
async fn a_session_that_lost_its_place_is_resumed_or_reported_as_lost() {
    for can_resume in [true, false] {
        let server = acp_server(Stops::new());
        let server = if can_resume {
            server.store(Store::memory())
        } else {
            server
        };
        let agent = Agent::acp(Acp::in_process(server).max_sessions(1))
            .await
            .unwrap();
        let client = over_mcp(&agent, tieline_mcp::Client::builder(), ERAS[0]).await;
        let (session, conversation) =
            read(&client.call_tool("coder", message("session")).await.unwrap());
        client.call_tool("coder", message("another")).await.unwrap();

        let again = || {
            client.call_tool(
                "coder",
                json!({ "message": "session", "conversation": conversation }),
            )
        };
        if !can_resume {
            assert!(again().await.unwrap().text().contains("no longer has"));
        }
        assert_eq!(read(&again().await.unwrap()).0 == session, can_resume);

        let mut busy = client.call_tool("coder", message("hang"));
        busy.next().await.unwrap();
        let error = again().await.unwrap_err();
        assert!(
            error.is_retryable() && error.message().contains("limit is 1"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn after_a_restart_a_conversation_goes_on_and_an_open_question_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let sessions = Store::memory();
    let start = async || {
        let store = Store::open(&format!("sqlite:{}", folder.path().join("db").display()))
            .await
            .unwrap();
        let agent = Agent::acp(Acp::in_process(
            acp_server(Stops::new()).store(sessions.clone()),
        ))
        .await
        .unwrap();
        let gateway = serve(Gateway::new().agent(agent).store(store)).await;
        (Client::connect(gateway.url()).await.unwrap(), gateway)
    };
    let (client, gateway) = start().await;
    let ask = || Message::user("session").context_id("c");
    let session = client.run(ask()).await.unwrap().text();
    let asked = client.run("edit").await.unwrap().into_task().unwrap();
    gateway.shutdown().await.unwrap();

    let (client, _gateway) = start().await;
    assert_eq!(client.run(ask()).await.unwrap().text(), session);
    let ended = client
        .run(asked.answer("allow_once"))
        .await
        .unwrap()
        .into_task()
        .unwrap();
    assert_eq!(
        (ended.state(), &*ended.text()),
        (&TaskState::Failed, "Let me edit.")
    );
}

#[cfg(unix)]
mod children {
    use std::process::Command;
    use std::time::Duration;

    use super::*;
    use crate::agents::soon;
    use crate::limits::for_callers;

    /// An agent that answers with its process id, and dies of the prompt "die".
    const AGENT: &str = r#"
        while read -r line; do
            id=${line#*\"id\":}; id=${id%%,*}
            case $line in
                *'"initialize"'*) result='{"protocolVersion":1}' ;;
                *session/new*) result="{\"sessionId\":\"s$id\"}" ;;
                *'"die"'*) echo "the key is s3cret" >&2; exit 1 ;;
                *session/prompt*)
                    session=${line#*\"sessionId\":}; session=${session%%,*}
                    echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":'$session',"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'$$'"}}}}'
                    result='{"stopReason":"end_turn"}' ;;
                *) continue ;;
            esac
            echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
        done"#;

    fn program() -> Acp {
        Acp::command(|| {
            let mut command = Command::new("sh");
            command.args(["-c", AGENT]);
            command
        })
    }

    fn is_running(id: &str) -> bool {
        assert!(id.parse::<u32>().is_ok(), "{id}");
        Command::new("ps")
            .args(["-p", id])
            .output()
            .unwrap()
            .status
            .success()
    }

    #[tokio::test]
    async fn processes_are_capped_replaced_after_a_crash_and_ended_at_shutdown() {
        let gateway = for_callers(program()).await;
        let say = async |name: &str, text: &str| {
            let client = Client::builder()
                .bearer(name)
                .connect(gateway.url())
                .await
                .unwrap();
            client.run(text).await.unwrap().text()
        };
        let mut ids = vec![say("a", "hi").await, say("b", "hi").await];
        for caller in 2..16 {
            ids.push(say(&caller.to_string(), "hi").await);
        }
        assert!(ids.iter().all(|id| is_running(id)));
        say("the-17th", "hi").await;
        assert!(!is_running(&ids[0]));
        assert_eq!(say("b", "hi").await, ids[1]);
        assert_eq!(say("b", "die").await, "The agent ended unexpectedly.");
        let new = say("b", "hi").await;
        assert!(new != ids[1] && is_running(&new));
        gateway.shutdown().await.unwrap();
        assert!(!is_running(&new) && !is_running(&ids[2]));
    }

    #[tokio::test]
    async fn an_idle_process_is_reaped() {
        let agent = Agent::acp(program().idle_timeout(Duration::from_millis(50)))
            .await
            .unwrap();
        let client = over_mcp(&agent, tieline_mcp::Client::builder(), ERAS[0]).await;
        let (id, _) = read(&client.call_tool("agent", message("hi")).await.unwrap());
        soon(async {
            while is_running(&id) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
    }
}
