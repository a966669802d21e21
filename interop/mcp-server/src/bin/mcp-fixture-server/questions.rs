//! Handlers that ask the client. Each serves both eras.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tieline_mcp::types::{CreateMessageParams, ElicitParams, FormSchema};
use tieline_mcp::{Context, Group, Result, Rounds};

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Color {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    ok: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Background {
    context: String,
}

#[derive(Deserialize, JsonSchema)]
struct Prompt {
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    message: String,
}

pub(crate) fn all() -> Group {
    let trips = Group::new()
        .tool("elicitation", "Asks for a name", greet)
        .tool("sampling", "Asks the model", capital)
        .tool("list_roots", "Asks for the roots", roots)
        .tool("request_state", "Asks for a confirmation", confirm)
        .tool("tampered_state", "Asks for a confirmation", confirm)
        .tool("multiple_inputs", "Asks three questions at once", together)
        .tool("multi_round", "Asks two questions in turn", in_turn)
        .tool("capabilities", "Asks what the client can answer", as_able)
        .prompt("prompt", "Asks for a context", background);
    trips
        .prefix("test_input_required_result_")
        .tool("test_missing_capability", "Asks the model", capital)
        .tool("test_streaming_elicitation", "Asks for a name", greet)
        .tool("test_sampling", "Passes a prompt to the model", sample)
        .tool("test_elicitation", "Shows a form with a message", account)
        .tool(
            "test_elicitation_sep1034_defaults",
            "Shows a form with defaults",
            defaults,
        )
        .tool(
            "test_elicitation_sep1330_enums",
            "Shows a form with every kind of choice",
            choices,
        )
}

pub(crate) async fn name(rounds: &Rounds, key: &str) -> Result<String> {
    let answer = rounds.form(key, "What is your name?").await?.accepted();
    Ok(answer.map_or_else(|| "stranger".to_owned(), |Name { name }| name))
}

async fn greet(rounds: Rounds) -> Result<String> {
    Ok(format!("Hello, {}!", name(&rounds, "user_name").await?))
}

async fn ask_model(rounds: &Rounds, key: &str, prompt: &str) -> Result<String> {
    Ok(rounds
        .sample(key, CreateMessageParams::prompt(prompt, 100))
        .await?
        .text())
}

async fn capital(rounds: Rounds) -> Result<String> {
    ask_model(
        &rounds,
        "capital_question",
        "What is the capital of France?",
    )
    .await
}

async fn sample(Prompt { prompt }: Prompt, rounds: Rounds) -> Result<String> {
    Ok(format!(
        "LLM response: {}",
        ask_model(&rounds, "response", &prompt).await?
    ))
}

async fn roots(rounds: Rounds) -> Result<String> {
    let uris: Vec<_> = rounds
        .roots("client_roots")
        .await?
        .into_iter()
        .map(|it| it.uri)
        .collect();
    Ok(format!("Roots: {}", uris.join(", ")))
}

async fn confirm(rounds: Rounds) -> Result<String> {
    let answer = rounds.form("confirm", "Please confirm").await?.accepted();
    Ok(format!(
        "state-ok, confirmed: {}",
        answer.is_some_and(|Confirmation { ok }| ok)
    ))
}

async fn together(rounds: Rounds) -> Result<String> {
    let (name, greeting, roots) = tokio::try_join!(
        name(&rounds, "user_name"),
        ask_model(&rounds, "greeting", "Generate a greeting"),
        roots(rounds.clone()),
    )?;
    Ok(format!("{greeting} {name}. {roots}"))
}

async fn in_turn(rounds: Rounds) -> Result<String> {
    let name = name(&rounds, "step1").await?;
    let color = rounds
        .form("step2", "What is your favorite color?")
        .await?
        .accepted();
    Ok(format!(
        "{name} likes {}",
        color.map_or_else(|| "no color".to_owned(), |Color { color }| color)
    ))
}

async fn as_able(context: Context, rounds: Rounds) -> Result<String> {
    match context.client_capabilities().elicitation {
        Some(_) => greet(rounds).await,
        None => capital(rounds).await,
    }
}

async fn background(rounds: Rounds) -> Result<String> {
    let answer = rounds
        .form("user_context", "What context should the prompt use?")
        .await?
        .accepted();
    Ok(format!(
        "Context: {}",
        answer
            .map(|Background { context }| context)
            .unwrap_or_default()
    ))
}

async fn show(rounds: &Rounds, message: &str, mut form: Value) -> Result<String> {
    form["type"] = "object".into();
    let result = rounds
        .elicit(
            "form",
            ElicitParams::form(message, FormSchema::deserialize(form)?),
        )
        .await?;
    Ok(format!(
        "action={}, content={}",
        result.action,
        json!(result.content)
    ))
}

async fn account(Message { message }: Message, rounds: Rounds) -> Result<String> {
    let text = json!({ "type": "string" });
    let form = json!({ "properties": { "username": text, "email": text }, "required": ["username", "email"] });
    Ok(format!(
        "User response: {}",
        show(&rounds, &message, form).await?
    ))
}

async fn defaults(rounds: Rounds) -> Result<String> {
    let fields = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true }
    });
    let shown = show(
        &rounds,
        "Check these values",
        json!({ "properties": fields }),
    )
    .await?;
    Ok(format!("Elicitation completed: {shown}"))
}

async fn choices(rounds: Rounds) -> Result<String> {
    let plain = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled =
        [1, 2, 3].map(|n| json!({ "const": format!("value{n}"), "title": format!("Choice {n}") }));
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": { "type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"] },
        "untitledMulti": { "type": "array", "items": plain },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } }
    });
    let shown = show(&rounds, "Choose", json!({ "properties": fields })).await?;
    Ok(format!("Elicitation completed: {shown}"))
}
