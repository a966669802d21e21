//! ACP's handshake, and sessions from their creation to their deletion.

use super::*;

const OPTIONS: &str =
    "session/* result.configOptions[]; session/update params.update.configOptions[]";

checks! {
    Must "acp.initialize.shape" "initialization"
        "The result of `initialize` has a numeric version, and in version 2 the agent's name" "Return protocolVersion as an integer, and a name and version."
        Shape("initialize result", "Introduction");
    Should "acp.initialize.info" "initialization#implementation-information" [until("1")]
        "The agent gives its name and version" "Add agentInfo."
        Each("initialize result", |v, _| ensure!(v["agentInfo"].is_object(), "there is no agentInfo"));
    Must "acp.initialize.capabilities" "initialization#agent-capabilities"
        "Each capability has its type: a boolean or an object" "In version 1 prompt and MCP capabilities are booleans; all others are {}."
        Shape("initialize result.agentCapabilities; initialize result.capabilities", "null|Capabilities");
    Must "acp.auth.methods" "authentication#advertising-authentication"
        "Each way to log in has an id and a name" "Give each both; version 2 calls the id methodId and adds a type."
        Shape("initialize result.authMethods[]", "AuthMethod");
    Must "acp.auth.terminal" "authentication#terminal-authentication"
        "A terminal login is offered only to a client that declared it" "Look at the client's auth.terminal first."
        Each("initialize result.authMethods[]", |v, f| {
            if v["type"] == "terminal" { client_declared(f, "/auth/terminal", "a terminal login") } else { Ok(()) }
        });
    Should "acp.auth.unknown-method" "authentication"
        "Logging in by a method that was not offered is refused" "Reply with -32602."
        Probe(|s| s.call(if version(s) == 1 { "authenticate" } else { "auth/login" }, json!({"methodId": UNKNOWN}))?.is_refused());
    Must "acp.auth.status" "authentication"
        "A declared `auth/status` reports a state" "Return `state`, or drop the capability."
        Probe(|s| ensure!(optional(s, "auth/status", json!({}))?.result()?["state"].is_string(), "the result has no state"));
    Must "acp.session.new" "session-setup#creating-a-session"
        "`session/new` accepts a directory and no MCP servers" "Implement it; reply with -32000 if a login is needed."
        Probe(|s| create(s).map(drop));
    Must "acp.session.id" "session-setup#session-id"
        "A new session has an id" "Return sessionId as a string." Shape("session/new result", "{sessionId: str}");
    Must "acp.session.unique" "session-setup#creating-a-session"
        "Each session has an id of its own" "Make a new id each time."
        Probe(|s| ensure!(fresh(s)? != shared(s)?["sessionId"], "two sessions have the same id"));
    Should "acp.session.params" "error"
        "`session/new` without a directory gets -32602" "Validate the parameters."
        Probe(|s| {
            shared(s)?;
            let request = s.request("session/new", json!({"mcpServers": []})).odd();
            s.exchange(request)?.has_code(&[-32602])
        });
    Advice "acp.session.relative-cwd" "session-setup#working-directory"
        "A relative directory is refused" "Reply with -32602: it would be resolved against the wrong place."
        Probe(|s| {
            shared(s)?;
            let request = s.request("session/new", json!({"cwd": UNKNOWN, "mcpServers": []})).odd();
            s.exchange(request)?.is_refused()
        });
    Must "acp.session.meta" "extensibility#the-_meta-field"
        "Unknown keys in `_meta` are accepted" "Ignore what you do not know in `_meta`."
        Probe(|s| {
            shared(s)?;
            let mut params = place(s, None)?;
            params["_meta"] = json!({"example.com/unknown": [1]});
            s.call("session/new", params)?.succeeds()
        });
    Must "acp.session.unknown" "error" [firm("2")]
        "A request for an unknown session gets -32002" "Look the session up first, and reply with -32002."
        Probe(|s| unknown_session(s)?.has_code(&[-32002]));
    Must "acp.session.unknown-data" "error" [firm("2")]
        "The error for an unknown session names it" "Put sessionId into the error's data."
        Probe(|s| {
            let reply = unknown_session(s).map_err(Miss::excuse)?;
            reply.has_code(&[-32002]).map_err(Miss::excuse)?;
            ensure!(reply.error()["data"]["sessionId"] == UNKNOWN, "its data is {}", brief(&reply.error()["data"]))
        });
    Must "acp.method.undeclared" "error" [firm("2")]
        "A method that the agent did not declare gets -32601" "Declare the capability, or reply with -32601."
        Probe(|s| {
            let server = s.server();
            let methods = ["session/list", "session/load", "session/resume", "session/close", "session/delete", "auth/status"];
            let method = need!(methods.into_iter().find(|method| !supports(&server, method)), "the agent declares every method");
            let params = place(s, Some(&json!(UNKNOWN)))?;
            s.call(method, params)?.has_code(&[-32601]).map_err(|miss| Miss::Fail(format!("{method}: {}", miss.reason())))
        });
    Must "acp.modes.shape" "session-modes#initial-state" [until("1")]
        "Modes have ids and names" "Return currentModeId and availableModes."
        Shape("session/* result.modes", "null|{currentModeId: str, availableModes: [{id: str, name: str}]}");
    Should "acp.modes.current" "session-modes#initial-state" [until("1")]
        "The current mode is among the available ones" "List it in availableModes."
        Each("session/* result.modes[currentModeId]", |v, _| {
            ensure!(items(&v["availableModes"]).iter().any(|mode| mode["id"] == v["currentModeId"]), "{} is not", brief(&v["currentModeId"]))
        });
    Should "acp.modes.set" "session-modes#setting-the-current-mode" [until("1")]
        "An offered mode can be set" "Implement session/set_mode."
        Probe(|s| set_mode(s, None)?.succeeds());
    Should "acp.modes.unknown" "session-modes#setting-the-current-mode" [until("1")]
        "A mode that was not offered is refused" "Reply with -32602."
        Probe(|s| set_mode(s, Some(UNKNOWN))?.is_refused());
    Must "acp.config.shape" "session-config-options#initial-state"
        "Each option has an id, a name, a type and a current value" "Always give a value; version 2 calls the id configId."
        Shape(OPTIONS, "Option");
    Should "acp.config.current" "session-config-options#default-values-and-graceful-degradation"
        "An option's current value is among its choices" "List it in `options`."
        Each(OPTIONS, |v, _| ensure!(v["type"] != "select" || choices(v).contains(&&v["currentValue"]), "{} is not", brief(&v["currentValue"])));
    Must "acp.config.boolean" "session-config-options#boolean-config-options" [until("1")]
        "Boolean options go only to a client that declared them" "Offer a select instead."
        Each(OPTIONS, |v, f| if v["type"] == "boolean" { client_declared(f, "/session/configOptions/boolean", "a boolean option") } else { Ok(()) });
    Must "acp.config.set" "session-config-options#from-the-client"
        "Setting an option returns all options" "Reply with the complete configOptions."
        Probe(|s| {
            let after = set_option(s, None)?.result()?;
            let has = |option: &Value| items(&after["configOptions"]).iter().any(|other| config_id(other) == config_id(option));
            ensure!(items(&shared(s)?["configOptions"]).iter().all(has), "an option is missing, although no value changed")
        });
    Should "acp.config.unknown" "session-config-options#from-the-client"
        "An option that was not offered is refused" "Reply with -32602."
        Probe(|s| set_option(s, Some(UNKNOWN))?.is_refused());
    Must "acp.list.declared" "session-list#listing-sessions"
        "A declared `session/list` works" "Implement it, or drop the capability."
        Probe(|s| optional(s, "session/list", json!({}))?.succeeds());
    Must "acp.list.shape" "session-list#listing-sessions"
        "Each listed session has an id and a directory" "Return `sessions`, with updatedAt in ISO 8601."
        Shape("session/list result", "{sessions: [{sessionId: str, cwd: str, title?: str, updatedAt?: time}], nextCursor?: str}");
    Must "acp.list.filter" "session-list#listing-sessions"
        "Listing by a directory without sessions gives none" "Filter by cwd, and return an empty array."
        Probe(|s| {
            shared(s)?;
            let elsewhere = format!("{}/{UNKNOWN}", s.scratch()?);
            let result = optional(s, "session/list", json!({"cwd": elsewhere}))?.result().map_err(Miss::excuse)?;
            ensure!(result["sessions"] == json!([]), "`sessions` is {}", brief(&result["sessions"]))
        });
    Should "acp.list.bad-cursor" "session-list#pagination"
        "A cursor that the agent never gave is refused" "Reply with -32602."
        Probe(|s| optional(s, "session/list", json!({"cursor": UNKNOWN}))?.is_refused());
    Must "acp.title.set" "session-list"
        "A declared `session/set_title` returns the title" "Implement it, or drop the capability."
        Probe(|s| {
            let id = shared(s)?["sessionId"].clone();
            let reply = optional(s, "session/set_title", json!({"sessionId": id, "title": "A check"}))?;
            need!(reply.error()["code"] != -32002, "the agent keeps no empty sessions");
            ensure!(reply.result()?["title"].is_string(), "the result has no title")
        });
    Must "acp.resume.bad-cursor" "session-setup#resuming-a-session" [since("2")]
        "An unknown replay cursor gets -32602" "Refuse it rather than resume without the replay."
        Probe(|s| {
            let id = shared(s)?["sessionId"].clone();
            let mut params = place(s, Some(&id))?;
            params["replayFrom"] = json!({"type": "_tieline"});
            let reply = optional(s, "session/resume", params)?;
            need!(reply.error()["code"] != -32002, "the agent keeps no empty sessions");
            reply.has_code(&[-32602])
        });
    Must "acp.close.declared" "session-setup#closing-a-session"
        "A declared `session/close` works" "Implement it, or drop the capability."
        Probe(|s| ended(s, "session/close").map(drop));
    Should "acp.close.unknown" "session-setup#closing-a-session" [since("2")]
        "Closing an unknown session succeeds" "Reply with {}."
        Probe(|s| optional(s, "session/close", json!({"sessionId": UNKNOWN}))?.succeeds());
    Should "acp.delete.unlisted" "session-delete#semantics"
        "A deleted session leaves the list" "Remove it from what session/list returns."
        Probe(|s| {
            let id = ended(s, "session/delete")?;
            let listed = optional(s, "session/list", json!({}))?.result().map_err(Miss::excuse)?;
            ensure!(items(&listed["sessions"]).iter().all(|session| session["sessionId"] != id), "it is still listed")
        });
    Should "acp.delete.unknown" "session-delete#semantics"
        "Deleting an unknown session succeeds" "Reply with {}."
        Probe(|s| optional(s, "session/delete", json!({"sessionId": "00000000-0000-4000-8000-000000000000"}))?.succeeds());
    Should "acp.cancel.idle" "prompt-turn#cancellation"
        "Cancelling when nothing runs does no harm" "Ignore a cancel for an idle or unknown session, and for an unknown request."
        Probe(|s| {
            s.notify("$/cancel_request", json!({"requestId": UNKNOWN}))?;
            let reply = s.provoke(s.notification("session/cancel", json!({"sessionId": UNKNOWN})))?;
            ensure!(reply.frame.is_none(), "it was answered with {}", reply.describe())
        });
    Must "acp.batch.refused" "transports" [since("2")]
        "An array of messages gets one -32600" "Version 2 has no batches: refuse the whole frame."
        Probe(|s| jsonrpc::garbled(s, |text| format!("[{text}]").into())?.has_code(&[-32600]));
    Must "acp.initialize.once" "initialization" [since("2")]
        "`initialize` after other requests gets -32600" "Allow a repeat only until the first other request."
        Probe(|s| {
            shared(s)?;
            let request = s.request("initialize", introduction(2)).odd();
            s.exchange(request)?.has_code(&[-32600])
        });
    Advice "acp.shutdown.eof" "transports#stdio"
        "The agent exits when its input ends" "Stop at the end of input, or the agent outlives its editor."
        Probe(|s| {
            forget_sessions(s);
            s.hang_up();
            s.exit_code().map(drop)
        });
    Must "acp.initialize.first" "error" [firm("2"), early]
        "A request before `initialize` gets -32600" "Refuse requests until the handshake."
        Probe(|s| {
            let params = place(s, None)?;
            let request = s.request("session/new", params).odd();
            s.exchange(request)?.has_code(&[-32600])
        });
    Must "acp.initialize.bad-version" "initialization#version-negotiation" [since("2"), early]
        "A version that is not a number gets -32602" "Read protocolVersion before anything else."
        Probe(|s| {
            let mut params = introduction(2);
            params["protocolVersion"] = json!("two");
            let request = s.request("initialize", params).odd();
            s.exchange(request)?.has_code(&[-32602])
        });
    Must "acp.initialize.negotiation" "initialization#version-negotiation" [early]
        "Asked for an unknown version, the agent answers with its latest" "Never echo the client's version unread, and do not fail."
        Probe(|s| {
            let mut params = introduction(65_535);
            params["clientInfo"] = params["info"].clone();
            params["clientCapabilities"] = json!({});
            let agreed = s.call("initialize", params)?.result()?["protocolVersion"].clone();
            s.is_ready = agreed == version(s);
            ensure!(agreed.as_u64().is_some_and(|agreed| (version(s)..65_535).contains(&agreed)), "it answered {}", brief(&agreed))
        });
}

/// Sends no prompt, so that it needs no consent.
fn unknown_session(s: &mut Session) -> Verdict<Reply> {
    let server = s.server();
    let mut methods = ["session/resume", "session/load"].into_iter();
    let method = need!(
        methods.find(|method| supports(&server, method)),
        "the agent can neither resume nor load"
    );
    shared(s)?;
    let params = place(s, Some(&json!(UNKNOWN)))?;
    optional(s, method, params)
}

/// Sets the mode that is current, unless another is named.
fn set_mode(s: &mut Session, mode: Option<&str>) -> Verdict<Reply> {
    let session = shared(s)?;
    let current = need!(
        session["modes"]["currentModeId"].as_str(),
        "the agent offers no modes"
    );
    s.call(
        "session/set_mode",
        json!({"sessionId": session["sessionId"], "modeId": mode.unwrap_or(current)}),
    )
}

/// Sets the first option to the value that it has, under its own id unless another is named.
fn set_option(s: &mut Session, id: Option<&str>) -> Verdict<Reply> {
    let session = shared(s)?;
    let is_settable = |option: &&Value| choices(option).contains(&&option["currentValue"]);
    let option = need!(
        items(&session["configOptions"]).iter().find(is_settable),
        "the agent offers no options"
    );
    let id = id.unwrap_or(text(config_id(option)));
    let mut params =
        json!({"sessionId": session["sessionId"], "configId": id, "value": option["currentValue"]});
    if version(s) == 2 {
        params["type"] = json!("id");
    }
    s.call("session/set_config_option", params)
}

/// Makes a session, and closes or deletes it.
fn ended(s: &mut Session, method: &str) -> Verdict<Value> {
    need!(
        supports(&s.server(), method),
        "the agent does not declare {method}"
    );
    let id = fresh(s)?;
    optional(s, method, json!({"sessionId": id}))?.succeeds()?;
    Ok(id)
}
