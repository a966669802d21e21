use tieline_acp::types::*;
use tieline_acp::{Result, Turn};

/// Sends every kind of update, in the forms of both versions.
pub(crate) async fn show_everything(turn: &Turn) -> Result<StopReason> {
    let step = |text, status| PlanEntry::new(text, Priority::High, status);
    let steps = [
        step("Look", PlanStatus::Completed),
        step("Leap", PlanStatus::Cancelled),
    ];
    let file = turn.cwd().join("a.txt");
    let build = ToolCall::new("build", "Build")
        .name("make")
        .kind(ToolKind::Execute)
        .locations([Location::new(&file).line(1u32)])
        .raw_input(serde_json::json!({"target": "all"}))
        .showing(TerminalId::new("own"));
    let moved = FileChange::new(FileOperation::Move)
        .path(&file)
        .old_path(turn.cwd().join("b.txt"));
    let whole = |id, text| MessageUpdate::new(id).content([Content::text(text)]);
    let offer = turn.offer();

    turn.think("Let me ").await?;
    turn.think("see.").await?;
    let updates: [Update; _] = [
        Update::Thought(whole("thought", "A whole thought.")),
        Update::UserChunk(Chunk::new("An aside.").message_id("aside")),
        Plan::new(steps).into(),
        PlanUpdate::new(PlanDocument::new("notes", "# Notes")).into(),
        PlanRemoved::new("notes").into(),
        TerminalUpdate::new("own").command("make").into(),
        build.clone().into(),
        build.started().status(ToolStatus::Paused).into(),
        TerminalChunk::encode("own", "built ```\n").into(),
        ToolCallChunk::new("build", Diff::new(&file, "new\n")).into(),
        ToolCallChunk::new("build", FileChanges::new([moved])).into(),
        TerminalUpdate::new("own")
            .exit_status(ExitStatus::new().exit_code(0))
            .into(),
        build.completed().into(),
        AvailableCommands::new(offer.commands).into(),
        CurrentMode::new("code").into(),
        ConfigOptions::new(offer.config_options).into(),
        SessionInfoUpdate::new().title("A tour").into(),
        Usage::new().size(1000u64).into(),
        Usage::new().used(10u64).cost(Cost::new(0.5, "EUR")).into(),
        Notice::new(Severity::Warning, "Mind the gap").into(),
        Compaction::new("c").into(),
        CompactionChunk::new("c", "So far, so good.").into(),
        Compaction::new("c")
            .status(CompactionStatus::Completed)
            .into(),
        SessionMessage::new("note")
            .content([Content::text("To the helper")])
            .into(),
        Update::SessionMessageChunk(Chunk::new(", with love").message_id("note")),
        Update::AgentChunk(Chunk::new(Content::image([1, 2, 3], "image/png"))),
        Update::AgentMessage(whole("answer", "A whole answer.")),
    ];
    for update in updates {
        turn.send(update).await?;
    }
    let work = async |helper: Turn| helper.say("Helping.").await.map(|()| StopReason::EndTurn);
    turn.delegate("Helper", work).await
}
