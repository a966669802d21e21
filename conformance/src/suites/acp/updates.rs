//! What an ACP agent sends of its own accord: updates and requests.

use super::*;

const UPDATE: &str = "session/update params.update";
const PATHS: &str = "fs/* params.path; terminal/create params.cwd; session/list result.sessions[].cwd;
    session/update params.update.locations[].path; session/update params.update.content[][type=diff].path";

/// The kinds of update that both versions know, and those of one only. Unstable ones count.
const KINDS: &str = "user_message_chunk agent_message_chunk agent_thought_chunk tool_call_update plan_update plan_removed \
    available_commands_update config_option_update session_info_update usage_update notice compaction_update \
    compaction_summary_chunk subagent_update session_message session_message_chunk prompt_suggestions_update cursor_update";
const KINDS_1: &str = "tool_call plan current_mode_update";
const KINDS_2: &str = "user_message agent_message agent_thought state_update tool_call_content_chunk terminal_update \
    terminal_output_chunk replay_complete";

checks! {
    Must "acp.update.shape" "prompt-turn#3-agent-reports-output" [prompt]
        "An update is a notification with a session and a kind" "Send sessionId and update.sessionUpdate, without an id."
        Each("session/update [method]", |_, f| {
            ensure!(f.id().is_none(), "it has an id")?;
            ensure!(f.params()["sessionId"].is_string() && f.params()["update"]["sessionUpdate"].is_string(), "one of the two is missing")
        });
    Should "acp.update.kind" "extensibility" [prompt]
        "An update is of a kind that the agreed version has" "Use that version's kinds; in version 2 your own start with an underscore."
        Each("session/update params.update.sessionUpdate", |v, f| {
            let own = if f.revision() == "1" { KINDS_1 } else { KINDS_2 };
            let is_known = KINDS.split(' ').chain(own.split(' ')).any(|kind| v == kind);
            ensure!(is_known || f.revision() == "2" && text(v).starts_with('_'), "version {} has no {}", f.revision(), brief(v))
        });
    Should "acp.update.session" "session-setup#session-id" [prompt]
        "Updates and requests name a session that exists" "Use the id that session/new returned."
        Each("session/update|session/request_permission|fs/*|terminal/* params.sessionId", |v, f| {
            let introduces = |sent: &Arc<Frame>| {
                let named = if sent.from == Side::Client { sent.params() } else { &sent.params()["update"] };
                sent.result()["sessionId"] == *v || named["sessionId"] == *v
            };
            let is_pending = |sent: &Frame| sent.is_request() && sent.method == "session/new" && !f.all.iter().any(|other| other.answers(sent));
            ensure!(f.all.iter().any(introduces) || f.before().any(is_pending), "there is no session {}", brief(v))
        });
    Advice "acp.update.early" "session-setup#creating-a-session" [until("1")]
        "No update names a session before `session/new` has returned it" "Write the response first: clients drop updates for unknown sessions."
        Each("session/new result.sessionId", |v, f| {
            let request = need!(f.request.as_ref(), "no session was made");
            ensure!(f.since(request).all(|sent| update_of(sent, v).is_null()), "an update came before the response")
        });
    Must "acp.update.gated" "initialization#client-capabilities" [until("1"), prompt]
        "Plan changes, notices, compaction and subagents go only to a client that declared them" "Look at the client's capabilities first."
        Each(UPDATE, |v, f| {
            let kind = text(&v["sessionUpdate"]);
            match kind {
                "plan_update" | "plan_removed" => client_declared(f, "/plan", kind),
                "notice" => client_declared(f, "/session/notices", kind),
                "compaction_update" | "compaction_summary_chunk" => client_declared(f, "/session/compaction", kind),
                "subagent_update" | "session_message" | "session_message_chunk" => client_declared(f, "/subagents", kind),
                _ => Ok(()),
            }
        });
    Must "acp.message.shape" "prompt-turn#3-agent-reports-output" [prompt]
        "A chunk has one content block, and in version 2 a message id" "Send `content` as an object, with messageId."
        Shape("session/update params.update[sessionUpdate=user_message_chunk|agent_message_chunk|agent_thought_chunk]", "Chunk");
    Must "acp.content.shape" "content" [prompt]
        "Content blocks have what their type needs" "Give text its text, media their data and mimeType, and links a uri and a name."
        Shape("session/update params.update[sessionUpdate=*_message_chunk|agent_thought_chunk].content;
            session/update params.update[sessionUpdate=user_message|agent_message|agent_thought].content[]", "Content");
    Must "acp.tool.shape" "tool-calls#creating" [prompt]
        "A tool call has an id, a known kind and a known status" "Send toolCallId, and take kind and status from the specification's lists."
        Shape("session/update params.update[sessionUpdate=tool_call|tool_call_update]", "ToolCall");
    Must "acp.tool.title" "tool-calls#creating" [until("1"), prompt]
        "A new tool call has a title" "Add `title`." Shape("session/update params.update[sessionUpdate=tool_call]", "{title: str}");
    Must "acp.tool.content" "tool-calls#content" [prompt]
        "A tool call's content is a wrapped block, a diff or a terminal" "Wrap a block as {\"type\": \"content\", \"content\": …}."
        Shape("session/update params.update[sessionUpdate=tool_call|tool_call_update].content[];
            session/update params.update[sessionUpdate=tool_call_content_chunk].content", "ToolContent");
    Should "acp.tool.announced" "tool-calls#updating" [until("1"), prompt]
        "A tool call is announced before it is updated" "Send tool_call first: clients ignore updates to unknown calls."
        Each("session/update params.update[sessionUpdate=tool_call_update].toolCallId", |v, f| {
            let announces = |sent: &Frame| {
                let update = &sent.params()["update"];
                update["sessionUpdate"] == "tool_call" && update["toolCallId"] == *v || sent.params()["toolCall"]["toolCallId"] == *v
            };
            ensure!(f.before().rev().any(announces), "the tool call {} is unknown", brief(v))
        });
    Must "acp.plan.shape" "agent-plan#plan-entries" [prompt]
        "Each step of a plan has content, a priority and a status" "Send all three for every entry."
        Shape("session/update params.update[sessionUpdate=plan|plan_update]", "Plan");
    Must "acp.commands.shape" "slash-commands#advertising-commands"
        "Each command has a name and a description" "Send both."
        Shape("session/update params.update.availableCommands[]; session/* result.availableCommands[]", "{name: str, description: str, input?: obj}");
    Must "acp.usage.shape" "schema#usageupdate" [prompt]
        "Usage is counted in whole tokens, and a cost has a currency" "Send `used` and `size` as integers."
        Shape("session/update params.update[sessionUpdate=usage_update]", "Usage");
    Must "acp.state.shape" "prompt-lifecycle" [since("2"), prompt]
        "A state update names its state" "Send `state`, and stopReason as a string."
        Shape("session/update params.update[sessionUpdate=state_update]", "{state: str, stopReason?: str}");
    Must "acp.terminal.output" "tool-calls" [since("2"), prompt]
        "Terminal output is sent in base64" "Encode each chunk by itself."
        Shape("session/update params.update[sessionUpdate=terminal_output_chunk]", "{terminalId: str, data: base64}");
    Must "acp.path.absolute" "overview#argument-requirements"
        "File paths are absolute" "Resolve paths against the session's directory before sending them."
        Shape(PATHS, "path|null");
    Must "acp.permission.shape" "tool-calls#requesting-permission" [prompt]
        "A permission request says what it is about, and each option has an id, a name and a kind"
        "Send toolCall in version 1 and title in version 2." Shape("session/request_permission params", "Permission");
    Should "acp.permission.options" "tool-calls#permission-options" [prompt]
        "A permission request has options, with distinct ids" "Offer at least one, each with its own optionId."
        Each("session/request_permission params.options", |v, _| ensure!(!items(v).is_empty(), "it has none").and(distinct(v, "optionId")));
    Must "acp.gate.fs" "file-system#checking-support" [prompt]
        "Files are read and written through the client only if it declared that" "Look at fs.readTextFile and fs.writeTextFile first."
        Each("* [method]", |_, f| match f.method.as_str() {
            "fs/read_text_file" => client_declared(f, "/fs/readTextFile", &f.method),
            "fs/write_text_file" => client_declared(f, "/fs/writeTextFile", &f.method),
            _ => Ok(()),
        });
    Must "acp.gate.terminal" "terminals#checking-support" [prompt]
        "Terminals are used only if the client declared them" "Look at the terminal capability first; version 2 has none."
        Each("* [method]", |_, f| if f.method.starts_with("terminal/") { client_declared(f, "/terminal", &f.method) } else { Ok(()) });
    Must "acp.gate.elicitation" "elicitation#checking-support" [prompt]
        "The user is asked only in a mode that the client declared" "Look at elicitation.form and elicitation.url first."
        Each("* [method]", |_, f| match (f.method.as_str(), f.params()["mode"].as_str()) {
            ("elicitation/create", Some(mode @ ("form" | "url"))) => client_declared(f, &format!("/elicitation/{mode}"), &f.method),
            _ => Ok(()),
        });
    Should "acp.extension.method" "extensibility#extension-methods" [both]
        "A method outside the specification starts with an underscore" "Name it like _example.com/method."
        Each("* [method]", |_, f| {
            let areas = "session/ fs/ terminal/ elicitation/ auth/ $/ _ tool_call/ mcp/ proxy/ providers/ quota/ initialize authenticate logout";
            ensure!(areas.split(' ').any(|area| f.method.starts_with(area)), "{} does not", f.method)
        });
    Must "acp.request.id" "transports" [both, since("2")]
        "A request's id is a string or an integer" "Never use null as an id." Shape("* [method].id", "str|int");
}
