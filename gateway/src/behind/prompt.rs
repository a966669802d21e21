//! One turn of an ACP session.

use std::collections::HashMap;
use std::sync::Mutex;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tieline_acp::client::Session;
use tieline_acp::types::{
    ElicitAction, ElicitResult, Elicitation, PermissionOutcome, PermissionRequest, ToolCallUpdate,
};
use tieline_acp::{Content, Prompt, StopReason, ToolCall, Update};
use tieline_mcp::types::ElicitParams;
use tokio::sync::{mpsc, oneshot, watch};

use super::permission;
use crate::agent::{End, Fault, Turn};
use crate::job::{Outlet, Speech, Step};
use crate::{Result, lock};

/// Past this many, an agent does not report the end of its tool calls.
const MAX_OPEN_CALLS: usize = 256;

/// What a conversation is waiting on.
#[derive(Default)]
pub(super) struct Demand {
    /// Messages that wait for the turn to end.
    pub(super) queued: usize,
    /// Questions that wait for the caller.
    asked: usize,
}

/// Counts for one of a [`Demand`]'s numbers.
pub(super) struct Held<'a>(&'a watch::Sender<Demand>, fn(&mut Demand) -> &mut usize);

impl<'a> Held<'a> {
    pub(super) fn new(
        demand: &'a watch::Sender<Demand>,
        count: fn(&mut Demand) -> &mut usize,
    ) -> Self {
        demand.send_modify(|demand| *count(demand) += 1);
        Self(demand, count)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|demand| *self.1(demand) -= 1);
    }
}

enum Asked {
    Permission(Box<PermissionRequest>),
    Form(Box<Elicitation>),
}

/// Hands a session's questions to its turn, which keeps them in order with its updates.
#[derive(Clone)]
pub(super) struct Asker(mpsc::Sender<(Asked, oneshot::Sender<ElicitResult>)>);

impl Asker {
    pub(super) async fn elicit(&self, question: Elicitation) -> ElicitResult {
        self.ask(Asked::Form(question.into())).await
    }

    async fn permit(&self, request: PermissionRequest) -> PermissionOutcome {
        let answer = self.ask(Asked::Permission(request.clone().into())).await;
        permission::outcome(&request, &answer)
    }

    async fn ask(&self, asked: Asked) -> ElicitResult {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send((asked, answer)).await;
        answered
            .await
            .unwrap_or_else(|_| ElicitResult::new(ElicitAction::Cancel))
    }
}

struct Registered<'a>(&'a Mutex<HashMap<String, Asker>>, String);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        lock(self.0).remove(&self.1);
    }
}

/// A new message replaces a turn that waits for an answer, which may never come.
pub(super) async fn run(
    session: &mut Session,
    turn: Turn,
    outlet: &Outlet,
    askers: &Mutex<HashMap<String, Asker>>,
    demand: &watch::Sender<Demand>,
) -> Result<End> {
    let (asker, questions) = mpsc::channel(1);
    let asker = Asker(asker);
    lock(askers).insert(session.id().to_owned(), asker.clone());
    let _registered = Registered(askers, session.id().to_owned());
    session.on_permission(async move |request| asker.permit(request).await);

    let takes_resources = session
        .client()
        .capabilities()
        .prompt_capabilities
        .embedded_context;
    let content = turn.content.into_iter().map(|block| match &block {
        Content::Resource(file) if !takes_resources => match file.resource.as_text() {
            Some(text) => Content::text(format!("{}:\n{text}", file.resource.uri())),
            None => block,
        },
        _ => block,
    });
    let mut prompt = Prompt::from(content.collect::<Vec<_>>());
    prompt.meta = turn.trace.into_meta();

    let mut watching = demand.subscribe();
    tokio::select! {
        end = follow(session.prompt(prompt), questions, outlet, demand) => end,
        () = async { drop(watching.wait_for(|it| it.queued > 0 && it.asked > 0).await) } => Ok(End::Cancelled),
    }
}

async fn follow(
    mut turn: tieline_acp::client::Turn<'_>,
    mut questions: mpsc::Receiver<(Asked, oneshot::Sender<ElicitResult>)>,
    outlet: &Outlet,
    demand: &watch::Sender<Demand>,
) -> Result<End> {
    let (mut speech, mut calls, mut open) =
        (Speech::new(outlet), HashMap::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            biased;
            Some(was_heard) = open.next() => if let Some(false) = was_heard {
                speech.say("unheard", Content::text("[The agent asked something that this caller cannot be asked, and got no consent.]")).await;
                speech.pause();
            },
            event = turn.next() => match event.transpose()? {
                Some(event) if event.subagent.is_some() => drop(track(&mut calls, event.update)),
                Some(event) => match event.update {
                    Update::AgentChunk(chunk) => speech.say(chunk.message_id.as_deref().unwrap_or_default(), chunk.content).await,
                    Update::Notice(notice) => outlet.send(Step::Status(notice.title)).await,
                    update => if let Some(title) = track(&mut calls, update) {
                        speech.pause();
                        outlet.send(Step::Status(title)).await;
                    },
                },
                None => break,
            },
            Some((asked, mut reply)) = questions.recv() => {
                let held = Held::new(demand, |demand| &mut demand.asked);
                let answered = outlet.ask(form(asked, &calls)).await;
                speech.pause();
                open.push(async move {
                    let _held = held;
                    let answer = tokio::select! {
                        answer = answered => answer.ok().and_then(|it| serde_json::from_value(it).ok()),
                        () = reply.closed() => return None,
                    };
                    Some(answer.is_some_and(|answer| reply.send(answer).is_ok()))
                });
            }
        }
    }
    Ok(match turn.await? {
        StopReason::EndTurn => End::Done,
        StopReason::Cancelled => End::Cancelled,
        StopReason::Refusal => End::Failed(Fault::Refused, "The agent refused.".into()),
        other => End::Cut(format!("The agent stopped early: {other}.")),
    })
}

/// Remembers the open tool calls, since a request for permission may give only an id.
/// Gives the title of one that begins.
fn track(calls: &mut HashMap<String, ToolCall>, update: Update) -> Option<String> {
    let (change, begins) = match update {
        Update::ToolCall(call) => (ToolCallUpdate::from(call), true),
        Update::ToolCallUpdate(change) => (change, false),
        _ => return None,
    };
    let mut call = calls
        .remove(&change.id)
        .unwrap_or_else(|| ToolCall::new(&change.id, ""));
    call.apply(change);
    let title = begins.then(|| call.title.clone());
    if !call.status.is_final() && calls.len() < MAX_OPEN_CALLS {
        calls.insert(call.id.clone(), call);
    }
    title
}

fn form(asked: Asked, calls: &HashMap<String, ToolCall>) -> ElicitParams {
    match asked {
        Asked::Permission(request) => permission::form(*request, calls),
        Asked::Form(question) => match question.url {
            Some(url) => ElicitParams::visit(question.message, url),
            None => ElicitParams::form(
                question.message,
                question.requested_schema.unwrap_or_default(),
            ),
        },
    }
}
