//! The MCP client.

use futures::{StreamExt, TryStreamExt, stream};
use tieline_mcp::{Client, Error, Result};

use crate::tools::Echo;

pub(crate) async fn call_many(client: &Client, calls: u64, window: usize) -> Result<()> {
    stream::iter(0..calls)
        .map(|number| echo(client, format!("hello {number}")))
        .buffer_unordered(window)
        .try_collect()
        .await
}

async fn echo(client: &Client, text: String) -> Result<()> {
    let sent = Echo { text };
    let echoed: String = client.call("echo", &sent).await?;
    if echoed != sent.text {
        let wrong = format!("{:?} came back as {echoed:?}", sent.text);
        return Err(Error::protocol(wrong));
    }
    Ok(())
}
