use serde_json::{Value, json};
use tieline_jsonrpc::{Peer, Transport};
use tieline_mcp::Server;

use crate::fake::{Act, Project, TWO_FILES, range};

/// An MCP client of the tools, mounted beside another in a user's server.
struct Host(Peer);

impl Host {
    async fn new(project: &Project) -> Self {
        let server = Server::new("mine", "1")
            .tool("own", "A user's tool", async || "mine")
            .mount(project.open().tools());
        let (ours, theirs) = Transport::pair();
        tokio::spawn(server.serve(theirs));
        let peer = Peer::over(ours).unwrap();
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let _: Value = peer.call("initialize", hello).await.unwrap();
        peer.notify("notifications/initialized", ()).await.unwrap();
        Self(peer)
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let result: Value = self
            .0
            .call(
                "tools/call",
                json!({ "name": name, "arguments": arguments }),
            )
            .await
            .unwrap();
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        }
    }
}

#[tokio::test]
async fn the_tool_list_is_small_and_says_which_tools_write() {
    let project = Project::new(TWO_FILES);
    let list: Value = Host::new(&project)
        .await
        .0
        .call("tools/list", json!({}))
        .await
        .unwrap();
    let tools = list["tools"].as_array().unwrap();
    let mut writing: Vec<_> = tools
        .iter()
        .filter(|tool| tool["annotations"]["readOnlyHint"] != true)
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    writing.sort_unstable();
    assert_eq!(
        (tools.len(), writing),
        (12, vec!["code_actions", "own", "rename"])
    );
    assert!(list.to_string().len() < 8000);
}

#[tokio::test]
async fn each_tool_answers_with_a_total_and_a_state() {
    let project = Project::scripted(
        &[("a.toy", "def Cat\n def feed\nfeed BAD\n")],
        |_, method, params, answer| {
            let function = |name, uri| json!({ "name": name, "kind": 12, "uri": uri, "range": range(0, 4, 7), "selectionRange": range(0, 4, 7) });
            Act::Answer(match method {
                "textDocument/prepareCallHierarchy" => {
                    json!([function("feed", &params["textDocument"]["uri"])])
                }
                "callHierarchy/incomingCalls" => {
                    json!([{ "from": function("main", &params["item"]["uri"]), "fromRanges": [range(2, 0, 4)] }])
                }
                "callHierarchy/outgoingCalls" => {
                    json!([{ "to": function("Cat", &params["item"]["uri"]), "fromRanges": [] }])
                }
                _ => answer,
            })
        },
    );
    let (host, feed) = (
        Host::new(&project).await,
        json!({ "symbol": "feed", "file": "" }),
    );
    for (tool, arguments, summary, rows) in [
        (
            "outline",
            json!({ "file": "a.toy" }),
            "2 symbols, with their lines",
            "\nfunction Cat  1-2\n  function feed  2",
        ),
        (
            "find_symbol",
            json!({ "query": "fee" }),
            "1 symbol",
            "\na.toy\n  2: function feed",
        ),
        (
            "definition",
            json!({ "symbol": "Cat" }),
            "1 definition",
            "\na.toy:1\n  1: def Cat\n  2:  def feed",
        ),
        (
            "references",
            feed.clone(),
            "1 use in 1 file; declared at a.toy:2",
            "\na.toy\n  3: feed BAD",
        ),
        ("hover", feed.clone(), "About feed", "\nfeed\n\nDocs."),
        (
            "calls",
            feed.clone(),
            "1 call to it; it calls 1 function",
            "\nCalled by\n  main  a.toy:3: feed BAD\nCalls\n  Cat  a.toy:1: def Cat",
        ),
        (
            "diagnostics",
            json!({}),
            "1 problem in 1 file",
            "\na.toy\n  3: error: bad\n    | feed BAD",
        ),
        (
            "code_actions",
            json!({ "file": "a.toy", "line": 1 }),
            "0 actions",
            "",
        ),
    ] {
        assert_eq!(
            host.call(tool, arguments).await.unwrap(),
            format!("{summary}\nState: complete{rows}")
        );
    }
    assert!(
        host.call("status", json!({}))
            .await
            .unwrap()
            .ends_with("toy (1 file): ready")
    );
    assert!(
        host.call("implementations", feed)
            .await
            .unwrap_err()
            .contains("does not support")
    );
    assert!(
        host.call("outline", json!({ "file": "../a.toy" }))
            .await
            .unwrap_err()
            .contains("outside")
    );
}

#[tokio::test]
async fn rename_writes_only_when_told_to() {
    let project = Project::new(TWO_FILES);
    let (host, mut arguments) = (
        Host::new(&project).await,
        json!({ "symbol": "work", "new_name": "toil" }),
    );
    assert!(
        host.call("rename", arguments.clone())
            .await
            .unwrap()
            .ends_with("+++ b/b.toy\n@@ -1 +1 @@\n-work\n+toil")
    );
    assert_eq!(project.read("b.toy"), "work\n");
    arguments["apply"] = true.into();
    assert!(
        host.call("rename", arguments)
            .await
            .unwrap()
            .starts_with("Changed 2 files.")
    );
    assert_eq!(project.read("b.toy"), "toil\n");
}

#[tokio::test]
async fn five_thousand_uses_come_in_bounded_pages() {
    let long_line = format!("{} work {}\n", "é".repeat(5000), "漢".repeat(5000));
    let project = Project::new(&[
        ("a.toy", "def work\n"),
        ("b.toy", &(long_line + &"work\n".repeat(4999))),
    ]);
    let host = Host::new(&project).await;
    let page = async |cursor: &str| {
        host.call("references", json!({ "symbol": "work", "cursor": cursor }))
            .await
    };
    let (mut cursors, mut lines) = (vec![String::new()], Vec::new());
    loop {
        let text = page(cursors.last().unwrap()).await.unwrap();
        assert!(text.starts_with("5000 uses in 1 file") && text.len() < 12_500);
        let rows = text
            .lines()
            .filter(|row| row.contains("work"))
            .filter_map(|row| row.trim().split_once(':'));
        lines.extend(rows.map(|(line, _)| line.parse::<u32>().unwrap()));
        let Some(cursor) = text.split('"').nth(1) else {
            break;
        };
        cursors.push(cursor.into());
    }
    assert!(lines.into_iter().eq(1..=5000));

    project.write("a.toy", "def work work\n");
    assert!(
        page(&cursors[1])
            .await
            .unwrap_err()
            .contains("may have changed")
    );
}
