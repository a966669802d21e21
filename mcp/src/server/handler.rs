//! The server's role as a trait.

use std::sync::Arc;

use async_trait::async_trait;
use tieline_jsonrpc::{Error, Payload, Result};

use super::errors::unknown;
use super::{Context, Server, resource_not_found};
use crate::types::{
    CallToolParams, CallToolResult, CompleteParams, CompleteResult, Completion, GetPromptParams,
    GetPromptResult, ListParams, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, Outcome, ReadResourceParams, ReadResourceResult,
    ServerCapabilities,
};

/// Declares the trait, and implements it for what stands for another handler.
macro_rules! handler {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $default:block)*) => {
        /// Answers for things that are not known in advance, as a proxy does.
        /// [`Server::handler`] takes it, and a [`Server`] is one.
        ///
        /// It sees one model. The server around it does the handshake, gives
        /// each result the shape of the client's revision, and puts the questions
        /// of an [`Outcome::InputRequired`] to a legacy client before it calls again.
        /// Announce changes through [`Server::live`].
        #[async_trait]
        #[allow(unused_variables)]
        pub trait Handler: Send + Sync + 'static {
            /// What it offers. Methods outside this never reach it.
            fn capabilities(&self) -> ServerCapabilities;

            $(
                $(#[$doc])*
                async fn $name(&self, $($argument: $type,)* context: Context) -> Result<$result> $default
            )*
        }

        #[async_trait]
        impl<H: Handler + ?Sized> Handler for Arc<H> {
            fn capabilities(&self) -> ServerCapabilities {
                (**self).capabilities()
            }

            $(async fn $name(&self, $($argument: $type,)* context: Context) -> Result<$result> {
                (**self).$name($($argument,)* context).await
            })*
        }

        #[async_trait]
        impl Handler for Server {
            fn capabilities(&self) -> ServerCapabilities {
                self.0.capabilities()
            }

            $(async fn $name(&self, $($argument: $type,)* context: Context) -> Result<$result> {
                self.0.$name($($argument,)* context).await
            })*
        }
    };
}

handler! {
    /// A page of tools.
    fn list_tools(params: ListParams) -> ListToolsResult {
        Ok(ListToolsResult::new([]))
    }

    /// Calls a tool.
    fn call_tool(params: CallToolParams) -> Outcome<CallToolResult> {
        Err(unknown("tool", &params.name))
    }

    /// A page of prompts.
    fn list_prompts(params: ListParams) -> ListPromptsResult {
        Ok(ListPromptsResult::new([]))
    }

    /// Fills in a prompt.
    fn get_prompt(params: GetPromptParams) -> Outcome<GetPromptResult> {
        Err(unknown("prompt", &params.name))
    }

    /// A page of resources.
    fn list_resources(params: ListParams) -> ListResourcesResult {
        Ok(ListResourcesResult::new([]))
    }

    /// A page of resource templates.
    fn list_resource_templates(params: ListParams) -> ListResourceTemplatesResult {
        Ok(ListResourceTemplatesResult::new([]))
    }

    /// Reads a resource.
    fn read_resource(params: ReadResourceParams) -> Outcome<ReadResourceResult> {
        Err(resource_not_found(&params.uri))
    }

    /// Learns that a client wants to hear of changes to a resource. An error refuses that.
    fn watch_resource(uri: String) -> () {
        Ok(())
    }

    /// Suggests values for an argument.
    fn complete(params: CompleteParams) -> CompleteResult {
        Ok(CompleteResult::new(Completion::new([])))
    }

    /// Answers any other request or notification.
    fn other(method: String, params: Payload) -> Payload {
        Err(Error::method_not_found(&method))
    }
}

/// What stands behind a server that was given no handler.
pub(super) struct Nothing;

impl Handler for Nothing {
    fn capabilities(&self) -> ServerCapabilities {
        ServerCapabilities::new()
    }
}
