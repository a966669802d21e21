//! What the fuzz targets share. Any panic fails a run, even one that the engine would catch.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures::{AsyncWrite, TryStreamExt, stream};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tieline_jsonrpc::{Result, Transport, json};

/// Runs `work` on a clock that skips every wait.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build();
    runtime.unwrap().block_on(work)
}

/// What a server writes when it reads `input` in pieces of `size` bytes.
pub fn output<F>(input: &[u8], size: usize, serve: impl FnOnce(Transport) -> F) -> Vec<u8>
where
    F: Future<Output = Result<()>>,
{
    let pieces: Vec<_> = input.chunks(size).map(|piece| Ok(piece.to_vec())).collect();
    let written = Written::default();
    let transport = Transport::new(stream::iter(pieces).into_async_read(), written.clone());
    run(async { serve(transport).await.unwrap() });
    std::mem::take(&mut written.0.lock().unwrap())
}

/// Checks that each line is JSON.
pub fn assert_lines(output: &[u8]) {
    for line in str::from_utf8(output).unwrap().lines() {
        serde_json::from_str::<IgnoredAny>(line).unwrap();
    }
}

/// Decodes a `T`, and checks that what it writes can be read again.
pub fn round_trip<T: DeserializeOwned + Serialize>(text: &str) -> Option<T> {
    let value = json::decode::<T>(text).ok()?;
    let mut written = Vec::new();
    json::write(&mut written, &value).ok()?;
    json::decode::<T>(str::from_utf8(&written).unwrap()).unwrap();
    Some(value)
}

#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl AsyncWrite for Written {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.lock().unwrap().extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
