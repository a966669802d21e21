//! `bench-peers a2a-client BINDING ADDR` on a2a-client-lf and a2a-grpc.

use a2a::{Message, Part, Role, SendMessageRequest, SendMessageResponse};
use a2a_client::jsonrpc::JsonRpcTransport;
use a2a_client::rest::RestTransport;
use a2a_client::{A2AClient, Transport};
use a2a_grpc::GrpcTransport;
use futures::{StreamExt, TryStreamExt, stream};
use rival_support::{Outcome, WINDOW, next_batch, run};

fn main() -> Outcome {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [binding, address] = <[_; 2]>::try_from(words).or(Err("expected BINDING ADDR"))?;
    run(async move {
        let (http, url) = (reqwest::Client::new(), format!("http://{address}"));
        match &*binding {
            "JSONRPC" => messages(JsonRpcTransport::new(http, url)).await,
            "HTTP+JSON" => messages(RestTransport::new(http, url)).await,
            _ => messages(GrpcTransport::connect(url).await?).await,
        }
    })
}

async fn messages(transport: impl Transport) -> Outcome {
    let client = A2AClient::new(transport);
    while let Some(calls) = next_batch()? {
        stream::iter(0..calls)
            .map(|number| echo(&client, format!("hello {number}")))
            .buffer_unordered(WINDOW)
            .try_collect::<()>()
            .await?;
        println!("done");
    }
    Ok(())
}

async fn echo(client: &A2AClient<impl Transport>, text: String) -> Outcome {
    let request = SendMessageRequest {
        message: Message::new(Role::User, vec![Part::text(&text)]),
        configuration: None,
        metadata: None,
        tenant: None,
    };
    let SendMessageResponse::Task(task) = client.send_message(&request).await? else {
        return Err("expected a task".into());
    };
    let artifacts = task.artifacts.unwrap_or_default();
    assert_eq!(artifacts[0].parts[0].as_text(), Some(&*text));
    Ok(())
}
