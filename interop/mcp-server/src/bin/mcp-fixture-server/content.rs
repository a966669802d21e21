//! Tools, resources and prompts that ask nothing of the client.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tieline_mcp::server::{Change, Typed};
use tieline_mcp::types::{LogLevel, Object, PromptMessage, TextResource};
use tieline_mcp::{
    Content, Context, Group, Live, PromptDef, ResourceDef, Result, SkillDef, TemplateDef, ToolDef,
    ToolError,
};
use tokio::time::sleep;

const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
const SILENCE: &[u8] =
    b"RIFF$\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0@\x1f\0\0@\x1f\0\0\x01\0\x08\0data\0\0\0\0";
const WATCHED: &str = "test://watched-resource";
const PAUSE: Duration = Duration::from_millis(50);

fn pixel() -> Vec<u8> {
    STANDARD.decode(PIXEL).expect("the constant is base64")
}

fn image() -> Content {
    Content::image(pixel(), "image/png")
}

fn embedded(uri: &str, media_type: &str, text: &str) -> Content {
    Content::resource(TextResource::new(uri, text).mime_type(media_type))
}

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: f64,
    b: f64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: f64,
}

#[derive(Deserialize, JsonSchema)]
struct Routed {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
}

pub(crate) fn tools() -> Group {
    let mixed = async || {
        let data = embedded(
            "test://mixed-content-resource",
            "application/json",
            r#"{"test":"data","value":123}"#,
        );
        vec![Content::text("Multiple content types test:"), image(), data]
    };
    let note = async || {
        embedded(
            "test://embedded-resource",
            "text/plain",
            "This is an embedded resource content.",
        )
    };
    let fail = async || {
        Err::<(), _>(ToolError::new(
            "This tool intentionally returns an error for testing",
        ))
    };
    let contact = ToolDef::new(
        "json_schema_2020_12_tool",
        "Takes a contact",
        async |contact: Object| Value::from(contact).to_string(),
    );
    let add = ToolDef::new("add", "Adds two numbers", async |Add { a, b }| Sum {
        sum: a + b,
    });
    Group::new()
        .tool(
            "test_simple_text",
            "Returns text",
            async || "This is a simple text response for testing.",
        )
        .tool("test_image_content", "Returns a picture", async || image())
        .tool("test_audio_content", "Returns a sound", async || {
            Content::audio(SILENCE, "audio/wav")
        })
        .tool("test_embedded_resource", "Returns a resource", note)
        .tool("test_multiple_content_types", "Returns three blocks", mixed)
        .tool("test_error_handling", "Fails", fail)
        .tool("test_tool_with_progress", "Reports progress", progress)
        .tool("test_tool_with_logging", "Logs three messages", log)
        .tool("test_logging_tool", "Logs three messages", log)
        .tool(
            "test_reconnection",
            "Answers after a reconnection",
            reconnect,
        )
        .tool(
            "test_custom_header",
            "Returns its mirrored argument",
            async |Routed { region }| region,
        )
        .tool("print", "Prints a line", async || println!("warming up"))
        .mount(contact.input_schema(contact_schema()))
        .mount(add.read_only().app("ui://add/view"))
}

async fn progress(context: Context) -> Result<&'static str> {
    for done in [0.0, 50.0, 100.0] {
        context.progress(done, 100.0).await?;
        sleep(PAUSE).await;
    }
    Ok("Progress reported")
}

async fn log(context: Context) -> Result<&'static str> {
    for line in [
        "Tool execution started",
        "Tool processing data",
        "Tool execution completed",
    ] {
        context.log(LogLevel::Info, line).await?;
        sleep(PAUSE).await;
    }
    Ok("Messages logged")
}

async fn reconnect(context: Context) -> Result<&'static str> {
    context.release_connection().await?;
    sleep(2 * PAUSE).await;
    Ok("Reconnected")
}

fn contact_schema() -> Value {
    let text = json!({ "type": "string" });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": { "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } }
        },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false
    })
}

pub(crate) fn changes(live: &Live) -> Group {
    let changes = [
        ("tool", Change::Tools),
        ("prompt", Change::Prompts),
        ("resource", Change::Resource(WATCHED.into())),
    ];
    changes
        .into_iter()
        .fold(Group::new(), |group, (name, change)| {
            let live = live.clone();
            group.tool(
                format!("test_trigger_{name}_change"),
                "Announces a change",
                async move || {
                    live.announce(change);
                    "Announced"
                },
            )
        })
}

#[derive(Deserialize, JsonSchema)]
struct Data {
    id: String,
}

pub(crate) fn resources() -> Result<Group> {
    let described = |def: ResourceDef, media_type: &str| {
        def.describe(|it| it.description("A resource to read").mime_type(media_type))
    };
    let text = ResourceDef::new(
        "test://static-text",
        "text",
        async || "This is the content of the static text resource.",
    );
    let binary = ResourceDef::new("test://static-binary", "binary", async || pixel());
    let watched = ResourceDef::new(WATCHED, "watched", async || "Watched");
    let data = TemplateDef::new("test://template/{id}/data", "data", async |Data { id }| {
        json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") }).to_string()
    });
    let app = ResourceDef::app("ui://add/view", "sum", "<!doctype html><title>Sum</title>");
    let skill =
        SkillDef::new("---\nname: adding\ndescription: How to add numbers\n---\nCall `add`.\n")?;
    Ok(Group::new()
        .mount(described(text, "text/plain"))
        .mount(described(binary, "image/png"))
        .mount(described(watched, "text/plain"))
        .mount(data.describe(|it| it.description("Data by id").mime_type("application/json")))
        .mount(app.describe(|it| it.description("Shows a sum")))
        .mount(skill.file("examples/small.md", "1 + 2 = 3\n")?))
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    /// The first argument.
    arg1: String,
    /// The second argument.
    arg2: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embed {
    /// The address to give the resource.
    resource_uri: String,
}

pub(crate) fn prompts() -> Group {
    let pair = PromptDef::new(
        "test_prompt_with_arguments",
        "Quotes two arguments",
        async |Pair { arg1, arg2 }| format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"),
    );
    let suggest = async |typed: Typed| -> Vec<String> {
        let words = ["paris", "park", "party"].into_iter();
        words
            .filter(|it| it.starts_with(&typed.value))
            .map(String::from)
            .collect()
    };
    let embed = async |Embed { resource_uri }| {
        let resource = embedded(
            &resource_uri,
            "text/plain",
            "Embedded resource content for testing.",
        );
        vec![
            PromptMessage::user(resource),
            PromptMessage::user("Please process the embedded resource above."),
        ]
    };
    let picture = async || {
        vec![
            PromptMessage::user(image()),
            PromptMessage::user("Please analyze the image above."),
        ]
    };
    Group::new()
        .prompt(
            "test_simple_prompt",
            "Has no arguments",
            async || "This is a simple prompt for testing.",
        )
        .mount(pair.complete("arg1", suggest))
        .prompt(
            "test_prompt_with_embedded_resource",
            "Embeds a resource",
            embed,
        )
        .prompt("test_prompt_with_image", "Shows a picture", picture)
}
