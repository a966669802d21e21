//! What only a real process shows.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

#[test]
fn a_stray_print_stays_off_the_protocol_stream() {
    let mut server = Command::new(env!("CARGO_BIN_EXE_mcp-fixture-server"))
        .arg("stdio")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {}
    });
    let params = json!({ "name": "print", "_meta": meta });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    writeln!(server.stdin.take().unwrap(), "{call}").unwrap();

    let output = server.wait_with_output().unwrap();
    let only_message: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(only_message["result"]["resultType"], "complete");
    assert_eq!(output.stderr, b"warming up\n");
    assert!(output.status.success());
}
