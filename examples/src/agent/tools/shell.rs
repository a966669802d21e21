//! Commands, in the editor's terminal where it has one.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tieline_acp::Turn;
use tieline_acp::types::TerminalCommand;

use super::{action, failure};
use crate::agent::core::{Action, Call, Detail, Effect, Event, Frontend};

const SHELL: [&str; 2] = if cfg!(windows) {
    ["cmd", "/C"]
} else {
    ["sh", "-c"]
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Run {
    command: String,
    /// When to stop it; 300 by default
    timeout_seconds: Option<u32>,
}

pub(super) fn run<'a>(
    turn: &'a Turn,
    Run {
        command,
        timeout_seconds,
    }: Run,
    call: &'a Call,
    frontend: &'a dyn Frontend,
) -> Action<'a> {
    action(format!("Run {command}"), Effect::Execute, async move {
        let command = TerminalCommand::new(SHELL[0]).arg(SHELL[1]).arg(command);
        let terminal = turn
            .terminal(command.cwd(turn.cwd()).output_byte_limit(1_u64 << 20))
            .await?;
        if let Some(id) = terminal.id() {
            frontend
                .show(Event::Progress(call, Detail::Terminal(id.terminal_id)))
                .await?;
        }
        let limit = Duration::from_secs(timeout_seconds.unwrap_or(300).into());
        let status = tokio::time::timeout(limit, terminal.wait())
            .await
            .ok()
            .transpose()?;
        let printed = terminal.output().await?;
        let cut = if printed.truncated {
            "(the beginning is lost)\n"
        } else {
            ""
        };
        let output = format!("{cut}{}", printed.output);
        let end = match status.map(|status| (status.exit_code, status.signal)) {
            Some((Some(0), _)) => return Ok(output),
            Some((Some(code), _)) => format!("exited with {code}"),
            Some((None, signal)) => {
                format!("was ended by {}", signal.as_deref().unwrap_or("a signal"))
            }
            None => format!("was stopped after {limit:?}"),
        };
        Err(failure(format!("the command {end}\n{output}")))
    })
}
