pub(crate) mod spec;

use serde_json::{Value, json};
use tieline_mcp::types::headers::{self, MirroredParam};
use tieline_mcp::types::*;

fn adapted<T: Adapt + serde::Serialize>(mut value: T, revision: Revision) -> Value {
    value.adapt(revision);
    json!(value)
}

fn mirrored(properties: Value) -> Result<Vec<MirroredParam>, String> {
    MirroredParam::find_all(json!({ "properties": properties }).as_object().unwrap())
}

#[test]
fn unknown_kinds_and_members_are_kept() {
    let result = json!({
        "content": [{ "type": "video", "frames": 3 }, { "text": "hi", "type": "text", "lang": "en" }],
        "structuredContent": null,
        "cost": 2,
    });
    let decoded: Outcome<CallToolResult> = serde_json::from_value(result.clone()).unwrap();
    assert_eq!(json!(decoded), result);
}

#[test]
fn an_unknown_result_type_is_refused() {
    let error = serde_json::from_str::<Outcome<CallToolResult>>(r#"{"resultType":"later"}"#);
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("unknown resultType `later`")
    );
}

#[test]
fn raw_json_keeps_digits_and_loses_line_breaks() {
    let raw: RawJson = serde_json::from_str("{\r\n\"n\": 12345678901234567890123\n}").unwrap();
    assert_eq!(raw.as_str(), r#"{"n": 12345678901234567890123}"#);
}

#[test]
fn a_form_keeps_the_order_of_its_fields() {
    let text = r#"{"type":"object","properties":{"z":{"type":"string"},"a":{"type":"boolean"}}}"#;
    let form: FormSchema = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&form).unwrap(), text);
}

#[test]
fn newer_content_is_translated_for_older_peers() {
    let blocks = [
        Content::audio(b"abc", "audio/wav"),
        Content::link("file:///a", "a"),
    ];
    assert_eq!(
        adapted(CallToolResult::new(blocks), Revision::V2024_11_05),
        json!({ "content": [
            { "type": "resource", "resource": { "uri": "audio:inline", "blob": "YWJj", "mimeType": "audio/wav" } },
            { "type": "text", "text": "[a](file:///a)" },
        ] })
    );
}

#[test]
fn a_structured_result_that_a_revision_cannot_carry_becomes_text() {
    let result = || CallToolResult::new([]).structured_content(json!([1]));
    assert_eq!(
        adapted(result(), Revision::V2025_11_25),
        json!({ "content": [{ "type": "text", "text": "[1]" }] })
    );
    assert_eq!(
        adapted(result(), Revision::V2026_07_28),
        json!({ "content": [], "structuredContent": [1], "resultType": "complete" })
    );
}

#[test]
fn header_values_survive_encoding() {
    for text in [
        "plain text",
        "",
        " edge",
        "tab\there",
        "zürich",
        "=?base64?YQ==?=",
    ] {
        let encoded = headers::encode(text);
        assert_eq!(headers::decode(encoded.as_bytes()).as_deref(), Some(text));
        assert_eq!(encoded == text, ["plain text", ""].contains(&text));
    }
    assert_eq!(headers::decode(b"=?base64?!!?="), None);
}

#[test]
fn mirrored_arguments_are_found_and_compared() {
    let nested =
        json!({ "at": { "properties": { "n": { "type": "integer", "x-mcp-header": "N" } } } });
    let [param] = &mirrored(nested).unwrap()[..] else {
        panic!("one is mirrored")
    };
    assert_eq!(param.header, "mcp-param-n");
    let arguments = json!({ "at": { "n": 42 } });
    assert_eq!(param.text(&arguments).as_deref(), Some("42"));
    assert!(param.agrees(Some("42.0"), &arguments));
    assert!(!param.agrees(Some("43"), &arguments) && !param.agrees(None, &arguments));
    assert!(param.agrees(None, &json!({})) && !param.agrees(Some("42"), &json!({})));
}

#[test]
fn bad_header_annotations_are_named() {
    let text = |name: &str| json!({ "type": "string", "x-mcp-header": name });
    for (properties, rule) in [
        (json!({ "a": text("a b") }), "not a valid header name"),
        (json!({ "a": text("X"), "b": text("x") }), "used twice"),
        (
            json!({ "a": { "type": "number", "x-mcp-header": "X" } }),
            "not a string",
        ),
        (
            json!({ "a": { "type": "array", "items": text("X") } }),
            "`properties` alone",
        ),
    ] {
        assert!(mirrored(properties).unwrap_err().contains(rule), "{rule}");
    }
}
