//! Schemas that real hosts accept, and that say what is enforced.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_mcp::ToolDef;

use super::wire::{LEGACY, MODERN, Wire, server, text};

async fn tool_of<T>() -> (Wire, Value)
where
    T: for<'a> Deserialize<'a> + Serialize + JsonSchema + Send + 'static,
{
    let mut wire = Wire::open(&server().tool("t", "", async |value: T| value), MODERN).await;
    let tool = wire.tools().await[0].take();
    (wire, tool)
}

#[tokio::test]
async fn an_optional_field_has_one_type_and_still_takes_null() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Find {
        tag: Option<String>,
    }

    let (mut wire, tool) = tool_of::<Find>().await;
    assert_eq!(
        tool["inputSchema"],
        json!({ "type": "object", "properties": { "tag": { "type": "string" } } })
    );
    let result = wire.call("t", json!({ "tag": null })).await;
    assert!(jsonschema::is_valid(
        &tool["outputSchema"],
        &result["structuredContent"]
    ));
    assert_eq!(text(&result), r#"{"tag":null}"#);
}

#[tokio::test]
async fn there_is_no_true_no_reference_no_dialect_and_no_bare_array() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Point {
        x: u8,
    }

    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Shapes {
        at: Point,
        extra: Value,
        ids: Vec<Value>,
        pair: (bool, String),
    }

    let (_, tool) = tool_of::<Shapes>().await;
    for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
        assert!(!schema.to_string().contains('$'), "{schema}");
        let fields = &schema["properties"];
        assert_eq!(fields["at"]["properties"]["x"]["type"], "integer");
        assert_eq!(
            (&fields["extra"], &fields["ids"]["items"]),
            (&json!({}), &json!({}))
        );
        assert!(fields["pair"]["items"].is_object());
    }
}

#[tokio::test]
async fn a_recursive_type_keeps_references_that_resolve() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }

    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Forest {
        first: Option<Tree>,
    }

    let (mut wire, tool) = tool_of::<Forest>().await;
    let forest = json!({ "first": { "children": [{ "children": [] }] } });
    assert!(jsonschema::is_valid(&tool["inputSchema"], &forest));
    assert!(!jsonschema::is_valid(
        &tool["inputSchema"],
        &json!({ "first": { "children": [1] } })
    ));
    assert_eq!(
        wire.call("t", forest.clone()).await["structuredContent"],
        forest
    );
}

#[tokio::test]
async fn documented_variants_are_a_plain_enum() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    enum Unit {
        /// Metres.
        M,
        Ft,
    }

    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Measure {
        unit: Option<Unit>,
    }

    let unit = tool_of::<Measure>().await.1["inputSchema"]["properties"]["unit"].take();
    assert_eq!(
        (&unit["type"], unit["enum"].as_array().unwrap().len()),
        (&json!("string"), 2)
    );
    assert!(
        unit["description"]
            .as_str()
            .unwrap()
            .contains("`M`: Metres.")
    );
}

#[tokio::test]
async fn advertised_constraints_are_enforced() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Page {
        #[schemars(range(min = 1, max = 50))]
        size: u32,
        #[schemars(regex(pattern = "^[a-z]+$"))]
        tag: Option<String>,
    }

    let (mut wire, _) = tool_of::<Page>().await;
    for (arguments, field) in [
        (json!({ "size": 51 }), "size"),
        (json!({ "size": 1, "tag": "A" }), "tag"),
    ] {
        let result = wire.call("t", arguments).await;
        assert!(
            result["isError"] == true && text(&result).contains(field),
            "{result}"
        );
    }
    assert_eq!(
        wire.call("t", json!({ "size": 50, "tag": null }))
            .await
            .get("isError"),
        None
    );
}

#[tokio::test]
async fn a_written_schema_is_advertised_as_it_is_and_enforced() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    let def = ToolDef::new("t", "", async |arguments: Value| arguments.to_string())
        .input_schema(schema.clone());
    let mut wire = Wire::open(&server().mount(def), LEGACY).await;
    assert_eq!(wire.tools().await[0]["inputSchema"], schema);
    assert_eq!(wire.call("t", json!({})).await["isError"], true);
    assert_eq!(text(&wire.call("t", json!({ "n": 1 })).await), r#"{"n":1}"#);
}

#[tokio::test]
async fn a_result_of_a_recursive_type_has_that_types_schema() {
    #[derive(Serialize, JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }

    let grow = async || Ok::<_, String>(Tree { children: vec![] });
    let tools = Wire::open(&server().tool("t", "", grow), LEGACY)
        .await
        .tools()
        .await;
    let fits = |tree| jsonschema::is_valid(&tools[0]["outputSchema"], &tree);
    assert!(fits(json!({ "children": [{ "children": [] }] })));
    assert!(!fits(json!({ "children": [{ "children": [1] }] })));
}

#[tokio::test]
async fn a_fault_deep_inside_alternatives_is_found_at_once() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(tag = "op")]
    enum Term {
        Not {
            of: Box<Term>,
        },
        Negate {
            of: Box<Term>,
        },
        Digit {
            #[schemars(range(max = 9))]
            value: u8,
        },
    }

    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Formula {
        term: Term,
    }

    let (mut wire, _) = tool_of::<Formula>().await;
    let digit = json!({ "op": "Digit", "value": 10 });
    let term = (0..60).fold(digit, |of, _| json!({ "op": "Not", "of": of }));
    let result = wire.call("t", json!({ "term": term })).await;
    assert!(
        text(&result).ends_with("term: value has none of the allowed forms"),
        "{result}"
    );
}
