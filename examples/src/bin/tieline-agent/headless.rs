//! One prompt, with the answer on standard output and the work on standard error.

use std::io::{IsTerminal, Write};
use std::pin::pin;

use tieline_acp::types::PermissionRequest;
use tieline_acp::{Client, Error, Result, Transcript, Update};

use crate::{Arguments, Conversation, interrupted, leave, printable};

pub(crate) async fn run(
    arguments: &Arguments,
    conversation: &Conversation,
    prompt: &str,
    allows: bool,
) -> Result<()> {
    let client = Client::builder().on_permission(async move |request: PermissionRequest| {
        if !allows {
            eprintln!("  refused: this needs --yes");
        }
        if allows {
            request.allow()
        } else {
            request.reject()
        }
    });
    let mut session = arguments
        .open(client, conversation, &mut Transcript::new())
        .await?;
    let (mut turn, mut interrupted) = (
        session.prompt(prompt),
        pin!(futures::FutureExt::fuse(interrupted())),
    );
    let (mut output, mut in_line) = (std::io::stdout(), false);
    let is_terminal = output.is_terminal();
    let mut print = |text: &str, in_line: &mut bool| {
        *in_line = text.bytes().last().map_or(*in_line, |byte| byte != b'\n');
        write!(
            output,
            "{}",
            if is_terminal {
                printable(text)
            } else {
                text.into()
            }
        )
        .and_then(|()| output.flush())
    };
    loop {
        let event = tokio::select! {
            event = turn.next() => event,
            _ = &mut interrupted => {
                turn.cancel();
                continue;
            }
        };
        let Some(Ok(event)) = event else { break };
        let aside = match (event.text(), &event.update) {
            (Some(text), _) => {
                print(text, &mut in_line)?;
                continue;
            }
            (_, Update::ToolCall(call)) => format!("> {}\n", call.title),
            (_, Update::ThoughtChunk(chunk)) => chunk.content.as_text().unwrap_or_default().into(),
            _ => continue,
        };
        if in_line {
            print("\n", &mut in_line)?;
        }
        eprint!("{}", printable(&aside));
    }
    if in_line {
        print("\n", &mut in_line)?;
    }
    let reason = turn.await;
    leave(session).await;
    match reason? {
        reason if reason.is_success() => Ok(()),
        reason => Err(Error::internal(format!("the turn stopped early: {reason}"))),
    }
}
