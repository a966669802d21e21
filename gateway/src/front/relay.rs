//! A job behind an MCP request. A handler ends at each question and runs again
//! with the answer, so its job waits here in between.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tieline_jsonrpc::code::INVALID_PARAMS;
use tieline_jsonrpc::json;
use tieline_mcp::{Content, Context};

use crate::job::{Job, Next, PATIENCE, Question, Step, join};
use crate::shelf::Shelf;
use crate::trace::Trace;
use crate::{Error, Result, lock, new_id};

const MAX_WAITING: usize = 4096;
/// As JSON, which leaves room in a message for the same text again, as structured content.
const MAX_ANSWER_BYTES: usize = 12 << 20;

pub(crate) struct Relay<T> {
    parked: Arc<Shelf<Mutex<Option<Relayed<T>>>>>,
    /// After this much silence, progress is reported all the same.
    heartbeat: Option<Duration>,
}

struct Relayed<T> {
    job: Job<T>,
    said: Vec<Content>,
    said_bytes: usize,
    steps: u32,
    question: Option<Question>,
}

impl<T> Clone for Relay<T> {
    fn clone(&self) -> Self {
        Self {
            parked: self.parked.clone(),
            ..*self
        }
    }
}

impl<T: Send + 'static> Relay<T> {
    pub(crate) fn new(heartbeat: Option<Duration>) -> Self {
        Self {
            parked: Arc::new(Shelf::new(MAX_WAITING, PATIENCE, "open questions")),
            heartbeat,
        }
    }

    /// Gives the job's outcome, and all that it said. `start` runs in the first round alone.
    pub(crate) async fn run(
        &self,
        context: &Context,
        start: impl FnOnce() -> Job<T>,
    ) -> Result<(T, Vec<Content>)> {
        let (rounds, mut started) = (context.rounds(), None);
        let ticket = rounds.once("job", async {
            started = Some(start());
            Ok(new_id())
        });
        let ticket = ticket.await?;
        let mut relayed = match started {
            Some(job) => Relayed {
                job,
                said: Vec::new(),
                said_bytes: 0,
                steps: 0,
                question: None,
            },
            None => self.take(&ticket)?,
        };
        loop {
            if let Some(Question { request, .. }) = &relayed.question {
                let (key, request) = (format!("question-{}", relayed.steps), request.clone());
                self.park(&ticket, relayed, context)?;
                let answer = rounds.ask::<Value>(&key, request).await;
                relayed = self.take(&ticket)?;
                if let Some(question) = relayed.question.take() {
                    let _ = question.answer.send(answer?);
                }
            }
            relayed.steps += 1;
            let count = f64::from(relayed.steps);
            let next = match self.heartbeat {
                Some(heartbeat) => tokio::time::timeout(heartbeat, relayed.job.next()).await,
                None => Ok(relayed.job.next().await),
            };
            let Ok(next) = next else {
                context.progress(count, None).await?;
                continue;
            };
            match next {
                Next::Step(Step::Say(block)) => {
                    if let Some(text) = block.as_text() {
                        context.progress_with(count, None, text).await?;
                    }
                    relayed.add(block)?;
                }
                Next::Step(Step::Status(status)) => {
                    context.progress_with(count, None, status).await?
                }
                Next::Step(Step::Progress(report)) => match report.message {
                    Some(message) => {
                        context
                            .progress_with(report.progress, report.total, message)
                            .await?
                    }
                    None => context.progress(report.progress, report.total).await?,
                },
                Next::Step(Step::Ask(question)) => {
                    let can_answer = question
                        .request
                        .missing_from(context.client_capabilities())
                        .is_none();
                    relayed.question = can_answer.then_some(question);
                }
                Next::Done(outcome) => return Ok((outcome?, relayed.said)),
            }
        }
    }

    fn park(&self, ticket: &str, mut relayed: Relayed<T>, context: &Context) -> Result<()> {
        relayed.job.spawn();
        self.parked.lend(ticket, || Mutex::new(Some(relayed)))?;
        // A legacy client is asked within its request, so nothing outlives that.
        if !context.revision().is_modern() {
            let (shelf, ticket) = (self.parked.clone(), ticket.to_owned());
            context
                .rpc()
                .after_reply(async move { drop(shelf.remove(&ticket)) });
        }
        Ok(())
    }

    fn take(&self, ticket: &str) -> Result<Relayed<T>> {
        let parked = self
            .parked
            .remove(ticket)
            .and_then(|parked| lock(&parked).take());
        parked.ok_or_else(|| {
            Error::new(
                INVALID_PARAMS,
                "The question is no longer open. Make the call again.",
            )
        })
    }
}

impl<T> Relayed<T> {
    fn add(&mut self, block: Content) -> Result<()> {
        let mut encoded = Vec::new();
        match block.as_text() {
            Some(text) => json::write_str(&mut encoded, text),
            None => json::write(&mut encoded, &block)?,
        }
        self.said_bytes += encoded.len() - "\"\"".len();
        if self.said_bytes > MAX_ANSWER_BYTES {
            let message = format!("The answer is over the limit of {MAX_ANSWER_BYTES} bytes.");
            return Err(Error::new(tieline_jsonrpc::code::INTERNAL_ERROR, message));
        }
        let rest = match self.said.last_mut() {
            Some(last) => join(last, block),
            None => Some(block),
        };
        self.said.extend(rest);
        Ok(())
    }
}

pub(crate) fn trace(context: &Context) -> Trace {
    Trace::of(Some(&context.meta().extra), context.http().as_ref())
}
