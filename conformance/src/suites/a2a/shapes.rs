//! The form of what an A2A agent sends, and the order of its streams.

use super::*;
use crate::shape::instant;

const EVENTS: &str = "SendStreamingMessage|SubscribeToTask result";
const MESSAGES: &str = concat!(
    "Send* result.message; * result.statusUpdate.status.message;",
    in_tasks!(".status.message"),
    ";",
    in_tasks!(".history[]")
);
const PARTS: &str = concat!(
    "Send* result.message.parts[]; * result.artifactUpdate.artifact.parts[];",
    in_tasks!(".artifacts[].parts[]"),
    ";",
    in_tasks!(".status.message.parts[]")
);

checks! {
    since "1.0":
    Must "a2a.json.camel-case" "55-json-field-naming-convention" [both]
        "Members are named in camelCase" "Serialize with JSON names, not those of the proto file."
        Each("* result; * params", |v, _| {
            let found = find_key(v, &|key| SNAKE_CASE.split(' ').any(|name| name == key));
            ensure!(found.is_none(), "it has the member {}", found.unwrap_or_default())
        });
    Should "a2a.json.no-kind" "a21-breaking-change-kind-discriminator-removed" [prompt]
        "Objects have no `kind` or `final`, which 1.0 removed" "Send the 1.0 form to a client that asked for 1.0."
        Each("Send*|GetTask|CancelTask|SubscribeToTask result", |v, _| {
            let found = find_key(v, &|key| key == "kind" || key == "final");
            ensure!(found.is_none(), "it has the member {}", found.unwrap_or_default())
        });
    Must "a2a.json.timestamps" "561-timestamps" [prompt]
        "Times are in UTC and end in Z" "Write 2026-01-02T03:04:05.678Z."
        Each(concat!("* result.statusUpdate.status.timestamp;", in_tasks!(".status.timestamp")), |v, _| {
            ensure!(v.is_null() || instant(v).is_some() && text(v).ends_with('Z'), "{} is not such a time", brief(v))
        });
    Must "a2a.send.shape" "311-send-message" [prompt]
        "The answer to a message holds either a task or a message" "Wrap it: {\"task\": …} or {\"message\": …}."
        Shape("SendMessage result", "{task!: obj, message!: obj}");
    Must "a2a.task.shape" "411-task" [prompt]
        "A task has an id and a status" "Return the bare task from GetTask and CancelTask."
        Shape(in_tasks!(""), "{id: text, contextId?: str, status: {state: any}, artifacts?: [obj], history?: [obj], metadata?: obj}");
    Must "a2a.task.state" "413-taskstate" [prompt]
        "A state is written by its full name" "Write TASK_STATE_COMPLETED, not completed or a number."
        Shape(concat!("* result.statusUpdate.status.state;", in_tasks!(".status.state")), "State");
    Must "a2a.message.shape" "414-message" [prompt]
        "A message has an id, a role and at least one part" "Write messageId, ROLE_USER or ROLE_AGENT, and parts."
        Shape(MESSAGES, "null|Message");
    Should "a2a.message.role" "415-role" [prompt]
        "The agent's own messages have the role of the agent" "Write ROLE_AGENT."
        Each(concat!("Send* result.message.role; * result.statusUpdate.status.message.role;", in_tasks!(".status.message.role")), |v, _| {
            ensure!(v != "ROLE_USER", "it speaks as the user")
        });
    Must "a2a.part.shape" "416-part" [prompt]
        "A part has exactly one of text, raw, url and data" "Put the content directly into the part, with raw in base64."
        Shape(PARTS, "Part");
    Must "a2a.artifact.shape" "417-artifact" [prompt]
        "An artifact has an id and at least one part" "Write artifactId and parts."
        Shape(concat!("* result.artifactUpdate.artifact;", in_tasks!(".artifacts[]")), "Artifact");
    Must "a2a.artifact.unique" "417-artifact" [prompt]
        "No two artifacts of a task share an id" "Merge appended chunks into one artifact."
        Each(in_tasks!(".artifacts"), |v, _| distinct(v, "artifactId"));
    Must "a2a.list.shape" "314-list-tasks"
        "A page of tasks has tasks, nextPageToken, pageSize and totalSize" "Write all four, even when they are empty or zero."
        Shape("ListTasks result", "{tasks: [obj], nextPageToken: str, pageSize: uint, totalSize: uint}");
    Must "a2a.list.order" "314-list-tasks" [prompt]
        "Tasks are listed with the latest status first" "Sort by the status timestamp, descending."
        Each("ListTasks result.tasks", |v, _| {
            let times: Vec<_> = items(v).iter().filter_map(|task| instant(&task["status"]["timestamp"])).collect();
            need!(times.len() > 1, "no page had two tasks with times");
            // A store may sort by whole milliseconds.
            ensure!(times.windows(2).all(|pair| (pair[1] - pair[0]).whole_milliseconds() < 1), "an older task comes before a newer one")
        });
    Must "a2a.stream.content-type" "942-sendstreamingmessage" [prompt]
        "A stream is sent as text/event-stream" "Send each event as a server-sent event."
        Each(EVENTS, |_, f| ensure!(f.head.as_ref().is_some_and(|head| head.is_stream()), "it is not an event stream"));
    Must "a2a.stream.event" "323-stream-response" [prompt]
        "An event holds one of task, message, statusUpdate and artifactUpdate" "Wrap it, and give updates their taskId and contextId."
        Shape(EVENTS, "Event");
    Must "a2a.stream.first" "312-send-streaming-message" [prompt]
        "A stream begins with a task or a message, and a subscription with the task" "Send the task before any update."
        Each(EVENTS, |v, f| {
            need!(earlier(f).next().is_none(), "no stream was seen");
            ensure!(v["task"].is_object() || v["message"].is_object() && f.method != "SubscribeToTask", "it begins with {}", brief(v))
        });
    Must "a2a.stream.single-message" "312-send-streaming-message" [prompt]
        "A stream that begins with a message has nothing else" "Close it after the message, or begin with a task."
        Each("SendStreamingMessage result", |_, f| {
            ensure!(!earlier(f).next().is_some_and(|first| first["message"].is_object()), "more followed the message")
        });
    Must "a2a.stream.same-task" "352-streaming-event-delivery" [prompt]
        "Updates carry the ids of their stream's task" "Copy the task's id and contextId into each update."
        Each("* result.statusUpdate; * result.artifactUpdate", |v, f| {
            let task = need!(earlier(f).next().and_then(|first| first.get("task")), "no stream had a task");
            ensure!(v["taskId"] == task["id"] && (task["contextId"].is_null() || v["contextId"] == task["contextId"]), "an update names another task or context")
        });
    Must "a2a.stream.terminal" "312-send-streaming-message" [prompt]
        "No update follows a terminal state" "Send artifacts first and the final status last."
        Each("* result.statusUpdate; * result.artifactUpdate", |_, f| {
            ensure!(!earlier(f).next_back().is_some_and(|last| is_terminal(&last["statusUpdate"])), "an update came after the end")
        });
    Should "a2a.stream.append" "422-taskartifactupdateevent" [prompt]
        "A chunk is appended only to an artifact that exists" "Send the first chunk without `append`."
        Each("* result.artifactUpdate", |v, f| {
            let is_same = |artifact: &Value| artifact["artifactId"] == v["artifact"]["artifactId"];
            let has = |event: &Value| is_same(&event["artifactUpdate"]["artifact"]) || items(&event["task"]["artifacts"]).iter().any(is_same);
            ensure!(v["append"] != true || earlier(f).rev().any(has), "it appends to an unknown artifact")
        });
    Should "a2a.rest.content-type" "111-protocol-requirements"
        "HTTP+JSON answers as application/a2a+json" "Use that content type, at least when the request does."
        Probe(|s| {
            need!(!s.variant.is_json_rpc(), "the card offers no HTTP+JSON interface");
            let request = s.request("ListTasks", json!({"pageSize": 1})).header("accept", "application/a2a+json");
            let kind = s.exchange(request)?.head.map(|head| head.media_type()).unwrap_or_default();
            ensure!(kind == "application/a2a+json", "the content type is {kind:?}")
        });
    Must "a2a.legacy.shape" "https://a2a-protocol.org/v0.3.0/specification/#6-protocol-data-objects" [since("0.3"), until("0.3"), prompt]
        "In 0.3, results have a `kind`, and roles and states are in lower case" "Send the 0.3 form to a client that asked for 0.3."
        Shape("message/send|message/stream|tasks/get|tasks/cancel|tasks/resubscribe result", "OldResult");
    Must "a2a.legacy.send" "https://a2a-protocol.org/v0.3.0/specification/#71-messagesend" [since("0.3"), until("0.3"), prompt]
        "An interface for 0.3 takes `message/send` without a version header" "Read a missing header as 0.3, or drop the interface."
        Probe(|s| {
            let parts = json!([{"kind": "text", "text": s.plan.prompts[0]}]);
            let params = json!({"message": {"kind": "message", "messageId": unique(), "role": "user", "parts": parts}});
            let request = s.request("SendMessage", params).without("a2a-version");
            tasks::accepted(&tasks::work(s, request)?)
        });
}

/// The proto names that differ from their JSON names.
const SNAKE_CASE: &str = "message_id context_id task_id artifact_id media_type status_update artifact_update last_chunk \
    next_page_token page_size total_size page_token history_length return_immediately reference_task_ids \
    accepted_output_modes supported_interfaces protocol_binding protocol_version default_input_modes \
    default_output_modes push_notifications extended_agent_card security_schemes security_requirements";

/// Looks through the protocol's own objects, and not into what users fill.
fn find_key<'a>(value: &'a Value, is_wanted: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    let is_own = |key: &str| {
        ![
            "metadata",
            "data",
            "params",
            "header",
            "securitySchemes",
            "schemes",
        ]
        .contains(&key)
    };
    let mut members = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| is_own(key));
    let found = members.find_map(|(key, member)| {
        if is_wanted(key) {
            Some(key.as_str())
        } else {
            find_key(member, is_wanted)
        }
    });
    found.or_else(|| {
        items(value)
            .iter()
            .find_map(|item| find_key(item, is_wanted))
    })
}

/// The events of this stream so far.
fn earlier<'a>(f: &Seen<'a>) -> impl DoubleEndedIterator<Item = &'a Value> {
    let (exchange, start) = (f.exchange, f.carrier.as_deref().unwrap_or(f.frame));
    let frames = f.since(start).filter(move |sent| sent.exchange == exchange);
    frames.filter_map(|sent| sent.json.get("result"))
}
