//! The types lose nothing in JSON, in protobuf or as MCP content.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tieline_a2a::types::*;
use tieline_mcp::types::Content;

#[test]
fn all_that_proto_json_allows_is_read_and_the_plain_form_is_written() {
    let request: SendMessageRequest = serde_json::from_value(json!({
        "message": {
            "message_id": "1",
            "role": 1,
            "taskId": "",
            "extensions": null,
            "parts": [{ "raw": "-_8", "text": null, "media_type": "a/b" }, { "data": null }, { "hologram": 3 }],
            "mood": "calm",
        },
        "configuration": { "history_length": "0", "returnImmediately": false },
    }))
    .unwrap();
    let parts = json!([{ "raw": "+/8=", "mediaType": "a/b" }, { "data": null }, { "hologram": 3 }]);
    let message = json!({ "messageId": "1", "role": "ROLE_USER", "parts": parts, "mood": "calm" });
    assert_eq!(
        json!(request),
        json!({ "message": message, "configuration": { "historyLength": 0 } })
    );

    for event in [
        json!({ "heartbeat": {} }),
        json!({ "task": { "id": "1", "status": { "state": "TASK_STATE_PAUSED" } } }),
    ] {
        assert_eq!(
            json!(serde_json::from_value::<StreamResponse>(event.clone()).unwrap()),
            event
        );
    }
    for (given, written) in [
        ("2027-01-04T12:00:00+02:00", "2027-01-04T10:00:00.000Z"),
        ("1969-12-31T23:59:59.123456Z", "1969-12-31T23:59:59.123456Z"),
    ] {
        assert_eq!(given.parse::<Timestamp>().unwrap().to_string(), written);
    }
}

#[test]
fn parts_convert_to_mcp_content_and_back() {
    let parts = [
        (Part::text("hi"), "text"),
        (
            Part::text("fn main() {}")
                .filename("a b.rs")
                .media_type("text/x-rust"),
            "resource",
        ),
        (Part::raw([1, 2], "image/png"), "image"),
        (Part::raw([1, 2], "audio/wav"), "audio"),
        (
            Part::raw([1, 2], "application/pdf").filename("a.pdf"),
            "resource",
        ),
        (
            Part::url("https://example.com/a").filename("a"),
            "resource_link",
        ),
    ];
    for (part, kind) in parts {
        let part = part.metadata(Object::from_iter([("k".to_owned(), json!(1))]));
        let block = Content::from(part.clone());
        assert_eq!(json!(block)["type"], kind);
        assert_eq!(Part::from(block), part);
    }
    assert_eq!(
        json!(Content::from(Part::data(json!({ "a": 1 }))))["text"],
        r#"{"a":1}"#
    );
    let strange = json!({ "type": "hologram", "depth": 3 });
    assert_eq!(
        Part::from(serde_json::from_value::<Content>(strange.clone()).unwrap()),
        Part::data(strange)
    );
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        Just(json!(0.5)),
        ".*".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let members = prop::collection::btree_map(".*", inner.clone(), 0..3);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            members.prop_map(Value::from_iter)
        ]
    })
}

fn task() -> impl Strategy<Value = Task> {
    let part = prop_oneof![
        ".*".prop_map(Part::text),
        ".*".prop_map(Part::url),
        (any::<Vec<u8>>(), ".+").prop_map(|(bytes, media_type)| Part::raw(bytes, media_type)),
        value().prop_map(Part::data),
    ];
    let parts = (
        ".*",
        prop::collection::vec(part, 0..4),
        value(),
        0..9u8,
        -1i64 << 40..1 << 42,
    );
    parts.prop_map(|(id, parts, data, state, millis)| {
        let message = Message::new(&id, Role::Agent, parts.clone()).extension("urn:a", data);
        let status =
            TaskStatus::new(&*state.to_string()).timestamp(Timestamp::from_unix_millis(millis));
        Task::new(&id, status)
            .artifacts([Artifact::new(&id, parts)])
            .history([message])
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_task_survives_json_and_protobuf(task in task()) {
        prop_assert_eq!(&serde_json::from_str::<Task>(&serde_json::to_string(&task)?)?, &task);
        prop_assert_eq!(&Task::from_protobuf(&task.to_protobuf())?, &task);
    }

    #[test]
    fn damaged_protobuf_is_an_error_or_a_task_that_encodes(task in task(), place: prop::sample::Index, byte: u8) {
        let mut bytes = task.to_protobuf();
        *place.get_mut(&mut bytes) = byte;
        if let Ok(read) = Task::from_protobuf(&bytes) {
            prop_assert!(Task::from_protobuf(&read.to_protobuf()).is_ok());
        }
    }
}
