use std::collections::HashMap;

use serde_json::json;
use tieline_gateway::{Error, Gateway, Proxy, Result};
use tieline_mcp::client::{Change, Event};
use tieline_mcp::types::{Object, SubscriptionFilter};
use tieline_mcp::{
    Client, ClientBuilder, Context, PromptDef, Revision, Rounds, Server, ServerConfig, ToolDef,
};

use crate::agents::{ERAS, Stops, TRACE, answering, serve, soon};

fn shop(name: &'static str, stops: Stops) -> Server {
    Server::new(name, "1")
        .tool(
            "count",
            "Counts",
            async |context: Context| -> Result<String> {
                context.progress(1.0, 2.0).await?;
                context.progress_with(2.0, 2.0, "done").await?;
                Ok(context.meta().extra["traceparent"]
                    .as_str()
                    .unwrap()
                    .to_owned())
            },
        )
        .tool(
            "buy",
            "Asks twice",
            async |rounds: Rounds| -> Result<String> {
                Ok(format!(
                    "{} {}",
                    rounds.confirm("a", "Sure?").await?,
                    rounds.confirm("b", "Really?").await?
                ))
            },
        )
        .tool(
            "hang",
            "Hangs",
            async move |context: Context| -> Result<String> {
                let (reported, text) = tokio::join!(context.progress(1.0, None), stops.hang());
                reported.map(|()| text)
            },
        )
        .prompt("hello", "Greets", async move || name)
        .prompt("broken", "Fails", async || -> Result<String> {
            Err(Error::new(42, "Sold out").with_data(7))
        })
        .resource(format!("{name}://about"), "about", async move || name)
        .template(
            format!("{name}://item/{{id}}"),
            "item",
            async |path: HashMap<String, String>| path["id"].clone(),
        )
}

pub(crate) fn config(name: &str, server: Server, revision: Revision) -> ServerConfig {
    ServerConfig::custom(name, async move |client: ClientBuilder| {
        client.revision(revision).over(server.in_process()?).await
    })
}

pub(crate) async fn through(proxy: &Proxy, client: ClientBuilder, revision: Revision) -> Client {
    let server = Gateway::new().proxy(proxy.clone()).mcp_server();
    client
        .revision(revision)
        .over(server.in_process().unwrap())
        .await
        .unwrap()
}

#[tokio::test]
async fn any_revision_reaches_any_other() {
    for (behind, front) in Revision::ALL
        .into_iter()
        .flat_map(|behind| Revision::ALL.map(|front| (behind, front)))
    {
        let stops = Stops::new();
        let servers = ["a", "b"].map(|name| config(name, shop(name, stops.clone()), behind));
        let proxy = Proxy::start(
            servers
                .into_iter()
                .chain([ServerConfig::stdio("gone", "/no/such/program")]),
        )
        .await;
        let client = through(&proxy, answering(json!({ "action": "accept" })), front).await;
        assert_eq!(client.list_tools().await.unwrap().len(), 6);

        let (mut call, mut steps) = (
            client.call_tool("b__count", ()).meta("traceparent", TRACE),
            Vec::new(),
        );
        while let Some(Event::Progress(report)) = call.next().await {
            steps.push((report.progress, report.total));
        }
        assert_eq!(
            (steps, call.await.unwrap().text()),
            (vec![(1.0, Some(2.0)), (2.0, Some(2.0))], TRACE.to_owned())
        );

        let bought = client.call::<String>("a__buy", ()).await;
        match behind.min(front) >= Revision::V2025_06_18 {
            true => assert_eq!(bought.unwrap(), "true true"),
            false => assert!(bought.is_err()),
        }
        assert!(client.call_tool("a__hang", ()).next().await.is_some());
        stops.expect().await;

        assert_eq!(client.list_prompts().await.unwrap().len(), 4);
        assert_eq!(
            client.get_prompt("b__hello", ()).await.unwrap().messages[0]
                .content
                .as_text(),
            Some("b")
        );
        let error = client.get_prompt("a__broken", ()).await.unwrap_err();
        assert_eq!(
            (error.code(), error.message(), error.data()),
            (42, "Sold out", Some(&json!(7)))
        );
        for (uri, text) in [("b://about", "b"), ("a://item/9", "9")] {
            assert_eq!(
                client.read_resource(uri).await.unwrap().contents[0].as_text(),
                Some(text)
            );
        }
        let absent = client.read_resource("c://nothing").await.unwrap_err();
        assert_eq!(
            absent.code(),
            if front.is_modern() { -32602 } else { -32002 }
        );
        assert_eq!(
            client.call_tool("a__nothing", ()).await.unwrap_err().code(),
            -32602
        );
        assert!(
            !client
                .call_tool("gone__x", ())
                .await
                .unwrap_err()
                .message()
                .contains("/no/such")
        );
    }
}

#[tokio::test]
async fn changes_cross_between_the_eras() {
    for (behind, front) in [(ERAS[0], ERAS[1]), (ERAS[1], ERAS[0])] {
        let server = shop("a", Stops::new());
        let live = server.live();
        let proxy = Proxy::start([config("a", server, behind)]).await;
        let client = through(&proxy, Client::builder(), front).await;
        let filter = SubscriptionFilter::new()
            .tools_list_changed(true)
            .prompts_list_changed(true);
        let mut changes = client
            .listen(filter.resource_subscriptions(["a://about".into()]))
            .await
            .unwrap();
        let mut until = async |change| while soon(changes.next()).await.unwrap() != change {};

        live.resource_updated("a://about");
        until(Change::Resource("a://about".into())).await;
        live.add(ToolDef::new("late", "Came late", async |_: Object| "here"))
            .unwrap();
        until(Change::Tools).await;
        assert_eq!(
            client.call_tool("a__late", ()).await.unwrap().text(),
            "here"
        );
        live.add(PromptDef::new("late", "Came late", async || "here"))
            .unwrap();
        until(Change::Prompts).await;
    }
}

#[tokio::test]
async fn a_header_must_agree_with_the_argument_that_it_repeats() {
    let schema = json!({ "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } });
    let tool = ToolDef::new("t", "", async |_: Object| "ran").input_schema(schema);
    let proxy = Proxy::start([config("a", Server::new("a", "1").mount(tool), ERAS[0])]).await;
    let gateway = serve(Gateway::new().proxy(proxy)).await;
    let client = Client::connect(format!("{}/mcp", gateway.url()))
        .await
        .unwrap();
    let arguments = json!({ "region": "eu" });
    assert_eq!(
        client.call_tool("a__t", &arguments).await.unwrap().text(),
        "ran"
    );

    let params = json!({ "name": "a__t", "arguments": arguments });
    let without_header = client.request::<Object>("tools/call", params);
    assert_eq!(without_header.await.unwrap_err().code(), -32020);
}
