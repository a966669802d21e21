//! What an A2A agent refuses, and how.

use super::*;

checks! {
    since "1.0":
    Must "a2a.task.not-found" "332-error-handling" [since("")]
        "An unknown task gets TaskNotFound" "Reply with -32001, or 404 on HTTP+JSON."
        Probe(|s| {
            let methods = ["GetTask", "CancelTask", "SubscribeToTask"].into_iter();
            let count = if offers(s, "streaming") && s.revision() == "1.0" { 3 } else { 2 };
            methods.take(count).try_for_each(|method| expect_fault(s, method, json!({"id": NO_TASK}), TASK_NOT_FOUND))
        });
    Must "a2a.error.details" "332-error-handling"
        "An error's details are an array of objects, each with an @type" "Wrap them in an array, and name each one's type."
        Shape("GetTask|CancelTask|ListTasks|Send*|SubscribeToTask error.data; * error.details", "null|[{@type: str}]");
    Should "a2a.error.info" "95-error-handling"
        "A JSON-RPC error of A2A's own has an ErrorInfo" "Add google.rpc.ErrorInfo with the reason and the domain a2a-protocol.org."
        Probe(|s| {
            need!(s.variant.is_json_rpc(), "the card offers no JSON-RPC interface");
            has_info(s)
        });
    Must "a2a.rest.error-info" "116-error-handling"
        "An HTTP+JSON error of A2A's own has an ErrorInfo" "Add google.rpc.ErrorInfo with the reason and the domain a2a-protocol.org."
        Probe(|s| {
            need!(!s.variant.is_json_rpc(), "the card offers no HTTP+JSON interface");
            has_info(s)
        });
    Must "a2a.rest.error-shape" "116-error-handling"
        "An HTTP+JSON error has its status as `code`, and a message" "Send {\"error\": {\"code\", \"status\", \"message\", \"details\"}}."
        Probe(|s| {
            need!(!s.variant.is_json_rpc(), "the card offers no HTTP+JSON interface");
            let reply = not_found(s)?;
            ensure!(reply.error()["code"] == 404 && reply.error()["message"].is_string(), "the error is {}", brief(reply.error()))
        });
    Must "a2a.params.validated" "332-error-handling"
        "A parameter of the wrong type is refused as invalid" "Reply with -32602, or 400 on HTTP+JSON."
        Probe(|s| {
            let request = s.request("GetTask", json!({"id": NO_TASK, "historyLength": "many"})).odd();
            let reply = s.exchange(request)?;
            need!(is_fault(s, &reply, TASK_NOT_FOUND).is_err(), "the agent looks for the task first");
            is_fault(s, &reply, INVALID)
        });
    Should "a2a.params.unknown-fields" "57-field-presence-and-optionality"
        "Unknown members are ignored" "Parse leniently, so that newer clients work."
        Probe(|s| {
            not_found(s)?;
            expect_fault(s, "GetTask", json!({"id": NO_TASK, "tielineUnknown": true}), TASK_NOT_FOUND)
        });
    Must "a2a.list.implemented" "314-list-tasks"
        "ListTasks is implemented" "Return the caller's tasks, or an empty page."
        Probe(|s| {
            let reply = s.call("ListTasks", json!({}))?;
            need!(is_fault(s, &reply, UNSUPPORTED).is_err(), "the agent says that it does not support listing");
            reply.succeeds()
        });
    Should "a2a.list.page-size" "314-list-tasks"
        "A page size beyond 1 to 100 is refused" "Reply with invalid parameters."
        Probe(|s| invalid_listing(s, json!({"pageSize": 101})));
    Should "a2a.list.bad-token" "314-list-tasks"
        "A page token that the agent never gave is refused" "Reply with invalid parameters."
        Probe(|s| invalid_listing(s, json!({"pageToken": UNKNOWN})));
    Must "a2a.version.unsupported" "362-server-responsibilities"
        "An unknown A2A-Version gets VersionNotSupported" "Compare the header's major and minor with yours."
        Probe(|s| {
            let request = s.harmless().header("a2a-version", "99.0").odd();
            let reply = s.exchange(request)?;
            is_fault(s, &reply, BAD_VERSION)
        });
    Must "a2a.version.absent" "362-server-responsibilities"
        "A request without A2A-Version is read as 0.3" "Refuse it with VersionNotSupported unless you serve 0.3."
        Probe(|s| {
            need!(interface(s, "0.3", s.variant.binding).is_err(), "the agent serves 0.3 too");
            let request = s.harmless().without("a2a-version").odd();
            let reply = s.exchange(request)?;
            let is_served = if s.variant.is_json_rpc() { reply.error()["code"] == -32001 } else { error_info(reply.error())["reason"] == TASK_NOT_FOUND.0 };
            ensure!(!is_served, "it was served as 1.0")
        });
    Should "a2a.extension.unknown" "463-extension-versioning-and-compatibility"
        "An unknown extension is ignored" "Serve the request without it."
        Probe(|s| {
            not_found(s)?;
            let wanted = [required_extensions(&s.server()), vec!["urn:tieline:unknown"]].concat().join(",");
            let request = s.harmless().header("a2a-extensions", &wanted);
            let reply = s.exchange(request)?;
            is_fault(s, &reply, TASK_NOT_FOUND)
        });
    Must "a2a.extension.required" "334-capability-validation" [prompt]
        "A message without a required extension gets ExtensionSupportRequired" "Refuse it, or mark the extension as optional."
        Probe(|s| {
            need!(!required_extensions(&s.server()).is_empty(), "the card requires no extension");
            let request = s.request("SendMessage", message(&s.plan.prompts[0]));
            let reply = tasks::work(s, request.without("a2a-extensions").without("x-a2a-extensions").odd())?;
            is_fault(s, &reply, EXTENSION_REQUIRED)
        });
    Must "a2a.undeclared.streaming" "334-capability-validation"
        "Without the streaming capability, streams get UnsupportedOperation" "Declare streaming, or refuse with that error."
        Probe(|s| undeclared(s, "streaming", "SubscribeToTask", UNSUPPORTED));
    Must "a2a.undeclared.push" "334-capability-validation"
        "Without the push capability, its operations get PushNotificationNotSupported" "Declare pushNotifications, or refuse with that error."
        Probe(|s| undeclared(s, "pushNotifications", "GetTaskPushNotificationConfig", NO_PUSH));
    Must "a2a.undeclared.extended-card" "334-capability-validation"
        "Without the capability, the extended card gets UnsupportedOperation" "Declare extendedAgentCard, or refuse with that error."
        Probe(|s| undeclared(s, "extendedAgentCard", "GetExtendedAgentCard", UNSUPPORTED));
}

fn not_found(s: &mut Session) -> Verdict<Reply> {
    let reply = s.fence().map_err(Miss::excuse)?;
    is_fault(s, &reply, TASK_NOT_FOUND).map_err(Miss::excuse)?;
    Ok(reply)
}

fn has_info(s: &mut Session) -> Verdict {
    let reply = not_found(s)?;
    let info = error_info(reply.error());
    ensure!(
        info["reason"] == TASK_NOT_FOUND.0 && info["domain"] == "a2a-protocol.org",
        "its ErrorInfo is {}",
        brief(info)
    )
}

fn invalid_listing(s: &mut Session, params: Value) -> Verdict {
    s.fetch("ListTasks", json!({"pageSize": 1}))?;
    expect_fault(s, "ListTasks", params, INVALID)
}

fn undeclared(s: &mut Session, capability: &str, method: &str, fault: Fault) -> Verdict {
    need!(!offers(s, capability), "the card declares {capability}");
    let params = match method {
        "SubscribeToTask" => json!({"id": NO_TASK}),
        "GetExtendedAgentCard" => json!({}),
        _ => json!({"taskId": NO_TASK, "id": UNKNOWN}),
    };
    let reply = s.call(method, params)?;
    need!(
        is_fault(s, &reply, TASK_NOT_FOUND).is_err() || method == "GetExtendedAgentCard",
        "the agent looks for the task first"
    );
    is_fault(s, &reply, fault)
}
