//! ACP's turns: prompts, cancellation and replay.

use std::time::Duration;

use super::*;

const PERMISSION: &str = "session/request_permission";

checks! {
    Must "acp.prompt.text" "prompt-turn" [prompt]
        "A text prompt is accepted, and its turn ends" "Reply when the turn is over; in version 2 reply at once and report idle at the end."
        Probe(|s| {
            let session = fresh(s)?;
            for prompt in s.plan.prompts.clone().iter().take(1) {
                accepts(s, &session, json!([{"type": "text", "text": prompt}]))?;
            }
            s.notes.insert("spoken", Ok(session));
            Ok(())
        });
    Must "acp.prompt.resource-link" "initialization#prompt-capabilities" [prompt]
        "A prompt with a resource link is accepted" "Every agent takes resource_link blocks."
        Probe(|s| {
            let uri = format!("file://{}", s.scratch()?);
            accepts_block(s, json!({"type": "resource_link", "uri": uri, "name": "workspace"}))
        });
    Should "acp.prompt.declared-content" "initialization#prompt-capabilities" [prompt]
        "Embedded context is accepted if it is declared" "Handle resource blocks, or drop the capability."
        Probe(|s| {
            need!(supports(&s.server(), "resource"), "the agent does not declare embedded context");
            accepts_block(s, json!({"type": "resource", "resource": {"uri": "file:///note.txt", "text": "A note."}}))
        });
    Must "acp.prompt.unknown-session" "error" [prompt, firm("2")]
        "A prompt for an unknown session is refused" "Look the session up first, and reply with -32002."
        Probe(|s| {
            let params = prompt(&json!(UNKNOWN), &s.plan.prompts[0]);
            s.call("session/prompt", params)?.is_refused()
        });
    Must "acp.prompt.stop-reason" "prompt-turn#stop-reasons" [until("1"), prompt]
        "A turn ends with one of the five stop reasons" "Report a failure as a JSON-RPC error: there is no stop reason for it."
        Shape("session/prompt result", "{stopReason: 'end_turn'|'max_tokens'|'max_turn_requests'|'refusal'|'cancelled'}");
    Advice "acp.prompt.late-content" "prompt-turn#4-check-for-completion" [until("1"), prompt]
        "A turn's content comes before its response" "Send updates and the response through one ordered queue."
        Each("session/prompt result", |v, f| if v["stopReason"] == "cancelled" { Ok(()) } else { is_last(f) });
    Must "acp.prompt.message-id" "prompt-lifecycle" [since("2"), prompt]
        "The response to a prompt has the id of the user's message" "Return messageId."
        Shape("session/prompt result", "{messageId: str}");
    Must "acp.prompt.echo" "prompt-lifecycle" [since("2"), prompt]
        "The user's message is echoed under that id" "Send user_message with the same messageId."
        Each("session/prompt result.messageId", |v, f| {
            let session = &f.params()["sessionId"];
            need!(f.after().any(|sent| update_of(sent, session)["state"] == "idle"), "no turn ended");
            ensure!(f.all.iter().any(|sent| update_of(sent, session)["messageId"] == *v), "no update has the id {}", brief(v))
        });
    Must "acp.state.running" "prompt-lifecycle" [since("2"), prompt]
        "Work is reported as running before it is reported as over" "Send the state running when a turn starts."
        Each("session/update params.update[stopReason=end_turn]", |_, f| {
            let session = &f.params()["sessionId"];
            let asked = need!(f.before().rfind(|sent| sent.is_request() && sent.params()["sessionId"] == *session), "no turn ended");
            need!(asked.method == "session/prompt", "no turn ended");
            let works = |sent: &Frame| matches!(update_of(sent, session)["state"].as_str(), Some("running" | "requires_action"));
            ensure!(f.before().rev().any(works), "it went idle without having run")
        });
    Should "acp.state.stop-reason" "prompt-lifecycle" [since("2"), prompt]
        "The idle state that ends work gives a stop reason" "Add stopReason."
        Each("session/update params.update[state=idle]", |v, f| {
            let mut states = f.before().rev().map(|sent| &update_of(sent, &f.params()["sessionId"])["state"]);
            need!(states.find(|state| state.is_string()).is_some_and(|state| state == "running"), "no turn ended");
            ensure!(v["stopReason"].is_string(), "it has none")
        });
    Must "acp.prompt.idempotent" "prompt-lifecycle" [since("2"), prompt]
        "A prompt that is repeated with its key returns the first message's id" "Remember idempotencyKey with the message."
        Probe(|s| {
            let session = fresh(s)?;
            let mut params = prompt(&session, &s.plan.prompts[0]);
            params["idempotencyKey"] = json!("tieline-check");
            let first = turn(s, params.clone()).and_then(|reply| reply.result()).map_err(Miss::excuse)?;
            let second = s.call("session/prompt", params)?.result()?;
            ensure!(first["messageId"] == second["messageId"], "the repeat became a new message")
        });
    Must "acp.prompt.bad-key" "prompt-lifecycle" [since("2"), prompt]
        "An empty idempotency key gets -32602" "Accept 1 to 255 characters only."
        Probe(|s| {
            let mut params = prompt(&fresh(s)?, &s.plan.prompts[0]);
            params["idempotencyKey"] = json!("");
            let request = s.request("session/prompt", params).odd();
            s.exchange(request)?.has_code(&[-32602])
        });
    Must "acp.cancel.stop-reason" "prompt-turn#cancellation" [prompt]
        "A cancelled turn ends with the stop reason cancelled" "Catch the abort, and report cancelled rather than an error."
        Probe(|s| each_prompt(s, |s, prompt| interrupt(s, prompt, "session/cancel").map(drop)));
    Must "acp.cancel.flushed" "prompt-turn#cancellation" [until("1"), prompt]
        "A cancelled turn's updates come before its response" "Flush updates, then reply."
        Each("session/prompt result[stopReason=cancelled]", |_, f| is_last(f));
    Must "acp.cancel.withdraws" "prompt-lifecycle#cancellation" [since("2"), prompt]
        "Cancelling withdraws a pending permission request" "Send $/cancel_request for it, and go idle without waiting."
        Probe(|s| each_prompt(s, |s, prompt| {
            let asked = interrupt(s, prompt, "session/cancel").map_err(Miss::excuse)?;
            let asked = need!(asked, "no allowed prompt makes the agent ask for permission");
            s.fence().map_err(Miss::excuse)?;
            let withdraws = |frame: &Arc<Frame>| frame.method == "$/cancel_request" && frame.params().get("requestId") == asked.id();
            ensure!(s.log.since(asked.index).iter().any(withdraws), "the request was left open")
        }));
    Must "acp.close.cancels" "session-setup#closing-a-session" [prompt]
        "Closing a session cancels its turn" "Treat session/close as a cancel first."
        Probe(|s| {
            need!(supports(&s.server(), "session/close"), "the agent does not declare session/close");
            each_prompt(s, |s, prompt| interrupt(s, prompt, "session/close").map(drop))
        });
    Must "acp.replay.history" "session-setup#loading-a-session" [until("1"), prompt]
        "Loading a session replays its conversation before the response" "Send the history as updates, then reply."
        Probe(|s| ensure!(reopen(s, true)?.iter().any(is_content), "nothing was replayed before the response"));
    Must "acp.replay.unasked" "session-setup#resuming-a-session" [prompt]
        "Resuming without asking for a replay replays nothing" "Restore the session silently."
        Probe(|s| {
            let replays = |update: &Value| is_content(update) || update["sessionUpdate"] == "replay_complete";
            ensure!(!reopen(s, false)?.iter().any(replays), "it replayed the conversation")
        });
    Must "acp.replay.complete" "session-setup#resuming-a-session" [since("2"), prompt]
        "A replay ends with exactly one replay_complete" "Send it after the history and before the response."
        Probe(|s| {
            let updates = reopen(s, true)?;
            let marks = updates.iter().filter(|update| update["sessionUpdate"] == "replay_complete").count();
            ensure!(marks == 1, "there were {marks}")
        });
    Must "acp.replay.state" "session-setup#resuming-a-session" [since("2"), prompt]
        "Resuming reports the current state before the response" "Send a state_update after any replay."
        Probe(|s| ensure!(reopen(s, false)?.iter().any(|update| update["state"].is_string()), "no state was reported"));
}

fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

fn each_prompt(s: &mut Session, judge: impl Fn(&mut Session, &str) -> Verdict) -> Verdict {
    // The later prompts are the slow ones.
    let prompts = s.plan.prompts.iter().rev().cloned().collect();
    first_of(prompts, |prompt: String| {
        s.prepare()
            .map_err(Miss::excuse)
            .and_then(|()| judge(s, &prompt))
    })
}

/// Recognises the frame that ends the turn which `sent` began.
fn ends_turn(sent: &Frame) -> impl FnMut(&Frame) -> bool {
    let mut has_run = false;
    move |frame| {
        let update = update_of(frame, &sent.params()["sessionId"]);
        has_run |= update["state"] == "running" || update["state"] == "requires_action";
        frame.answers(sent) && (sent.revision() == "1" || frame.code().is_some())
            || update["state"] == "idle" && (has_run || update["stopReason"].is_string())
    }
}

/// Runs a turn to its end. It may take as long as it likes, so silence proves nothing.
fn turn(s: &mut Session, params: Value) -> Verdict<Reply> {
    let request = s.request("session/prompt", params);
    let sent = s.send(request);
    let ended = s.watch(sent.index, s.work_time(), ends_turn(&sent))?;
    s.is_ready &= ended.is_some();
    need!(
        ended.is_some(),
        "the turn did not end within {:?}",
        s.work_time()
    );
    let reply = s.reply(&sent)?;
    // This lets stragglers arrive before the session is used again.
    s.baseline().and_then(|_| s.fence()).map_err(Miss::excuse)?;
    Ok(reply)
}

/// A model that cannot be reached is no fault of the protocol.
fn accepts(s: &mut Session, session: &Value, blocks: Value) -> Verdict {
    let reply = turn(s, json!({"sessionId": session, "prompt": blocks}))?;
    need!(
        !reply.is_refusal() || matches!(reply.error()["code"].as_i64(), Some(-32602..=-32600)),
        "the turn failed with {}",
        reply.describe()
    );
    reply.succeeds()
}

fn accepts_block(s: &mut Session, block: Value) -> Verdict {
    let (session, words) = (fresh(s)?, s.plan.prompts[0].clone());
    accepts(s, &session, json!([{"type": "text", "text": words}, block]))
}

/// Fails if content follows this response before the session is next asked for something.
fn is_last(f: &Seen<'_>) -> Verdict {
    let session = &f.params()["sessionId"];
    let asks = |sent: &Frame| {
        sent.from == Side::Client && sent.is_request() && sent.params()["sessionId"] == *session
    };
    let request = need!(f.request.as_ref(), "no turn ended");
    need!(
        !f.since(request)
            .any(|sent| asks(sent) && sent.method == "session/prompt"),
        "turns overlapped"
    );
    let mut later = f.after().take_while(|sent| !asks(sent));
    ensure!(
        !later.any(|sent| is_content(update_of(sent, session))),
        "content came after the response"
    )
}

/// Stops a turn under way with `method`. Returns the permission request that it was waiting on.
///
/// A turn can end by itself while the cancel travels. So another stop reason counts as a fault
/// only if the turn was waiting for us, or went on well after the agent had read the cancel.
fn interrupt(s: &mut Session, words: &str, method: &str) -> Verdict<Option<Arc<Frame>>> {
    const SETTLED: Duration = Duration::from_millis(250);
    let too_quick = "no allowed prompt runs long enough to be cancelled";
    let session = fresh(s)?;
    s.baseline()?;
    let request = s.request("session/prompt", prompt(&session, words));
    let sent = s.send(request);
    s.held = Some(PERMISSION);
    let mut is_over = ends_turn(&sent);
    let asked = s.watch(sent.index, SETTLED, |frame| {
        is_over(frame) || frame.method == PERMISSION
    })?;
    need!(
        asked
            .as_ref()
            .is_none_or(|frame| frame.method == PERMISSION),
        "{too_quick}"
    );

    let params = json!({"sessionId": session});
    let stop = if method == "session/close" {
        s.request(method, params)
    } else {
        s.notification(method, params)
    };
    s.send(stop);
    let cancelled = || Some(json!({"outcome": {"outcome": "cancelled"}}));
    // In version 2 the agent must not wait for this answer.
    let (now, later) = if version(s) == 1 {
        (&asked, &None)
    } else {
        (&None, &asked)
    };
    now.iter().for_each(|frame| s.respond(frame, cancelled()));
    s.held = None;
    let read_at = s
        .fence()
        .map_err(Miss::excuse)?
        .frame
        .map_or(0, |frame| frame.time);
    let end = s.expect_within(
        sent.index,
        s.plan.timeout * 2,
        "end of the turn",
        ends_turn(&sent),
    )?;
    later.iter().for_each(|frame| s.respond(frame, cancelled()));

    let reason = if end.is_call() {
        &end.params()["update"]["stopReason"]
    } else {
        &end.result()["stopReason"]
    };
    let was_withdrawn =
        end.code() == Some(-32800) && (version(s) == 2 || method == "session/close");
    if reason != "cancelled" && !was_withdrawn {
        let says_cancelled = ["cancel", "abort"].iter().any(|word| {
            text(&end.json["error"]["message"])
                .to_lowercase()
                .contains(word)
        });
        need!(
            asked.is_some()
                || says_cancelled
                || end.time > read_at + SETTLED.as_micros() as u64 * 2,
            "{too_quick}"
        );
        ensure!(
            end.code().is_none(),
            "it ended with the error {}",
            brief(&end.json["error"])
        )?;
        ensure!(false, "it ended with the stop reason {}", brief(reason))?;
    }
    Ok(asked)
}

/// Opens a session again that has had a turn. Returns the updates that preceded the response.
fn reopen(s: &mut Session, with_replay: bool) -> Verdict<Vec<Value>> {
    let method = if with_replay && version(s) == 1 {
        "session/load"
    } else {
        "session/resume"
    };
    need!(
        supports(&s.server(), method),
        "the agent does not declare {method}"
    );
    let session = s.once("spoken", |s| {
        let session = fresh(s)?;
        let params = prompt(&session, &s.plan.prompts[0]);
        turn(s, params)?.succeeds().map(|()| session)
    });
    let session = session.map_err(Miss::excuse)?;
    let _ = optional(s, "session/close", json!({"sessionId": session}));
    let mut params = place(s, Some(&session))?;
    if with_replay && version(s) == 2 {
        params["replayFrom"] = json!({"type": "start"});
    }
    let start = s.log.len();
    let reply = optional(s, method, params)?;
    need!(
        !reply.is_refusal() || reply.error()["code"] == -32601,
        "{method} got {}",
        reply.describe()
    );
    reply.succeeds()?;
    let end = reply.frame.map_or(start, |frame| frame.index);
    let during = s
        .log
        .since(start)
        .into_iter()
        .take_while(|frame| frame.index < end);
    Ok(during
        .map(|frame| update_of(&frame, &session).clone())
        .collect())
}
