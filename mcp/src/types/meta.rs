//! What all requests, results and notifications have in common.

use std::sync::Arc;

use serde_json::Value;
use tieline_jsonrpc::wire::lenient;
use tieline_jsonrpc::{open_enum, record};

use super::{ClientCapabilities, Implementation, LogLevel, Object};

record! {
    /// The `_meta` of a request. In a modern revision it replaces the handshake.
    pub struct RequestMeta {}
    optional {
        /// The revision that the request is written in.
        #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
        protocol_version: String,
        /// What the client can do while this request runs.
        #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
        client_capabilities: Arc<ClientCapabilities>,
        /// Which program is asking.
        #[serde(rename = "io.modelcontextprotocol/clientInfo")]
        client_info: Arc<Implementation>,
        /// The least severe log message to send. Without it, none is sent.
        #[serde(rename = "io.modelcontextprotocol/logLevel")]
        log_level: LogLevel,
        /// Asks for progress reports, which quote this string or integer.
        progress_token: Value,
    }
}

record! {
    /// The `_meta` of a result.
    pub struct ResultMeta {}
    optional {
        /// Which program answered.
        #[serde(rename = "io.modelcontextprotocol/serverInfo", deserialize_with = "lenient")]
        server_info: Arc<Implementation>,
        /// The id of the `subscriptions/listen` request that this result ends.
        #[serde(rename = "io.modelcontextprotocol/subscriptionId")]
        subscription_id: Value,
    }
}

record! {
    /// The `_meta` of a notification.
    pub struct NotificationMeta {}
    optional {
        /// The id of the `subscriptions/listen` request that asked for it.
        #[serde(rename = "io.modelcontextprotocol/subscriptionId")]
        subscription_id: Value,
    }
}

open_enum! {
    /// What kind of answer a result is. Absence means complete.
    pub enum ResultType {
        /// The final answer.
        Complete = "complete",
        /// The server needs answers, and then the request again.
        InputRequired = "input_required",
        /// The work goes on as a task.
        Task = "task",
    }
}

open_enum! {
    /// Who may share a cached result.
    pub enum CacheScope {
        /// Only callers with the same credentials.
        Private = "private",
        /// Anyone.
        Public = "public",
    }
}

params! {
    /// The params of a request that has none of its own.
    pub struct NoParams {}
}

params! {
    /// The params of a request for one page of a list.
    pub struct ListParams {}
    optional {
        /// The previous page's `next_cursor`. The empty string is a cursor too.
        cursor: String,
    }
}

result! {
    /// A result that only reports success.
    pub struct EmptyResult {}
}

/// The result of any request to a server.
pub trait ServerResult {
    /// Its `resultType`.
    fn result_type_mut(&mut self) -> &mut Option<ResultType>;

    /// Its `_meta`.
    fn meta_mut(&mut self) -> &mut Option<ResultMeta>;

    /// Its unknown members.
    fn extra_mut(&mut self) -> &mut Object;

    /// Its `ttlMs` and `cacheScope`, if results of this kind have them.
    fn cache_hints_mut(&mut self) -> Option<(&mut Option<u64>, &mut Option<CacheScope>)> {
        None
    }
}

/// One page of any list.
pub trait Page: ServerResult {
    /// What the list holds.
    type Item;

    /// A page of `items`.
    fn from_parts(items: Vec<Self::Item>, next_cursor: Option<String>) -> Self;

    /// The items and the cursor of the next page, to change.
    fn parts_mut(&mut self) -> (&mut Vec<Self::Item>, &mut Option<String>);

    /// The items, and the cursor of the next page.
    fn into_parts(self) -> (Vec<Self::Item>, Option<String>);
}
