//! JSON-RPC 2.0, on its own and under every other protocol.

use super::prelude::*;
use super::{Suite, Variant};
use crate::Protocol;
use crate::text::shorten;
use crate::wire::Syntax;
use crate::wire::pipe::Framing;

pub(super) const SUITE: Suite = Suite {
    checks: &[],
    variants: &[Variant::of("2.0")],
    assumed: "2.0",
    recognises: |_, _| false,
    shapes: "",
    null_is_absent: false,
    framing: Framing::Lines,
    over_http: None,
    open: |s| {
        let reply = s.fence()?;
        need!(
            reply
                .frame
                .as_ref()
                .is_some_and(|frame| frame.is_response()),
            "a request got {}",
            reply.describe()
        );
        Ok(())
    },
    close: |_| {},
    dress: |s, message| {
        Outgoing::new("POST", &s.url)
            .json(message)
            .header("accept", "application/json")
    },
    harmless: |_| (UNKNOWN_METHOD, json!({})),
    answer: |_| None,
    observe: |_, _| {},
    route: |_| None,
    name: |_| None,
};

/// The underscore makes it an extension method in ACP.
pub(super) const UNKNOWN_METHOD: &str = "_tieline/unknown";

checks! {
    Must "jsonrpc.frame.json" "conventions" [both]
        "Nothing but JSON messages is written to the protocol's stream"
        "Send logs, banners and terminal codes to standard error, and keep each message whole."
        Each("@rpc", |_, f| ensure!(f.syntax == Syntax::Json, "this is not JSON: {:?}", shorten(&f.text, 40)));
    Must "jsonrpc.frame.utf8" "https://www.rfc-editor.org/rfc/rfc8259#section-8.1" [both]
        "Messages are UTF-8" "Encode output as UTF-8, whatever the locale."
        Each("@rpc", |_, f| ensure!(!f.not_utf8, "this has bytes that are not UTF-8"));
    Must "jsonrpc.message.kind" "conventions" [both]
        "Each message is a request, a notification or a response"
        "Send only objects with `method`, or with `id` and `result` or `error`. Log elsewhere."
        Each("@rpc", |_, f| {
            need!(f.syntax == Syntax::Json, "no frame was JSON");
            ensure!(f.is_call() || f.is_response(), "this is JSON, but not a message")
        });
    Must "jsonrpc.message.version" "request_object" [both]
        "Each message has \"jsonrpc\": \"2.0\"" "Add the member, as that exact string."
        Each("@rpc", |v, f| {
            need!(f.is_call() || f.is_response(), "no message was seen");
            ensure!(v["jsonrpc"] == "2.0", "`jsonrpc` is {}", brief(&v["jsonrpc"]))
        });
    Must "jsonrpc.request.method" "request_object" [both]
        "A method's name is a string" "Send the name as a string."
        Shape("@rpc method", "str");
    Must "jsonrpc.request.params" "parameter_structures" [both]
        "Parameters are an object or an array" "Leave `params` out when there are none; do not send null."
        Shape("@rpc params", "obj|[any]");
    Must "jsonrpc.request.id" "request_object" [both]
        "A request's id is a string, a number or null" "Number the requests, or name them with strings."
        Shape("@rpc [method].id", "str|num|null");
    Must "jsonrpc.response.outcome" "response_object" [both]
        "A response has `result` or `error`, never both" "Leave the unused member out; do not set it to null."
        Each("@rpc", |v, f| {
            need!(f.is_response(), "no response was seen");
            ensure!(v.get("result").is_some() != v.get("error").is_some(), "it has both or neither")
        });
    Must "jsonrpc.response.id" "response_object" [both]
        "A response has the id of a request that was sent" "Copy the request's id, keeping its JSON type."
        Each("@rpc", response_id);
    Must "jsonrpc.response.once" "response_object" [both, stdio]
        "A request is answered once" "Make sure that only one code path replies."
        Each("@rpc", |_, f| {
            let request = need!(f.request.as_ref().filter(|asked| asked.namesake.is_none()), "no response was seen");
            ensure!(!f.since(request).rev().any(|other| other.answers(request)), "this is a second response")
        });
    Must "jsonrpc.error.shape" "error_object" [both]
        "An error has an integer `code` and a string `message`" "Put anything else into `data`."
        Each("@rpc error", |v, f| {
            need!(!v.is_null() || f.json.get("result").is_none(), "no error was seen");
            ensure!(v["code"].is_i64() && v["message"].is_string(), "the error is {}", brief(v))
        });
    Should "jsonrpc.error.reserved" "error_object" [both]
        "Errors do not invent codes in the range that JSON-RPC reserves"
        "Use a predefined code, one from -32099 to -32000, or one outside -32768 to -32000."
        Each("@rpc error.code", |v, _| {
            let code = v.as_i64().unwrap_or(0);
            ensure!(!matches!(code, -32768..=-32701 | -32699..=-32604 | -32599..=-32100), "{code} is reserved")
        });
    Must "jsonrpc.request.served" "response_object" [client, stdio]
        "The client answers the server's requests" "Reply to each, with -32601 when no handler matches."
        Each("@end", |_, f| {
            // Others may wait for a person, and the last may have crossed the end.
            let is_due = |sent: &&Frame| sent.from != f.from && sent.is_request() && ["ping", UNKNOWN_METHOD].contains(&&*sent.method);
            let due: Vec<_> = f.before().filter(is_due).collect();
            need!(!due.is_empty(), "the server had no occasion to ask");
            let is_ignored = |sent: &&&Frame| sent.time + 1_500_000 < f.time && !f.since(sent).any(|other| other.answers(sent));
            let ignored = due.iter().find(is_ignored);
            ensure!(ignored.is_none(), "{} got no answer", ignored.map_or("", |sent| &sent.method))
        });
    Must "jsonrpc.request.answered" "response_object"
        "A request for an unknown method is answered with an error" "Reply with -32601 when no handler matches."
        Probe(|s| s.call(UNKNOWN_METHOD, json!({}))?.is_refused());
    Should "jsonrpc.error.unknown-method" "error_object"
        "The error for an unknown method is -32601" "Reply with -32601 when no handler matches."
        Probe(|s| s.call(UNKNOWN_METHOD, json!({})).map_err(Miss::excuse)?.has_code(&[-32601]));
    Must "jsonrpc.id.string" "request_object"
        "A string id comes back unchanged" "Treat ids as opaque JSON values."
        Probe(|s| echoes(s, json!("7 é\"✓")));
    Must "jsonrpc.id.zero" "request_object"
        "A request with the id 0 is answered" "Test whether `id` is present, not whether it is truthy."
        Probe(|s| echoes(s, json!(0)));
    Should "jsonrpc.id.large" "request_object"
        "An id as large as 2^53 - 1 comes back unchanged" "Keep ids in 64 bits."
        Probe(|s| {
            need!(s.plan.protocol != Protocol::Lsp, "LSP's integers have 32 bits");
            echoes(s, json!((1_u64 << 53) - 1))
        });
    Must "jsonrpc.notification.silent" "notification"
        "A notification is not answered, even for an unknown method" "Never reply to a message without `id`."
        Probe(|s| {
            let reply = s.provoke(s.notification("$/tieline/unknown", json!({})))?;
            // Over HTTP a server may refuse a notification, and A2A has none.
            need!(s.plan.protocol != Protocol::A2a, "A2A has no notifications");
            ensure!(reply.frame.is_none() || reply.status() > 200, "it was answered with {}", reply.describe())
        });
    Should "jsonrpc.error.parse" "error_object"
        "Text that is not JSON is answered with -32700" "Reply with -32700 and read on."
        Probe(|s| is_rejected(&garbled(s, |_| "this is not JSON".into())?, -32700));
    Should "jsonrpc.error.invalid-request" "error_object"
        "A request whose method is not a string is answered with -32600" "Reply with -32600 under the request's id."
        Probe(|s| {
            let request = s.harmless().set("method", 7);
            is_rejected(&s.provoke(request)?, -32600)
        });
    Should "jsonrpc.error.version" "request_object"
        "A request for another JSON-RPC version is refused" "Reply with -32600 unless `jsonrpc` is \"2.0\"."
        Probe(|s| {
            let request = s.harmless().set("jsonrpc", "3.0");
            is_rejected(&s.provoke(request)?, -32600)
        });
    Should "jsonrpc.error.params" "parameter_structures"
        "Parameters that are neither an object nor an array get an error" "Reply with -32600 or -32602."
        Probe(|s| {
            let request = s.harmless().set("params", 7);
            s.provoke(request)?.is_refused()
        });
    Should "jsonrpc.input.recovery" "error_object" [stdio]
        "A bad frame does not end the connection" "Catch the decoding error, answer it and read the next frame."
        Probe(|s| garbled(s, |text| [&text.as_bytes()[..text.len() / 2], b"\xFF"].concat()).map(drop));
    Advice "jsonrpc.input.null-params" "parameter_structures"
        "A request with \"params\": null is answered" "Read null as no parameters: some clients send it."
        Probe(|s| {
            let request = s.harmless().set("params", Value::Null);
            let reply = s.provoke(request)?;
            ensure!(reply.frame.is_some() || reply.is_refusal(), "it got no answer")
        });
    Advice "jsonrpc.input.bom" "https://www.rfc-editor.org/rfc/rfc8259#section-8.1" [stdio]
        "A byte-order mark before a message is ignored" "Strip it: Windows shells and writers add one."
        Probe(|s| tolerates(s, |text| format!("\u{FEFF}{text}")));
    Must "jsonrpc.input.whitespace" "https://www.rfc-editor.org/rfc/rfc8259#section-2"
        "White space around a message, such as the CR of CRLF, is ignored" "Use a JSON parser on the whole frame."
        Probe(|s| {
            let request = s.harmless().rewrite(|text| format!(" \t{text} \r"));
            as_usual(s, request)
        });
    Must "jsonrpc.input.split" "conventions" [stdio]
        "A message that arrives in pieces is put together" "Buffer input until the frame is whole; decode UTF-8 after that."
        Probe(split);
    Must "jsonrpc.input.pipelined" "response_object" [stdio]
        "Requests that arrive together are all answered" "Handle every frame in the buffer, not only the first."
        Probe(pipelined);
    Advice "jsonrpc.input.large" "conventions"
        "A message of 256 KiB is read" "Raise the limit of the line reader or the request body."
        Probe(|s| {
            let request = s.harmless().rewrite(|text| text.replacen('{', &format!("{{{}", " ".repeat(256 << 10)), 1));
            as_usual(s, request)
        });
    Should "jsonrpc.input.stray-response" "response_object" [stdio]
        "A response to nothing does not end the connection" "Drop a response whose id is unknown."
        Probe(|s| garbled(s, |_| json!({"jsonrpc": "2.0", "id": UNKNOWN, "result": {}}).to_string().into()).map(drop));
    Must "jsonrpc.error.null-id" "response_object" [plain]
        "An error for an unreadable request has \"id\": null" "Write the member, with null."
        Probe(|s| {
            let reply = garbled(s, |_| "{not JSON".into()).map_err(Miss::excuse)?;
            need!(!reply.error().is_null(), "text that is not JSON got no error");
            ensure!(reply.json().get("id") == Some(&Value::Null), "the id is missing or not null")
        });
    Should "jsonrpc.batch.answered" "batch" [plain]
        "A batch is answered with an array of responses" "Answer each request, and send the responses as one array."
        Probe(batch);
    Must "jsonrpc.batch.empty" "batch" [plain]
        "An empty batch gets one error, not an array" "Reply with a single -32600."
        Probe(|s| {
            let reply = garbled(s, |_| "[]".into())?;
            reply.is_refused()?;
            ensure!(!reply.frame.is_some_and(|frame| frame.batched), "the error came in an array")
        });
    Must "jsonrpc.batch.notifications" "batch" [plain]
        "A batch of notifications is not answered with an empty array" "Send nothing when there is no response."
        Probe(|s| {
            let start = s.log.len();
            let only = json!([{"jsonrpc": "2.0", "method": UNKNOWN_METHOD}]);
            garbled(s, |_| only.to_string().into())?;
            ensure!(!s.log.since(start).iter().any(|frame| frame.json == json!([])), "it was answered with []")
        });
}

fn response_id(message: &Value, f: &Seen<'_>) -> Verdict {
    let is_anonymous_error = message["id"].is_null() && message.get("error").is_some();
    need!(
        f.is_response() && !is_anonymous_error && !f.is_provoked(),
        "no response was seen"
    );
    let asked = f.request.as_ref().and_then(|request| request.id());
    // A resumed stream answers requests from before it, and a garbled request may be half read.
    let may_be_unseen = || f.carrier.is_some() || f.before().rev().take(8).any(|sent| sent.odd);
    need!(asked.is_some() || !may_be_unseen(), "no response was seen");
    ensure!(
        asked == f.id(),
        "the id {} belongs to no such request",
        brief(&message["id"])
    )
}

/// Sends a harmless request after `garble` has been at its text.
pub(super) fn garbled(s: &mut Session, garble: impl FnOnce(String) -> Vec<u8>) -> Verdict<Reply> {
    let request = s.harmless().rewrite(garble);
    s.provoke(request)
}

/// Over HTTP a status alone is a fair answer to what is not a request.
fn is_rejected(reply: &Reply, code: i64) -> Verdict {
    let is_bare = (400..500).contains(&reply.status()) && reply.json().get("jsonrpc").is_none();
    if is_bare {
        Ok(())
    } else {
        reply.has_code(&[code])
    }
}

/// Requires the answer that the plain form of a harmless request gets.
fn is_usual(s: &mut Session, reply: &Reply) -> Verdict {
    let usual = s.baseline()?;
    let is_same = reply.frame.is_some() && reply.error()["code"] == usual["error"]["code"];
    ensure!(
        is_same,
        "it got {}, unlike the same request in plain form",
        reply.describe()
    )
}

fn as_usual(s: &mut Session, request: Outgoing) -> Verdict {
    s.baseline()?;
    let reply = s.exchange(request)?;
    is_usual(s, &reply)
}

fn tolerates(s: &mut Session, rewrite: impl FnOnce(String) -> String) -> Verdict {
    let reply = garbled(s, |text| rewrite(text).into())?;
    is_usual(s, &reply)
}

fn echoes(s: &mut Session, id: Value) -> Verdict {
    s.baseline()?;
    let request = s.harmless().set("id", id.clone());
    let sent = s.send(request);
    let is_stray = |frame: &Frame| {
        frame.request.is_none() && frame.is_response() && !frame.json["id"].is_null()
    };
    let answer = s.expect(sent.index, "answer", |frame| {
        frame.answers(&sent)
            || is_stray(frame)
            || frame.rides(&sent) && frame.kind == Kind::End && frame.status() != Some(202)
    })?;
    need!(
        answer.status() != Some(429),
        "the server limits the rate of requests (HTTP 429)"
    );
    let echoed = &answer.json["id"];
    let is_same = *echoed == id || id.is_number() && echoed.as_f64() == id.as_f64();
    ensure!(is_same, "the id {id} came back as {}", brief(echoed))
}

fn framed(s: &Session, request: &Outgoing) -> Vec<u8> {
    s.suite
        .framing
        .wrap(request.message().to_string().as_bytes())
}

fn split(s: &mut Session) -> Verdict {
    s.baseline()?;
    let request = s.harmless();
    let request = request
        .clone()
        .set("id", request.message()["id"].to_string());
    let bytes = framed(s, &request);
    let (first, second) = bytes.split_at(bytes.len() / 2);
    s.write(first, &[]);
    std::thread::sleep(std::time::Duration::from_millis(20));
    let sent = s.write(second, &[&request]);
    let reply = s.reply(&sent[0])?;
    is_usual(s, &reply)
}

fn pipelined(s: &mut Session) -> Verdict {
    s.baseline()?;
    let requests: Vec<_> = (0..16).map(|_| s.harmless()).collect();
    let bytes: Vec<u8> = requests
        .iter()
        .flat_map(|request| framed(s, request))
        .collect();
    let sent = s.write(&bytes, &requests.iter().collect::<Vec<_>>());
    sent.iter()
        .try_for_each(|request| s.reply(request).map(drop))
}

/// Sends two requests in one array, and requires two answers.
pub(super) fn batch(s: &mut Session) -> Verdict {
    let start = s.log.len();
    let both = json!([s.harmless().message(), s.harmless().message()]);
    let reply = garbled(s, |_| both.to_string().into())?;
    ensure!(
        reply.frame.is_some() && !reply.json()["id"].is_null(),
        "the batch got {}",
        reply.describe()
    )?;
    for request in items(&both) {
        s.expect(start, "answer to a member", |frame| {
            frame.is_response() && frame.id() == request.get("id")
        })?;
    }
    Ok(())
}
