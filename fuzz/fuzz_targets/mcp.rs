//! Lines for a server, each of which is also read as what a client gets.
#![no_main]

use std::sync::LazyLock;

use tieline_fuzz::{assert_lines, output, round_trip};
use tieline_mcp::Server;
use tieline_mcp::types::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Note {
    text: String,
    times: Option<u8>,
}

async fn repeat(Note { text, times }: Note) -> String {
    text.repeat(times.unwrap_or(1).into())
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    Server::new("notes", "1")
        .tool("repeat", "Repeats", repeat)
        .prompt("repeat", "Repeats", repeat)
        .template("note://{text}{?times}", "note", repeat)
        .page_size(1)
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    assert_lines(&output(input.as_bytes(), 4096, |it| SERVER.serve(it)));
    for line in input.lines() {
        round_trip::<Outcome<CallToolResult>>(line);
        round_trip::<InitializeResult>(line);
        round_trip::<DiscoverResult>(line);
        round_trip::<ReadResourceResult>(line);
        round_trip::<GetPromptResult>(line);
        round_trip::<InputRequest>(line);
        if let Some(tool) = round_trip::<Tool>(line) {
            _ = headers::MirroredParam::find_all(&tool.input_schema);
        }
        headers::decode(line.as_bytes());
        assert_eq!(
            headers::decode(headers::encode(line).as_bytes()).unwrap(),
            line
        );
    }
});
