//! What a client knows of one session: where its updates go, and when its turn has ended.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tieline_jsonrpc::{CancelToken, Cancelled, Error, ErrorObject, Feeder, Result};

use super::builder::Callback;
use crate::edge::{Memo, v2};
use crate::lock;
use crate::types::{
    Activity, Event, Offer, PermissionOutcome, PermissionRequest, PromptResult, Setup, State,
    StopReason, ToolCall, Update, Version,
};
use crate::workspace::{Roots, Running};

#[allow(clippy::large_enum_variant)]
pub(super) enum Item {
    Event(Event),
    /// The end of a turn, or of the request that opens the session.
    End(Result<StopReason>),
}

pub(super) struct Route {
    pub(super) id: OnceLock<String>,
    pub(super) roots: Roots,
    pub(super) feeder: Feeder<Item>,
    pub(super) version: Version,
    state: Mutex<Known>,
}

#[derive(Default)]
pub(super) struct Known {
    pub(super) offer: Offer,
    pub(super) on_permission: Option<Callback<PermissionRequest, PermissionOutcome>>,
    /// Withdraws the agent's open questions. After a cancel it stays so until the turn ends.
    pub(super) questions: CancelToken,
    pub(super) terminals: HashMap<String, Arc<dyn Running>>,
    pub(super) subagents: HashMap<String, Subagent>,
    is_replaying: bool,
    is_busy: bool,
    turn: Option<Progress>,
    tool_calls: Memo<()>,
}

#[derive(Default)]
pub(super) struct Subagent {
    pub(super) cwd: Option<PathBuf>,
    pub(super) questions: Option<CancelToken>,
}

/// A turn between its prompt and its end.
#[derive(Default)]
struct Progress {
    over: CancelToken,
    is_abandoned: bool,
    /// On v2 it may be a retry, which no work follows.
    has_key: bool,
    /// On v2: the id in the response, and the last that a user's message had.
    message_id: Option<String>,
    echoed: Option<String>,
    /// On v2, an end that came before the response. It is this turn's if the echo preceded it.
    early_end: Option<State>,
}

impl Route {
    pub(super) fn new(
        feeder: Feeder<Item>,
        setup: &Setup,
        version: Version,
        is_replaying: bool,
    ) -> Self {
        Self {
            id: OnceLock::new(),
            roots: setup.into(),
            feeder,
            version,
            state: Mutex::new(Known {
                is_replaying,
                ..Known::default()
            }),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.id.get().map_or("", |id| id)
    }

    pub(super) fn known(&self) -> MutexGuard<'_, Known> {
        lock(&self.state)
    }

    pub(super) fn is_working(&self) -> bool {
        self.known().turn.is_some()
    }

    pub(super) fn opened(&self, outcome: Result<Offer>) {
        let mut known = self.known();
        known.is_replaying = false;
        let outcome = outcome.map(|mut offer| {
            // What updates said before the response stands, unless it says more.
            let earlier = std::mem::take(&mut known.offer);
            if offer.commands.is_empty() {
                offer.commands = earlier.commands;
            }
            known.offer = offer;
            self.derive_modes(&mut known.offer);
            StopReason::EndTurn
        });
        self.feeder.push(Item::End(outcome), 0);
    }

    pub(super) fn derive_modes(&self, offer: &mut Offer) {
        if self.version > Version::V1 {
            offer.modes = v2::modes(&offer.config_options);
        }
    }

    pub(super) fn deliver(&self, mut event: Event, size: usize) {
        let mut guard = self.known();
        let known = &mut *guard;
        let (mut end, mut is_shown) = (None, true);
        if event.subagent.is_none() {
            known.offer.apply(&event.update);
            match &event.update {
                Update::Config(_) => self.derive_modes(&mut known.offer),
                Update::ReplayComplete(_) => return known.is_replaying = false,
                Update::State(state) if self.version > Version::V1 => end = known.follow(state),
                Update::UserMessage(it) => is_shown = !known.is_echo(Some(&it.message_id)),
                Update::UserChunk(it) if self.version > Version::V1 => {
                    is_shown = !known.is_echo(it.message_id.as_ref());
                }
                _ => {}
            }
        }
        // v2 has no update for a new tool call, but its readers should not have to care.
        event.update = match event.update {
            Update::ToolCallUpdate(call) if self.version > Version::V1 => {
                let key = format!(
                    "{}/{}",
                    event.subagent.as_deref().unwrap_or_default(),
                    call.id
                );
                match known.tool_calls.entry(&key).1 && call.title.value().is_some() {
                    true => ToolCall::from(call).into(),
                    false => call.into(),
                }
            }
            other => other,
        };
        event.replayed = known.is_replaying;
        if is_shown && !known.turn.as_ref().is_some_and(|turn| turn.is_abandoned) {
            self.feeder.push(Item::Event(event), size);
        }
        if let Some(outcome) = end {
            self.finish(known, outcome);
        }
    }

    /// Begins a turn, or gives the end of the one that is in the way.
    pub(super) fn begin(&self, has_key: bool) -> Result<(), Cancelled> {
        let mut known = self.known();
        if let Some(turn) = &known.turn {
            return Err(turn.over.cancelled());
        }
        known.turn = Some(Progress {
            has_key,
            ..Progress::default()
        });
        Ok(())
    }

    pub(super) fn answered(&self, answer: Result<PromptResult>) {
        let mut known = self.known();
        let lacks = |member| Error::protocol(format!("the prompt's result lacks `{member}`"));
        let outcome = match answer {
            Err(error) if error.code() == tieline_jsonrpc::code::CANCELLED => {
                Ok(StopReason::Cancelled)
            }
            Err(error) => Err(error),
            Ok(answer) if self.version == Version::V1 => {
                answer.stop_reason.ok_or_else(|| lacks("stopReason"))
            }
            Ok(PromptResult {
                message_id: None, ..
            }) => Err(lacks("messageId")),
            Ok(PromptResult { message_id, .. }) => {
                let Some(turn) = &mut known.turn else { return };
                let end = turn.early_end.take().filter(|_| turn.echoed == message_id);
                turn.message_id = message_id;
                let Some(end) = end else { return };
                outcome_of(end)
            }
        };
        self.finish(&mut known, outcome);
    }

    fn finish(&self, known: &mut Known, outcome: Result<StopReason>) {
        let Some(turn) = known.turn.take() else {
            return;
        };
        if known.questions.is_cancelled() && !self.feeder.has_ended() {
            known.questions = CancelToken::new();
        }
        if !turn.is_abandoned {
            self.feeder.push(Item::End(outcome), 0);
        }
        turn.over.cancel();
    }

    /// Answers the open questions as cancelled.
    pub(super) fn withdraw_questions(&self) {
        let mut known = self.known();
        known.questions.cancel();
        if known.turn.is_none() {
            known.questions = CancelToken::new();
        }
    }

    /// Discards the rest of the turn. Gives whether the agent is still at it.
    pub(super) fn abandon(&self, mut next_waiting: impl FnMut() -> Option<Result<Item>>) -> bool {
        let mut known = self.known();
        while let Some(Ok(Item::Event(_))) = next_waiting() {}
        known
            .turn
            .iter_mut()
            .for_each(|turn| turn.is_abandoned = true);
        known.turn.is_some()
    }

    /// Nothing more comes for the session.
    pub(super) fn end(&self) {
        let mut known = self.known();
        known.questions.cancel();
        self.feeder.end();
        known
            .turn
            .take()
            .into_iter()
            .for_each(|it| it.over.cancel());
        let terminals = std::mem::take(&mut known.terminals);
        drop(known);
        drop(terminals);
    }
}

impl Known {
    /// Whether a user's message only repeats the prompt.
    fn is_echo(&mut self, id: Option<&String>) -> bool {
        let Some(turn) = &mut self.turn else {
            return false;
        };
        let is_echo = turn.message_id.is_none() || turn.message_id.as_ref() == id;
        if is_echo {
            (turn.echoed, turn.early_end) = (id.cloned(), None);
        }
        is_echo
    }

    /// Gives the turn's outcome if `state` ends it. A repeated idle ends nothing.
    fn follow(&mut self, state: &State) -> Option<Result<StopReason>> {
        let was_busy = self.is_busy;
        self.is_busy = match state.activity {
            Activity::Running | Activity::RequiresAction => true,
            Activity::Idle => false,
            Activity::Unknown(_) => was_busy,
        };
        let turn = self.turn.as_mut()?;
        let is_retry = turn.has_key && turn.message_id.is_some() && turn.echoed.is_none();
        let is_stopped =
            self.questions.is_cancelled() && state.stop_reason == Some(StopReason::Cancelled);
        if state.activity != Activity::Idle {
            turn.early_end = None;
        } else if was_busy || is_retry || is_stopped {
            match turn.message_id {
                Some(_) => return Some(outcome_of(state.clone())),
                None => turn.early_end = Some(state.clone()),
            }
        }
        None
    }
}

fn outcome_of(end: State) -> Result<StopReason> {
    let reason = end.stop_reason.unwrap_or(StopReason::EndTurn);
    if reason.as_str() != StopReason::ERROR {
        return Ok(reason);
    }
    let reported = end.error.and_then(|error| serde_json::to_value(error).ok());
    let reported = reported.and_then(|error| serde_json::from_value::<ErrorObject>(error).ok());
    let unnamed =
        || Error::new(tieline_jsonrpc::code::INTERNAL_ERROR, "The turn failed").into_reply();
    Err(reported.unwrap_or_else(unnamed).into())
}
