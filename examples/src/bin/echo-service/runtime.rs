//! The runtime that suits the cores at hand.

use tieline_jsonrpc::Result;
use tokio::runtime::Builder;

pub(crate) fn run(main: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    // On one core, worker threads would only add hand-offs.
    let mut builder = match std::thread::available_parallelism()?.get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    runtime.block_on(runtime.spawn(main))?
}
