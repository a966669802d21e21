//! MCP's envelopes, lifecycle and utilities.

use super::*;

checks! {
    Must "mcp.request.id" "basic#requests" [both]
        "A request's id is a string or an integer" "Never use null or a fraction as an id."
        Shape("* [method].id", "str|int");
    Must "mcp.request.id-unique" "basic#requests" [both]
        "An id is not used again: within a session, or from 2026-07-28 while its request is open"
        "Take ids from a counter."
        Each("* [method].id", unique_id);
    Must "mcp.result.object" "basic#result-responses" [both]
        "A result is an object" "Answer {} when there is nothing to say." Shape("* result", "obj");
    Must "mcp.result.type" "basic#resulttype" [since(MODERN)]
        "Every result has a known `resultType`" "Add \"resultType\": \"complete\", to empty results too."
        Each("* result", |v, f| {
            let is_extended = f.context.client["extensions"].as_object().is_some_and(|all| !all.is_empty());
            let kind = text(&v["resultType"]);
            ensure!(matches!(kind, "complete" | "input_required") || is_extended && !kind.is_empty(),
                "`resultType` is {}", brief(&v["resultType"]))
        });
    Should "mcp.result.server-info" "basic#_meta" [since(MODERN)]
        "Every result names the server in `_meta`" "Add io.modelcontextprotocol/serverInfo with a name and a version."
        Each("* result", |v, _| ensure!(v["_meta"][SERVER_INFO]["name"].is_string(), "a result does not name the server"));
    Must "mcp.meta.keys" "basic#_meta" [both, since("2025-06-18")]
        "Keys in `_meta` are a name with an optional dotted prefix" "Write keys like com.example/my-key."
        Each("* params._meta; * result._meta", |v, _| {
            let meta = need!(v.as_object(), "no `_meta` was seen");
            let bad = meta.keys().find(|key| !is_meta_key(key));
            ensure!(bad.is_none(), "{:?} is not a valid key", bad.map_or("", |key| key))
        });
    Must "mcp.batch.not-sent" "basic/transports" [both, since("2025-06-18")]
        "Messages are not sent in batches" "Send each message by itself."
        Each("*", |_, f| ensure!(!f.batched, "this was part of an array"));
    Must "mcp.batch.received" "basic#batching" [since("2025-03-26"), until("2025-03-26")]
        "A batch is answered" "Accept arrays of messages, or stop offering this revision."
        Probe(jsonrpc::batch);
    Must "mcp.error.reserved" "basic#error-codes" [since(MODERN)]
        "Errors use no retired code, and none that the specification keeps for itself"
        "Use -32602 for a missing resource, and take your own codes from outside -32768 to -32000."
        Each("* error.code", |v, _| {
            ensure!(!matches!(v.as_i64(), Some(-32002 | -32099..=-32023)), "the code {v} may not be sent")
        });
    Must "mcp.server.no-requests" "basic/transports/stdio#receiving-messages" [since(MODERN)]
        "The server sends no requests" "Return an `input_required` result instead."
        Each("*", |_, f| ensure!(!f.is_request(), "it sent the request {}", f.method));
    Must "mcp.server.client-capabilities" "basic/lifecycle#operation" [until(LEGACY), firm("2025-06-18")]
        "The server asks only for what the client declared" "Look at the client's capabilities before sampling, elicitation or roots."
        Each("* [method]", |_, f| match f.method.as_str() {
            "roots/list" | "sampling/createMessage" | "elicitation/create" => client_allows(&f.context.client, &f.method, f.params()),
            _ => Ok(()),
        });
    Should "mcp.server.early-requests" "basic/lifecycle#initialization" [until(LEGACY), stdio]
        "Before `initialized`, the server sends no request but `ping`" "Wait for notifications/initialized."
        Each("initialize result", |_, f| {
            let early = f.before().find(|sent| sent.from == Side::Server && sent.is_request() && sent.method != "ping");
            ensure!(early.is_none(), "it sent {} first", early.map_or("", |sent| &sent.method))
        });
    Must "mcp.initialize.shape" "basic/lifecycle#initialization" [until(LEGACY)]
        "The result of `initialize` has a version, capabilities and the server's name and version"
        "Return protocolVersion, capabilities and serverInfo."
        Shape("initialize result", "{protocolVersion: str, capabilities: obj, serverInfo: Implementation, instructions?: str}");
    Must "mcp.capabilities.shape" "schema#servercapabilities"
        "Capabilities are objects, with booleans for their options" "Write \"tools\": {}, not true or null."
        Shape("initialize|server/discover result.capabilities", "ServerCapabilities");
    Must "mcp.discover.implemented" "server/discover" [since(MODERN)]
        "`server/discover` is implemented" "Answer it with your versions and capabilities."
        Probe(|s| s.call("server/discover", json!({}))?.succeeds());
    Must "mcp.discover.shape" "server/discover#discoverresult" [since(MODERN)]
        "Discovery lists versions and capabilities" "Return supportedVersions and capabilities."
        Shape("server/discover result", "{supportedVersions: [str]+, capabilities: obj, instructions?: str}");
    Must "mcp.meta.required" "basic#_meta" [since(MODERN)]
        "A request without the client's capabilities gets -32602" "Validate `_meta` on every request; over HTTP answer with 400."
        Probe(|s| {
            let request = s.harmless().unset("/params/_meta", CAPABILITIES).odd();
            let reply = s.exchange(request)?;
            reply.has_code(&[-32602]).and(reply.has_status(400))
        });
    Must "mcp.meta.optional" "basic#_meta" [since(MODERN)]
        "A request without `clientInfo`, or with a key that the server does not know, is served"
        "Require only the version and the capabilities."
        Probe(|s| {
            s.fetch("server/discover", json!({}))?;
            let request = s.request("server/discover", json!({"_meta": {"com.example/unknown": 1}}));
            s.exchange(request.unset("/params/_meta", CLIENT_INFO))?.succeeds()
        });
    Must "mcp.version.unsupported" "basic/versioning#protocol-version-negotiation" [since(MODERN)]
        "A request in an unknown revision gets -32022" "Check the version of each request; over HTTP answer with 400."
        Probe(|s| {
            let reply = from_the_future(s)?;
            reply.has_code(&[-32022]).and(reply.has_status(400))
        });
    Must "mcp.version.alternatives" "basic/versioning#protocol-version-negotiation" [since(MODERN)]
        "The error for an unknown revision lists the supported ones" "Put `supported` and `requested` into its data."
        Probe(|s| {
            let reply = from_the_future(s).map_err(Miss::excuse)?;
            reply.has_code(&[-32022]).map_err(Miss::excuse)?;
            let data = &reply.error()["data"];
            ensure!(items(&data["supported"]).contains(&json!(MODERN)) && data["requested"] == FUTURE, "its data is {}", brief(data))
        });
    Should "mcp.version.removed-methods" "changelog" [since(MODERN)]
        "A method that the revision dropped is unknown in it" "Answer `ping` with -32601 when the request is modern."
        Probe(|s| s.call("ping", json!({}))?.has_code(&[-32601]));
    Must "mcp.ping.answered" "basic/utilities/ping" [until(LEGACY)]
        "`ping` is answered with an empty result" "Reply with {}."
        Probe(|s| {
            let result = s.call("ping", Value::Null)?.result()?;
            let members = need!(result.as_object(), "the result is not an object");
            ensure!(members.keys().all(|key| key == "_meta" || key == "resultType"), "the result is {}", brief(&result))
        });
    Should "mcp.cancel.unknown" "basic/patterns/cancellation#error-handling" [stdio]
        "A cancellation for an unknown request is ignored" "Do nothing when the id is not running."
        Probe(|s| {
            let reply = s.provoke(s.notification("notifications/cancelled", json!({"requestId": UNKNOWN})))?;
            ensure!(reply.frame.is_none(), "it was answered with {}", reply.describe())
        });
    Must "mcp.progress.shape" "basic/patterns/progress" [both, tool]
        "Progress has a token and a number" "Send progressToken and progress, and numbers as numbers."
        Shape("notifications/progress params", "{progressToken: str|int, progress: num, total?: num, message?: str}");
    Must "mcp.progress.token" "basic/patterns/progress#behavior-requirements" [both, tool]
        "Progress names the token of a request that is still open" "Report only under the request's token, and stop before replying."
        Each("notifications/progress params", progress_token);
    Must "mcp.progress.increases" "basic/patterns/progress#progress-flow" [both, tool]
        "Progress increases with each notification" "Skip a report whose value has not grown."
        Each("notifications/progress params", |v, f| {
            let request = need!(progress_request(v, f), "no progress was seen");
            let is_same = |sent: &&Frame| sent.method == f.method && sent.params()["progressToken"] == v["progressToken"];
            let last = need!(f.since(request).rfind(is_same), "no request had two reports of progress");
            let (last, now) = (&last.params()["progress"], &v["progress"]);
            ensure!(now.as_f64() > last.as_f64(), "it went from {} to {}", brief(last), brief(now))
        });
    Must "mcp.logging.shape" "server/utilities/logging" [tool]
        "A log message has a syslog level and data" "Use one of the eight levels, such as warning rather than warn."
        Shape("notifications/message params", "{level: Level, data: any, logger?: str}");
    Must "mcp.logging.declared" "server/utilities/logging#capabilities" [tool]
        "A server that logs declares the logging capability" "Add \"logging\": {}, or log to standard error."
        Each("notifications/message", |_, f| {
            need!(f.context.server.is_object(), "the server's capabilities were not seen");
            ensure!(declares(&f.context.server, "/capabilities/logging"), "it logs without having declared it")
        });
    Must "mcp.logging.requested" "server/utilities/logging#per-request-log-level" [since(MODERN), tool]
        "Log messages are sent only for a request that names a level" "Log to the client only if `_meta` has a logLevel."
        Each("notifications/message", |_, f| {
            let asks = |sent: &Frame| sent.is_request() && sent.params()["_meta"].get(LOG_LEVEL).is_some();
            let was_asked = f.carrier.as_deref().map_or_else(|| f.before().rev().any(asks), asks);
            ensure!(was_asked, "no request asked for logs")
        });
    Should "mcp.logging.set-level" "server/utilities/logging#setting-log-level" [until(LEGACY)]
        "A server that declares logging accepts `logging/setLevel`" "Handle the method, or drop the capability."
        Probe(|s| {
            need!(offers(s, "/logging"), "the server declares no logging");
            s.call("logging/setLevel", json!({"level": "debug"}))?.succeeds()
        });
    Should "mcp.logging.bad-level" "server/utilities/logging#error-handling"
        "An unknown log level gets -32602" "Validate the level."
        Probe(|s| {
            need!(offers(s, "/logging"), "the server declares no logging");
            let request = match is_modern(s) {
                true => s.request("server/discover", json!({"_meta": {LOG_LEVEL: "loud"}})),
                false => s.request("logging/setLevel", json!({"level": "loud"})),
            };
            s.exchange(request.odd())?.has_code(&[-32602])
        });
    Should "mcp.shutdown.eof" "basic/transports/stdio#shutdown" [stdio]
        "The server exits when its input ends" "Stop timers and workers at the end of input."
        Probe(|s| {
            s.hang_up();
            s.exit_code().map(drop)
        });
    Must "mcp.initialize.negotiation" "basic/lifecycle#version-negotiation" [until(LEGACY), early]
        "Asked for an unknown revision, the server offers one that it has" "Answer with your newest revision; never echo the client's unread."
        Probe(|s| {
            need!(!s.is_http() || s.revision() != "2024-11-05", "the HTTP+SSE transport has one revision");
            let reply = s.call("initialize", introduction("1999-01-01"))?;
            // The specification's own example refuses with a list of versions.
            need!(!reply.error()["data"]["supported"].is_array(), "it refused, and listed its revisions");
            let agreed = &reply.result()?["protocolVersion"];
            if agreed == s.revision() && !s.is_http() {
                s.is_ready = s.notify("notifications/initialized", Value::Null).is_ok();
            }
            ensure!(agreed != "1999-01-01", "it claims to speak {agreed}")
        });
}

const FUTURE: &str = "2999-01-01";

fn from_the_future(s: &mut Session) -> Verdict<Reply> {
    let request = s.request("server/discover", json!({"_meta": {VERSION: FUTURE}}));
    s.exchange(request.odd())
}

fn unique_id(id: &Value, f: &Seen<'_>) -> Verdict {
    let is_shared = f.exchange.is_some() && f.header("mcp-session-id").is_none();
    need!(
        !is_shared,
        "without a session, requests may come from several senders"
    );
    let Some(earlier) = f.namesake.map(|index| &f.all[index]) else {
        return Ok(());
    };
    let is_closed = |sent: &Frame| sent.answers(earlier) || sent.params()["requestId"] == *id;
    // A probe for the newer era comes before the session.
    let may_repeat =
        earlier.revision() >= MODERN && (f.revision() < MODERN || f.since(earlier).any(is_closed));
    ensure!(may_repeat, "the id {} was already in use", brief(id))
}

fn is_meta_key(key: &str) -> bool {
    let is_word = |word: &str, inner: &str| {
        word.starts_with(char::is_alphanumeric)
            && word.ends_with(char::is_alphanumeric)
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || inner.contains(c))
    };
    let is_label = |label: &str| is_word(label, "-") && label.starts_with(char::is_alphabetic);
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    prefix.split('.').all(is_label) && (name.is_empty() || is_word(name, "-_."))
}

fn progress_request<'a>(progress: &Value, f: &Seen<'a>) -> Option<&'a Frame> {
    let token = progress.get("progressToken")?;
    f.before().rfind(|sent| {
        sent.from != f.from
            && sent.is_request()
            && sent.params()["_meta"]["progressToken"] == *token
    })
}

fn progress_token(progress: &Value, f: &Seen<'_>) -> Verdict {
    let Some(request) = progress_request(progress, f) else {
        return ensure!(
            false,
            "no request has the token {}",
            brief(&progress["progressToken"])
        );
    };
    // Separate HTTP streams have no order, and a task outlives its request.
    let closes = |sent: &Frame| {
        sent.answers(request) && sent.exchange == f.exchange && sent.result().get("task").is_none()
    };
    ensure!(!f.since(request).any(closes), "it came after the response")
}
