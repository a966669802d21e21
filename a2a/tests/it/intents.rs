//! Intents are chosen by version, and checked before a task exists.

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tieline_a2a::intents::{self, Intents, URI};
use tieline_a2a::types::ListTasksRequest;
use tieline_a2a::{Client, Error, Part, Server, Task};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Repeat {
    text: String,
    #[schemars(range(max = 3))]
    times: u8,
}

fn agent() -> Intents {
    let repeat = |mark: &'static str| {
        async move |input: Repeat, _: Task| Ok(input.text.repeat(input.times.into()) + mark)
    };
    let order = async |dish: String, task: Task| {
        let (size, drink) = (task.ask("size?").await?, task.ask("drink?").await?);
        Ok([size.text(), dish, drink.text()])
    };
    Intents::new()
        .intent("repeat", "1.10.0", "Repeats", repeat("!"))
        .intent("repeat", "2.0.0-beta", "Repeats", repeat("?"))
        .intent("repeat", "1.2.0", "Repeats", repeat("."))
        .intent("order", "1.0.0", "Takes an order", order)
        .intent("fail", "1.0.0", "Fails", async |(): (), _: Task| {
            Err::<(), _>(Error::new(1, "no ink"))
        })
}

#[tokio::test]
async fn the_highest_version_in_range_runs() {
    let server = start(Server::new(card(), agent())).await;
    for client in on_all(Client::builder(), &server).await {
        for (range, output) in [
            ("^1", "aa!"),
            ("*", "aa!"),
            ("~1.2", "aa."),
            (">=2.0.0-alpha", "aa?"),
        ] {
            let input = json!({ "text": "a", "times": 2.0 });
            assert_eq!(
                client
                    .intent::<String>("repeat", range, input)
                    .await
                    .unwrap(),
                output
            );
        }
        assert!(
            client
                .intent::<()>("fail", "1", ())
                .await
                .unwrap_err()
                .message()
                .contains("no ink")
        );
    }
}

#[tokio::test]
async fn the_card_is_the_registry_and_a_media_type_names_a_version() {
    let (_server, client) = serve(agent().otherwise(script)).await;
    let offers = intents::offers(client.card());
    let offer = offers
        .iter()
        .find(|offer| offer.version == "1.2.0")
        .unwrap();
    assert_eq!(offers.len(), 5);
    assert_eq!(
        intents::schema(client.card(), &offer.input_media_type).unwrap()["properties"]["times"]["maximum"],
        3
    );

    let input = Part::data(json!({ "text": "a", "times": 1 })).media_type(&offer.input_media_type);
    let task = task_of(&client, input).await;
    assert_eq!(
        task.artifacts[0].parts,
        [Part::data("a.").media_type(&offer.output_media_type)]
    );
    assert_eq!(
        task.metadata.unwrap()[URI],
        json!({ "intent": "repeat", "version": "1.2.0" })
    );
    let asked = task_of(&client, "ask").await;
    assert_eq!(
        task_of(&client, asked.answer("plain")).await.text(),
        "plain"
    );
}

#[tokio::test]
async fn a_mismatch_lists_what_is_on_offer_and_leaves_no_task() {
    let server = start(Server::new(card(), agent())).await;
    for client in on_bindings(Client::builder(), &server).await {
        let cases = [
            (
                "repeat",
                "^3",
                json!({}),
                "on offer: repeat@1.2.0, repeat@1.10.0, repeat@2.0.0-beta",
            ),
            ("repeat", "newest", json!({}), "not a range"),
            (
                "shout",
                "^1",
                json!({}),
                "on offer: fail@1.0.0, order@1.0.0, repeat@1.2.0",
            ),
            (
                "repeat",
                "^1",
                json!({ "text": "a", "times": 4 }),
                "`message.parts[0].data.times` does not fit repeat@1.10.0",
            ),
            (
                "repeat",
                "^1",
                json!({ "times": 1 }),
                "\"text\" is a required property",
            ),
        ];
        for (intent, range, input, why) in cases {
            let error = client
                .intent::<String>(intent, range, input)
                .await
                .unwrap_err();
            assert!(
                error.code() == -32602 && error.message().contains(why),
                "{error}"
            );
        }
        let error = client
            .intent::<()>("order", "^2", "soup")
            .await
            .unwrap_err();
        assert!(
            error
                .data()
                .unwrap()
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["metadata"]["offered"] == "order@1.0.0")
        );
        assert!(
            client
                .send("hello")
                .await
                .unwrap_err()
                .message()
                .contains("must name an intent")
        );
        assert_eq!(
            client
                .list_tasks(ListTasksRequest::new())
                .await
                .unwrap()
                .total_size,
            0
        );
    }
}

#[tokio::test]
async fn an_intent_that_asks_survives_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let server =
        || sqlite(&dir, SHORT_LEASE).map(|store| Server::new(card(), agent()).store(store));
    let first = Mortal::start(server()).await;
    let client = Client::connect(&first.url).await.unwrap();
    let task = task_of(&client, intents::request("order", "^1", "soup").unwrap()).await;
    assert_eq!(
        task_of(&client, task.answer("large")).await.text(),
        "drink?"
    );
    first.kill();

    let second = start(server().await).await;
    let done = task_of(&connect(&second).await, task.answer("tea")).await;
    assert_eq!(
        done.artifacts[0].parts[0].as_data(),
        Some(&json!(["large", "soup", "tea"]))
    );
}
