//! The encoder and the cursor agree with serde_json.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tieline_jsonrpc::json::{self, Reader};

use crate::properties::{any_json, seeded};

fn assert_same(value: &impl Serialize) {
    let mut ours = Vec::new();
    json::write(&mut ours, value).unwrap();
    let theirs = serde_json::to_string(value).unwrap();
    assert_eq!(String::from_utf8(ours).unwrap(), theirs);
}

#[test]
fn every_shape_of_serde_is_written_as_serde_json_writes_it() {
    #[derive(Serialize)]
    enum Shape {
        Unit,
        Newtype(char),
        Tuple(f64, Option<u128>),
        Struct { raw: Box<RawValue> },
    }
    let raw = RawValue::from_string("[1, 2.50]".into()).unwrap();
    let shapes = [
        Shape::Unit,
        Shape::Newtype('"'),
        Shape::Tuple(f64::NAN, Some(u128::MAX)),
        Shape::Struct { raw },
    ];
    assert_same(&(
        shapes,
        BTreeMap::from([(1, ())]),
        BTreeMap::from([(true, 0)]),
    ));
    assert!(json::write(&mut Vec::new(), &BTreeMap::from([([1], 1)])).is_err());
}

#[test]
fn long_text_is_escaped_across_its_pieces() {
    for offset in 0..8 {
        assert_same(&("x".repeat(offset) + &"é\"\n\\𝄞\u{1}".repeat(10_000)));
    }
}

fn walk(reader: &mut Reader<'_>) -> Result<(), json::DecodeError> {
    match reader.peek() {
        Some(b'{') => reader.object(|_, reader| walk(reader)),
        Some(b'[') => reader.array(walk),
        _ => reader.raw().map(drop),
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn values_are_written_as_serde_json_writes_them(value in any_json()) {
        assert_same(&value);
    }

    #[test]
    fn the_cursor_accepts_what_serde_json_accepts(
        value in any_json(),
        at in any::<prop::sample::Index>(),
        damage in "[\"\\\\,:{}\\[\\] 0e.-]{0,2}",
    ) {
        let mut text = format!("{value:#}");
        text.insert_str(text.floor_char_boundary(at.index(text.len())), &damage);
        let mut reader = Reader::new(&text);
        let is_accepted = walk(&mut reader).and_then(|()| reader.end()).is_ok();
        prop_assert_eq!(is_accepted, serde_json::from_str::<&RawValue>(&text).is_ok());
        prop_assert_eq!(json::decode::<Value>(&text).ok(), serde_json::from_str(&text).ok());
    }
}

#[test]
fn a_byte_that_needs_an_escape_is_found_at_every_place_in_a_short_text() {
    for length in 0..70 {
        for place in 0..=length {
            for special in ["", "\"", "\\", "\u{1f}", "é"] {
                let mut text: String = ('0'..='Z').cycle().take(length).collect();
                text.insert_str(place, special);
                let mut out = b"[".to_vec();
                tieline_jsonrpc::json::write_str(&mut out, &text);
                assert_eq!(out[1..], serde_json::to_vec(&text).unwrap());
            }
        }
    }
}
