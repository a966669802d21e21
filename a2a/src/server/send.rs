//! How the sender of a message, or a subscriber, hears of a task.

use std::pin::pin;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tieline_jsonrpc::{Payload, Reply};
use tieline_store::Key;

use super::arrival::{Accepted, Arrival, ended};
use super::engine::{Call, Engine};
use super::front::Version;
use super::race;
use super::stored::{Entry, Ids};
use super::tasks::{self, Detail, trim_history};
use super::turn::Begun;
use crate::Result;
use crate::types::{
    self, Assembly, Message, SendMessageRequest, SendMessageResponse, StreamResponse, TaskState,
};

pub(super) type Updates = BoxStream<'static, Result<StreamResponse>>;

impl Engine {
    pub(super) fn send(
        self: Arc<Self>,
        request: SendMessageRequest,
        call: Arc<Call>,
    ) -> Result<Reply> {
        let history = call.history_length(&request);
        let at_once = request.configuration.return_immediately;
        let wants_task = call.version == Version::Communication;
        let accepting = Arrival::accept(&self, request, call)?;
        Ok(Reply::future(async move {
            let mut accepted = accepting.await?;
            let Accepted {
                key,
                assembly,
                position,
                begun,
            } = &mut *accepted;
            let direct = match std::mem::take(begun) {
                Begun::Direct(reply) => Some(reply),
                _ if at_once => None,
                Begun::Stopped(entries, _) => {
                    entries.into_iter().for_each(|entry| entry.apply(assembly));
                    None
                }
                Begun::Running => {
                    // A server that is leaving answers with the task as it stands.
                    let leaving = self.farewell().map(|()| Ok(None));
                    let waited = Box::pin(race(self.wait(key, *position, assembly), leaving));
                    waited.await?.filter(|_| !wants_task).map(Box::new)
                }
            };
            trim_history(&mut assembly.task, history);
            Ok(Payload::new(match direct {
                Some(reply) => SendMessageResponse::Message(*reply),
                None => SendMessageResponse::Task(accepted.assembly.task),
            }))
        }))
    }

    /// Follows the task until it stops, and returns its direct answer if it has one.
    async fn wait(&self, key: &Key, from: u64, assembly: &mut Assembly) -> Result<Option<Message>> {
        let mut entries = pin!(self.tasks.follow(key, from));
        while !assembly.task.state().is_stopped() {
            match entries.try_next().await?.ok_or_else(tasks::not_found)? {
                Entry::Status(entry) if entry.direct => {
                    assembly.task.status = entry.status;
                    return Ok(assembly.task.status.message.clone());
                }
                entry => entry.apply(assembly),
            }
        }
        Ok(None)
    }

    pub(super) async fn send_streaming(
        self: &Arc<Self>,
        request: SendMessageRequest,
        call: &Arc<Call>,
    ) -> Result<Updates> {
        let history = call.history_length(&request);
        let accepted = Arrival::accept(self, request, call.clone())?.await?;
        let Accepted {
            key,
            mut assembly,
            position,
            begun,
        } = *accepted;
        let (known, position) = match begun {
            Begun::Direct(reply) => return Ok(stream::iter([Ok((*reply).into())]).boxed()),
            Begun::Stopped(entries, position) => (entries, position),
            Begun::Running => (Vec::new(), position),
        };
        trim_history(&mut assembly.task, history);
        let tasks = self.tasks.clone();
        let later = stream::once(async move { tasks.follow(&key, position) }).flatten();
        let entries = stream::iter(known).map(Ok).chain(later).boxed();
        // In auth-required the stream stays open, as the work may resume without a message.
        let is_last = match call.version {
            Version::Communication => TaskState::is_stopped,
            _ => |state: &TaskState| state.is_terminal() || *state == TaskState::InputRequired,
        };
        Ok(updates(assembly.task, entries, is_last))
    }

    pub(super) async fn subscribe(&self, key: &Key) -> Result<Updates> {
        let record = self.tasks.record(key).await?;
        if record.finished {
            return Err(ended());
        }
        let task = self.tasks.assemble(&record, Detail::ALL).await?;
        let entries = self.tasks.follow(key, record.log_len).boxed();
        Ok(updates(task, entries, TaskState::is_terminal))
    }
}

/// A snapshot, and then its updates up to the first state for which `is_last` holds.
fn updates(
    task: types::Task,
    entries: BoxStream<'static, Result<Entry>>,
    is_last: fn(&TaskState) -> bool,
) -> Updates {
    let rest = stream::try_unfold(Some((entries, Ids::of(&task))), move |open| async move {
        let Some((mut entries, ids)) = open else {
            return Ok(None);
        };
        let event = entries
            .try_next()
            .await?
            .map(|entry| entry.into_event(&ids));
        Ok(event.map(|event| {
            let last = event.status().is_some_and(|status| is_last(&status.state));
            (event, (!last).then_some((entries, ids)))
        }))
    });
    stream::iter([Ok(task.into())]).chain(rest).boxed()
}
