//! The reference agent and the demonstration, with no peer but our own. `interop/agent` adds the rest.
#![cfg(feature = "agent")]

mod agent;
mod limits;
mod model;

#[test]
fn the_demonstration_runs_with_nothing_installed() {
    let mut demo = std::process::Command::new(env!("CARGO_BIN_EXE_demo"));
    let output = demo.env("PATH", "").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}");
    let mut rest = &*printed;
    for step in [
        "LSP step is left out",
        "session/prompt",
        "request_permission",
        "tools/call",
        "SendStreamingMessage",
        "end_turn",
        "\n5",
        "\n5 words",
    ] {
        rest = rest
            .split_once(step)
            .unwrap_or_else(|| panic!("no {step} in\n{printed}"))
            .1;
    }
}
