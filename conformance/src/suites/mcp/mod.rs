//! How MCP is spoken, in both eras.

mod base;
mod client;
mod features;
mod http;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tieline_http::parse_url;

use super::prelude::*;
use super::{Suite, Variant, jsonrpc, name_and_version};
use crate::wire::Context;

/// The first revision without a handshake, and the last with one.
pub(super) const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

pub(super) const SUITE: Suite = Suite {
    checks: &[
        features::CHECKS,
        tools::CHECKS,
        http::CHECKS,
        base::CHECKS,
        client::CHECKS,
    ],
    variants: &[
        Variant::of(MODERN),
        Variant::of(LEGACY),
        Variant::of("2025-06-18"),
        Variant::of("2025-03-26"),
        Variant::of("2024-11-05"),
    ],
    assumed: "2025-03-26",
    recognises: |record, json| {
        let has_header = record.head.as_ref().is_some_and(|head| {
            head.headers
                .iter()
                .any(|(name, _)| name.starts_with("mcp-"))
        });
        has_header
            || json["params"]["protocolVersion"].is_string()
            || json["params"]["_meta"][VERSION].is_string()
    },
    shapes: include_str!("shapes.txt"),
    open: |s| {
        if is_modern(s) {
            discover(s)
        } else {
            initialize(s)
        }
    },
    close: |s| {
        if !s.note("session").is_null() {
            let _ = s.exchange(with_session(s, Outgoing::new("DELETE", &s.url)));
        }
    },
    dress,
    harmless: |revision| {
        (
            if revision < MODERN {
                "ping"
            } else {
                "server/discover"
            },
            json!({}),
        )
    },
    answer: |request| (request.method == "ping").then(|| json!({})),
    observe,
    name: |server| {
        name_and_version(
            server
                .get("serverInfo")
                .unwrap_or(&server["_meta"][SERVER_INFO]),
        )
    },
    ..jsonrpc::SUITE
};

fn is_modern(s: &Session) -> bool {
    s.revision() >= MODERN
}

fn identity() -> Value {
    json!({"name": "tieline", "version": env!("CARGO_PKG_VERSION")})
}

fn introduction(revision: &str) -> Value {
    json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": identity()})
}

fn discover(s: &mut Session) -> Verdict {
    const BEHIND: Duration = Duration::from_secs(1);
    let request = s.harmless();
    let sent = s.send(request);
    let is_answer = |frame: &Frame| frame.answers(&sent);
    // Some older servers ignore what they do not know. A ping tells them from one that starts slowly.
    if !s.is_http() && s.watch(sent.index, BEHIND, is_answer)?.is_none() {
        let ping = s.request("ping", json!({})).odd();
        s.send(ping);
        s.expect(sent.index, "answer", Frame::is_response)?;
        need!(
            s.watch(sent.index, s.plan.timeout / 5, is_answer)?
                .is_some(),
            "it ignores server/discover"
        );
    }
    let reply = s.reply(&sent)?;
    if reply.error()["code"] == -32601 {
        // A modern server that forgot discovery still gives itself away.
        let request = s.request("tools/list", json!({})).odd();
        let listed = s.exchange(request)?;
        if listed.json()["result"].get("resultType").is_some() {
            return Ok(());
        }
    }
    let result = reply.result()?;
    let versions = result["supportedVersions"].as_array();
    let is_offered = versions.map_or(result.get("resultType").is_some(), |all| {
        all.contains(&json!(MODERN))
    });
    need!(is_offered, "it does not offer {MODERN}");
    Ok(())
}

fn initialize(s: &mut Session) -> Verdict {
    let revision = s.revision();
    let mut reply = s.call("initialize", introduction(revision))?;
    if revision == "2024-11-05" && matches!(reply.status(), 400 | 404 | 405) {
        open_side_stream(s)?;
        reply = s.call("initialize", introduction(revision))?;
    }
    if let Some(session) = reply.header("mcp-session-id") {
        s.notes.insert("session", Ok(session.into()));
    }
    let agreed = &reply.result()?["protocolVersion"];
    need!(
        agreed == revision,
        "asked for {revision}, it answered {}",
        brief(agreed)
    );
    s.notify("notifications/initialized", Value::Null).map(drop)
}

/// The HTTP+SSE transport: a GET stream names where to post, and carries the responses.
fn open_side_stream(s: &mut Session) -> Verdict {
    let sent = s.send(Outgoing::new("GET", &s.url).header("accept", "text/event-stream"));
    let first = s.expect(sent.index, "event", |frame| {
        frame.rides(&sent) && frame.kind != Kind::Head
    })?;
    need!(
        first.event.as_deref() == Some("endpoint"),
        "it speaks neither HTTP transport"
    );
    let url = parse_url(&s.url)
        .ok()
        .and_then(|base| base.join(first.text.trim()).ok());
    s.url = need!(
        url.filter(|url| s.is_home(url.as_str())),
        "its endpoint is on another host"
    )
    .into();
    s.has_side_stream = true;
    Ok(())
}

fn dress(s: &Session, mut message: Value) -> Outgoing {
    let mut outgoing =
        Outgoing::new("POST", &s.url).header("accept", "application/json, text/event-stream");
    let method = text(&message["method"]).to_owned();
    if !is_modern(s) {
        let outgoing = if method == "initialize" {
            outgoing
        } else {
            with_session(s, outgoing)
        };
        return outgoing.json(message);
    }
    if !method.is_empty() && message.get("id").is_some() {
        let meta = &mut message["params"]["_meta"];
        for (key, value) in [
            (VERSION, json!(MODERN)),
            (CAPABILITIES, json!({})),
            (CLIENT_INFO, identity()),
        ] {
            if meta.get(key).is_none() {
                meta[key] = value;
            }
        }
    }
    let version = message["params"]["_meta"][VERSION]
        .as_str()
        .unwrap_or(MODERN);
    outgoing = outgoing
        .header("mcp-protocol-version", version)
        .header("mcp-method", &method);
    if let Some(name) = subject(&method, &message["params"]) {
        outgoing = outgoing.header("mcp-name", &encode_header(name));
    }
    outgoing.json(message)
}

fn with_session(s: &Session, mut outgoing: Outgoing) -> Outgoing {
    if let Some(session) = s.note("session").as_str() {
        outgoing = outgoing.header("mcp-session-id", session);
    }
    match s.revision() >= "2025-06-18" {
        true => outgoing.header("mcp-protocol-version", s.revision()),
        false => outgoing,
    }
}

/// What the `Mcp-Name` header mirrors.
fn subject<'a>(method: &str, params: &'a Value) -> Option<&'a str> {
    match method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "resources/read" => params["uri"].as_str(),
        _ if method.starts_with("tasks/") => params["taskId"].as_str(),
        _ => None,
    }
}

fn wrap_header(value: &str) -> String {
    format!("=?base64?{}?=", STANDARD.encode(value))
}

fn encode_header(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    match is_plain && value.trim() == value && !value.starts_with("=?base64?") {
        true => value.to_owned(),
        false => wrap_header(value),
    }
}

/// The `Mcp-Param-*` headers that a call with these arguments needs, with their plain values.
fn mirrored(schema: &Value, arguments: &Value) -> Vec<(String, String)> {
    let mut headers = Vec::new();
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let argument = &arguments[key];
        if let Some(name) = property["x-mcp-header"]
            .as_str()
            .filter(|_| !argument.is_null())
        {
            let value = argument
                .as_str()
                .map_or_else(|| argument.to_string(), str::to_owned);
            headers.push((format!("mcp-param-{}", name.to_ascii_lowercase()), value));
        }
        headers.extend(mirrored(property, argument));
    }
    headers
}

fn observe(frame: &Frame, context: &mut Context) {
    let (params, result) = (&frame.json["params"], frame.result());
    let mut named = frame
        .header("mcp-protocol-version")
        .filter(|_| frame.from == Side::Client);
    match frame.method.as_str() {
        "initialize" if frame.is_call() => {
            let asked = params["protocolVersion"]
                .as_str()
                .filter(|asked| SUITE.revision(asked).is_some());
            named = Some(asked.unwrap_or(LEGACY).min(LEGACY));
            context.client = Arc::new(params["capabilities"].clone());
        }
        // Discovery is also how a client finds out that a server is of the older era.
        "server/discover"
            if frame.is_response()
                && result
                    .get("resultType")
                    .or(result.get("supportedVersions"))
                    .is_none() =>
        {
            named = Some(LEGACY).filter(|_| context.server.is_null());
        }
        _ if frame.from == Side::Server
            && frame.is_call()
            && frame.exchange.is_none()
            && context.server.is_null() =>
        {
            named = Some(LEGACY)
        }
        "initialize" | "server/discover" if result.is_object() => {
            named = result["protocolVersion"]
                .as_str()
                .map(|agreed| agreed.min(LEGACY));
            context.server = Arc::new(result.clone());
        }
        _ if frame.from == Side::Client && params["_meta"][VERSION].is_string() => {
            named = Some(MODERN);
            context.client = Arc::new(params["_meta"][CAPABILITIES].clone());
        }
        _ => {}
    }
    context.revision = named
        .and_then(|name| SUITE.revision(name))
        .unwrap_or(context.revision);
}

/// Whether the server declared the capability at `pointer`.
fn offers(s: &Session, pointer: &str) -> bool {
    declares(&s.server()["capabilities"], pointer)
}

/// The four lists: a method, the member of its result, and the capability behind it.
type List = (&'static str, &'static str, &'static str);
const TOOLS: List = ("tools/list", "tools", "/tools");
const PROMPTS: List = ("prompts/list", "prompts", "/prompts");
const RESOURCES: List = ("resources/list", "resources", "/resources");
const TEMPLATES: List = (
    "resources/templates/list",
    "resourceTemplates",
    "/resources",
);

/// The most pages that are read of one list.
const PAGES: usize = 20;

fn read_pages(s: &mut Session, (method, _, capability): List) -> Verdict<Value> {
    need!(
        offers(s, capability),
        "the server declares no {}",
        &capability[1..]
    );
    let mut pages = vec![s.call(method, json!({}))?.result()?];
    while let Some(cursor) = pages.last().and_then(|page| page["nextCursor"].as_str()) {
        if pages.len() == PAGES || repeated(&pages, "nextCursor").is_some() {
            break;
        }
        let next = s.call(method, json!({"cursor": cursor}))?;
        pages.push(next.result()?);
    }
    Ok(pages.into())
}

fn pages(s: &mut Session, list: List) -> Verdict<Value> {
    s.once(list.0, |s| read_pages(s, list))
}

fn entries(pages: &Value, list: List) -> Vec<Value> {
    items(pages)
        .iter()
        .flat_map(|page| items(&page[list.1]))
        .cloned()
        .collect()
}

/// All that a list holds, for a check that builds on it.
fn listed(s: &mut Session, list: List) -> Verdict<Vec<Value>> {
    Ok(entries(&pages(s, list).map_err(Miss::excuse)?, list))
}

/// Judges each of the declared lists. It passes if one does and none fails.
fn each_list(s: &mut Session, mut judge: impl FnMut(&mut Session, List) -> Verdict) -> Verdict {
    let mut verdict = Err(Miss::Skip("the server declares no list".to_owned()));
    for list in [TOOLS, PROMPTS, RESOURCES] {
        if offers(s, list.2) {
            match judge(s, list) {
                Err(Miss::Fail(fault)) => return Err(Miss::Fail(format!("{}: {fault}", list.0))),
                next => verdict = verdict.or(next),
            }
        }
    }
    verdict
}

/// Fails unless the client declared what a server asks of it with `method`.
fn client_allows(client: &Value, method: &str, params: &Value) -> Verdict {
    need!(
        client.is_object(),
        "the client's capabilities were not seen"
    );
    let capability = match method {
        "roots/list" => "/roots",
        "sampling/createMessage" => "/sampling",
        _ if params["mode"] == "url" => "/elicitation/url",
        _ => "/elicitation",
    };
    ensure!(
        declares(client, capability),
        "it asks for {method}, but the client did not declare {}",
        &capability[1..]
    )
}
