//! What the rival programs share.

use std::error::Error;
use std::thread::available_parallelism;

use tokio::runtime::Builder;

pub type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// Runs `main` on the runtime that suits the cores at hand: on one core, worker
/// threads would only add hand-offs.
pub fn run(main: impl Future<Output = Outcome> + Send + 'static) -> Outcome {
    let mut builder = match available_parallelism()?.get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    runtime.block_on(runtime.spawn(main))?
}

/// The address to listen on, which is the first argument.
pub fn address() -> Outcome<String> {
    Ok(std::env::args().nth(1).ok_or("expected an address")?)
}

/// Serves `router` at [`address`], without Nagle's delay.
#[cfg(feature = "axum")]
pub async fn serve(router: axum::Router) -> Outcome {
    use axum::serve::ListenerExt;

    let listener = tokio::net::TcpListener::bind(address()?).await?;
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).expect("a TCP socket"));
    Ok(axum::serve(listener, router).await?)
}

/// How many calls a client of `bench-peers`' kind has in flight.
pub const WINDOW: usize = 32;

/// How many calls the driver asks for next.
pub fn next_batch() -> Outcome<Option<u64>> {
    let line = std::io::stdin().lines().next().transpose()?;
    Ok(line.map(|line| line.parse()).transpose()?)
}
