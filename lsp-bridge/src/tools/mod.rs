//! A workspace as MCP tools.

mod handlers;
mod page;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tieline_mcp::{Group, Server, ToolDef, ToolError};

use crate::Workspace;
use crate::error::Result;

const INSTRUCTIONS: &str = "Code intelligence from language servers. Name symbols; add a file, then a line, \
    only to narrow an ambiguous name. Paths are relative to the project and lines count from 1. Files are \
    read from disk, so save edits first. Trust an empty or short list only if its State is complete.";

impl Workspace {
    /// The tools, to [mount](Server::mount) in a server of your own. All but
    /// `rename` and `code_actions` are marked as read-only.
    pub fn tools(&self) -> Group {
        let reading = [
            self.tool(
                "outline",
                "Lists the symbols of a file, with their lines",
                handlers::outline,
            ),
            self.tool(
                "find_symbol",
                "Searches the project's symbols by name",
                handlers::find_symbol,
            ),
            self.tool(
                "definition",
                "Shows the source of a symbol's definition",
                handlers::definition,
            ),
            self.tool(
                "references",
                "Lists every use of a symbol",
                handlers::references,
            ),
            self.tool(
                "implementations",
                "Lists what implements an interface, trait or method",
                handlers::implementations,
            ),
            self.tool(
                "hover",
                "Shows a symbol's type and documentation",
                handlers::hover,
            ),
            self.tool(
                "calls",
                "Lists a function's callers and callees",
                handlers::calls,
            ),
            self.tool(
                "diagnostics",
                "Lists errors and warnings in the files as they are now",
                handlers::diagnostics,
            ),
            self.tool(
                "status",
                "Shows the language servers and whether they are ready",
                handlers::status,
            ),
        ];
        let writing = [
            self.tool(
                "rename",
                "Renames a symbol everywhere. Shows a diff, and writes only with apply",
                handlers::rename,
            ),
            self.tool(
                "code_actions",
                "Lists the fixes and refactorings for a line, or applies one",
                handlers::code_actions,
            ),
        ];
        reading
            .map(ToolDef::read_only)
            .into_iter()
            .chain(writing)
            .fold(Group::new(), Group::mount)
    }

    /// An MCP server with just these tools.
    pub fn server(&self) -> Server {
        Server::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
            .instructions(INSTRUCTIONS)
            .mount(self.tools())
    }

    fn tool<A, F>(&self, name: &str, description: &str, handler: fn(Self, A) -> F) -> ToolDef
    where
        A: DeserializeOwned + JsonSchema + Send + Sync + 'static,
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let workspace = self.clone();
        ToolDef::new(name, description, move |arguments: A| async move {
            handler(workspace, arguments)
                .await
                .map_err(|error| ToolError::new(page::cut(&error.to_string(), page::MAX_BYTES)))
        })
    }
}
