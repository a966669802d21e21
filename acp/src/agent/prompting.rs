//! The requests that start and stop work.

use std::pin::pin;

use tieline_jsonrpc::{
    CancelToken, Context, Encode, Error, ErrorKind, Payload, Reply, Request, Result, excerpt,
};

use super::outlet::Sent;
use super::turn::Queued;
use super::{Editor, Session, login};
use crate::edge::{self, no_such_session};
use crate::types::{
    Empty, Event, MessageUpdate, Prompt, PromptResult, SessionRef, StopReason, TerminalRef,
    ToolCallRef, Update,
};

pub(super) fn prompt(editor: &Editor, mut request: Request) -> Result<Reply> {
    let mut prompt: Prompt = request.take_params()?;
    let session = editor.session(&prompt.session_id)?;
    if !editor.is_v2() {
        prompt.idempotency_key = None;
    }
    check(&prompt, editor)?;
    let (queued, context) = (Queued::new(&session), request.context);
    let cancel = queued.turn.cancel_token().clone();
    context.finish_on_cancel();
    Ok(Reply::future(async move {
        let mut answer = pin!(async {
            match session.editor().is_v2() {
                true => accept(queued, prompt, &context).await,
                false => complete(queued, prompt).await,
            }
        });
        let request_token = context.cancel_token();
        if let Some(answer) = request_token.run_until_cancelled(&mut answer).await {
            return answer;
        }
        cancel.cancel();
        answer.await
    }))
}

fn check(prompt: &Prompt, editor: &Editor) -> Result<()> {
    let key = prompt.idempotency_key.as_ref();
    if key.is_some_and(|key| !(1..=255).contains(&key.chars().count())) {
        return Err(Error::invalid_params(
            "`idempotencyKey` must have 1 to 255 characters",
        ));
    }
    if prompt.content.is_empty() && editor.is_v2() {
        return Err(Error::invalid_params("`prompt` must not be empty"));
    }
    match edge::missing_for(&prompt.content, &editor.server().accepts) {
        Some(capability) => Err(Error::invalid_params(format_args!(
            "the prompt needs `{capability}`, which the agent did not declare"
        ))),
        None => Ok(()),
    }
}

/// Waits until the prompt's message is the next in the conversation.
async fn reach(queued: &mut Queued) -> Result<()> {
    let reached = queued.reached().await;
    let turn = &queued.turn;
    if turn.closing().is_cancelled() && turn.shared.lease.get().is_none() {
        // It followed a request to open the session, which has failed.
        return Err(no_such_session(turn.id()));
    }
    reached?;
    login::require(turn.editor()).await
}

/// On v1 the response ends the turn.
async fn complete(mut queued: Queued, prompt: Prompt) -> Result<Payload> {
    let reason = match reach(&mut queued).await {
        Err(error) if error.kind() == ErrorKind::Cancelled => StopReason::Cancelled,
        Err(error) => return Err(error),
        Ok(()) => {
            let turn = &queued.turn;
            if turn.editor().server().keeps_history {
                turn.insert(&prompt).await;
            }
            queued.begin();
            run(queued, prompt).await?
        }
    };
    if let StopReason::Unknown(reason) = reason {
        return Err(Error::internal(format!("v1 has no stop reason `{reason}`")));
    }
    PromptResult::new().stop_reason(reason).into_payload()
}

/// On v2 the response says that the message is stored, and the turn follows it.
async fn accept(mut queued: Queued, prompt: Prompt, context: &Context) -> Result<Payload> {
    let (session, key) = (queued.turn.session(), prompt.idempotency_key.as_deref());
    // A retry need not wait for the turn that its first attempt began.
    let mut known = session.message_of(key).await?;
    if known.is_none() {
        reach(&mut queued).await?;
        known = session.message_of(key).await?;
    }
    if let Some(id) = known {
        // No work follows, which a client that waits for the turn's end has to learn.
        context.after_reply(async move {
            let mut live = session.live();
            let state = live.state.clone();
            session.emit(&mut live, state.into()).detach(&session);
        });
        return PromptResult::new().message_id(id).into_payload();
    }
    let (id, echo) = session.insert(&prompt).await;
    session.flush().await?;
    let mut sent = Sent::DONE;
    session
        .when_released(|live| {
            let keys = live.keys.as_mut().zip(key);
            keys.map(|(keys, key)| keys.insert(key.to_owned(), id.clone()));
            session.show(live, echo, &mut sent);
        })
        .await;
    sent.detach(&session);
    queued.begin();
    context.after_reply(async { _ = run(queued, prompt).await });
    PromptResult::new().message_id(id).into_payload()
}

async fn run(queued: Queued, prompt: Prompt) -> Result<StopReason> {
    let turn = queued.turn.clone();
    let agent = turn.editor().server().agent.clone();
    queued
        .finish(async { agent.prompt(prompt, turn).await })
        .await
}

impl Session {
    /// Adds the user's message to the history, and gives it with its id.
    async fn insert(&self, prompt: &Prompt) -> (String, Event) {
        let id = crate::new_id();
        let message = MessageUpdate::new(&id).content(prompt.content.clone());
        let (event, mut sent) = (Event::from(Update::UserMessage(message)), Sent::DONE);
        let key = prompt.idempotency_key.as_deref();
        self.when_released(|live| self.record(live, &event, key, &mut sent))
            .await;
        sent.detach(self);
        (id, event)
    }
}

pub(super) fn cancel(editor: &Editor, mut request: Request) -> Result<Reply> {
    let id = request.take_params::<SessionRef>()?.session_id;
    let session = editor.family(&id)?;
    let mut live = session.live();
    let work = match id == session.id() {
        true => std::mem::replace(&mut live.work, editor.peer().input_ended().child()),
        false => live.subagents.entry(&id).0.clone(),
    };
    drop(live);
    work.cancel();
    Ok(Reply::done())
}

pub(super) fn stop_tool_call(editor: &Editor, mut request: Request) -> Result<Reply> {
    let call: ToolCallRef = request.take_params()?;
    let session = editor.family(&call.session_id)?;
    let token = session.live().tool_stops.get(&call.tool_call_id).cloned();
    stop(token, &call.tool_call_id)
}

pub(super) fn stop_terminal(editor: &Editor, mut request: Request) -> Result<Reply> {
    let terminal: TerminalRef = request.take_params()?;
    let session = editor.family(&terminal.session_id)?;
    let token = session
        .live()
        .terminal_stops
        .get(&terminal.terminal_id)
        .cloned();
    stop(token, &terminal.terminal_id)
}

fn stop(token: Option<CancelToken>, id: &str) -> Result<Reply> {
    let refusal = || format!("`{}` is unknown, over or not cancellable", excerpt(id));
    token
        .ok_or_else(|| Error::invalid_params(refusal()))?
        .cancel();
    Ok(Reply::ready(Ok(Empty::new())))
}
