//! How A2A is spoken: version 1.0 on JSON-RPC and HTTP+JSON, and 0.3 on JSON-RPC.

/// A selector for `path` in each task that an agent returns.
macro_rules! in_tasks {
    ($path:literal) => {
        concat!(
            "Send*|SubscribeToTask result.task",
            $path,
            "; GetTask|CancelTask result",
            $path,
            "; ListTasks result.tasks[]",
            $path
        )
    };
}

mod card;
mod client;
mod errors;
mod push;
mod shapes;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tieline_http::parse_url;

use super::prelude::*;
use super::{Suite, Variant, jsonrpc, name_and_version};
use crate::select::glob;
use crate::wire::{Context, Head};

const REST: &str = "HTTP+JSON";
const CARD_PATH: &str = "/.well-known/agent-card.json";

pub(super) const SUITE: Suite = Suite {
    checks: &[
        card::CHECKS,
        shapes::CHECKS,
        tasks::CHECKS,
        push::CHECKS,
        errors::CHECKS,
        client::CHECKS,
    ],
    variants: &[
        Variant {
            revision: "1.0",
            binding: "JSONRPC",
        },
        Variant {
            revision: "1.0",
            binding: REST,
        },
        Variant {
            revision: "0.3",
            binding: "JSONRPC",
        },
    ],
    assumed: "1.0",
    recognises: |record, json| {
        let is_named = OPERATIONS
            .iter()
            .any(|(name, .., legacy)| json["method"] == *name || json["method"] == *legacy);
        is_named || record.head.as_deref().and_then(route).is_some()
    },
    shapes: include_str!("shapes.txt"),
    null_is_absent: true,
    over_http: Some(true),
    open,
    close: tasks::cancel_leftovers,
    dress: |s, message| compose(s, s.note("interface"), message),
    harmless: |_| ("GetTask", json!({"id": NO_TASK})),
    observe,
    route,
    name: name_and_version,
    ..jsonrpc::SUITE
};

/// Some agents look only for ids in the form of a UUID.
const NO_TASK: &str = "00000000-0000-4000-8000-000000000000";

/// Each operation with its HTTP+JSON route and its name in 0.3. Longer routes come first.
const OPERATIONS: [(&str, &str, &str, &str); 11] = [
    (
        "GetTaskPushNotificationConfig",
        "GET",
        "/tasks/{taskId}/pushNotificationConfigs/{id}",
        "tasks/pushNotificationConfig/get",
    ),
    (
        "DeleteTaskPushNotificationConfig",
        "DELETE",
        "/tasks/{taskId}/pushNotificationConfigs/{id}",
        "tasks/pushNotificationConfig/delete",
    ),
    (
        "CreateTaskPushNotificationConfig",
        "POST",
        "/tasks/{taskId}/pushNotificationConfigs",
        "tasks/pushNotificationConfig/set",
    ),
    (
        "ListTaskPushNotificationConfigs",
        "GET",
        "/tasks/{taskId}/pushNotificationConfigs",
        "tasks/pushNotificationConfig/list",
    ),
    ("CancelTask", "POST", "/tasks/{id}:cancel", "tasks/cancel"),
    (
        "SubscribeToTask",
        "POST",
        "/tasks/{id}:subscribe",
        "tasks/resubscribe",
    ),
    ("GetTask", "GET", "/tasks/{id}", "tasks/get"),
    ("ListTasks", "GET", "/tasks", "tasks/list"),
    ("SendMessage", "POST", "/message:send", "message/send"),
    (
        "SendStreamingMessage",
        "POST",
        "/message:stream",
        "message/stream",
    ),
    (
        "GetExtendedAgentCard",
        "GET",
        "/extendedAgentCard",
        "agent/getAuthenticatedExtendedCard",
    ),
];

fn card_request(s: &Session) -> Verdict<Outgoing> {
    let mut url = need!(
        parse_url(s.plan.target.url().unwrap_or_default()).ok(),
        "the URL is not valid"
    );
    if !url.path().ends_with(".json") {
        url.set_path(&format!("{}{CARD_PATH}", url.path().trim_end_matches('/')));
    }
    Ok(Outgoing::new("GET", url.as_str()).header("a2a-version", s.revision()))
}

/// The interfaces of a card of either version.
fn interfaces(card: &Value) -> Vec<Value> {
    let mut all = items(&card["supportedInterfaces"]).to_vec();
    if card["url"].is_string() {
        let binding = card["preferredTransport"].as_str().unwrap_or("JSONRPC");
        all.push(json!({"url": card["url"], "protocolBinding": binding, "protocolVersion": "0.3"}));
    }
    all
}

fn interface(s: &Session, revision: &str, binding: &str) -> Verdict<Value> {
    let fits = |offer: &Value| {
        offer["protocolBinding"] == binding && text(&offer["protocolVersion"]).starts_with(revision)
    };
    let offer = need!(
        interfaces(&s.server()).into_iter().find(fits),
        "the card offers no {binding} interface in {revision}"
    );
    need!(
        binding == "GRPC" || s.is_home(text(&offer["url"])),
        "the card's interface is on another host: {}",
        brief(&offer["url"])
    );
    Ok(offer)
}

fn open(s: &mut Session) -> Verdict {
    let mut reply = s.exchange(card_request(s)?)?;
    if let (404, Ok(url)) = (reply.status(), parse_url(&s.url)) {
        let root = format!("{}{CARD_PATH}", url.origin().ascii_serialization());
        reply = s.exchange(card_request(s)?.at(&root))?;
    }
    reply
        .result()
        .map_err(|miss| Miss::Skip(format!("the card: {}", miss.reason())))?;
    let offer = interface(s, s.revision(), s.variant.binding)?;
    s.url = text(&offer["url"]).to_owned();
    s.notes.insert("interface", Ok(offer));
    // Refusals for want of credentials would be mistaken for wrong answers.
    need!(
        !requires_credentials(s) || !s.plan.headers.is_empty(),
        "the card requires credentials; pass --header"
    );
    s.fence().map(drop)
}

fn requires_credentials(s: &Session) -> bool {
    let card = s.server();
    let requirements = items(
        card.get("securityRequirements")
            .unwrap_or(&card["security"]),
    );
    let asks = |requirement: &Value| {
        requirement
            .get("schemes")
            .unwrap_or(requirement)
            .as_object()
            .is_some_and(|schemes| !schemes.is_empty())
    };
    let may_be_in_url = s
        .plan
        .target
        .url()
        .is_some_and(|url| url.contains(['?', '@']));
    !requirements.is_empty() && requirements.iter().all(asks) && !may_be_in_url
}

fn required_extensions(card: &Value) -> Vec<&str> {
    let all = items(&card["capabilities"]["extensions"]).iter();
    all.filter(|extension| extension["required"] == true)
        .map(|extension| text(&extension["uri"]))
        .collect()
}

/// Puts a JSON-RPC message of 1.0 into the form that `interface` takes.
fn compose(s: &Session, interface: &Value, mut message: Value) -> Outgoing {
    let operation = OPERATIONS
        .iter()
        .find(|(name, ..)| message["method"] == *name);
    let (url, tenant) = (text(&interface["url"]), text(&interface["tenant"]));
    let outgoing = match operation {
        Some((_, verb, path, _)) if interface["protocolBinding"] == REST => {
            rest(url, tenant, verb, path, message["params"].take())
        }
        _ => {
            match operation {
                Some((.., legacy)) if s.revision() == "0.3" => message["method"] = json!(legacy),
                Some(_) if !tenant.is_empty() => message["params"]["tenant"] = json!(tenant),
                _ => {}
            }
            Outgoing::new("POST", url).json(message)
        }
    };
    let outgoing = outgoing.header("a2a-version", s.revision());
    match required_extensions(&s.server()).join(",") {
        none if none.is_empty() => outgoing,
        all => outgoing
            .header("a2a-extensions", &all)
            .header("x-a2a-extensions", &all),
    }
}

fn rest(base: &str, tenant: &str, verb: &str, path: &str, mut params: Value) -> Outgoing {
    let Ok(mut url) = parse_url(base) else {
        return Outgoing::new(verb, base);
    };
    if let Ok(mut segments) = url.path_segments_mut() {
        let fill = |segment: &str| {
            segment
                .replace("{id}", text(&params["id"]))
                .replace("{taskId}", text(&params["taskId"]))
        };
        let own = path.split('/').skip(1).map(fill);
        segments
            .pop_if_empty()
            .extend(Some(tenant).filter(|tenant| !tenant.is_empty()))
            .extend(own);
    }
    let mut members = params
        .as_object_mut()
        .map(std::mem::take)
        .unwrap_or_default();
    members.retain(|key, _| !path.contains(&format!("{{{key}}}")));
    if verb == "POST" {
        return Outgoing::new(verb, url.as_str()).json(members.into());
    }
    for (key, value) in members {
        url.query_pairs_mut().append_pair(
            &key,
            &value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned),
        );
    }
    Outgoing::new(verb, url.as_str())
}

fn route(head: &Head) -> Option<&'static str> {
    let path = head.url.split('?').next().unwrap_or_default();
    if head.verb == "GET" && path.ends_with(".json") && !path.contains("jwks") {
        return Some("card");
    }
    let fits = |(_, verb, pattern, _): &&(_, &str, &str, _)| {
        let pattern = format!("*{}", pattern.replace("{id}", "*").replace("{taskId}", "*"));
        (head.verb == *verb || pattern.ends_with(":subscribe")) && glob(&pattern, path)
    };
    OPERATIONS.iter().find(fits).map(|(name, ..)| *name)
}

fn observe(frame: &Frame, context: &mut Context) {
    let card = frame.result();
    if frame.method == "card" && card.is_object() {
        let is_legacy = card.get("supportedInterfaces").is_none() && card.get("url").is_some();
        context.revision = if is_legacy { "0.3" } else { "1.0" };
        context.server = Arc::new(card.clone());
    } else if frame.from == Side::Client {
        // The REST binding of 0.3 has routes like those of 1.0, but other bodies. No rule covers it.
        let is_old_rest = !frame.rpc
            && frame
                .header("a2a-version")
                .is_none_or(|version| version == "0.3");
        if OPERATIONS
            .iter()
            .any(|(.., legacy)| frame.method == *legacy)
            || is_old_rest
                && frame
                    .head
                    .as_ref()
                    .is_some_and(|head| head.url.contains("/v1/"))
        {
            context.revision = "0.3";
        } else if OPERATIONS.iter().any(|(name, ..)| frame.method == *name) {
            context.revision = "1.0";
        }
    }
}

fn offers(s: &Session, capability: &str) -> bool {
    s.server()["capabilities"][capability] == true
}

/// An error of A2A's own: its reason, its JSON-RPC code, and its HTTP status in 1.0.1 and in 1.0.0.
type Fault = (&'static str, i64, [u16; 2]);
const TASK_NOT_FOUND: Fault = ("TASK_NOT_FOUND", -32001, [404, 404]);
const NOT_CANCELABLE: Fault = ("TASK_NOT_CANCELABLE", -32002, [400, 409]);
const NO_PUSH: Fault = ("PUSH_NOTIFICATION_NOT_SUPPORTED", -32003, [400, 400]);
const UNSUPPORTED: Fault = ("UNSUPPORTED_OPERATION", -32004, [400, 400]);
const EXTENSION_REQUIRED: Fault = ("EXTENSION_SUPPORT_REQUIRED", -32008, [400, 400]);
const BAD_VERSION: Fault = ("VERSION_NOT_SUPPORTED", -32009, [400, 400]);
const INVALID: Fault = ("", -32602, [400, 400]);

/// The `ErrorInfo` among an error's details, or null.
fn error_info(error: &Value) -> &Value {
    let mut details = items(&error["data"]).iter().chain(items(&error["details"]));
    details
        .find(|detail| text(&detail["@type"]).ends_with("google.rpc.ErrorInfo"))
        .unwrap_or(&Value::Null)
}

fn is_fault(s: &Session, reply: &Reply, (reason, code, statuses): Fault) -> Verdict {
    if s.variant.is_json_rpc() {
        return reply.has_code(&[code]);
    }
    let named = &error_info(reply.error())["reason"];
    let status = reply.error()["code"]
        .as_u64()
        .filter(|_| reply.status() == 200)
        .map_or(reply.status(), |code| code as u16);
    ensure!(
        statuses.contains(&status),
        "expected HTTP {}, got {status}",
        statuses[0]
    )?;
    ensure!(
        reason.is_empty() || named.is_null() || named == reason,
        "expected the reason {reason}, got {}",
        brief(named)
    )
}

fn expect_fault(s: &mut Session, method: &str, params: Value, fault: Fault) -> Verdict {
    let reply = s.call(method, params)?;
    is_fault(s, &reply, fault).map_err(|miss| Miss::Fail(format!("{method}: {}", miss.reason())))
}

/// An id that no earlier run has used.
fn unique() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let now = std::time::SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default();
    format!(
        "tieline-{:x}-{}",
        now.as_nanos(),
        COUNT.fetch_add(1, Ordering::Relaxed)
    )
}

/// The parameters that send `words`.
fn message(words: &str) -> Value {
    json!({"message": {"messageId": unique(), "role": "ROLE_USER", "parts": [{"text": words}]}})
}

fn state(task: &Value) -> &str {
    text(&task["status"]["state"]).trim_start_matches("TASK_STATE_")
}

fn is_terminal(task: &Value) -> bool {
    matches!(
        state(task),
        "COMPLETED" | "FAILED" | "CANCELED" | "REJECTED"
    )
}

fn is_interrupted(task: &Value) -> bool {
    matches!(state(task), "INPUT_REQUIRED" | "AUTH_REQUIRED")
}
