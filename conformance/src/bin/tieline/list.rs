//! `tieline list`.

use serde_json::{Value, json};
use tieline_conformance::{Protocol, printable};

use crate::place::Place;
use crate::{Result, block_on, emit};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    protocol: Protocol,
    /// The server's URL; for A2A, the agent's or its card's
    url: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: Place,
}

pub(crate) fn run(
    Arguments {
        protocol,
        url,
        json,
        place,
    }: Arguments,
) -> Result<u8> {
    let url = url.as_deref();
    let (offer, render): (_, fn(&Value) -> String) = match protocol {
        Protocol::Mcp => (block_on(mcp(&place, url))?, render_mcp),
        Protocol::Acp => (block_on(acp(&place, url))?, render_acp),
        Protocol::A2a => (
            block_on(async { Ok(json!(place.a2a(url).await?.card())) })?,
            render_card,
        ),
        _ => return Err(format!("{protocol} has nothing to list").into()),
    };
    emit(
        None,
        &if json {
            format!("{offer:#}\n")
        } else {
            printable(&render(&offer))
        },
    )
    .map(|()| 0)
}

async fn mcp(place: &Place, url: Option<&str>) -> Result<Value> {
    let client = place.mcp(url).await?;
    let server = client.server();
    let mut offer = json!({
        "server": server.identity, "revision": client.revision().to_string(),
        "capabilities": server.capabilities, "instructions": server.instructions,
        "tools": [], "prompts": [], "resources": [], "resourceTemplates": [],
    });
    if server.capabilities.tools.is_some() {
        offer["tools"] = json!(client.list_tools().await?);
    }
    if server.capabilities.prompts.is_some() {
        offer["prompts"] = json!(client.list_prompts().await?);
    }
    if server.capabilities.resources.is_some() {
        offer["resources"] = json!(client.list_resources().await?);
        // Many servers with resources lack this method.
        offer["resourceTemplates"] =
            json!(client.list_resource_templates().await.unwrap_or_default());
    }
    client.close().await;
    Ok(offer)
}

async fn acp(place: &Place, url: Option<&str>) -> Result<Value> {
    let client = place.acp(url, tieline_acp::Client::builder()).await?;
    let offer = json!({"agent": client.info(), "capabilities": client.capabilities(), "authMethods": client.auth_methods()});
    client.close().await;
    Ok(offer)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Each entry's signature, with the first line of its description below.
fn section(title: &str, entries: &Value, signature: impl Fn(&Value) -> String) -> String {
    let entry = |entry: &Value| match text(&entry["description"]).trim().lines().next() {
        Some(summary) => format!(
            "  {}\n      {summary}\n",
            signature(entry).replace('\n', " ")
        ),
        None => format!("  {}\n", signature(entry).replace('\n', " ")),
    };
    match items(entries).count() {
        0 => String::new(),
        count => format!(
            "\n{title} ({count})\n{}",
            items(entries).map(entry).collect::<String>()
        ),
    }
}

fn heading(identity: &Value) -> String {
    format!(
        "{} {}",
        identity["name"].as_str().unwrap_or("(no name)"),
        text(&identity["version"])
    )
}

fn render_mcp(offer: &Value) -> String {
    let optional = |is_required: bool| if is_required { "" } else { "?" };
    let tool = |tool: &Value| {
        let schema = &tool["inputSchema"];
        let parameter = |(name, property): (&String, &Value)| {
            let mark = optional(items(&schema["required"]).any(|required| required == name));
            format!(
                "{name}{mark}: {}",
                property["type"].as_str().unwrap_or("any")
            )
        };
        let parameters: Vec<_> = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(parameter)
            .collect();
        format!("{}({})", text(&tool["name"]), parameters.join(", "))
    };
    let prompt = |prompt: &Value| {
        let argument = |argument: &Value| {
            format!(
                "{}{}",
                text(&argument["name"]),
                optional(argument["required"] == true)
            )
        };
        format!(
            "{}({})",
            text(&prompt["name"]),
            items(&prompt["arguments"])
                .map(argument)
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    format!(
        "{}, MCP {}\n",
        heading(&offer["server"]),
        text(&offer["revision"])
    ) + &section("Tools", &offer["tools"], tool)
        + &section("Prompts", &offer["prompts"], prompt)
        + &section("Resources", &offer["resources"], |resource| {
            text(&resource["uri"]).to_owned()
        })
        + &section("Templates", &offer["resourceTemplates"], |template| {
            text(&template["uriTemplate"]).to_owned()
        })
}

/// The paths of the capabilities that are on.
fn enabled(capabilities: &Value) -> Vec<String> {
    let members = capabilities
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != "_meta");
    let paths = |(key, value): (&String, &Value)| match value {
        _ if value == true || *value == json!({}) => vec![key.clone()],
        _ => enabled(value)
            .iter()
            .map(|inner| format!("{key}.{inner}"))
            .collect(),
    };
    members.flat_map(paths).collect()
}

fn render_acp(offer: &Value) -> String {
    format!(
        "{}\nCapabilities: {}\n",
        heading(&offer["agent"]),
        enabled(&offer["capabilities"]).join(", ")
    ) + &section("Logins", &offer["authMethods"], |method| {
        format!("{} ({})", text(&method["id"]), text(&method["name"]))
    })
}

fn render_card(card: &Value) -> String {
    let interface = |it: &Value| {
        format!(
            "{} {} {}",
            text(&it["protocolBinding"]),
            text(&it["protocolVersion"]),
            text(&it["url"])
        )
    };
    format!(
        "{}\n{}\nCapabilities: {}\n",
        heading(card),
        text(&card["description"]),
        enabled(&card["capabilities"]).join(", ")
    ) + &section("Interfaces", &card["supportedInterfaces"], interface)
        + &section("Skills", &card["skills"], |skill| {
            format!("{} ({})", text(&skill["id"]), text(&skill["name"]))
        })
        + &section(
            "Extensions",
            &card["capabilities"]["extensions"],
            |extension| text(&extension["uri"]).to_owned(),
        )
}
