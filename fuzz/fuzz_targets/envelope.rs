//! A body gets a parse error only if serde_json refuses it too, and every reply is JSON.
#![no_main]

use serde::de::IgnoredAny;
use serde_json::Value;
use tieline_fuzz::{assert_lines, run};
use tieline_jsonrpc::{Endpoint, Extensions, FrameKind, Router, code};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let router = Router::new()
        .method("echo", async |params: Value| params)
        .method("count", async |rows: Vec<(u8, String)>| rows.len());
    let is_json = str::from_utf8(body).is_ok_and(|text| {
        // Only decoding finds a lone surrogate, and only skipping gets past 127 levels.
        serde_json::from_str::<IgnoredAny>(text).is_ok()
            && serde_json::from_str::<Value>(text).is_ok()
    });
    run(async {
        let exchange = Endpoint::new().exchange(&router, body, Extensions::new());
        if let Some(reply) = exchange.unwrap().next().await {
            assert_lines(reply.as_bytes());
            assert!(!is_json || reply.kind() != FrameKind::Error(code::PARSE_ERROR));
        }
    });
});
