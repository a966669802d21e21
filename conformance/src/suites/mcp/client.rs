//! What MCP asks of clients.

use super::tools::definition;
use super::*;
use crate::shape::decode_base64;

const REQUESTS: &str =
    "tools/*|prompts/*|resources/*|completion/*|logging/*|subscriptions/* [method]";

checks! {
    Must "mcp.client.initialize" "basic/lifecycle#initialization" [client, until(LEGACY)]
        "`initialize` has a version, capabilities and the client's name and version" "Send protocolVersion, capabilities and clientInfo."
        Shape("initialize params", "{protocolVersion: str, capabilities: ClientCapabilities, clientInfo: Implementation}");
    Must "mcp.client.initialize-first" "basic/lifecycle#initialization" [client, until(LEGACY), stdio]
        "The handshake comes before any other request" "Send `initialize`, or put the version into each request's `_meta`."
        Each(REQUESTS, |_, f| ensure!(f.before().any(|sent| sent.method == "initialize"), "{} came first", f.method));
    Must "mcp.client.initialized" "basic/lifecycle#initialization" [client, until(LEGACY)]
        "The client sends `initialized` after the handshake" "Send notifications/initialized once the result is in."
        Each("initialize [method]", |_, f| {
            let is_work = |sent: &Frame| sent.from == Side::Client && sent.is_request() && !["ping", "initialize"].contains(&&*sent.method);
            need!(f.after().any(is_work), "no request followed the handshake");
            ensure!(f.after().any(|sent| sent.method == "notifications/initialized"), "it went on without it")
        });
    Must "mcp.client.meta" "basic#_meta" [client, since(MODERN)]
        "Each request has the version and the client's capabilities in `_meta`" "Add both keys to every request."
        Each("* [method].id", |_, f| {
            let meta = &f.params()["_meta"];
            ensure!(meta[VERSION].is_string() && meta[CAPABILITIES].is_object(), "{} lacks one of them", f.method)
        });
    Should "mcp.client.info" "basic#_meta" [client, since(MODERN)]
        "Each request names the client" "Add io.modelcontextprotocol/clientInfo to `_meta`."
        Each("* [method].id", |_, f| ensure!(f.params()["_meta"][CLIENT_INFO]["name"].is_string(), "{} does not", f.method));
    Must "mcp.client.capabilities" "basic/lifecycle#operation" [client, until(LEGACY), firm("2025-06-18")]
        "The client uses only what the server declared" "Look at the server's capabilities before asking."
        Each("tools/*|prompts/*|resources/*|logging/* [method]", |_, f| {
            let declared = need!(f.context.server.get("capabilities"), "the server's capabilities were not seen");
            let area = f.method.split('/').next().unwrap_or_default();
            let pointer = if f.method.ends_with("subscribe") { "/resources/subscribe".to_owned() } else { format!("/{area}") };
            ensure!(declares(declared, &pointer), "it sent {}, which the server did not declare", f.method)
        });
    Must "mcp.client.params" "schema#clientrequest" [client]
        "Requests have the parameters that their method needs" "Send names and URIs as strings, and arguments as an object."
        Shape("* [method]", "<method tools/call: {params: {name: str, arguments?: obj}}, resources/read: {params: {uri: str}},
            prompts/get: {params: {name: str, arguments?: {*: str}}}, logging/setLevel: {params: {level: Level}},
            subscriptions/listen: {params: {notifications: obj}}, *: obj>");
    Must "mcp.client.cursor" "server/utilities/pagination#implementation-guidelines" [client]
        "A cursor is one that the server gave" "Pass nextCursor back unchanged, and leave `cursor` out for the first page."
        Each("tools/list|prompts/list|resources/list|resources/templates/list params.cursor", |v, f| {
            need!(f.before().any(|sent| sent.method == f.method && sent.is_response()), "the first page was not seen");
            ensure!(f.before().rev().any(|sent| sent.result().get("nextCursor") == Some(v)), "the server never gave {}", brief(v))
        });
    Must "mcp.client.cancel" "basic/patterns/cancellation#behavior-requirements" [client]
        "A cancellation names a request that the client sent, other than `initialize`" "Pass the request's id, keeping its JSON type."
        Each("notifications/cancelled params", |v, f| {
            let is_named = |sent: &Frame| sent.from == f.from && sent.is_request() && sent.id() == v.get("requestId");
            // Over HTTP a cancellation can overtake its request.
            let request = f.before().rfind(|sent| is_named(sent)).or_else(|| f.after().find(|sent| is_named(sent) && f.exchange.is_some()));
            need!(request.is_some() || f.exchange.is_none(), "the request was not seen");
            ensure!(request.is_some_and(|sent| sent.method != "initialize"), "it names {}", brief(&v["requestId"]))
        });
    Must "mcp.client.ping" "basic/utilities/ping" [client, until(LEGACY)]
        "The client answers `ping` with a result" "Reply with {}."
        Each("ping result; ping error", |_, f| ensure!(f.code().is_none(), "it answered with an error"));
    Must "mcp.client.no-responses" "basic/transports/stdio#sending-messages" [client, since(MODERN)]
        "The client sends no responses" "Answer input requests by repeating the call with inputResponses."
        Each("@rpc", |_, f| ensure!(!f.is_response(), "it sent a response"));
    Must "mcp.client.answers" "client/elicitation#response-actions" [client]
        "Answers for elicitation, sampling and roots have their shapes" "Send an action of accept, decline or cancel; a role, content and model; or roots with URIs."
        Shape("elicitation/create|sampling/createMessage|roots/list result; * params.inputResponses[]",
            "{action: 'accept'|'decline'|'cancel', content?: obj}|{role: Role, content: obj|[obj], model: str}|{roots: [{uri: uri}]}");
    Must "mcp.client.request-state" "basic/patterns/mrtr" [client, since(MODERN)]
        "A repeated call returns the server's state unchanged" "Copy requestState from the result into the retry, and only if one came."
        Each("tools/call|prompts/get|resources/read params.inputResponses", |_, f| {
            let asks = |sent: &&Frame| sent.method == f.method && sent.result()["resultType"] == "input_required";
            need!(f.before().any(|sent| asks(&sent)), "the first round was not seen");
            let state = f.params().get("requestState");
            ensure!(f.before().rev().filter(asks).any(|sent| sent.result().get("requestState") == state), "the state is missing or altered")
        });
    Must "mcp.client.http.accept" "basic/transports/streamable-http#sending-messages" [client, http, since("2025-03-26")]
        "Each POST accepts both JSON and event streams" "Send Accept: application/json, text/event-stream."
        Each("* [method]", |_, f| {
            let accept = f.header("accept").unwrap_or_default();
            need!(!f.head.as_ref().is_some_and(|head| head.url.contains("ession")), "this is the HTTP+SSE transport");
            ensure!(accept.contains("application/json") && accept.contains("text/event-stream"), "Accept is {accept:?}")
        });
    Must "mcp.client.http.version" "basic/transports/streamable-http#protocol-version-header" [client, http, since("2025-06-18")]
        "Requests carry MCP-Protocol-Version" "Send the header with the revision in use."
        Each(REQUESTS, |_, f| {
            need!(f.revision() >= MODERN || f.context.server.is_object(), "the handshake was not seen");
            let (sent, meta) = (f.header("mcp-protocol-version"), f.params()["_meta"][VERSION].as_str());
            ensure!(sent.is_some() && (meta.is_none() || sent == meta), "the header is {}", sent.unwrap_or("missing"))
        });
    Must "mcp.client.http.method" "basic/transports/streamable-http#standard-request-headers" [client, http, since(MODERN)]
        "Each request mirrors its method in Mcp-Method" "Send the header."
        Each("* [method].id", |_, f| mirrors(f, "mcp-method", &f.method));
    Must "mcp.client.http.name" "basic/transports/streamable-http#standard-request-headers" [client, http, since(MODERN)]
        "A call, get or read mirrors its name or URI in Mcp-Name" "Send the header, in base64 unless it is plain ASCII."
        Each("* [method].id", |_, f| mirrors(f, "mcp-name", need!(subject(&f.method, f.params()), "nothing was called by name")));
    Must "mcp.client.http.param" "basic/transports/streamable-http#custom-headers-from-tool-parameters" [client, http, since(MODERN)]
        "Arguments marked x-mcp-header are mirrored in Mcp-Param headers" "Read the tool's schema before calling it, and send the headers."
        Each("tools/call params.arguments", |v, f| {
            let wanted = definition(f).map(|tool| mirrored(&tool["inputSchema"], v)).unwrap_or_default();
            need!(!wanted.is_empty(), "no call had an x-mcp-header argument");
            wanted.iter().try_for_each(|(name, value)| mirrors(f, name, value))
        });
    Must "mcp.client.http.session" "basic/transports#session-management" [client, http, since("2025-03-26"), until(LEGACY)]
        "Requests carry the session id that the server gave" "Copy Mcp-Session-Id from the response to `initialize`."
        Each(REQUESTS, |_, f| {
            // Without the header, only the server's refusal ties a request to a session.
            let misses_it = |sent: &Frame| sent.rides(f) && sent.status() == Some(400) && sent.text.to_lowercase().contains("session");
            need!(f.header("mcp-session-id").is_some() || f.after().take(1000).any(misses_it), "the server uses no sessions");
            ensure!(f.header("mcp-session-id").is_some(), "{} has none", f.method)
        });
}

fn mirrors(f: &Frame, name: &str, value: &str) -> Verdict {
    let Some(sent) = f.header(name) else {
        return ensure!(false, "{name} is missing");
    };
    need!(
        !sent.contains("[redacted]") && !value.contains("[redacted]"),
        "the value was redacted"
    );
    let encoded = sent
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="));
    let plain = encoded
        .and_then(decode_base64)
        .unwrap_or_else(|| sent.into());
    let is_same_number = sent
        .parse::<f64>()
        .is_ok_and(|number| value.parse() == Ok(number));
    ensure!(
        plain == value.as_bytes() || is_same_number,
        "{name} is {sent:?}, not {value:?}"
    )
}
