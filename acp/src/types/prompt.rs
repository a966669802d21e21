//! A user's message, and how the turn that it starts ends.

use tieline_jsonrpc::wire::lenient;
use tieline_jsonrpc::{open_enum, record};

use super::Content;

message! {
    /// A user's message. Text, a block or a list of blocks converts into one.
    pub struct Prompt {
        /// The session. A client fills it in.
        session_id: String,
        /// What the user said and attached.
        #[serde(rename = "prompt")]
        content: Vec<Content>,
    }
    optional {
        /// On v2, 1 to 255 characters that make sending it again harmless.
        idempotency_key: String,
    }
}

impl Prompt {
    /// The text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        Content::join_text(&self.content)
    }

    /// The name and the input of the slash command that the message begins with.
    ///
    /// ```
    /// let prompt = tieline_acp::types::Prompt::from("/test  unit ");
    /// assert_eq!(prompt.command(), Some(("test", "unit")));
    /// ```
    pub fn command(&self) -> Option<(&str, &str)> {
        let line = self.content.first()?.as_text()?.strip_prefix('/')?;
        let (name, input) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        (!name.is_empty()).then(|| (name, input.trim()))
    }
}

impl From<Vec<Content>> for Prompt {
    fn from(content: Vec<Content>) -> Self {
        Self::new("", content)
    }
}

impl<const N: usize> From<[Content; N]> for Prompt {
    fn from(content: [Content; N]) -> Self {
        Self::new("", content)
    }
}

macro_rules! prompt_from_block {
    ($($block:ty),*) => {
        $(impl From<$block> for Prompt {
            fn from(block: $block) -> Self {
                Self::from([Content::from(block)])
            }
        })*
    };
}

prompt_from_block!(&str, String, Content);

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

message! {
    /// The answer to a prompt.
    pub struct PromptResult {}
    optional {
        /// On v1, why the turn ended.
        stop_reason: StopReason,
        /// On v2, the id that the user's message got. The turn goes on.
        message_id: String,
    }
}

open_enum! {
    /// Why a turn ended. An unknown reason is no success.
    pub enum StopReason {
        /// The agent is done.
        EndTurn = "end_turn",
        /// The model ran out of tokens.
        MaxTokens = "max_tokens",
        /// The agent reached its limit of requests to the model.
        MaxTurnRequests = "max_turn_requests",
        /// The agent will not go on.
        Refusal = "refusal",
        /// The user stopped it.
        Cancelled = "cancelled",
    }
}

impl StopReason {
    /// What a state gives as its reason after a failure. A turn ends with an `Err` instead.
    pub(crate) const ERROR: &str = "error";

    /// Whether the agent finished its work.
    pub fn is_success(&self) -> bool {
        *self == Self::EndTurn
    }
}

record! {
    /// An error inside a message.
    pub struct Failure {
        /// Its JSON-RPC code.
        code: i32,
        /// What went wrong.
        message: String,
    }
    optional {
        /// Details.
        #[serde(deserialize_with = "lenient")]
        data: serde_json::Value,
    }
}

impl Failure {
    /// What the peer may know of `error`.
    pub(crate) fn of(error: tieline_jsonrpc::Error) -> Self {
        let error = error.into_reply();
        let code =
            i32::try_from(error.code).unwrap_or(tieline_jsonrpc::code::INTERNAL_ERROR as i32);
        Self {
            data: error.data,
            ..Self::new(code, error.message)
        }
    }
}
