//! The life of an A2A task, provoked with the messages that the user allowed.

use std::time::Duration;

use super::*;

checks! {
    since "1.0":
    Must "a2a.send.accepted" "311-send-message" [prompt]
        "A text message is answered" "Implement SendMessage."
        Probe(|s| {
            let request = s.request("SendMessage", message(&s.plan.prompts[0]));
            accepted(&work(s, request)?)
        });
    Must "a2a.send.blocks" "322-sendmessageconfiguration" [prompt]
        "By default the answer waits for a terminal or interrupted state" "Return early only if returnImmediately is true."
        Probe(|s| {
            let task = settled(s)?;
            ensure!(!matches!(state(&task), "SUBMITTED" | "WORKING"), "the task was still {}", state(&task))
        });
    Must "a2a.send.immediate" "322-sendmessageconfiguration" [prompt]
        "With returnImmediately the answer does not wait for the work" "Return the task as soon as it exists."
        Probe(|s| each_prompt(s, |s, words| {
            let (started, task) = (std::time::Instant::now(), start(s, words)?);
            let took = started.elapsed();
            s.fence().map_err(Miss::excuse)?;
            let round_trip = started.elapsed() - took;
            let has_waited = is_terminal(&task) && took > (s.plan.timeout / 5).max(round_trip * 10);
            need!(!is_terminal(&task) && !is_interrupted(&task) || has_waited, "no allowed message takes long enough to tell");
            ensure!(!has_waited, "it waited {took:.1?} for the task to end")
        }));
    Must "a2a.send.no-parts" "332-error-handling" [prompt]
        "A message without parts is refused" "Validate the message, and reply with invalid parameters."
        Probe(|s| {
            let mut params = message("");
            params["message"]["parts"] = json!([]);
            let request = s.request("SendMessage", params).odd();
            work(s, request)?.is_refused()
        });
    Must "a2a.send.unknown-task" "342-task-identifier-semantics" [prompt]
        "A message for an unknown task gets TaskNotFound" "Only the agent makes task ids."
        Probe(|s| {
            let reply = follow_up(s, &json!({"id": NO_TASK}), None)?;
            is_fault(s, &reply, TASK_NOT_FOUND)
        });
    Must "a2a.send.terminal" "311-send-message" [prompt]
        "A message for a task that has ended gets UnsupportedOperation" "Refuse it: a terminal task never restarts."
        Probe(|s| {
            let task = ended(s)?;
            let reply = follow_up(s, &task, None)?;
            is_fault(s, &reply, UNSUPPORTED)
        });
    Must "a2a.task.unique" "342-task-identifier-semantics" [prompt]
        "Each new task has an id of its own" "Make a new id each time."
        Probe(|s| ensure!(settled(s)?["id"] != run(s, None)?["id"], "two tasks have the same id"));
    Must "a2a.context.kept" "341-context-identifier-semantics" [prompt]
        "A client's context id is kept or refused, never replaced" "Use the id that the message has."
        Probe(|s| {
            let context = json!(unique());
            let kept = run(s, Some(&context))?["contextId"].clone();
            ensure!(kept == context, "it became {}", brief(&kept))
        });
    Must "a2a.context.inferred" "343-multi-turn-conversation-patterns" [prompt]
        "A follow-up with only a task id continues that task, in its context" "Take the context from the task."
        Probe(|s| {
            let task = parked(s)?;
            let next = &follow_up(s, &task, None)?.result()?["task"];
            need!(next.is_object(), "the agent answered with a message");
            ensure!(next["id"] == task["id"] && next["contextId"] == task["contextId"], "the task or its context changed")
        });
    Must "a2a.context.mismatch" "343-multi-turn-conversation-patterns" [prompt]
        "A follow-up whose context is not its task's is refused" "Compare the two."
        Probe(|s| {
            let task = parked(s)?;
            follow_up(s, &task, Some(UNKNOWN))?.is_refused()
        });
    Must "a2a.get.same" "313-get-task" [prompt]
        "A task that has ended can be fetched, and stays as it ended" "Store the task before answering."
        Probe(|s| {
            let task = ended(s)?;
            let reply = s.call("GetTask", json!({"id": task["id"]}))?;
            need!(is_fault(s, &reply, TASK_NOT_FOUND).is_err(), "the agent forgets tasks that have ended");
            let again = reply.result()?;
            ensure!(again["id"] == task["id"] && state(&again) == state(&task), "{} became {}", state(&task), state(&again))
        });
    Should "a2a.history.none" "324-history-length-semantics" [prompt]
        "A history length of 0 leaves the history out" "Tell 0 from unset."
        Probe(|s| ensure!(history(s, 0)? == 0, "the history came anyway"));
    Must "a2a.history.limit" "324-history-length-semantics" [prompt]
        "No more messages come than the history length allows" "Send only the newest."
        Probe(|s| {
            let length = history(s, 1)?;
            ensure!(length <= 1, "asked for 1, it sent {length}")
        });
    Must "a2a.cancel.terminal" "315-cancel-task" [prompt]
        "Cancelling a task that has ended gets TaskNotCancelable" "Refuse it, and leave the state alone."
        Probe(|s| {
            let task = ended(s)?;
            need!(state(&task) != "CANCELED", "the task was cancelled already");
            expect_fault(s, "CancelTask", json!({"id": task["id"]}), NOT_CANCELABLE)
        });
    Should "a2a.cancel.takes-effect" "315-cancel-task" [prompt]
        "A cancel that succeeds ends the task" "Write the canceled state yourself, whatever the worker does."
        Probe(|s| {
            let id = json!({"id": lasting(s)?["id"]});
            let mut task = s.fetch("CancelTask", id.clone())?;
            for _ in 0..20 {
                if is_terminal(&task) {
                    return Ok(());
                }
                std::thread::sleep(s.plan.timeout / 40);
                task = s.fetch("GetTask", id.clone())?;
            }
            ensure!(false, "the task is still {}", state(&task))
        });
    Must "a2a.stream.declared" "312-send-streaming-message" [prompt]
        "An agent that declares streaming streams" "Implement SendStreamingMessage, or drop the capability."
        Probe(|s| {
            let sent = stream(s)?;
            accepted(&s.reply_within(&sent, s.work_time())?)
        });
    Must "a2a.stream.closes" "312-send-streaming-message" [prompt]
        "A stream closes when its task ends" "End the response after a terminal state."
        Probe(|s| {
            let sent = stream(s)?;
            closes(s, &sent)
        });
    Must "a2a.subscribe.live" "316-subscribe-to-task" [prompt]
        "Every subscriber to a live task hears of its end" "Send each event to all streams of the task."
        Probe(|s| {
            need!(offers(s, "streaming"), "the card declares no streaming");
            let id = json!({"id": lasting(s)?["id"]});
            let mut streams = Vec::new();
            for _ in 0..2 {
                let request = s.request("SubscribeToTask", id.clone());
                let sent = s.send(request);
                let first = s.reply(&sent)?;
                need!(!first.is_refusal(), "the subscription got {}", first.describe());
                need!(!is_interrupted(&first.json()["result"]["task"]), "a stream may close while its task waits for input");
                streams.push(sent);
            }
            need!(is_terminal(&s.fetch("CancelTask", id)?), "the task could not be ended");
            streams.iter().try_for_each(|sent| {
                let last = s.expect(sent.index, "final event", |frame| frame.rides(sent) && (frame.kind == Kind::End || is_last(frame)))?;
                ensure!(last.kind != Kind::End, "a stream closed without the final state")
            })
        });
    Must "a2a.subscribe.terminal" "316-subscribe-to-task" [prompt]
        "Subscribing to a task that has ended gets UnsupportedOperation" "Refuse it; the client then fetches the task."
        Probe(|s| {
            need!(offers(s, "streaming"), "the card declares no streaming");
            let task = ended(s)?;
            expect_fault(s, "SubscribeToTask", json!({"id": task["id"]}), UNSUPPORTED)
        });
    Must "a2a.list.filter" "314-list-tasks" [prompt]
        "Listing by context or by state gives only such tasks" "Apply contextId and status."
        Probe(|s| {
            let task = settled(s)?;
            let page = s.fetch("ListTasks", json!({"contextId": task["contextId"]}))?;
            ensure!(items(&page["tasks"]).iter().all(|other| other["contextId"] == task["contextId"]), "a task of another context came")?;
            let page = s.fetch("ListTasks", json!({"status": "TASK_STATE_REJECTED"}))?;
            ensure!(items(&page["tasks"]).iter().all(|other| state(other) == "REJECTED"), "a task in another state came")
        });
    Must "a2a.list.no-artifacts" "314-list-tasks" [prompt]
        "Listed tasks have no `artifacts` unless they are asked for" "Leave the member out, rather than empty."
        Probe(|s| {
            settled(s)?;
            let page = s.fetch("ListTasks", json!({}))?;
            need!(!items(&page["tasks"]).is_empty(), "no task is listed");
            ensure!(items(&page["tasks"]).iter().all(|task| task.get("artifacts").is_none()), "a task has the member")
        });
    Must "a2a.list.pages" "314-list-tasks" [prompt]
        "A page keeps to its size, and its token leads to other tasks" "Honour pageSize and pageToken."
        Probe(|s| {
            settled(s).and_then(|_| run(s, None))?;
            let first = s.fetch("ListTasks", json!({"pageSize": 1}))?;
            ensure!(items(&first["tasks"]).len() <= 1, "asked for 1 task, it sent {}", items(&first["tasks"]).len())?;
            need!(!text(&first["nextPageToken"]).is_empty(), "there is no second page");
            let second = s.call("ListTasks", json!({"pageSize": 1, "pageToken": first["nextPageToken"]}))?.result()?;
            ensure!(second["tasks"][0]["id"] != first["tasks"][0]["id"], "the same task came again")
        });
    Must "a2a.bindings.agree" "51-functional-equivalence-requirements" [prompt]
        "A task is the same over JSON-RPC and HTTP+JSON" "Serve all bindings from one store and one model."
        Probe(|s| {
            let other = interface(s, "1.0", if s.variant.is_json_rpc() { REST } else { "JSONRPC" })?;
            let id = json!({"id": ended(s)?["id"]});
            let here = s.fetch("GetTask", id.clone())?;
            let request = json!({"jsonrpc": "2.0", "id": s.next_id(), "method": "GetTask", "params": id});
            let there = s.exchange(compose(s, &other, request))?.result()?;
            agree(&here, &there)
        });
    Must "a2a.bindings.grpc" "51-functional-equivalence-requirements" [prompt]
        "A task is the same over gRPC" "Serve all bindings from one store and one model."
        Probe(|s| {
            let offer = interface(s, "1.0", "GRPC")?;
            let id = ended(s)?["id"].clone();
            let here = s.fetch("GetTask", json!({"id": id}))?;
            agree(&here, &over_grpc(s, &offer, text(&id))?)
        });
}

/// Protobuf has no lenient reading to hide behind, so the typed client will do.
fn over_grpc(s: &Session, interface: &Value, id: &str) -> Verdict<Value> {
    let address = text(&interface["url"])
        .split("://")
        .last()
        .unwrap_or_default();
    let scheme = s.url.split(':').next().unwrap_or_default();
    need!(
        s.is_home(&format!("{scheme}://{address}")),
        "the gRPC interface is on another host"
    );
    let mut card = (*s.server()).clone();
    card["supportedInterfaces"] = json!([interface]);
    let card = need!(serde_json::from_value(card).ok(), "the card cannot be read");
    let mut builder = tieline_a2a::Client::builder().timeout(Some(s.plan.timeout));
    builder = s
        .plan
        .headers
        .iter()
        .fold(builder, |builder, (name, value)| {
            builder.header(name, value.as_str())
        });
    builder = required_extensions(&s.server())
        .into_iter()
        .fold(builder, |builder, uri| builder.extension(uri));
    match s
        .runtime
        .block_on(async { builder.with_card(card)?.get_task(id).await })
    {
        Ok(task) => Ok(json!(task)),
        Err(error) if error.kind() == tieline_jsonrpc::ErrorKind::Peer => {
            Err(Miss::Fail(format!("over gRPC: {error}")))
        }
        Err(error) => Err(Miss::Skip(format!("gRPC could not be reached: {error}"))),
    }
}

/// Compares what every encoding keeps.
fn agree(here: &Value, there: &Value) -> Verdict {
    let artifacts = |task: &Value| {
        let summary = |artifact: &Value| {
            json!([
                artifact["artifactId"],
                items(&artifact["parts"])
                    .iter()
                    .map(|part| &part["text"])
                    .collect::<Vec<_>>()
            ])
        };
        items(&task["artifacts"])
            .iter()
            .map(summary)
            .collect::<Vec<_>>()
    };
    ensure!(
        here["id"] == there["id"] && here["contextId"] == there["contextId"],
        "the ids differ"
    )?;
    ensure!(
        state(here) == state(there),
        "it is {} on one and {} on the other",
        state(here),
        state(there)
    )?;
    ensure!(artifacts(here) == artifacts(there), "the artifacts differ")
}

/// Work may take as long as it likes, so silence proves nothing.
pub(super) fn work(s: &mut Session, request: Outgoing) -> Verdict<Reply> {
    let sent = s.send(request);
    s.reply_within(&sent, s.work_time()).map_err(Miss::excuse)
}

/// An agent may refuse text, or fail at its work. It may not lack the operation.
pub(super) fn accepted(reply: &Reply) -> Verdict {
    let is_unknown = matches!(
        reply.error()["code"].as_i64(),
        Some(-32601 | -32004 | -32009)
    ) || matches!(reply.status(), 404 | 405 | 501);
    need!(
        !reply.is_refusal() || is_unknown,
        "the message got {}",
        reply.describe()
    );
    reply.succeeds()
}

pub(super) fn task_of(s: &mut Session, params: Value) -> Verdict<Value> {
    let request = s.request("SendMessage", params);
    let task = work(s, request)?.result().map_err(Miss::excuse)?["task"].clone();
    need!(task["id"].is_string(), "the agent answers without a task");
    Ok(task)
}

fn each_prompt<T>(s: &mut Session, judge: impl Fn(&mut Session, &str) -> Verdict<T>) -> Verdict<T> {
    first_of(
        s.plan.prompts.iter().rev().cloned().collect(),
        |words: String| judge(s, &words),
    )
}

fn run(s: &mut Session, context: Option<&Value>) -> Verdict<Value> {
    let mut params = message(&s.plan.prompts[0]);
    if let Some(context) = context {
        params["message"]["contextId"] = context.clone();
    }
    task_of(s, params)
}

fn start(s: &mut Session, words: &str) -> Verdict<Value> {
    let mut params = message(words);
    params["configuration"] = json!({"returnImmediately": true});
    task_of(s, params)
}

/// A task from the first message, as it was returned.
fn settled(s: &mut Session) -> Verdict<Value> {
    s.once("settled", |s| run(s, None))
}

fn ended(s: &mut Session) -> Verdict<Value> {
    let task = settled(s)?;
    need!(
        is_terminal(&task),
        "the first allowed message leaves its task {}",
        state(&task)
    );
    Ok(task)
}

/// A new task that is `wanted` a moment after it began.
fn started(s: &mut Session, wanted: fn(&Value) -> bool) -> Verdict<Value> {
    each_prompt(s, |s, words| {
        let mut task = start(s, words)?;
        for pause in [30, 120] {
            if !is_terminal(&task) && !is_interrupted(&task) {
                std::thread::sleep(Duration::from_millis(pause));
                task = s.fetch("GetTask", json!({"id": task["id"]}))?;
            }
        }
        need!(
            wanted(&task),
            "no allowed message leaves its task in the state that this needs"
        );
        Ok(task)
    })
}

/// A task that is still at work, or else one that waits for input.
pub(super) fn lasting(s: &mut Session) -> Verdict<Value> {
    started(s, |task| !is_terminal(task) && !is_interrupted(task)).or_else(|_| parked(s))
}

fn parked(s: &mut Session) -> Verdict<Value> {
    started(s, |task| state(task) == "INPUT_REQUIRED")
}

fn follow_up(s: &mut Session, task: &Value, context: Option<&str>) -> Verdict<Reply> {
    let mut params = message(&s.plan.prompts[0]);
    params["message"]["taskId"] = task["id"].clone();
    if let Some(context) = context {
        params["message"]["contextId"] = json!(context);
    }
    let request = s.request("SendMessage", params);
    work(s, request)
}

fn history(s: &mut Session, length: u32) -> Verdict<usize> {
    let id = settled(s)?["id"].clone();
    Ok(items(&s.fetch("GetTask", json!({"id": id, "historyLength": length}))?["history"]).len())
}

fn stream(s: &mut Session) -> Verdict<Arc<Frame>> {
    need!(offers(s, "streaming"), "the card declares no streaming");
    let request = s.request("SendStreamingMessage", message(&s.plan.prompts[0]));
    Ok(s.send(request.header("accept", "text/event-stream")))
}

fn is_last(frame: &Frame) -> bool {
    let event = frame.result();
    is_terminal(&event["statusUpdate"])
        || is_terminal(&event["task"])
        || event["message"].is_object()
}

fn closes(s: &mut Session, sent: &Frame) -> Verdict {
    let is_end = |frame: &Frame| frame.rides(sent) && frame.kind == Kind::End;
    let stops = |frame: &Frame| {
        is_end(frame)
            || frame.rides(sent)
                && (is_last(frame) || is_interrupted(&frame.result()["statusUpdate"]))
    };
    let last = s.watch(sent.index, s.work_time(), stops)?;
    need!(
        last.is_some_and(|last| is_last(&last)),
        "the stream did not reach a terminal state"
    );
    s.expect(sent.index, "end of the stream", is_end).map(drop)
}

/// Cancels the tasks that the checks started and left unfinished.
pub(super) fn cancel_leftovers(s: &mut Session) {
    for frame in s
        .log
        .frames()
        .iter()
        .filter(|frame| frame.method == "SendMessage")
    {
        let task = &frame.result()["task"];
        if task["id"].is_string()
            && !is_terminal(task)
            && s.call("CancelTask", json!({"id": task["id"]})).is_err()
        {
            return;
        }
    }
}
