//! How ACP is spoken, in versions 1 and 2.

mod client;
mod lifecycle;
mod turns;
mod updates;

use std::sync::Arc;

use super::prelude::*;
use super::{Suite, Variant, jsonrpc, name_and_version};
use crate::wire::Context;

pub(super) const SUITE: Suite = Suite {
    checks: &[
        updates::CHECKS,
        turns::CHECKS,
        lifecycle::CHECKS,
        client::CHECKS,
    ],
    variants: &[Variant::of("1"), Variant::of("2")],
    assumed: "1",
    recognises: |_, json| json["params"]["protocolVersion"].is_number(),
    shapes: include_str!("shapes.txt"),
    null_is_absent: true,
    over_http: Some(false),
    open: |s| {
        let asked = version(s);
        let agreed = &s.call("initialize", introduction(asked))?.result()?["protocolVersion"];
        let is_other =
            agreed.as_u64().is_some_and(|agreed| agreed != asked) || asked == 2 && agreed != 2;
        need!(
            !is_other,
            "asked for version {asked}, it answered {}",
            brief(agreed)
        );
        Ok(())
    },
    close: forget_sessions,
    answer: refuse,
    observe,
    name: |server| name_and_version(server.get("info").unwrap_or(&server["agentInfo"])),
    ..jsonrpc::SUITE
};

fn version(s: &Session) -> u64 {
    if s.revision() == "1" { 1 } else { 2 }
}

fn introduction(version: u64) -> Value {
    let info = json!({"name": "tieline", "version": env!("CARGO_PKG_VERSION")});
    match version {
        1 => json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": info}),
        _ => json!({"protocolVersion": version, "capabilities": {}, "info": info}),
    }
}

/// Permission is never granted.
fn refuse(request: &Frame) -> Option<Value> {
    let is_refusal = |option: &&Value| option["kind"] == "reject_once";
    let outcome = match items(&request.params()["options"]).iter().find(is_refusal) {
        Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
        None => json!({"outcome": "cancelled"}),
    };
    (request.method == "session/request_permission").then(|| json!({"outcome": outcome}))
}

fn observe(frame: &Frame, context: &mut Context) {
    if frame.method != "initialize" {
        return;
    }
    let body = if frame.is_call() {
        frame.params()
    } else {
        frame.result()
    };
    if let Some(version @ ..=2) = body["protocolVersion"].as_u64() {
        context.revision = if version < 2 { "1" } else { "2" };
    }
    if frame.is_call() {
        context.client =
            Arc::new(json!({"1": body["clientCapabilities"], "2": body["capabilities"]}));
    } else if body.is_object() {
        context.server = Arc::new(body.clone());
    }
}

/// Fails unless the client declared the capability at `pointer`.
fn client_declared(f: &Frame, pointer: &str, what: &str) -> Verdict {
    need!(f.context.client.is_object(), "the handshake was not seen");
    let name = pointer[1..].replace('/', ".");
    ensure!(
        declares(&f.context.client[f.revision()], pointer),
        "it sent {what}, but the client did not declare {name}"
    )
}

/// Whether the agent that introduced itself with `server` has a method or a feature.
fn supports(server: &Value, feature: &str) -> bool {
    let (v1, v2) = match feature {
        "session/load" => ("/loadSession", "/none"),
        "session/list" => ("/sessionCapabilities/list", "/session"),
        "session/resume" => ("/sessionCapabilities/resume", "/session"),
        "session/close" => ("/sessionCapabilities/close", "/session"),
        "session/delete" => ("/sessionCapabilities/delete", "/session/delete"),
        "session/set_title" => ("/sessionCapabilities/title", "/session/title"),
        "auth/status" => ("/auth/status", "/auth/status"),
        "logout" => ("/auth/logout", "/none"),
        "additionalDirectories" => (
            "/sessionCapabilities/additionalDirectories",
            "/session/additionalDirectories",
        ),
        "systemPrompt" => ("/sessionCapabilities/systemPrompt", "/session/systemPrompt"),
        "image" => ("/promptCapabilities/image", "/session/prompt/image"),
        "audio" => ("/promptCapabilities/audio", "/session/prompt/audio"),
        "resource" => (
            "/promptCapabilities/embeddedContext",
            "/session/prompt/embeddedContext",
        ),
        "http" => ("/mcpCapabilities/http", "/session/mcp/http"),
        "sse" => ("/mcpCapabilities/sse", "/none"),
        _ => return true,
    };
    match server["protocolVersion"] == 2 {
        true => declares(&server["capabilities"], v2),
        false => declares(&server["agentCapabilities"], v1),
    }
}

/// Calls a method, if the agent declared it.
fn optional(s: &mut Session, method: &str, params: Value) -> Verdict<Reply> {
    need!(
        supports(&s.server(), method),
        "the agent does not declare {method}"
    );
    let reply = s.call(method, params)?;
    need!(
        reply.error()["code"] != -32000,
        "the agent wants a login first"
    );
    Ok(reply)
}

/// Where a session is: an empty directory, so that the agent finds nothing of the user's.
fn place(s: &mut Session, id: Option<&Value>) -> Verdict<Value> {
    let mut params = json!({"cwd": s.scratch()?, "mcpServers": []});
    if let Some(id) = id {
        params["sessionId"] = id.clone();
    }
    Ok(params)
}

fn create(s: &mut Session) -> Verdict<Value> {
    let has_sessions = version(s) == 1 || declares(&s.server(), "/capabilities/session");
    need!(has_sessions, "the agent declares no sessions");
    let params = place(s, None)?;
    let reply = optional(s, "session/new", params)?;
    // A missing key or model is a matter of setup.
    need!(
        !reply.is_refusal() || matches!(reply.error()["code"].as_i64(), Some(-32602..=-32600)),
        "session/new got {}",
        reply.describe()
    );
    let result = reply.result()?;
    need!(result["sessionId"].is_string(), "session/new gave no id");
    Ok(result)
}

/// A session for checks that leave it as it was.
fn shared(s: &mut Session) -> Verdict<Value> {
    s.once("session", create).map_err(Miss::excuse)
}

/// The id of a session of the check's own.
fn fresh(s: &mut Session) -> Verdict<Value> {
    shared(s)?;
    Ok(create(s).map_err(Miss::excuse)?["sessionId"].clone())
}

/// Deletes the sessions that the checks made, so that they do not fill the user's history.
fn forget_sessions(s: &mut Session) {
    for frame in s
        .log
        .frames()
        .iter()
        .filter(|frame| frame.method == "session/new")
    {
        if let Some(id) = frame.result().get("sessionId")
            && optional(s, "session/delete", json!({"sessionId": id})).is_err()
        {
            return;
        }
    }
}

/// The update in `frame`, if it is one for that session; or null.
fn update_of<'a>(frame: &'a Frame, session: &Value) -> &'a Value {
    match frame.method == "session/update" && frame.params()["sessionId"] == *session {
        true => &frame.params()["update"],
        false => &Value::Null,
    }
}

/// Whether an update is part of a conversation, as opposed to a setting or a state.
fn is_content(update: &Value) -> bool {
    let kind = text(&update["sessionUpdate"]);
    [
        "user_message",
        "agent_message",
        "agent_thought",
        "tool_call",
    ]
    .iter()
    .any(|start| kind.starts_with(start))
}

/// The values that a `select` option offers.
fn choices(option: &Value) -> Vec<&Value> {
    let entries = items(&option["options"]).iter();
    let flat = entries.flat_map(|entry| {
        entry
            .get("options")
            .map_or(std::slice::from_ref(entry), items)
    });
    flat.map(|choice| &choice["value"]).collect()
}

/// An option's id, under either version's name.
fn config_id(option: &Value) -> &Value {
    option.get("configId").unwrap_or(&option["id"])
}
