//! Logging in to an agent.

use serde::{Deserialize, Deserializer, Serializer};
use tieline_jsonrpc::open_enum;
use tieline_jsonrpc::wire::{lenient, lenient_items, null_as_default};

use super::{NamedValue, Secret};

message! {
    /// A way to log in.
    pub struct AuthMethod {
        /// Names it in a call to log in.
        #[serde(alias = "methodId")]
        id: String,
        /// Its label.
        name: String,
    }
    optional {
        /// What it involves.
        #[serde(deserialize_with = "lenient")]
        description: String,
    }
    defaulted {
        /// Who carries it out.
        #[serde(rename = "type")]
        kind: AuthKind,
        /// In a terminal: the arguments to add to the agent's command.
        #[serde(deserialize_with = "null_as_default")]
        args: Vec<String>,
        /// In a terminal: the variables to add to its environment.
        #[serde(serialize_with = "write_env", deserialize_with = "read_env")]
        env: Vec<NamedValue>,
    }
}

open_enum! {
    /// Who carries out a login.
    #[derive(Default)]
    pub enum AuthKind {
        /// The agent, when asked to.
        #[default]
        Agent = "agent",
        /// The user, in the agent's program, which the client runs in a terminal.
        Terminal = "terminal",
    }
}

fn write_env<S: Serializer>(env: &[NamedValue], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(env.iter().map(|variable| (&variable.name, &variable.value)))
}

fn read_env<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<NamedValue>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "environment variables")]
    enum Env {
        V1(std::collections::BTreeMap<String, Secret>),
        V2(Vec<NamedValue>),
    }

    Ok(match Option::deserialize(input)? {
        None => Vec::new(),
        Some(Env::V1(map)) => map
            .into_iter()
            .map(|(k, v)| NamedValue::new(k, v))
            .collect(),
        Some(Env::V2(list)) => list,
    })
}

message! {
    /// Asks an agent to log in.
    pub struct LoginParams {
        /// One of the methods that it offered.
        method_id: String,
    }
}

message! {
    /// Whether, and as whom, an agent is logged in.
    pub struct AuthStatus {
        /// Whether sessions can be opened.
        state: AuthState,
    }
    defaulted {
        /// The accounts that it holds, to show to the user.
        #[serde(deserialize_with = "lenient_items::<_, Account, _>")]
        accounts: Vec<Account>,
    }
}

open_enum! {
    /// Whether an agent is logged in. The value `unknown` is one of the unknown ones.
    pub enum AuthState {
        /// It is.
        Authenticated = "authenticated",
        /// It is not, and must be.
        Unauthenticated = "unauthenticated",
        /// It need not be.
        NotRequired = "not_required",
    }
}

message! {
    /// An account that an agent holds.
    pub struct Account {
        /// What to call it.
        label: String,
    }
    optional {
        /// More about it.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// Whether it is in use.
        #[serde(deserialize_with = "lenient")]
        active: bool,
        /// Its holder's name.
        #[serde(deserialize_with = "lenient")]
        name: String,
        /// Its holder's address.
        #[serde(deserialize_with = "lenient")]
        email: String,
        /// The organization that it belongs to.
        #[serde(deserialize_with = "lenient")]
        organization: String,
    }
}
