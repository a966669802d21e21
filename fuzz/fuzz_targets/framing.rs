//! However a stream is cut up, each framing gives the same messages.
#![no_main]

use serde_json::Value;
use tieline_fuzz::{assert_lines, output};
use tieline_jsonrpc::{Endpoint, Framing, Limits, Router};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let serve = |framing, limit, size| {
        let endpoint = Endpoint::new().limits(Limits::default().message_bytes(limit));
        let router = Router::new().method("echo", async |params: Value| params);
        output(input, size, async |transport| {
            endpoint.serve(transport.framing(framing), router).await
        })
    };
    let size = input.len() % 23 + 1;
    for framing in [Framing::Lines, Framing::ContentLength] {
        let whole = serve(framing, 1 << 20, usize::MAX);
        assert_eq!(serve(framing, 1 << 20, size), whole);
    }
    serve(Framing::ContentLength, 80, size);
    assert_lines(&serve(Framing::Lines, 80, size));
});
