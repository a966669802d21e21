//! What ACP asks of clients.

use super::*;

checks! {
    Must "acp.client.initialize" "initialization" [client]
        "`initialize` has a numeric version, and in version 2 the client's name" "Send protocolVersion as an integer, and a name and version."
        Shape("initialize params", "Greeting");
    Should "acp.client.info" "initialization#implementation-information" [client, until("1")]
        "The client gives its name and version" "Add clientInfo."
        Each("initialize params", |v, _| ensure!(v["clientInfo"].is_object(), "there is no clientInfo"));
    Must "acp.client.initialize-first" "initialization" [client]
        "The handshake comes before any session" "Send `initialize` first."
        Each("session/* [method]", |_, f| ensure!(f.before().any(|sent| sent.method == "initialize"), "{} came first", f.method));
    Must "acp.client.setup" "session-setup#creating-a-session" [client]
        "A session is opened with a directory and well-formed MCP servers" "In version 1 always send mcpServers, and args and env for each."
        Shape("session/new|session/load params", "Setup");
    Must "acp.client.paths" "session-setup#working-directory" [client]
        "Directories are absolute" "Resolve them before sending."
        Shape("session/new|session/load|session/resume params.cwd; session/* params.additionalDirectories[]", "path");
    Must "acp.client.methods" "initialization#capabilities" [client]
        "The client calls only methods that the agent declared" "Look at the agent's capabilities first."
        Each("* [method]", |_, f| agent_declared(f, &f.method));
    Must "acp.client.features" "session-setup#checking-transport-support" [client]
        "Extra directories, system prompts and remote MCP servers go only to an agent that declared them" "Look at the agent's capabilities first."
        Each("session/new|session/load|session/resume params", |v, f| {
            let is_used = |key: &&str| v[key].is_object() || !items(&v[key]).is_empty();
            let transports = items(&v["mcpServers"]).iter().map(|server| text(&server["type"]));
            ["additionalDirectories", "systemPrompt"].into_iter().filter(is_used).chain(transports).try_for_each(|name| agent_declared(f, name))
        });
    Must "acp.client.prompt" "prompt-turn#1-user-message" [client]
        "A prompt has a session and an array of content blocks" "Send sessionId, and `prompt` as an array."
        Shape("session/prompt params", "{sessionId: str, prompt: [Content]}");
    Must "acp.client.prompt-content" "prompt-turn#1-user-message" [client]
        "Images, audio and embedded context go only to an agent that declared them" "Send a resource link instead."
        Each("session/prompt params.prompt[].type", |v, f| agent_declared(f, text(v)));
    Must "acp.client.cancel" "prompt-turn#cancellation" [client]
        "`session/cancel` is a notification with a session" "Send sessionId, without an id."
        Each("session/cancel [method]", |_, f| ensure!(f.id().is_none() && f.params()["sessionId"].is_string(), "it has an id, or no session"));
    Must "acp.client.permission" "tool-calls#requesting-permission" [client]
        "A permission request is answered with an outcome" "Nest it: {\"outcome\": {\"outcome\": \"selected\", \"optionId\": …}}."
        Shape("session/request_permission result", "{outcome: Outcome}");
    Must "acp.client.permission-option" "tool-calls#requesting-permission" [client]
        "The selected option is one that was offered" "Return the optionId of one of the options, not its kind."
        Each("session/request_permission result.outcome.optionId", |v, f| {
            ensure!(items(&f.params()["options"]).iter().any(|option| option["optionId"] == *v), "{} was not offered", brief(v))
        });
    Must "acp.client.permission-cancelled" "prompt-turn#cancellation" [client, until("1")]
        "Cancelling answers the pending permission requests" "Answer each with the outcome cancelled."
        Each("session/cancel params.sessionId", |v, f| {
            let is_pending = |sent: &&Frame| {
                sent.is_request() && sent.method == "session/request_permission" && sent.params()["sessionId"] == *v
                    && !f.since(sent).any(|other| other.answers(sent))
            };
            let asked = need!(f.before().rfind(is_pending), "no permission request was pending at a cancel");
            let answer = f.after().find(|sent| sent.answers(asked));
            let goes_on = |sent: &Frame| sent.time > f.time + 1_500_000 || sent.from == Side::Client && sent.is_request();
            need!(answer.is_some() || f.after().any(goes_on), "the connection ended at once");
            ensure!(answer.is_some_and(|sent| matches!(sent.code(), None | Some(-32800))), "the request got an error or no answer")
        });
    Must "acp.client.declared" "initialization#client-capabilities" [client, until("1")]
        "The client implements the file and terminal methods that it declared" "Implement them, or drop the capability."
        Each("fs/*|terminal/* id", |_, f| {
            let pointer = match f.method.as_str() {
                "fs/read_text_file" => "/fs/readTextFile",
                "fs/write_text_file" => "/fs/writeTextFile",
                _ => "/terminal",
            };
            client_declared(f, pointer, "").map_err(|_| Miss::Skip("the client declares neither".to_owned()))?;
            ensure!(f.code() != Some(-32601), "{} is unknown to it", f.method)
        });
    Must "acp.client.results" "file-system#reading-files" [client, until("1")]
        "Files and terminals are reported in their shapes" "Return `content` for a file, terminalId for a new terminal, and output with truncated."
        Shape("fs/read_text_file|terminal/create|terminal/output result", "{content: str}|{terminalId: str}|{output: str, truncated: bool}");
    Should "acp.client.unknown-method" "extensibility#custom-requests" [client]
        "An unknown extension request gets -32601" "Reply with -32601 when no handler matches."
        Each("_tieline/* id", |_, f| ensure!(f.code() == Some(-32601), "it got {}", brief(&f.json)));
}

fn agent_declared(f: &Frame, feature: &str) -> Verdict {
    need!(f.context.server.is_object(), "the handshake was not seen");
    ensure!(
        supports(&f.context.server, feature),
        "it used {feature}, which the agent did not declare"
    )
}
