//! Prompts, resources, templates, completion and pages.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tieline_mcp::server::Typed;
use tieline_mcp::{PromptDef, ResourceDef, Server, ToolDef};

use super::wire::{LEGACY, MODERN, Wire, server};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tone {
    Formal,
    Friendly,
    Curt,
}

#[derive(Deserialize, JsonSchema)]
struct Letter {
    /// Who gets it.
    to: String,
    tone: Tone,
    lines: Option<u8>,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    user: u32,
    path: String,
    rev: Option<String>,
}

pub(super) fn library() -> Server {
    let letter = PromptDef::new(
        "letter",
        "Drafts a letter",
        async |Letter { to, tone, lines }| format!("{to} {tone:?} {lines:?}"),
    );
    let names = async |typed: Typed| {
        (0..150)
            .map(|n| format!("{}{n}", typed.value))
            .collect::<Vec<_>>()
    };
    let file =
        async |File { user, path, rev }| (user > 0).then(|| format!("{user} {path} {rev:?}"));
    let logo = ResourceDef::new("app://logo", "logo", async || vec![1_u8, 2, 3]);
    server()
        .mount(letter.complete("to", names))
        .mount(logo.describe(|it| it.mime_type("image/png").title("Logo")))
        .template("app://users/{user}/{+path}{?rev}", "file", file)
}

#[tokio::test]
async fn a_prompts_arguments_are_its_fields_in_order_and_parsed() {
    let mut wire = Wire::open(&library(), LEGACY).await;
    let listed = wire.result("prompts/list", json!({})).await["prompts"][0]["arguments"].take();
    let expected = json!([
        { "name": "to", "description": "Who gets it.", "required": true },
        { "name": "tone", "required": true },
        { "name": "lines", "required": false }
    ]);
    assert_eq!(listed, expected);
    let get = |lines: &str| json!({ "name": "letter", "arguments": { "to": "7", "tone": "curt", "lines": lines } });
    for (lines, said) in [("3", "7 Curt Some(3)"), ("", "7 Curt None")] {
        assert_eq!(
            wire.result("prompts/get", get(lines)).await["messages"][0]["content"]["text"],
            said
        );
    }
    assert!(
        wire.error("prompts/get", get("many")).await["message"]
            .as_str()
            .unwrap()
            .contains("lines")
    );
}

#[tokio::test]
async fn completion_comes_from_handlers_and_enums() {
    let mut wire = Wire::open(&library(), MODERN).await;
    let ask = |prompt, name| json!({ "ref": { "type": "ref/prompt", "name": prompt }, "argument": { "name": name, "value": "f" } });
    let tones = wire
        .result("completion/complete", ask("letter", "tone"))
        .await;
    assert_eq!(tones["completion"]["values"], json!(["formal", "friendly"]));
    let names = wire
        .result("completion/complete", ask("letter", "to"))
        .await["completion"]
        .take();
    assert_eq!(
        json!([
            names["values"].as_array().unwrap().len(),
            names["total"],
            names["hasMore"]
        ]),
        json!([100, 150, true])
    );
    assert_eq!(
        wire.error("completion/complete", ask("memo", "to")).await["code"],
        -32602
    );
}

#[tokio::test]
async fn resources_and_templates_are_read() {
    for (revision, not_found) in [(LEGACY, -32002), (MODERN, -32602)] {
        let mut wire = Wire::open(&library(), revision).await;
        let logo = wire
            .result("resources/read", json!({ "uri": "app://logo" }))
            .await;
        assert_eq!(
            logo["contents"],
            json!([{ "uri": "app://logo", "blob": "AQID", "mimeType": "image/png" }])
        );
        let file = wire
            .result(
                "resources/read",
                json!({ "uri": "app://users/7/a%20b/c.txt?rev=9" }),
            )
            .await;
        assert_eq!(file["contents"][0]["text"], r#"7 a b/c.txt Some("9")"#);
        for uri in [
            "app://none",
            "app://users/0/a",
            "app://users/7/../a",
            "app://users/7/a/%2E%2E/b",
            "app://users/7/%2Fetc",
            "app://users/7//etc",
        ] {
            let error = wire.error("resources/read", json!({ "uri": uri })).await;
            assert_eq!(
                (&error["code"], &error["data"]["uri"]),
                (&json!(not_found), &json!(uri))
            );
        }
    }
}

#[tokio::test]
async fn a_cursor_stays_right_while_the_list_changes() {
    let server = ["a", "b", "c", "d", "e"]
        .into_iter()
        .fold(server().page_size(2), |it, name| {
            it.tool(name, "", async || "")
        });
    let live = server.live();
    let mut wire = Wire::open(&server, MODERN).await;
    let (mut names, mut cursor) = (String::new(), Value::Null);
    loop {
        let page = wire.result("tools/list", json!({ "cursor": cursor })).await;
        names.extend(
            page["tools"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].as_str().unwrap()),
        );
        live.remove_tool("a");
        let Some(next) = page.get("nextCursor") else {
            break;
        };
        cursor = next.clone();
    }
    assert_eq!(names, "abcde");
    for cursor in ["", "99", ">"] {
        assert_eq!(
            wire.error("tools/list", json!({ "cursor": cursor })).await["code"],
            -32602
        );
    }
}

#[tokio::test]
async fn a_changed_clone_is_another_server() {
    let public = server().tool("read", "", async || "");
    let _admin = public.clone().tool("wipe", "", async || "");
    assert_eq!(
        Wire::open(&public, MODERN)
            .await
            .tools()
            .await
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn an_app_is_a_page_that_a_tool_names() {
    let page = ResourceDef::app("ui://chart", "chart", "<html>");
    let server = server()
        .mount(page)
        .mount(ToolDef::new("chart", "", async || "").app("ui://chart"));
    let mut wire = Wire::open(&server, MODERN).await;
    assert!(wire.greeting["capabilities"]["extensions"]["io.modelcontextprotocol/ui"].is_object());
    assert_eq!(
        wire.tools().await[0]["_meta"]["ui"]["resourceUri"],
        "ui://chart"
    );
    let read = wire
        .result("resources/read", json!({ "uri": "ui://chart" }))
        .await;
    assert_eq!(read["contents"][0]["mimeType"], "text/html;profile=mcp-app");
    assert!(
        server
            .live()
            .add(ResourceDef::app("https://chart", "chart", ""))
            .is_err()
    );
}
