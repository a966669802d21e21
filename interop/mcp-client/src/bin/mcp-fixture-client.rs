//! The client that the official conformance suite tests. It does what the
//! scenario in `MCP_CONFORMANCE_SCENARIO` asks of an application; the library
//! finds the revision itself.

use async_trait::async_trait;
use serde_json::{Value, json};
use tieline_http::http::header::LOCATION;
use tieline_http::{ClientOptions, Redirects, Url, parse_url};
use tieline_mcp::client::oauth::{Attempt, Identity, IdentityProvider, OAuth, SignIn, SigningKey};
use tieline_mcp::types::{
    Content, CreateMessageResult, ElicitResult, FieldKind, Object, Role, SkillFiles,
};
use tieline_mcp::{Client, Error, Result};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args().skip(1).last();
    let url = url.ok_or_else(|| Error::internal("usage: mcp-fixture-client URL"))?;
    let scenario = std::env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
    let context = std::env::var("MCP_CONFORMANCE_CONTEXT");
    let context: Value = serde_json::from_str(context.as_deref().unwrap_or("{}"))?;

    let client = Client::builder()
        .info("mcp-fixture-client", env!("CARGO_PKG_VERSION"))
        .oauth(oauth(&scenario, &context)?)
        .roots([])
        .on_sampling(async |_| {
            Ok(CreateMessageResult::new(
                Role::Assistant,
                Content::text("Hello"),
                "none",
            ))
        })
        .on_form(async |question| {
            // A user who ticks each box that has no default, and touches nothing else.
            let fields = question
                .requested_schema
                .unwrap_or_default()
                .properties
                .into_iter();
            let boxes = fields
                .filter(|(_, it)| it.kind == FieldKind::Boolean && it.default_value.is_none());
            Ok(ElicitResult::accept(
                boxes.map(|(name, _)| (name, true.into())).collect(),
            ))
        })
        .connect(&url)
        .await?;

    let outcome = match &*scenario {
        "sep-2640-client-no-prefetch" => client.list_skills().await.map(drop),
        name if name.starts_with("sep-2640") => load_skills(&client).await,
        "json-schema-ref-no-deref" => client.list_tools().await.map(drop),
        "json-schema-2020-12-preservation" => echo_schemas(&client).await,
        _ => use_everything(&client, &context).await,
    };
    client.close().await;
    outcome
}

async fn use_everything(client: &Client, context: &Value) -> Result<()> {
    let offered = client.server().capabilities.clone();
    if let Some(calls) = context["toolCalls"].as_array() {
        for call in calls {
            client
                .call_tool(
                    call["name"].as_str().unwrap_or_default(),
                    &call["arguments"],
                )
                .await?;
        }
    } else if offered.tools.is_some() {
        for tool in client.list_tools().await? {
            client
                .call_tool(&tool.name, sample_arguments(&tool.input_schema))
                .await?;
        }
    }
    if offered.resources.is_some() {
        for resource in client.list_resources().await? {
            client.read_resource(&resource.uri).await?;
        }
    }
    if offered.prompts.is_some() {
        for prompt in client.list_prompts().await? {
            client.get_prompt(&prompt.name, ()).await?;
        }
    }
    Ok(())
}

fn sample_arguments(schema: &Object) -> Object {
    let properties = schema
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten();
    let sample = |property: &Value| match property["type"].as_str() {
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        _ => json!("sample"),
    };
    properties
        .map(|(name, property)| (name.clone(), sample(property)))
        .collect()
}

async fn echo_schemas(client: &Client) -> Result<()> {
    const ECHO: &str = "json_schema_echo";
    for tool in client
        .list_tools()
        .await?
        .iter()
        .filter(|tool| tool.name != ECHO)
    {
        client
            .call_tool(ECHO, json!({ "schema": tool.input_schema }))
            .await?;
    }
    Ok(())
}

async fn load_skills(client: &Client) -> Result<()> {
    for skill in client.list_skills().await? {
        client.load_skill(&skill).await?;
        if let SkillFiles::Listed(files) = &skill.resources {
            for file in files.iter().filter(|file| file.uri != skill.uri) {
                client.read_skill_file(&skill, &file.uri).await?;
            }
        }
    }
    Ok(())
}

fn oauth(scenario: &str, context: &Value) -> Result<OAuth> {
    let text = |name: &str| context[name].as_str().map(str::to_owned);
    let Some(mut identity) = text("client_id").map(Identity::new) else {
        return Ok(OAuth::sign_in(Headless)
            .metadata_document("https://conformance-test.local/client-metadata.json"));
    };
    if let Some(secret) = text("client_secret") {
        identity = identity.secret(secret);
    }
    if let Some(pem) = text("private_key_pem") {
        let algorithm = context["signing_algorithm"].as_str().unwrap_or("ES256");
        identity = identity.key(SigningKey::from_pem(algorithm, pem)?);
    }
    let given = |name| text(name).unwrap_or_default();
    Ok(match scenario {
        "auth/client-credentials-jwt" | "auth/client-credentials-basic" => {
            OAuth::client_credentials(identity)
        }
        "auth/wif-jwt-bearer" => {
            let assertion = given("valid_jwt");
            OAuth::workload(identity, async move |_| Ok(assertion))
        }
        "auth/enterprise-managed-authorization" => {
            let (there, token) = (Identity::new(given("idp_client_id")), given("idp_id_token"));
            let provider =
                IdentityProvider::new(given("idp_token_endpoint"), there, async move |_| Ok(token));
            OAuth::enterprise(identity, provider)
        }
        _ => OAuth::sign_in(Headless).identity(identity),
    })
}

/// Signs in where the authorization server redirects without asking.
struct Headless;

#[async_trait]
impl SignIn for Headless {
    async fn sign_in(&self, attempt: &mut Attempt<'_>) -> Result<Url> {
        let page = attempt.url("http://localhost:3000/callback").await?;
        let http = ClientOptions::new().redirects(Redirects::None).build()?;
        let response = http.send(http.get(page)).await?;
        Ok(parse_url(response.header(LOCATION).unwrap_or_default())?)
    }
}
