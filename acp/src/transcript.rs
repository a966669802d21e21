//! A conversation as a user interface shows it.

use std::collections::{BTreeMap, HashMap};

use crate::types::{
    Change, Chunk, Compaction, Content, Event, MessageUpdate, NamedPlan, Notice, PlanUpdate,
    Prompt, SessionInfoUpdate, SessionMessage, State, SubagentUpdate, TerminalScreen, ToolCall,
    Update, Usage,
};

/// Folds a session's updates, of either version, into what there is to show.
///
/// ```
/// use tieline_acp::types::{Chunk, ToolStatus};
/// use tieline_acp::{ToolCall, Transcript, Update};
///
/// let search = ToolCall::new("1", "Search");
/// let mut transcript = Transcript::new();
/// transcript.apply(&search);
/// transcript.apply(Update::AgentChunk(Chunk::new("Found ")));
/// transcript.apply(Update::AgentChunk(Chunk::new("it.")));
/// transcript.apply(search.completed());
///
/// assert_eq!(transcript.answer(), "Found it.");
/// assert_eq!(transcript.tool_call("1").unwrap().status, ToolStatus::Completed);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Transcript {
    /// The plans, by id.
    pub plans: BTreeMap<String, NamedPlan>,
    /// The agent's own terminals, by id.
    pub terminals: BTreeMap<String, TerminalScreen>,
    /// The conversations of all subagents, however deeply nested, by session id.
    pub subagents: BTreeMap<String, Transcript>,
    /// The title and the time of last use.
    pub info: SessionInfoUpdate,
    /// The context's fill and the cost.
    pub usage: Usage,
    /// What the session last said it was doing. Only v2 says.
    pub state: Option<State>,
    entries: Vec<Entry>,
    places: HashMap<(Sort, String), usize>,
}

/// One item of a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant)]
pub enum Entry {
    /// What the user said.
    User(Message),
    /// What the agent said.
    Agent(Message),
    /// What the agent thought.
    Thought(Message),
    /// A tool call.
    ToolCall(ToolCall),
    /// A subagent, whose own conversation is in [`Transcript::subagents`].
    Subagent(SubagentUpdate),
    /// A message between sessions.
    SessionMessage(SessionMessage),
    /// A compaction of the context.
    Compaction(Compaction),
    /// A notice.
    Notice(Notice),
}

/// A message, with its chunks joined.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Its id, if it has one.
    pub id: Option<String>,
    /// What it says.
    pub content: Vec<Content>,
}

impl Message {
    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        Content::join_text(&self.content)
    }
}

/// Ids are unique only among things of one sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Sort {
    User,
    Agent,
    Thought,
    ToolCall,
    Subagent,
    SessionMessage,
    Compaction,
}

impl Transcript {
    /// An empty conversation.
    pub fn new() -> Self {
        Self::default()
    }

    /// The conversation in order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The tool call with this id.
    pub fn tool_call(&self, id: &str) -> Option<&ToolCall> {
        match self
            .entries
            .get(*self.places.get(&(Sort::ToolCall, id.into()))?)
        {
            Some(Entry::ToolCall(call)) => Some(call),
            _ => None,
        }
    }

    /// What the agent has said since the user last spoke, its messages joined by line breaks.
    pub fn answer(&self) -> String {
        let turn = self
            .entries
            .rsplit(|it| matches!(it, Entry::User(_)))
            .next();
        Content::join_text(turn.into_iter().flatten().flat_map(|entry| match entry {
            Entry::Agent(message) => &message.content[..],
            _ => &[],
        }))
    }

    /// Adds what the user sends, which a turn's updates do not repeat.
    pub fn push_prompt(&mut self, prompt: impl Into<Prompt>) {
        let content = prompt.into().content;
        self.entries
            .push(Entry::User(Message { id: None, content }));
    }

    /// Applies an update. Modes, settings and commands are in the session's offer instead.
    pub fn apply(&mut self, event: impl Into<Event>) {
        let event = event.into();
        match event.subagent {
            Some(id) => self.subagents.entry(id).or_default().fold(event.update),
            None => self.fold(event.update),
        }
    }

    fn fold(&mut self, update: Update) {
        /// Finds or adds the entry with an id, and changes it.
        macro_rules! with {
            ($sort:ident, $id:expr, $blank:expr, |$entry:ident| $change:expr) => {{
                let id: &str = $id;
                if let Entry::$sort($entry) =
                    self.entry(Sort::$sort, id, || Entry::$sort($blank(id)))
                {
                    $change
                }
            }};
        }
        let untitled = |id: &str| ToolCall::new(id, "");
        match update {
            Update::UserChunk(chunk) => self.add_chunk(Sort::User, chunk),
            Update::AgentChunk(chunk) => self.add_chunk(Sort::Agent, chunk),
            Update::ThoughtChunk(chunk) => self.add_chunk(Sort::Thought, chunk),
            Update::UserMessage(message) => self.replace(Sort::User, message),
            Update::AgentMessage(message) => self.replace(Sort::Agent, message),
            Update::Thought(message) => self.replace(Sort::Thought, message),
            Update::ToolCall(new) => with!(ToolCall, &new.id, untitled, |call| *call = new),
            Update::ToolCallUpdate(change) => {
                with!(ToolCall, &change.id, untitled, |call| call.apply(change));
            }
            Update::ToolCallChunk(chunk) => {
                with!(ToolCall, &chunk.tool_call_id, untitled, |call| {
                    call.content.push(chunk.content)
                })
            }
            Update::Subagent(change) => {
                with!(Subagent, &change.session_id, SubagentUpdate::new, |it| it
                    .merge(change));
            }
            Update::SessionMessage(change) => {
                with!(
                    SessionMessage,
                    &change.message_id,
                    SessionMessage::new,
                    |it| it.merge(change)
                );
            }
            Update::SessionMessageChunk(chunk) => {
                let id = chunk.message_id.unwrap_or_default();
                with!(SessionMessage, &id, SessionMessage::new, |it| {
                    append_to(&mut it.content, chunk.content)
                });
            }
            Update::Compaction(change) => {
                with!(Compaction, &change.compaction_id, Compaction::new, |it| it
                    .merge(change));
            }
            Update::CompactionChunk(chunk) => {
                with!(Compaction, &chunk.compaction_id, Compaction::new, |it| {
                    append_to(&mut it.summary, chunk.content)
                });
            }
            Update::Terminal(change) => {
                let screen = self.terminals.entry(change.terminal_id.clone());
                screen.or_default().apply(change);
            }
            Update::TerminalChunk(chunk) => {
                let screen = self.terminals.entry(chunk.terminal_id.clone());
                screen.or_default().append(&chunk);
            }
            Update::Plan(plan) => self.fold(PlanUpdate::from(plan).into()),
            Update::PlanUpdate(named) => _ = self.plans.insert(named.plan.id().into(), named.plan),
            Update::PlanRemoved(removed) => _ = self.plans.remove(&removed.plan_id),
            Update::Info(change) => self.info.merge(change),
            Update::Usage(change) => self.usage.merge(change),
            Update::Notice(notice) => self.entries.push(Entry::Notice(notice)),
            Update::State(state) => self.state = Some(state),
            _ => {}
        }
    }

    fn entry(&mut self, sort: Sort, id: &str, blank: impl FnOnce() -> Entry) -> &mut Entry {
        let place = *self.places.entry((sort, id.into())).or_insert_with(|| {
            self.entries.push(blank());
            self.entries.len() - 1
        });
        &mut self.entries[place]
    }

    /// Without an id, a chunk continues the last entry if that is a message like it.
    fn message(&mut self, sort: Sort, id: Option<String>) -> Option<&mut Message> {
        let blank = |id| {
            let content = Vec::new();
            match sort {
                Sort::User => Entry::User(Message { id, content }),
                Sort::Thought => Entry::Thought(Message { id, content }),
                _ => Entry::Agent(Message { id, content }),
            }
        };
        let is_last = match (sort, self.entries.last()) {
            (Sort::User, Some(Entry::User(last)))
            | (Sort::Agent, Some(Entry::Agent(last)))
            | (Sort::Thought, Some(Entry::Thought(last))) => last.id == id,
            _ => false,
        };
        let entry = match id {
            _ if is_last => self.entries.last_mut()?,
            Some(id) => self.entry(sort, &id, || blank(Some(id.clone()))),
            None => self.entries.push_mut(blank(None)),
        };
        match entry {
            Entry::User(message) | Entry::Agent(message) | Entry::Thought(message) => Some(message),
            _ => None,
        }
    }

    fn add_chunk(&mut self, sort: Sort, chunk: Chunk) {
        if let Some(message) = self.message(sort, chunk.message_id) {
            append(&mut message.content, chunk.content);
        }
    }

    fn replace(&mut self, sort: Sort, whole: MessageUpdate) {
        if let Some(message) = self.message(sort, Some(whole.message_id)) {
            whole.content.apply(&mut message.content);
        }
    }
}

impl<E: Into<Event>> Extend<E> for Transcript {
    fn extend<I: IntoIterator<Item = E>>(&mut self, events: I) {
        events.into_iter().for_each(|event| self.apply(event));
    }
}

fn append(blocks: &mut Vec<Content>, block: Content) {
    match (blocks.last_mut(), block) {
        (Some(Content::Text(last)), Content::Text(more))
            if last.annotations == more.annotations && last.meta == more.meta =>
        {
            last.text += &more.text;
        }
        (_, block) => blocks.push(block),
    }
}

fn append_to(blocks: &mut Change<Vec<Content>>, block: Content) {
    match blocks {
        Change::Set(blocks) => append(blocks, block),
        _ => *blocks = [block].into(),
    }
}
