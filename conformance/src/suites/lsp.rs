//! The base protocol and lifecycle of LSP.

use std::sync::Arc;

use super::jsonrpc::{self, UNKNOWN_METHOD};
use super::prelude::*;
use super::{Suite, Variant, name_and_version};
use crate::wire::pipe::Framing;

pub(super) const SUITE: Suite = Suite {
    checks: &[CHECKS],
    variants: &[Variant::of("3.17")],
    assumed: "3.17",
    recognises: |record, _| record.exchange.is_none() && record.event.is_some(),
    null_is_absent: true,
    framing: Framing::Headers,
    over_http: Some(false),
    open: |s| {
        s.call("initialize", introduction())?.result()?;
        s.notify("initialized", json!({})).map(drop)
    },
    answer: |request| match request.method.as_str() {
        "workspace/configuration" => Some(
            items(&request.params()["items"])
                .iter()
                .map(|_| Value::Null)
                .collect(),
        ),
        "client/registerCapability"
        | "window/workDoneProgress/create"
        | "window/showMessageRequest" => Some(Value::Null),
        _ => None,
    },
    observe: |frame, context| {
        if frame.method == "initialize" && frame.result().is_object() {
            context.server = Arc::new(frame.result().clone());
        }
    },
    name: |server| name_and_version(&server["serverInfo"]),
    ..jsonrpc::SUITE
};

fn introduction() -> Value {
    json!({"processId": null, "rootUri": null, "capabilities": {}, "clientInfo": {"name": "tieline"}})
}

checks! {
    Must "lsp.header.length" "headerPart" [both]
        "Each message has a Content-Length header" "Write the body's length in bytes, then an empty line."
        Each("@rpc", |_, f| ensure!(header(f).contains("content-length:"), "this has no Content-Length"));
    Must "lsp.header.crlf" "headerPart" [both]
        "Header lines end in CRLF" "Write \\r\\n, on a stream in binary mode."
        Each("@rpc", |_, f| {
            let header = header(f);
            need!(!header.is_empty(), "no header was seen");
            ensure!(!header.replace("\r\n", "").contains(['\r', '\n']), "the header is {header:?}")
        });
    Must "lsp.header.content-type" "headerPart"
        "A Content-Type header is accepted" "Read header lines up to the empty one, and skip those you do not need."
        Probe(|s| {
            s.baseline()?;
            let request = s.harmless();
            let body = request.message().to_string();
            let kind = "Content-Type: application/vscode-jsonrpc; charset=utf-8";
            let sent = s.write(format!("Content-Length: {}\r\n{kind}\r\n\r\n{body}", body.len()).as_bytes(), &[&request]);
            s.reply(&sent[0]).map(drop)
        });
    Must "lsp.initialize.shape" "initializeResult"
        "The result of `initialize` has capabilities" "Return `capabilities`, and a `serverInfo` with a name if any."
        Shape("initialize result", "{capabilities: obj, serverInfo?: {name: str, version?: str}}");
    Must "lsp.initialize.encoding" "serverCapabilities"
        "The position encoding is one that the client offered" "Use utf-16 unless the client lists another."
        Each("initialize result.capabilities", |v, f| {
            let (chosen, offered) = (&v["positionEncoding"], &f.params()["capabilities"]["general"]["positionEncodings"]);
            ensure!(chosen.is_null() || chosen == "utf-16" || items(offered).contains(chosen), "it chose {}", brief(chosen))
        });
    Must "lsp.initialize.quiet" "initialize"
        "Until it has answered `initialize`, the server sends only messages for the user and progress"
        "Register capabilities and publish diagnostics after `initialized`."
        Each("initialize result", |_, f| {
            let allowed = ["window/showMessage", "window/logMessage", "telemetry/event", "window/showMessageRequest", "$/progress"];
            let early = f.before().find(|sent| sent.from == Side::Server && sent.is_call() && !allowed.contains(&&*sent.method));
            ensure!(early.is_none(), "it sent {} first", early.map_or("", |sent| &sent.method))
        });
    Must "lsp.dollar.request" "dollarRequests"
        "An unknown `$/` request is answered with -32601" "Only `$/` notifications may be ignored."
        Probe(|s| s.call("$/tieline/request", json!({}))?.has_code(&[-32601]));
    Should "lsp.cancel.unknown" "cancelRequest"
        "Cancelling a request that is not running does no harm" "Ignore `$/cancelRequest` for an unknown id."
        Probe(|s| s.provoke(s.notification("$/cancelRequest", json!({"id": 999_999}))).map(drop));
    Must "lsp.shutdown.result" "shutdown"
        "`shutdown` is answered with null" "Reply with \"result\": null and keep running until `exit`."
        Probe(|s| {
            let result = shut_down(s)?;
            ensure!(result.is_null(), "the result is {}", brief(&result))
        });
    Should "lsp.shutdown.requests" "shutdown"
        "A request after `shutdown` gets -32600" "Refuse every request once `shutdown` has come."
        Probe(|s| {
            shut_down(s).map_err(Miss::excuse)?;
            s.call("workspace/symbol", json!({"query": UNKNOWN}))?.has_code(&[-32600])
        });
    Should "lsp.exit.clean" "exit"
        "`exit` after `shutdown` ends the process with code 0" "Exit with 0 if `shutdown` came first."
        Probe(|s| {
            shut_down(s).map_err(Miss::excuse)?;
            exits_with(s, 0)
        });
    Should "lsp.exit.abrupt" "exit"
        "`exit` without `shutdown` ends the process with code 1" "Exit with 1 unless `shutdown` came first."
        Probe(|s| exits_with(s, 1));
    Should "lsp.initialize.first" "initialize"
        "A request before `initialize` gets -32002" "Refuse requests with ServerNotInitialized until then."
        Probe(|s| {
            s.connect()?;
            let reply = s.call("workspace/symbol", json!({"query": UNKNOWN}))?;
            need!(reply.error()["code"] != -32601, "it lacks the method that would show this");
            reply.has_code(&[-32002])
        });
    Advice "lsp.exit.eof" "exit"
        "The server ends when its input does" "Exit at the end of input, or the server outlives a crashed editor."
        Probe(|s| {
            s.call(UNKNOWN_METHOD, json!({})).map_err(Miss::excuse)?;
            s.hang_up();
            s.exit_code().map(drop)
        });
}

/// The header block, which the reader keeps as the frame's event name.
fn header(frame: &Frame) -> String {
    frame
        .event
        .as_deref()
        .unwrap_or_default()
        .to_ascii_lowercase()
}

fn shut_down(s: &mut Session) -> Verdict<Value> {
    s.once("shutdown", |s| s.call("shutdown", Value::Null)?.result())
}

fn exits_with(s: &mut Session, expected: i32) -> Verdict {
    if expected == 1 && s.notes.contains_key("shutdown") {
        s.disconnect();
        s.prepare().map_err(Miss::excuse)?;
    }
    s.notify("exit", Value::Null)?;
    let code = s.exit_code()?.unwrap_or(expected);
    ensure!(code == expected, "it exited with {code}")
}
