//! An MCP server whose tool, resources and prompt share state, on standard input and output.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use tieline_mcp::{Result, Server};

#[derive(Deserialize, JsonSchema)]
struct Note {
    title: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Title {
    title: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let notes = Arc::new(Mutex::new(HashMap::new()));
    let write = {
        let notes = notes.clone();
        async move |Note { title, text }| {
            notes.lock().unwrap().insert(title, text);
        }
    };
    let read = async move |Title { title }| notes.lock().unwrap().get(&title).cloned();
    let shorten = async |Title { title }| format!("Shorten the note notes://note/{title}.");

    Server::new("notes", "1.0.0")
        .tool("write", "Saves a note", write)
        .resource("notes://rules", "rules", async || "Keep it short.")
        .template("notes://note/{title}", "note", read)
        .prompt("shorten", "Shortens a note", shorten)
        .serve_stdio()
        .await
}
