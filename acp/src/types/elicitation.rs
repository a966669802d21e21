//! An agent's questions to its user. Forms and answers are MCP's.

use serde_json::Value;
use tieline_jsonrpc::wire::lenient;
use tieline_mcp::types::ElicitParams;

use super::{ElicitMode, FormSchema};

message! {
    /// Asks the user to fill in a form or to visit a page.
    pub struct Elicitation {
        /// How it is asked.
        mode: ElicitMode,
        /// What is asked and why.
        message: String,
    }
    optional {
        /// The form.
        requested_schema: FormSchema,
        /// The page.
        url: String,
        /// Names a visit, so that its end can be reported.
        elicitation_id: String,
        /// The session that asks. A server fills it in.
        session_id: String,
        /// The tool call that asks.
        #[serde(deserialize_with = "lenient")]
        tool_call_id: String,
        /// Outside a session, the client's request that asks. A server fills it in.
        request_id: Value,
    }
}

impl Elicitation {
    /// Asks the user to fill in a form. Never ask for secrets this way.
    pub fn form(message: impl Into<String>, form: FormSchema) -> Self {
        Self::new(ElicitMode::Form, message).requested_schema(form)
    }

    /// Asks the user to visit a page, where the client cannot see what they enter.
    pub fn visit(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(ElicitMode::Url, message)
            .url(url)
            .elicitation_id(crate::new_id())
    }
}

/// Passes an MCP server's question on to the editor.
impl From<ElicitParams> for Elicitation {
    fn from(question: ElicitParams) -> Self {
        let mut asked = match question.url {
            Some(url) => Self::visit(question.message, url),
            None => Self::form(
                question.message,
                question.requested_schema.unwrap_or_default(),
            ),
        };
        asked.elicitation_id = question.elicitation_id.or(asked.elicitation_id);
        asked
    }
}

message! {
    /// Says that a visit to a page has had its effect.
    pub struct ElicitationComplete {
        /// The id that the question carried.
        elicitation_id: String,
    }
}
