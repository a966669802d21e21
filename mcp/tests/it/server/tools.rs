use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_mcp::types::LogLevel;
use tieline_mcp::{Content, Context, Group, Result, Revision, Server, ToolDef, ToolError};

use super::wire::{LEGACY, MODERN, Wire, server, text};

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: f64,
    b: f64,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Order {
    items: Vec<Item>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Item {
    count: u32,
}

fn calculator() -> Server {
    server()
        .tool("add", "Adds", async |Add { a, b }| a + b)
        .tool("same", "Gives an order back", async |order: Order| order)
}

#[tokio::test]
async fn results_have_the_shape_of_each_revision() {
    for revision in Revision::ALL {
        let mut wire = Wire::open(&calculator(), revision).await;
        let sum = wire.call("add", json!({ "a": 1, "b": 2.5 })).await;
        assert_eq!(text(&sum), "3.5");
        assert_eq!(sum.get("structuredContent").is_some(), revision.is_modern());
        assert_eq!(sum.get("resultType").is_some(), revision.is_modern());
        assert_eq!(sum.get("_meta").is_some(), revision.is_modern());

        let order = json!({ "items": [{ "count": 2 }] });
        let same = wire.call("same", order.clone()).await;
        let has_structure = revision >= Revision::V2025_06_18;
        assert_eq!(
            same.get("structuredContent"),
            has_structure.then_some(&order)
        );
        assert_eq!(
            wire.tools().await[1].get("outputSchema").is_some(),
            has_structure
        );
    }
}

#[tokio::test]
async fn members_may_come_in_any_order_but_only_once() {
    let mut wire = Wire::open(&calculator(), LEGACY).await;
    let (name, arguments) = (r#""name":"add""#, r#""arguments": {"a":1,"b":2}"#);
    for params in [
        format!("{{{name},{arguments}}}"),
        format!("{{{arguments},{name}}}"),
    ] {
        wire.write(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
        ))
        .await;
        assert_eq!(text(&wire.read().await["result"]), "3.0");
        wire.write(format!(
            r#"{{"params":{params},"method":"tools/call","id":1,"jsonrpc":"2.0"}}"#
        ))
        .await;
        assert_eq!(text(&wire.read().await["result"]), "3.0");
    }
    for again in [r#""name":"same""#, arguments] {
        let params = format!("{{{name},{arguments},{again}}}");
        wire.write(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
        ))
        .await;
        assert_eq!(wire.read().await["error"]["code"], -32602);
    }
}

#[tokio::test]
async fn bad_arguments_name_the_field() {
    let bad =
        json!({ "name": "same", "arguments": { "items": [{ "count": 1 }, { "count": "x" }] } });
    for revision in Revision::ALL {
        let reply = Wire::open(&calculator(), revision)
            .await
            .request("tools/call", bad.clone())
            .await;
        let message = if revision >= LEGACY {
            assert_eq!(reply["result"]["isError"], true);
            text(&reply["result"])
        } else {
            reply["error"]["message"].as_str().unwrap()
        };
        assert!(message.contains("items[1].count"), "{message}");
    }
    let mut wire = Wire::open(&calculator(), MODERN).await;
    assert_eq!(wire.call("add", json!([1, 2])).await["isError"], true);
    assert!(text(&wire.call("add", Value::Null).await).contains("`a`"));
    assert_eq!(
        wire.error("tools/call", json!({ "name": "nope" })).await["code"],
        -32602
    );
    assert_eq!(wire.error("tools/call", json!({})).await["code"], -32602);
}

#[tokio::test]
async fn a_whole_number_with_a_point_is_an_integer() {
    let mut wire = Wire::open(&calculator(), MODERN).await;
    let same = wire
        .call("same", json!({ "items": [{ "count": 2.0 }] }))
        .await;
    assert_eq!(text(&same), r#"{"items":[{"count":2}]}"#);
}

#[tokio::test]
async fn only_errors_meant_for_the_model_reach_it() {
    let server = server()
        .tool("told", "", async || -> Result<()> {
            Err(ToolError::new("no such city"))?
        })
        .tool("plain", "", async || {
            Err::<(), ToolError>("try later".into())
        })
        .tool("io", "", async || -> Result<()> {
            Err(std::io::Error::other("/secret"))?
        })
        .tool("boom", "", async || -> () { panic!("/secret") });
    let mut wire = Wire::open(&server, MODERN).await;
    for (name, message) in [("told", "no such city"), ("plain", "try later")] {
        let result = wire.call(name, json!({})).await;
        assert_eq!((text(&result), &result["isError"]), (message, &json!(true)));
    }
    for name in ["io", "boom"] {
        let error = wire.error("tools/call", json!({ "name": name })).await;
        assert_eq!(
            error,
            json!({ "code": -32603, "message": "Internal error" })
        );
    }
}

#[tokio::test]
async fn closures_capture_state_and_groups_take_a_prefix() {
    let count = Arc::new(AtomicU32::new(0));
    let group = Group::new().tool("next", "Counts", async move || {
        count.fetch_add(1, Ordering::Relaxed)
    });
    let mut wire = Wire::open(&server().mount(group.prefix("n_")), MODERN).await;
    wire.call("n_next", json!({})).await;
    assert_eq!(wire.call("n_next", json!({})).await["structuredContent"], 1);
}

#[tokio::test]
async fn content_that_a_revision_lacks_is_replaced() {
    let blocks = async || {
        vec![
            Content::audio([1], "audio/wav"),
            Content::link("file:///a", "a"),
        ]
    };
    let server = server().tool("blocks", "", blocks);
    let kinds = async |revision| {
        let result = Wire::open(&server, revision)
            .await
            .call("blocks", json!({}))
            .await;
        json!([result["content"][0]["type"], result["content"][1]["type"]])
    };
    assert_eq!(
        kinds(Revision::V2024_11_05).await,
        json!(["resource", "text"])
    );
    assert_eq!(kinds(MODERN).await, json!(["audio", "resource_link"]));
}

#[tokio::test]
async fn progress_only_grows_and_logs_obey_the_level() {
    let work = async |context: Context| -> Result<()> {
        for done in [1.0, 1.0, 0.5, f64::NAN, 2.0] {
            context.progress(done, 2.0).await?;
        }
        context.log(LogLevel::Info, "calm").await?;
        context.log(LogLevel::Error, "grave").await
    };
    let server = server().tool("work", "", work);
    let said = |wire: &mut Wire| -> Value {
        let params = wire.heard.drain(..).map(|mut it| it["params"].take());
        params
            .map(|it| it.get("progress").unwrap_or(&it["data"]).clone())
            .collect()
    };

    let mut wire = Wire::open(&server, MODERN).await;
    wire.call("work", json!({})).await;
    assert_eq!(said(&mut wire), json!([]));
    let meta = json!({ "progressToken": "t", "io.modelcontextprotocol/logLevel": "warning" });
    wire.result("tools/call", json!({ "name": "work", "_meta": meta }))
        .await;
    assert_eq!(said(&mut wire), json!([1.0, 2.0, "grave"]));

    let mut wire = Wire::open(&server, LEGACY).await;
    wire.call("work", json!({})).await;
    assert_eq!(said(&mut wire), json!(["calm", "grave"]));
    wire.result("logging/setLevel", json!({ "level": "error" }))
        .await;
    wire.call("work", json!({})).await;
    assert_eq!(said(&mut wire), json!(["grave"]));
    assert_eq!(
        wire.error("logging/setLevel", json!({ "level": "loud" }))
            .await["code"],
        -32602
    );
}

#[test]
#[should_panic = "tool `add` is added twice"]
fn a_name_is_added_once() {
    _ = calculator().tool("add", "", async || "");
}

#[test]
fn unsound_definitions_are_refused_with_their_cause() {
    let live = server().live();
    let fault = |def: ToolDef| live.add(def).unwrap_err().to_string();
    assert!(fault(ToolDef::new("two words", "", async || "")).contains("A-Za-z0-9"));
    assert!(fault(ToolDef::new("bare", "", async |text: String| text)).contains("not a struct"));
}

#[tokio::test]
async fn the_error_of_a_result_may_be_text_data_or_boxed() {
    type Boxed = Box<dyn std::error::Error + Send + Sync>;

    let server = server()
        .tool("text", "", async || Ok::<_, String>("fine".to_owned()))
        .tool("nothing", "", async || Ok::<_, &str>(()))
        .tool("data", "", async || Ok::<_, String>(Item { count: 2 }))
        .tool("block", "", async || Ok::<_, String>(Content::text("fine")))
        .tool("no-data", "", async || {
            Err::<Item, _>("sold out".to_owned())
        })
        .tool("no-block", "", async || Err::<Content, _>("sold out"))
        .tool("fault", "", async || Err::<u8, _>(Item { count: 0 }))
        .tool("boxed", "", async || {
            Err::<u8, Boxed>(ToolError::new("sold out").into())
        })
        .tool("local", "", async || {
            Err::<u8, Box<dyn std::error::Error>>("/secret".into())
        })
        .tool("map", "", async || json!({ "Err": 1 }))
        .prompt("prompt", "", async || Ok::<_, String>("fine"));
    let mut wire = Wire::open(&server, MODERN).await;
    for (name, content, structured, failed) in [
        ("text", json!("fine"), Value::Null, false),
        ("nothing", Value::Null, Value::Null, false),
        (
            "data",
            json!(r#"{"count":2}"#),
            json!({ "count": 2 }),
            false,
        ),
        ("block", json!("fine"), Value::Null, false),
        ("no-data", json!("sold out"), Value::Null, true),
        ("no-block", json!("sold out"), Value::Null, true),
        ("fault", json!(r#"{"count":0}"#), Value::Null, true),
        ("boxed", json!("sold out"), Value::Null, true),
        ("map", json!(r#"{"Err":1}"#), json!({ "Err": 1 }), false),
    ] {
        let result = wire.call(name, json!({})).await;
        assert_eq!(result["content"][0]["text"], content, "{name}");
        assert_eq!(result["structuredContent"], structured, "{name}");
        assert_eq!(result["isError"] == true, failed, "{name}");
    }
    let hidden = wire.error("tools/call", json!({ "name": "local" })).await;
    assert_eq!(hidden["message"], "Internal error");
    let tools = wire.tools().await;
    let kinds = [0, 1, 2].map(|at| &tools[at]["outputSchema"]["required"]);
    assert_eq!(json!(kinds), json!([null, null, ["count"]]));
    assert!(tools[0].get("outputSchema").is_none());
}

#[tokio::test]
async fn a_meta_that_differs_only_at_its_end_is_read_anew() {
    let show = async |context: Context| json!(context.meta());
    let mut wire = Wire::open(&server().tool("show", "", show), LEGACY).await;
    for meta in [
        r#"{"a":1,"progressToken":1}"#,
        r#"{"a":1,"progressToken":"two"}"#,
        r#"{"a":1,"progressToken":3,"b":2}"#,
        r#"{"a":{"progressToken":1}}"#,
        r#"{"a":{"progressToken":2}}"#,
        r#"{"a\"progressToken":1}"#,
        r#"{"a\"progressToken":2}"#,
        r#"{"a\"progressToken":2}"#,
    ] {
        let params = format!(r#"{{"name":"show","_meta":{meta}}}"#);
        wire.write(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
        ))
        .await;
        let sent: Value = serde_json::from_str(meta).unwrap();
        assert_eq!(wire.read().await["result"]["structuredContent"], sent);
    }
}
