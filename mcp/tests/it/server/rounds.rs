use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tieline_mcp::types::CreateMessageParams;
use tieline_mcp::{Result, Revision, Rounds, Server};

use super::wire::{LEGACY, MODERN, Wire, accept, server, text};

#[derive(Deserialize, JsonSchema)]
struct Guest {
    name: String,
    #[schemars(range(min = 18))]
    age: u8,
}

/// `book` asks twice. The counters are its runs and its steps.
pub(super) fn hotel() -> (Server, Arc<[AtomicU32; 2]>) {
    let counts = Arc::<[AtomicU32; 2]>::default();
    let seen = counts.clone();
    let book = async move |rounds: Rounds| -> Result<String> {
        counts[0].fetch_add(1, SeqCst);
        let reserve = async {
            tokio::task::yield_now().await;
            Ok(format!("secret-room-{}", counts[1].fetch_add(1, SeqCst)))
        };
        let (guest, room) =
            tokio::try_join!(rounds.form("guest", "Who?"), rounds.once("room", reserve))?;
        let Some(Guest { name, age }) = guest.accepted() else {
            return Ok("nobody".to_owned());
        };
        Ok(format!(
            "{name} {age} {room} {}",
            rounds.confirm("pay", "Pay?").await?
        ))
    };
    (
        server()
            .tool("book", "", book.clone())
            .tool("rebook", "", book),
        seen,
    )
}

pub(super) fn ada() -> Value {
    accept(json!({ "name": "Ada", "age": 36 }))
}

/// Calls a tool, and answers each question with `answer` as the revision has it.
pub(super) async fn converse(
    wire: &mut Wire,
    name: &str,
    answer: impl Fn(&Value) -> Value,
) -> Value {
    let mut params = json!({ "name": name });
    wire.send("tools/call", params.clone()).await;
    loop {
        let message = wire.next().await;
        if message.get("method").is_some() {
            wire.write(
                json!({ "jsonrpc": "2.0", "id": message["id"], "result": answer(&message) }),
            )
            .await;
        } else if let Some(questions) = message["result"]["inputRequests"].as_object() {
            params["inputResponses"] = questions
                .iter()
                .map(|(key, it)| (key, answer(it)))
                .collect();
            params["requestState"] = message["result"]["requestState"].clone();
            wire.send("tools/call", params.clone()).await;
        } else {
            return message;
        }
    }
}

#[tokio::test]
async fn a_handler_behaves_the_same_in_both_eras() {
    for revision in [Revision::V2025_06_18, LEGACY, MODERN] {
        let (server, counts) = hotel();
        let reply = converse(&mut Wire::open(&server, revision).await, "book", |_| ada()).await;
        assert_eq!(text(&reply["result"]), "Ada 36 secret-room-0 true");
        assert_eq!((counts[0].load(SeqCst), counts[1].load(SeqCst)), (3, 1));
    }
}

#[tokio::test]
async fn a_form_keeps_its_order_and_its_answer_is_checked() {
    for revision in [LEGACY, MODERN] {
        let mut wire = Wire::open(&hotel().0, revision).await;
        wire.send("tools/call", json!({ "name": "book" })).await;
        let question = wire.read_line().await.unwrap();
        assert!(question.find(r#""name":{"#).unwrap() < question.find(r#""age":{"#).unwrap());

        let reply = converse(&mut wire, "book", |_| {
            accept(json!({ "name": "Tim", "age": 9 }))
        })
        .await;
        assert!(reply["result"]["isError"] == true && text(&reply["result"]).contains("age"));
        let reply = converse(&mut wire, "book", |_| json!({ "action": "decline" })).await;
        assert_eq!(text(&reply["result"]), "nobody");
    }
}

#[tokio::test]
async fn a_choice_of_several_is_not_put_to_a_revision_that_lacks_it() {
    #[derive(Deserialize, JsonSchema)]
    enum Topping {
        Basil,
        Olives,
    }
    #[derive(Deserialize, JsonSchema)]
    struct Pizza {
        toppings: Vec<Topping>,
    }
    let order = async |rounds: Rounds| -> Result<String> {
        let pizza = rounds
            .form::<Pizza>("pizza", "With what?")
            .await?
            .accepted();
        Ok(pizza.map_or(0, |it| it.toppings.len()).to_string())
    };
    let server = server().tool("order", "", order);
    let basil = |_: &Value| accept(json!({ "toppings": ["Basil"] }));

    let mut wire = Wire::open(&server, LEGACY).await;
    assert_eq!(
        text(&converse(&mut wire, "order", basil).await["result"]),
        "1"
    );
    let mut wire = Wire::open(&server, Revision::V2025_06_18).await;
    let refusal = converse(&mut wire, "order", basil).await;
    assert!(refusal.to_string().contains("`toppings`"), "{refusal}");
}

#[tokio::test]
async fn a_question_needs_its_capability() {
    for revision in [LEGACY, MODERN] {
        let mut wire = Wire::open_with(&hotel().0, revision, json!({})).await;
        let error = wire.error("tools/call", json!({ "name": "book" })).await;
        assert_eq!(error["code"], -32021);
        assert!(error["data"]["requiredCapabilities"]["elicitation"].is_object());
    }
}

#[tokio::test]
async fn questions_awaited_together_share_a_round() {
    let both = async |rounds: Rounds| -> Result<()> {
        let sample = rounds.sample("poem", CreateMessageParams::prompt("Rhyme", 9));
        tokio::try_join!(sample, rounds.roots("roots")).map(drop)
    };
    let asked = Wire::open(&server().tool("both", "", both), MODERN)
        .await
        .call("both", json!({}))
        .await;
    assert_eq!(asked["inputRequests"].as_object().unwrap().len(), 2);
}

async fn first_state(server: &Server) -> Value {
    Wire::open(server, MODERN)
        .await
        .call("book", json!({ "a": 1, "b": 2 }))
        .await["requestState"]
        .take()
}

async fn resume(server: &Server, name: &str, arguments: Value, state: &Value) -> Value {
    let answers = json!({ "guest": ada(), "pay": ada() });
    let params = json!({ "name": name, "arguments": arguments, "requestState": state, "inputResponses": answers });
    Wire::open(server, MODERN)
        .await
        .request("tools/call", params)
        .await
}

#[tokio::test]
async fn state_is_secret_and_bound_to_its_call() {
    use base64::Engine;

    let ((server, counts), same) = (hotel(), json!({ "b": 2, "a": 1 }));
    let state = first_state(&server).await;
    let mut bytes = base64::prelude::BASE64_URL_SAFE_NO_PAD
        .decode(state.as_str().unwrap())
        .unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("secret-room"));
    bytes[8] ^= 1;
    let extended = json!(base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(bytes));

    for reply in [
        resume(&server, "rebook", same.clone(), &state).await,
        resume(&server, "book", json!({ "a": 1, "b": 3 }), &state).await,
        resume(&server, "book", same.clone(), &extended).await,
        resume(&server, "book", same.clone(), &json!("")).await,
        resume(&hotel().0, "book", same.clone(), &state).await,
    ] {
        assert_eq!(reply["error"]["code"], -32602, "{reply}");
    }
    assert_eq!(counts[0].load(SeqCst), 1, "no refused round ran");
    assert_eq!(
        text(&resume(&server, "book", same, &state).await["result"]),
        "Ada 36 secret-room-0 true"
    );
}

#[tokio::test]
async fn state_expires_and_keys_rotate() {
    let (old, new, arguments) = ([1; 32], [2; 32], json!({ "a": 1, "b": 2 }));
    let with = |keys: &[[u8; 32]]| hotel().0.state_keys(keys);
    let state = first_state(&with(&[old])).await;
    assert!(
        resume(&with(&[new, old]), "book", arguments.clone(), &state).await["result"].is_object()
    );
    assert!(resume(&with(&[new]), "book", arguments.clone(), &state).await["error"].is_object());
    let stale = first_state(&with(&[old]).state_lifetime(Duration::ZERO)).await;
    assert!(resume(&with(&[old]), "book", arguments, &stale).await["error"].is_object());
}

#[tokio::test]
async fn asking_where_no_round_can_follow_is_an_error_and_no_hang() {
    let in_step = async |rounds: Rounds| rounds.once("step", rounds.confirm("sure", "Sure?")).await;
    let in_method = async |_: Value, rounds: Rounds| rounds.confirm("sure", "Sure?").await;
    let mut wire = Wire::open(
        &server()
            .tool("step", "", in_step)
            .method("x/ask", in_method),
        MODERN,
    )
    .await;
    assert_eq!(
        wire.error("tools/call", json!({ "name": "step" })).await["code"],
        -32603
    );
    assert_eq!(wire.error("x/ask", json!({})).await["code"], -32603);
}

#[tokio::test]
async fn a_cancel_withdraws_the_open_question() {
    let mut wire = Wire::open(&hotel().0, LEGACY).await;
    let id = wire.send("tools/call", json!({ "name": "book" })).await;
    let question = wire.read().await;
    wire.notify("notifications/cancelled", json!({ "requestId": id }))
        .await;
    assert_eq!(wire.read().await["params"]["requestId"], question["id"]);
}
