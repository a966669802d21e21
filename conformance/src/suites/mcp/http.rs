//! MCP over HTTP: statuses, headers, sessions and authorization.

use tieline_http::is_loopback;

use super::tools::{each_tool, tool_call};
use super::*;

checks! {
    Must "mcp.http.content-type" "basic/transports/streamable-http#sending-messages" [http, since("2025-03-26")]
        "A request is answered as application/json or text/event-stream" "Set one of the two content types."
        Each("@http", |_, f| {
            need!(f.status() == Some(200) && f.carrier.as_ref().is_some_and(|sent| sent.is_request()), "no request succeeded");
            let kind = f.head.as_ref().map(|head| head.media_type()).unwrap_or_default();
            ensure!(kind == "application/json" || kind == "text/event-stream", "the content type is {kind:?}")
        });
    Should "mcp.http.unbuffered" "basic/transports/streamable-http#receiving-messages" [http, since(MODERN)]
        "An event stream tells proxies not to buffer it" "Add X-Accel-Buffering: no."
        Each("@http", |_, f| {
            need!(f.head.as_ref().is_some_and(|head| head.is_stream()), "no event stream was seen");
            ensure!(f.header("x-accel-buffering") == Some("no"), "the header is missing")
        });
    Should "mcp.http.stream-ends" "basic/transports/streamable-http#receiving-messages" [http, since("2025-03-26")]
        "An HTTP response ends after the JSON-RPC response" "Close the stream once the response is written."
        Probe(|s| {
            let request = s.harmless();
            let sent = s.send(request);
            s.reply(&sent).map_err(Miss::excuse)?;
            s.expect(sent.index, "end of the response", |frame| frame.rides(&sent) && frame.kind == Kind::End).map(drop)
        });
    Must "mcp.http.accepted" "basic/transports/streamable-http#sending-messages" [http, since("2025-03-26")]
        "An accepted notification gets 202 and no body" "Answer with 202, not 200 or 204."
        Probe(|s| {
            let start = s.log.len();
            let reply = s.notify("notifications/cancelled", json!({"requestId": UNKNOWN}))?;
            need!(reply.status() < 400, "the server refuses the notification, as it may");
            reply.has_status(202)?;
            let has_body = |frame: &Arc<Frame>| frame.status() == Some(202) && frame.kind == Kind::Message;
            ensure!(!s.log.since(start).iter().any(has_body), "the response has a body")
        });
    Must "mcp.http.origin" "basic/transports/streamable-http#security-&-endpoint" [http]
        "A request from a foreign Origin is refused, from 2025-11-25 with 403" "Compare Origin with a list of your own: any web page can reach a local server."
        Probe(|s| {
            let request = s.harmless().header("origin", "http://tieline-check.invalid").odd();
            let reply = s.exchange(request)?;
            need!(reply.is_refusal() || is_local(s), "a public server may allow every origin");
            need!(reply.is_refusal() || s.plan.headers.is_empty(), "a server that wants credentials may allow every origin");
            if s.revision() < LEGACY { reply.is_refused() } else { reply.has_status(403) }
        });
    Advice "mcp.http.host" "basic/transports/streamable-http#security-&-endpoint" [http]
        "A local server refuses a foreign Host" "Allow only localhost names, against DNS rebinding."
        Probe(|s| {
            need!(is_local(s), "the server is not local");
            let request = s.harmless().header("host", "tieline-check.invalid").odd();
            s.exchange(request)?.is_refused()
        });
    Must "mcp.http.unknown-method" "basic/transports/streamable-http#protocol-version-header" [http, since(MODERN)]
        "An unknown method gets 404" "Send the -32601 error with status 404."
        Probe(|s| s.call(jsonrpc::UNKNOWN_METHOD, json!({}))?.has_status(404));
    Must "mcp.http.version-mismatch" "basic/transports/streamable-http#protocol-version-header" [http, since(MODERN)]
        "A version header at odds with the body gets 400 and -32020" "Compare MCP-Protocol-Version with `_meta`."
        Probe(|s| mismatch(s, |request| request.header("mcp-protocol-version", LEGACY)));
    Must "mcp.http.method-missing" "basic/transports/streamable-http#server-validation" [http, since(MODERN)]
        "A request without Mcp-Method gets 400 and -32020" "Require the header."
        Probe(|s| mismatch(s, |request| request.without("mcp-method")));
    Must "mcp.http.method-mismatch" "basic/transports/streamable-http#server-validation" [http, since(MODERN)]
        "An Mcp-Method at odds with the body gets 400 and -32020" "Compare it with the body: gateways route by it."
        Probe(|s| mismatch(s, |request| request.header("mcp-method", "tools/list")));
    Must "mcp.http.name-mismatch" "basic/transports/streamable-http#server-validation" [http, since(MODERN)]
        "An Mcp-Name at odds with the body gets 400 and -32020" "Compare it with the name or the URI in the body."
        Probe(|s| {
            let request = named_request(s)?.header("mcp-name", "another");
            is_mismatch(s, request)
        });
    Must "mcp.http.name-encoded" "basic/transports/streamable-http#value-encoding" [http, since(MODERN)]
        "An Mcp-Name in base64 is decoded before it is compared" "Decode =?base64?…?= first."
        Probe(|s| {
            let request = named_request(s)?.header("mcp-name", &wrap_header("tieline-check:unknown"));
            let reply = s.exchange(request)?;
            ensure!(reply.error()["code"] != -32020, "it got {}", reply.describe())
        });
    Must "mcp.http.param-mismatch" "basic/transports/streamable-http#server-behavior-for-custom-headers" [http, since(MODERN), tool]
        "An Mcp-Param header at odds with its argument gets 400 and -32020" "Compare each annotated argument with its header."
        Probe(|s| each_tool(s, |s, tool, arguments| {
            let (name, _) = need!(mirrored(&tool["inputSchema"], arguments).pop(), "no allowed call has an x-mcp-header argument");
            let request = tool_call(s, tool, arguments, json!({})).header(&name, UNKNOWN);
            is_mismatch(s, request)
        }));
    Must "mcp.http.version-header" "basic/transports#protocol-version-header" [http, since("2025-06-18"), until(LEGACY)]
        "An unsupported MCP-Protocol-Version gets 400" "Check the header on each request."
        Probe(|s| {
            let request = s.harmless().header("mcp-protocol-version", "1999-01-01").odd();
            s.exchange(request)?.has_status(400)
        });
    Must "mcp.http.get" "basic/transports#listening-for-messages-from-the-server" [http, since("2025-03-26"), until(LEGACY)]
        "GET opens an event stream or gets 405" "Answer with 405 if you offer no stream."
        Probe(|s| {
            let sent = s.send(with_session(s, Outgoing::new("GET", &s.url).header("accept", "text/event-stream")));
            // Some servers hold the head back until they have an event.
            let head = s.watch(sent.index, s.plan.timeout / 5, |frame| frame.rides(&sent));
            s.abandon(&sent);
            let head = need!(head?.and_then(|frame| frame.head.clone()), "no response began");
            let status = head.status.unwrap_or(0);
            need!(!matches!(status, 401 | 403 | 429), "it got HTTP {status}");
            ensure!(status == 405 || status == 200 && head.is_stream(), "it got HTTP {status} as {:?}", head.media_type())
        });
    Must "mcp.http.event-ids" "basic/transports#resumability-and-redelivery" [http, since("2025-03-26"), until(LEGACY)]
        "Event ids are unique across the streams of a session" "Put the stream's identity into each id."
        Each("* result", |_, f| {
            let id = need!(f.event_id.as_ref().filter(|id| !id.is_empty()), "no event had an id");
            let is_posted = |sent: &Frame| sent.carrier.as_ref().is_some_and(|carrier| carrier.is_request());
            need!(is_posted(f) && f.carrier.as_ref().is_some_and(|sent| sent.header("mcp-session-id").is_some()), "no event had an id");
            let clashes = |sent: &Frame| sent.exchange != f.exchange && sent.event_id.as_ref() == Some(id) && is_posted(sent);
            ensure!(!f.before().rev().take(1000).any(clashes), "two streams have the event id {id:?}")
        });
    Must "mcp.session.id" "basic/transports#session-management" [http, since("2025-03-26"), until(LEGACY)]
        "A session id has only visible ASCII characters" "Use a UUID or base64url."
        Each("@http", |_, f| {
            let id = need!(f.header("mcp-session-id"), "the server uses no sessions");
            ensure!(id.bytes().all(|byte| byte.is_ascii_graphic()), "it has a space or a character beyond ASCII")
        });
    Should "mcp.session.unguessable" "basic/transports#session-management" [http, since("2025-03-26"), until(LEGACY)]
        "A session id is long enough to be unguessable" "Use at least 128 random bits."
        Probe(|s| {
            let length = session(s)?.len();
            ensure!(length >= 16, "it has {length} characters")
        });
    Should "mcp.session.required" "basic/transports#session-management" [http, since("2025-03-26"), until(LEGACY)]
        "A request without the session id gets 400, if the id is required" "Answer with 400; 404 tells a client to start again."
        Probe(|s| {
            session(s)?;
            let request = s.harmless().without("mcp-session-id").odd();
            let reply = s.exchange(request)?;
            need!(reply.is_refusal(), "the server does not require its session id");
            reply.has_status(400)
        });
    Should "mcp.session.unknown" "basic/transports#session-management" [http, since("2025-03-26"), until(LEGACY)]
        "An unknown session gets 404" "Answer with 404, or clients never recover from your restart."
        Probe(|s| {
            session(s)?;
            let request = s.harmless().header("mcp-session-id", "00000000-0000-4000-8000-000000000000").odd();
            s.exchange(request)?.has_status(404)
        });
    Must "mcp.session.deleted" "basic/transports#session-management" [http, since("2025-03-26"), until(LEGACY)]
        "A session that was ended with DELETE gets 404" "Forget the session, and answer its id with 404."
        Probe(|s| {
            session(s)?;
            let status = s.exchange(with_session(s, Outgoing::new("DELETE", &s.url)))?.status();
            need!(status < 300, "the server does not let clients end sessions");
            s.is_ready = false;
            let request = s.harmless().odd();
            s.exchange(request)?.has_status(404)
        });
    Must "mcp.auth.challenge" "basic/authorization#error-handling" [http, since("2025-03-26"), outside]
        "A 401 carries a WWW-Authenticate challenge" "Add WWW-Authenticate: Bearer resource_metadata=\"…\"."
        Probe(|s| ensure!(challenge(s)?.header("www-authenticate").is_some(), "the 401 has no challenge"));
    Must "mcp.auth.bad-token" "basic/authorization#token-handling" [http, since("2025-03-26"), outside]
        "An invalid token gets 401" "Verify every token, and answer 401 if that fails."
        Probe(|s| {
            oauth_challenge(s)?;
            let request = opening(s).anonymous().header("authorization", "Bearer tieline.check.invalid");
            s.exchange(request)?.has_status(401)
        });
    Should "mcp.auth.metadata" "basic/authorization/authorization-server-discovery" [http, since("2025-06-18"), outside]
        "A server that takes OAuth tokens publishes its resource metadata" "Serve /.well-known/oauth-protected-resource, and name it in the challenge."
        Probe(|s| metadata(s).map(drop));
    Must "mcp.auth.issuers" "basic/authorization/authorization-server-discovery" [http, since("2025-06-18"), outside]
        "Resource metadata names an authorization server" "List at least one in authorization_servers."
        Probe(|s| ensure!(metadata(s).map_err(Miss::excuse)?["authorization_servers"][0].is_string(), "it names none"));
    Should "mcp.auth.resource" "https://www.rfc-editor.org/rfc/rfc9728#section-3.3" [http, since("2025-06-18"), outside]
        "Resource metadata describes this server" "Set `resource` to the URL that clients use: they refuse any other."
        Probe(|s| {
            let named = metadata(s).map_err(Miss::excuse)?["resource"].clone();
            let (url, resource) = (parse_url(&s.url).ok(), parse_url(text(&named)).ok());
            let covers = url.zip(resource).is_some_and(|(url, resource)| {
                url.origin() == resource.origin() && url.path().starts_with(resource.path().trim_end_matches('/'))
            });
            ensure!(covers, "`resource` is {}", brief(&named))
        });
}

fn is_local(s: &Session) -> bool {
    parse_url(&s.url).is_ok_and(|url| is_loopback(&url))
}

fn session(s: &Session) -> Verdict<String> {
    Ok(need!(s.note("session").as_str(), "the server uses no sessions").to_owned())
}

fn is_mismatch(s: &mut Session, request: Outgoing) -> Verdict {
    let reply = s.exchange(request.odd())?;
    reply.has_status(400).and(reply.has_code(&[-32020]))
}

fn mismatch(s: &mut Session, spoil: fn(Outgoing) -> Outgoing) -> Verdict {
    let request = spoil(s.harmless());
    is_mismatch(s, request)
}

/// A request with an `Mcp-Name`, for something that does not exist.
fn named_request(s: &mut Session) -> Verdict<Outgoing> {
    let name = "tieline-check:unknown";
    if offers(s, "/prompts") {
        return Ok(s.request("prompts/get", json!({"name": name})));
    }
    if offers(s, "/resources") {
        return Ok(s.request("resources/read", json!({"uri": name})));
    }
    need!(
        !s.plan.tools.is_empty(),
        "needs prompts, resources or --allow-tool"
    );
    Ok(s.request("tools/call", json!({"name": name, "arguments": {}})))
}

fn opening(s: &mut Session) -> Outgoing {
    match is_modern(s) {
        true => s.harmless(),
        false => s.request("initialize", introduction(s.revision())),
    }
}

fn challenge(s: &mut Session) -> Verdict<Reply> {
    let is_open = s.is_ready && s.plan.headers.is_empty();
    need!(!is_open, "the server needs no authorization");
    let request = opening(s).anonymous();
    let reply = s.exchange(request).map_err(Miss::excuse)?;
    need!(reply.status() == 401, "the server needs no authorization");
    Ok(reply)
}

fn oauth_challenge(s: &mut Session) -> Verdict<String> {
    let reply = challenge(s)?;
    let bearer = reply
        .header("www-authenticate")
        .filter(|value| value.to_ascii_lowercase().contains("bearer"));
    Ok(need!(bearer, "the server does not ask for a bearer token").to_owned())
}

fn metadata(s: &mut Session) -> Verdict<Value> {
    s.once("metadata", |s| {
        let challenge = oauth_challenge(s)?;
        let url = need!(parse_url(&s.url).ok(), "the URL is not valid");
        let root = format!(
            "{}/.well-known/oauth-protected-resource",
            url.origin().ascii_serialization()
        );
        let places = match challenge.split_once("resource_metadata=") {
            Some((_, rest)) => rest
                .trim_start_matches('"')
                .split(['"', ','])
                .take(1)
                .map(str::to_owned)
                .collect(),
            None => vec![format!("{root}{}", url.path().trim_end_matches('/')), root],
        };
        for place in places {
            need!(s.is_home(&place), "the metadata is on another host");
            let reply = s.exchange(Outgoing::new("GET", &place).anonymous())?;
            if reply.status() == 200 && reply.json().is_object() {
                return Ok(reply.json().clone());
            }
        }
        Err(Miss::Fail("no metadata was found".to_owned()))
    })
}
