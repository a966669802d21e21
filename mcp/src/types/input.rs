//! Round trips: a server answers with questions, and the client calls again.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::sampling::decode;
use super::{
    ClientCapabilities, CreateMessageParams, ElicitParams, ElicitationCapability, ListCapability,
    NoParams, Object, ResultType, SamplingCapability, ServerResult, TaskResult,
};

/// A server's questions, under keys that it chose.
pub type InputRequests = BTreeMap<String, InputRequest>;

/// A client's answers, under the keys of their questions. Each is the result
/// of its question's method.
pub type InputResponses = Object;

/// Something that a server asks of its client.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "method", content = "params")]
#[non_exhaustive]
pub enum InputRequest {
    /// A question for the user.
    #[serde(rename = "elicitation/create")]
    Elicit(Box<ElicitParams>),
    /// A question for the model.
    #[serde(rename = "sampling/createMessage")]
    CreateMessage(Box<CreateMessageParams>),
    /// A question for the folders to work in.
    #[serde(rename = "roots/list")]
    ListRoots(Box<NoParams>),
    /// A method that this version does not know, with its `method` and `params`.
    #[serde(untagged)]
    Unknown(Object),
}

impl InputRequest {
    /// Asks for the client's roots.
    pub fn list_roots() -> Self {
        Self::ListRoots(Box::default())
    }

    /// The name of the method.
    pub fn method(&self) -> &str {
        match self {
            Self::Elicit(_) => "elicitation/create",
            Self::CreateMessage(_) => "sampling/createMessage",
            Self::ListRoots(_) => "roots/list",
            Self::Unknown(request) => request
                .get("method")
                .and_then(Value::as_str)
                .unwrap_or_default(),
        }
    }

    /// What a client with `declared` lacks to answer this, if anything.
    pub fn missing_from(&self, declared: &ClientCapabilities) -> Option<ClientCapabilities> {
        let needed = ClientCapabilities::new();
        match self {
            Self::Elicit(params) if params.is_visit() => {
                let able = declared
                    .elicitation
                    .as_ref()
                    .is_some_and(|it| it.url.is_some());
                (!able).then(|| needed.elicitation(ElicitationCapability::new().url(Object::new())))
            }
            Self::Elicit(_) => {
                let able = declared
                    .elicitation
                    .as_ref()
                    .is_some_and(|it| it.has_forms());
                (!able)
                    .then(|| needed.elicitation(ElicitationCapability::new().form(Object::new())))
            }
            Self::CreateMessage(params)
                if params.tools.is_some() || params.tool_choice.is_some() =>
            {
                let able = declared
                    .sampling
                    .as_ref()
                    .is_some_and(|it| it.tools.is_some());
                (!able).then(|| needed.sampling(SamplingCapability::new().tools(Object::new())))
            }
            Self::CreateMessage(_) => declared
                .sampling
                .is_none()
                .then(|| needed.sampling(SamplingCapability::new())),
            Self::ListRoots(_) => declared
                .roots
                .is_none()
                .then(|| needed.roots(ListCapability::new())),
            Self::Unknown(_) => None,
        }
    }
}

impl From<ElicitParams> for InputRequest {
    fn from(params: ElicitParams) -> Self {
        Self::Elicit(params.into())
    }
}

impl From<CreateMessageParams> for InputRequest {
    fn from(params: CreateMessageParams) -> Self {
        Self::CreateMessage(params.into())
    }
}

impl<'de> Deserialize<'de> for InputRequest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The params stay text, as a `Value` would lose the order of a form's fields.
        #[derive(Deserialize)]
        #[serde(expecting = "an object")]
        struct Call {
            method: String,
            params: Option<super::RawJson>,
            #[serde(flatten)]
            extra: Object,
        }

        let Call {
            method,
            params,
            mut extra,
        } = Call::deserialize(deserializer)?;
        let text = params.as_ref().map_or("{}", |params| params.as_str());
        let request = match method.as_str() {
            "elicitation/create" => serde_json::from_str(text).map(Self::Elicit),
            "sampling/createMessage" => serde_json::from_str(text).map(Self::CreateMessage),
            "roots/list" => serde_json::from_str(text).map(Self::ListRoots),
            _ => serde_json::from_str(text).map(|params| {
                extra.extend([
                    ("method".to_owned(), method.into()),
                    ("params".to_owned(), params),
                ]);
                Self::Unknown(extra)
            }),
        };
        request.map_err(de::Error::custom)
    }
}

result! {
    /// Asks the client to repeat its request, with answers and with this state.
    pub struct InputRequiredResult {}
    optional {
        /// What to answer.
        input_requests: InputRequests,
        /// What to send back untouched.
        request_state: String,
    }
}

/// What a request that may take several rounds came to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Outcome<T> {
    /// The final result.
    Complete(T),
    /// Questions to answer first.
    InputRequired(Box<InputRequiredResult>),
    /// A task that will hold the result.
    Task(Box<TaskResult>),
}

impl<T> From<T> for Outcome<T> {
    fn from(result: T) -> Self {
        Self::Complete(result)
    }
}

/// Decodes a final result in one pass, wherever its `resultType` stands: `T`
/// takes any object, and the members of other kinds land in its `extra`.
impl<'de, T: ServerResult + Deserialize<'de>> Deserialize<'de> for Outcome<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut result = T::deserialize(deserializer)?;
        match result.result_type_mut() {
            None | Some(ResultType::Complete) => Ok(Self::Complete(result)),
            Some(ResultType::InputRequired) => recast(result).map(Self::InputRequired),
            Some(ResultType::Task) => recast(result).map(Self::Task),
            Some(other) => Err(de::Error::custom(format_args!(
                "unknown resultType `{other}`"
            ))),
        }
    }
}

fn recast<T, E>(mut result: impl ServerResult) -> Result<Box<T>, E>
where
    T: ServerResult + de::DeserializeOwned,
    E: de::Error,
{
    let mut other: Box<T> = decode(std::mem::take(result.extra_mut()))?;
    *other.result_type_mut() = result.result_type_mut().take();
    *other.meta_mut() = result.meta_mut().take();
    Ok(other)
}

extensible! {
    /// A folder or file that a server may work in.
    pub struct Root {
        /// Its `file:` URI.
        uri: String,
    }
    optional {
        /// Its name, for people.
        name: String,
    }
}

extensible! {
    /// A client's roots.
    pub struct ListRootsResult {
        /// The roots.
        roots: Vec<Root>,
    }
}
