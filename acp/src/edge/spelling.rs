//! The members that v2 only spells differently.

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::types::{
    ConfigOptions, Empty, InitializeParams, InitializeResult, Offer, Setup, Update, UpdateParams,
    Version,
};

/// A message that is written in one version's spelling, and read in either.
/// In process it crosses as it is.
#[derive(Clone)]
pub(crate) struct Wire<T>(pub(crate) T, pub(crate) Version);

pub(crate) trait Spelling: Serialize + DeserializeOwned {
    fn differs(&self) -> bool {
        true
    }

    /// Turns v1's JSON into v2's.
    fn respell(json: &mut Value);

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::deserialize(input)
    }
}

impl<T: Spelling> Serialize for Wire<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.1 == Version::V1 || !self.0.differs() {
            return self.0.serialize(out);
        }
        let mut json = serde_json::to_value(&self.0).map_err(S::Error::custom)?;
        T::respell(&mut json);
        json.serialize(out)
    }
}

impl<'de, T: Spelling> Deserialize<'de> for Wire<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::read(input).map(|message| Self(message, Version::V1))
    }
}

impl Spelling for Setup {
    fn respell(json: &mut Value) {
        items(json, "mcpServers").for_each(|server| tag(server, "stdio"));
    }
}

impl Spelling for Offer {
    fn respell(json: &mut Value) {
        for option in items(json, "configOptions") {
            rename(option, "id", "configId");
            items(option, "options").for_each(|group| rename(group, "group", "groupId"));
        }
        for command in items(json, "availableCommands") {
            tag(command, "command");
            if let Some(input) = command.get_mut("input") {
                tag(input, "text");
            }
        }
    }
}

impl Spelling for ConfigOptions {
    fn respell(json: &mut Value) {
        Offer::respell(json);
    }
}

impl Spelling for UpdateParams {
    fn differs(&self) -> bool {
        matches!(self.update, Update::Config(_) | Update::Commands(_))
    }

    fn respell(json: &mut Value) {
        Offer::respell(&mut json["update"]);
    }
}

/// Where a member of the handshake is in v1 and in v2. What is `true` in v1 is `{}` in v2.
type Moves = &'static [(&'static str, &'static str)];

#[rustfmt::skip]
const CLIENT: Moves = &[
    ("/protocolVersion", "/protocolVersion"),
    ("/_meta", "/_meta"),
    ("/clientInfo", "/info"),
    ("/clientCapabilities/_meta", "/capabilities/_meta"),
    ("/clientCapabilities/elicitation", "/capabilities/elicitation"),
];
const CLIENT_FLAGS: Moves = &[(
    "/clientCapabilities/auth/terminal",
    "/capabilities/auth/terminal",
)];

#[rustfmt::skip]
const AGENT: Moves = &[
    ("/protocolVersion", "/protocolVersion"),
    ("/_meta", "/_meta"),
    ("/agentInfo", "/info"),
    ("/authMethods", "/authMethods"),
    ("/agentCapabilities/_meta", "/capabilities/_meta"),
    ("/agentCapabilities/auth/status", "/capabilities/auth/status"),
    ("/agentCapabilities/sessionCapabilities", "/capabilities/session"),
];
#[rustfmt::skip]
const AGENT_FLAGS: Moves = &[
    ("/agentCapabilities/promptCapabilities/image", "/capabilities/session/prompt/image"),
    ("/agentCapabilities/promptCapabilities/audio", "/capabilities/session/prompt/audio"),
    ("/agentCapabilities/promptCapabilities/embeddedContext", "/capabilities/session/prompt/embeddedContext"),
    ("/agentCapabilities/mcpCapabilities/stdio", "/capabilities/session/mcp/stdio"),
    ("/agentCapabilities/mcpCapabilities/http", "/capabilities/session/mcp/http"),
    ("/agentCapabilities/mcpCapabilities/acp", "/capabilities/session/mcp/acp"),
];

impl Spelling for InitializeParams {
    fn respell(json: &mut Value) {
        *json = to_v2(json, CLIENT, CLIENT_FLAGS);
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let json = from_either(input, CLIENT, CLIENT_FLAGS)?;
        Self::deserialize(json).map_err(D::Error::custom)
    }
}

impl Spelling for InitializeResult {
    fn respell(json: &mut Value) {
        *json = to_v2(json, AGENT, AGENT_FLAGS);
        if let Some(Value::Object(session)) = json.pointer_mut("/capabilities/session") {
            session.retain(|name, _| !["list", "resume", "close"].contains(&&**name));
        }
        for method in items(json, "authMethods") {
            rename(method, "id", "methodId");
            tag(method, "agent");
            if let Some(Value::Object(env)) = method.get("env") {
                let pair = |(name, value)| json!({ "name": name, "value": value });
                method["env"] = env.iter().map(pair).collect();
            }
        }
    }

    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let json = from_either(input, AGENT, AGENT_FLAGS)?;
        let has_sessions = json["agentCapabilities"]["sessionCapabilities"].is_object();
        let mut hello = Self::deserialize(json).map_err(D::Error::custom)?;
        if hello.protocol_version > Version::V1 {
            let mark = |is_implied: bool| is_implied.then(Empty::new);
            let agent = &mut hello.agent_capabilities;
            agent.load_session = has_sessions;
            agent.auth.logout = mark(!hello.auth_methods.is_empty());
            let session = &mut agent.session_capabilities;
            session.list = mark(has_sessions);
            session.resume = mark(has_sessions);
            session.close = mark(has_sessions);
            session
                .extra
                .retain(|name, _| name != "prompt" && name != "mcp");
        }
        Ok(hello)
    }
}

fn to_v2(v1: &Value, members: Moves, flags: Moves) -> Value {
    let mut v2 = json!({});
    for (from, to) in members {
        put(&mut v2, to, v1.pointer(from).cloned());
    }
    for (from, to) in flags {
        let flag = v1.pointer(from).filter(|flag| **flag == true);
        put(&mut v2, to, flag.map(|_| json!({})));
    }
    v2
}

/// Reads a handshake, whose version says what shape it has, and gives it in v1's.
fn from_either<'de, D: Deserializer<'de>>(
    input: D,
    members: Moves,
    flags: Moves,
) -> Result<Value, D::Error> {
    let sent = Value::deserialize(input)?;
    if sent["protocolVersion"]
        .as_u64()
        .is_none_or(|number| number < 2)
    {
        return Ok(sent);
    }
    let mut v1 = json!({});
    for (to, from) in members {
        put(&mut v1, to, sent.pointer(from).cloned());
    }
    for (to, from) in flags {
        let mark = sent.pointer(from).filter(|mark| mark.is_object());
        put(&mut v1, to, mark.map(|_| true.into()));
    }
    Ok(v1)
}

fn put(root: &mut Value, pointer: &str, value: Option<Value>) {
    if let Some(value) = value {
        let names = pointer.split('/').skip(1);
        *names.fold(root, |parent, name| &mut parent[name]) = value;
    }
}

fn items<'a>(json: &'a mut Value, name: &str) -> impl Iterator<Item = &'a mut Value> {
    let list = json.get_mut(name).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

fn rename(json: &mut Value, from: &str, to: &str) {
    if let Some(value) = json.as_object_mut().and_then(|object| object.remove(from)) {
        json[to] = value;
    }
}

/// Gives its tag to what v1 leaves untagged.
fn tag(json: &mut Value, kind: &str) {
    if let Some(object) = json.as_object_mut() {
        object.entry("type").or_insert_with(|| kind.into());
    }
}
