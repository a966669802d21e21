//! Lines for an agent, each of which is also read as what a client gets.
#![no_main]

use tieline_acp::types::*;
use tieline_acp::{Server, Transcript, Turn};
use tieline_fuzz::{assert_lines, output, round_trip};

libfuzzer_sys::fuzz_target!(|input: &str| {
    assert_lines(&output(input.as_bytes(), 4096, async |transport| {
        let parrot = async |prompt: Prompt, turn: Turn| {
            turn.say(prompt.text()).await?;
            Ok(StopReason::EndTurn)
        };
        Server::new("parrot", "1", parrot).serve(transport).await
    }));
    let mut transcript = Transcript::new();
    for line in input.lines() {
        round_trip::<InitializeResult>(line);
        round_trip::<PermissionRequest>(line);
        round_trip::<Prompt>(line);
        if let Some(update) = round_trip::<Update>(line) {
            transcript.apply(update);
        }
    }
});
