//! Runs a handler until it ends or asks, and again with the answers.
//!
//! A modern client gets the questions as the result, and calls again. A legacy
//! one gets them as requests. Either way the handler starts over.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::task::{self, Poll, Waker};

use futures_util::future::{poll_fn, try_join_all};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tieline_jsonrpc::{CallOptions, Error, Result, code, excerpt};

use super::{Context, lock, missing_capability};
use crate::types::{
    Adapt, CallToolParams, FieldKind, GetPromptParams, InputRequest, InputRequests, InputResponses,
    Object, Outcome, RawJson, ReadResourceParams, Revision,
};

const MOST_ROUNDS: usize = 100;

/// What earlier rounds have settled.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub(super) answers: Object,
    pub(super) steps: BTreeMap<String, RawJson>,
}

#[derive(Default)]
pub(super) struct State {
    /// `None` until something needs it.
    pub(super) journal: Option<Box<Journal>>,
    /// Answers that came with the request, and that the handler has not asked for yet.
    #[cfg(feature = "sealing")]
    pub(super) offered: Object,

    /// How the request may become a task.
    #[cfg(feature = "store")]
    pub(super) policy: Option<Box<super::TaskPolicy>>,
    pub(super) stop: Option<Stop>,
    /// Steps that must end before the handler may be dropped.
    pub(super) running_steps: usize,
    pub(super) driver: Option<Waker>,
}

/// Why a handler cannot go on in this round.
#[cfg_attr(not(feature = "sealing"), expect(dead_code))]
pub(super) enum Stop {
    Questions(InputRequests),
    #[cfg(feature = "store")]
    Task(Box<super::TaskPolicy>),
}

pub(super) enum Turn<T> {
    Over(T),
    Stopped(Stop),
}

/// The params of a request that may take several rounds.
pub(super) trait Repeatable: DeserializeOwned {
    fn resume(&mut self, state: Option<String>, answers: InputResponses);
}

macro_rules! repeatable {
    ($($params:ty),*) => {$(
        impl Repeatable for $params {
            fn resume(&mut self, state: Option<String>, answers: InputResponses) {
                self.request_state = state;
                self.input_responses = Some(answers).filter(|it| !it.is_empty());
            }
        }
    )*};
}

repeatable!(CallToolParams, GetPromptParams, ReadResourceParams);

impl Context {
    /// Refuses a state that is not ours before any of the handler runs.
    pub(super) async fn resume(&self) -> Result<()> {
        #[cfg(feature = "sealing")]
        self.open_journal().await?;
        Ok(())
    }

    /// Runs `work` until it ends, or waits for nothing but another round.
    pub(super) async fn turn<T>(&self, work: impl Future<Output = T>) -> Turn<T> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            if let Poll::Ready(output) = work.as_mut().poll(cx) {
                return Poll::Ready(Turn::Over(output));
            }
            self.poll_stop(cx).map(Turn::Stopped)
        })
        .await
    }

    pub(super) fn poll_stop(&self, cx: &mut task::Context<'_>) -> Poll<Stop> {
        let mut state = lock(&self.0.rounds);
        let may_stop = state.running_steps == 0;
        if let Some(stop) = state.stop.take_if(|_| may_stop) {
            return Poll::Ready(stop);
        }
        state.driver = Some(cx.waker().clone());
        Poll::Pending
    }
}

/// Makes as many attempts as this request can hold. `stopped` is how one already
/// made ended, and `decoded` the params if they have been read.
pub(super) async fn converse<P, R, F>(
    context: &Context,
    mut stopped: Option<Stop>,
    mut decoded: Option<P>,
    attempt: impl Fn(P) -> F,
) -> Result<Outcome<R>>
where
    P: Repeatable,
    F: Future<Output = Result<Outcome<R>>>,
{
    let is_modern = context.revision().is_modern();
    let mut resumed = None;
    for _ in 0..MOST_ROUNDS {
        let turn = match stopped.take() {
            Some(stop) => Turn::Stopped(stop),
            None => {
                let work = {
                    let mut params = decoded.take().map_or_else(|| context.params(), Ok)?;
                    if let Some((state, answers)) = resumed.clone() {
                        params.resume(state, answers);
                    }
                    attempt(params)
                };
                context.turn(work).await
            }
        };
        let (questions, state) = match turn {
            Turn::Over(Ok(Outcome::InputRequired(asked))) if !is_modern => (
                asked.input_requests.unwrap_or_default(),
                Some(asked.request_state),
            ),
            Turn::Over(Ok(Outcome::Task(_))) if !is_modern => {
                return Err(Error::internal("a legacy client cannot be given a task"));
            }
            Turn::Over(outcome) => return outcome,
            #[cfg(feature = "store")]
            Turn::Stopped(Stop::Task(policy)) => {
                return Ok(Outcome::Task(
                    super::tasks::create(context, *policy).await?.into(),
                ));
            }
            #[cfg(feature = "sealing")]
            Turn::Stopped(Stop::Questions(questions)) if is_modern => {
                let result = crate::types::InputRequiredResult::new().input_requests(questions);
                let result = result.request_state(context.seal_journal().await?);
                return Ok(Outcome::InputRequired(result.into()));
            }
            Turn::Stopped(Stop::Questions(questions)) => (questions, None),
        };
        let asking = questions
            .into_iter()
            .map(|(key, question)| ask_now(key, question, context));
        let answers = try_join_all(asking).await?.into_iter();
        match state {
            Some(state) => resumed = Some((state, answers.collect())),
            None => lock(&context.0.rounds)
                .journal
                .get_or_insert_default()
                .answers
                .extend(answers),
        }
    }
    Err(Error::internal(format!(
        "a handler took more than {MOST_ROUNDS} rounds"
    )))
}

/// Refuses a question that the client did not declare, or that its revision cannot express.
pub(super) fn check_answerable(question: &InputRequest, context: &Context) -> Result<()> {
    if let Some(missing) = question.missing_from(context.client_capabilities()) {
        return Err(missing_capability(missing));
    }
    if let InputRequest::Elicit(params) = question
        && context.revision() < Revision::V2025_11_25
        && let Some(form) = &params.requested_schema
        && let Some((name, _)) = form
            .properties
            .iter()
            .find(|(_, it)| it.kind == FieldKind::Array)
    {
        let message =
            format!("The field `{name}` takes several choices, which needs revision 2025-11-25");
        return Err(Error::new(
            crate::types::code::MISSING_CLIENT_CAPABILITY,
            message,
        ));
    }
    Ok(())
}

/// Puts a question to a legacy client.
async fn ask_now(
    key: String,
    mut question: InputRequest,
    context: &Context,
) -> Result<(String, Value)> {
    check_answerable(&question, context)?;
    // The replicas that share a session must not use one id twice.
    let id = (RandomState::new().hash_one(()) >> 33) as i64;
    if let InputRequest::Elicit(params) = &mut question
        && params.is_visit()
        && context.revision() == Revision::V2025_11_25
    {
        params
            .elicitation_id
            .get_or_insert_with(|| format!("{key}-{id}"));
    }
    question.adapt(context.revision());
    // Not through a `Value`, which would lose the order of a form's fields.
    #[derive(Deserialize)]
    struct Call {
        params: Option<RawJson>,
    }
    let Call { params } = RawJson::encode(&question)?.decode()?;
    let options = CallOptions::new().id(id).timeout(None);
    match context
        .rpc()
        .peer()
        .call_with(question.method(), params, options)
        .await
    {
        Ok(answer) => Ok((key, answer)),
        Err(error) => {
            let cause = excerpt(error.message());
            let message = format!("The client did not answer `{}`: {cause}", question.method());
            Err(Error::new(code::INTERNAL_ERROR, message))
        }
    }
}
