//! Each stated limit of the agent, from just below and from just above.

use std::iter::repeat_n;

use serde_json::json;
use tieline_acp::{StopReason, Update};

use crate::agent::ask;
use crate::model::{fails, says, talk_to, uses};

#[tokio::test]
async fn calls_to_the_model_in_a_turn() {
    for (calls, reason) in [(49, StopReason::EndTurn), (50, StopReason::MaxTurnRequests)] {
        let replies = repeat_n(uses("find_files", json!({})), calls).chain([says("Done")]);
        let (mut session, requests, _folder) = talk_to(replies).await;
        assert_eq!(session.prompt("Go").await.unwrap(), reason);
        assert_eq!(requests.try_iter().count(), 50);
    }
}

#[tokio::test]
async fn attempts() {
    for (failures, succeeds) in [(4, true), (5, false)] {
        let replies = repeat_n(fails(503, "retry-after: 0", "busy"), failures);
        let (mut session, requests, _folder) = talk_to(replies.chain([says("Done")])).await;
        assert_eq!(session.prompt("Go").await.is_ok(), succeeds);
        assert_eq!(requests.try_iter().count(), 5);
    }
}

#[tokio::test]
async fn the_pause_that_a_server_asks_for() {
    for (seconds, waits) in [(60, true), (61, false)] {
        let reply = fails(429, &format!("retry-after: {seconds}"), "slow");
        let (mut session, _requests, _folder) = talk_to([reply]).await;
        let (mut turn, mut notices) = (session.prompt("Go"), String::new());
        while let Some(Ok(event)) = turn.next().await {
            if let Update::ThoughtChunk(chunk) = event.update {
                notices += chunk.content.as_text().unwrap();
                turn.cancel();
            }
        }
        assert_eq!(notices.contains("again in 60.0s"), waits);
        assert_eq!(turn.await.is_ok(), waits);
    }
}

#[tokio::test]
async fn the_context() {
    for (bytes, keeps_the_first) in [(399_000, true), (400_000, false)] {
        let (mut session, requests, _folder) = talk_to(["1", "2"].map(says)).await;
        ask(&mut session, "alpha").await;
        ask(&mut session, &"x".repeat(bytes)).await;
        let last = requests.try_iter().last().unwrap().to_string();
        assert_eq!(last.contains("alpha"), keeps_the_first);
        assert!(last.len() > bytes);
    }
}

#[tokio::test]
async fn a_tools_result() {
    let (mut session, _, folder) = talk_to([]).await;
    for (bytes, is_cut) in [(40_000, false), (40_001, true)] {
        std::fs::write(folder.path().join("a"), "x".repeat(bytes)).unwrap();
        let said = ask(&mut session, r#"/call read_file {"path": "a"}"#).await;
        assert_eq!(said.contains("read_more"), is_cut);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_time_for_a_command() {
    let (mut session, _, _folder) = talk_to([]).await;
    for (sleep, limit, end) in [(1, 60, "over"), (60, 1, "stopped after 1s")] {
        let call =
            json!({ "command": format!("sleep {sleep}; echo over"), "timeout_seconds": limit });
        let said = ask(&mut session, &format!("/call run_command {call}")).await;
        assert!(said.trim_end().ends_with(end), "{said}");
    }
}
