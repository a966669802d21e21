//! The agent that answers intents.

use std::fmt;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use jsonschema::Validator;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use semver::{Version, VersionReq};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tieline_jsonrpc::{Payload, excerpt};

use super::{Offer, SCHEMAS_URI, URI, with_integers};
use crate::error::{ERROR_INFO, invalid};
use crate::types::{AgentExtension, Object, Role, SendMessageRequest};
use crate::{Agent, AgentCard, AgentSkill, Error, Message, Outcome, Part, Result, Task};

/// An [`Agent`] made of typed, versioned handlers.
///
/// ```
/// use tieline_a2a::{Task, intents::Intents};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Add { a: i64, b: i64 }
///
/// let agent = Intents::new()
///     .intent("add", "1.0.0", "Adds two numbers", async |Add { a, b }, _: Task| Ok(a + b))
///     .intent("add", "2.0.0", "Adds numbers", async |all: Vec<i64>, _: Task| {
///         Ok(all.iter().sum::<i64>())
///     });
/// ```
#[derive(Default)]
#[must_use]
pub struct Intents {
    /// By name, and then from the lowest version to the highest.
    intents: Vec<Intent>,
    otherwise: Option<Box<dyn Agent>>,
}

struct Intent {
    offer: Offer,
    version: Version,
    description: String,
    input_schema: Value,
    output_schema: Value,
    validator: Validator,
    /// Decodes the input, and gives what starts the handler on it.
    prepare:
        Box<dyn Fn(Payload) -> Result<Start, tieline_jsonrpc::json::DecodeError> + Send + Sync>,
}

type Start = Box<dyn FnOnce(Task) -> BoxFuture<'static, Result<Value>> + Send>;

impl Intents {
    /// No intents yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one version of an intent. Its output becomes the task's last artifact.
    ///
    /// If its server stops while it waits in [`Task::ask`], the answer runs it
    /// again from the start, and `ask` then gives the earlier answers at once.
    ///
    /// # Panics
    ///
    /// If the name has more than lower-case letters, digits, `.`, `-` and `_`; the version is not
    /// semantic or is already there; or the input's schema is not valid by itself.
    #[track_caller]
    pub fn intent<F, Fut, Input, Output>(
        mut self,
        name: &str,
        version: &str,
        description: &str,
        handler: F,
    ) -> Self
    where
        F: FnOnce(Input, Task) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Output>> + Send + 'static,
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Serialize + JsonSchema,
    {
        let prepare = move |input: Payload| {
            let (handler, input) = (handler.clone(), input.decode()?);
            let run = async |task| Ok(serde_json::to_value(handler(input, task).await?)?);
            Ok(Box::new(|task| Box::pin(run(task)) as BoxFuture<'static, _>) as Start)
        };
        let is_plain = |c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-' | '_');
        assert!(
            !name.is_empty() && name.chars().all(is_plain),
            "`{name}` cannot name an intent"
        );
        let Ok(parsed) = Version::parse(version) else {
            panic!("`{version}` is not a semantic version, such as 1.0.0");
        };
        let Err(place) = self
            .intents
            .binary_search_by(|it| (&*it.offer.id, &it.version).cmp(&(name, &parsed)))
        else {
            panic!("the intent `{name}` already has a version {version}");
        };
        let settings = SchemaSettings::draft2020_12;
        let input_schema = settings()
            .for_deserialize()
            .into_generator()
            .into_root_schema_for::<Input>()
            .to_value();
        let output_schema = settings()
            .for_serialize()
            .into_generator()
            .into_root_schema_for::<Output>()
            .to_value();
        let validator = match jsonschema::validator_for(&input_schema) {
            Ok(validator) => validator,
            Err(error) => panic!("the input of `{name}` has an unusable schema: {error}"),
        };
        let media_type = |side| format!("application/vnd.{name}.v{version}.{side}+json");
        let intent = Intent {
            offer: Offer::new(
                name,
                version,
                name,
                media_type("input"),
                media_type("output"),
            ),
            version: parsed,
            description: description.to_owned(),
            input_schema,
            output_schema,
            validator,
            prepare: Box::new(prepare),
        };
        self.intents.insert(place, intent);
        self
    }

    /// Gives `agent` the messages that name no intent. Without one they are refused.
    pub fn otherwise(mut self, agent: impl Agent) -> Self {
        self.otherwise = Some(Box::new(agent));
        self
    }

    /// The intent that a message names, in its metadata or by a part's media type.
    fn choose(&self, message: &Message) -> Result<Option<&Intent>> {
        let Some(wish) = message.metadata.as_ref().and_then(|it| it.get(URI)) else {
            let mut types = message
                .parts
                .iter()
                .filter_map(|part| part.media_type.as_ref());
            return Ok(types.find_map(|it| {
                self.intents
                    .iter()
                    .find(|intent| intent.offer.input_media_type == *it)
            }));
        };
        let named = || {
            self.intents
                .iter()
                .filter(|it| wish["intent"] == it.offer.id)
        };
        if named().next().is_none() {
            return Err(mismatch(".intent", "is not on offer", self.intents.iter()));
        }
        let range = wish
            .get("accept")
            .filter(|it| !it.is_null())
            .map_or(Some("*"), Value::as_str);
        let Some(range) = range.and_then(|range| VersionReq::parse(range).ok()) else {
            return Err(mismatch(
                ".accept",
                "is not a range of versions, such as ^1.2",
                named(),
            ));
        };
        let best = named().rfind(|it| range.matches(&it.version));
        best.map(Some)
            .ok_or_else(|| mismatch(".accept", "matches no version", named()))
    }

    fn fallback(&self) -> Result<&dyn Agent> {
        self.otherwise
            .as_deref()
            .ok_or_else(|| mismatch("", "must name an intent", self.intents.iter()))
    }

    /// The intent of a task: the version that it began with, if it has recorded one.
    fn of_task(&self, task: &Task, first: &Message) -> Result<Option<&Intent>> {
        let Some(chosen) = task
            .previous()
            .and_then(|it| it.metadata.as_ref()?.get(URI))
        else {
            return self.choose(first);
        };
        let same =
            |it: &&Intent| chosen["intent"] == it.offer.id && chosen["version"] == it.offer.version;
        let gone = || {
            mismatch(
                "",
                "names a version that is no longer on offer",
                self.intents.iter(),
            )
        };
        self.intents.iter().find(same).map(Some).ok_or_else(gone)
    }
}

/// Refuses a wish, and lists what is on offer for people and for programs.
fn mismatch<'a>(member: &str, problem: &str, offered: impl Iterator<Item = &'a Intent>) -> Error {
    let offered: Vec<_> = offered
        .map(|it| format!("{}@{}", it.offer.id, it.version))
        .collect();
    let error = invalid(
        &format!("message.metadata[{URI}]{member}"),
        format!("{problem}; on offer: {}", offered.join(", ")),
    );
    let mut details = error
        .data()
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let metadata = json!({ "offered": offered.join(",") });
    details.push(json!({ "@type": ERROR_INFO, "reason": "INTENT_MISMATCH", "domain": URI, "metadata": metadata }));
    error.with_data(details)
}

impl Intent {
    fn prepare(&self, message: &Message) -> Result<Start> {
        let data = || {
            message
                .parts
                .iter()
                .enumerate()
                .filter_map(|(index, part)| Some((index, part, part.as_data()?)))
        };
        let typed = data()
            .find(|(_, part, _)| part.media_type.as_ref() == Some(&self.offer.input_media_type));
        let Some((index, _, input)) = typed.or_else(|| data().next()) else {
            return Err(invalid(
                "message.parts",
                "needs a data part with the intent's input",
            ));
        };
        let misfit = |path: &str, problem: &dyn fmt::Display| {
            let dot = if path.is_empty() || path.starts_with('[') {
                ""
            } else {
                "."
            };
            let (name, problem) = (&self.offer.id, problem.to_string());
            let problem = format!(
                "does not fit {name}@{}: {}",
                self.version,
                excerpt(&problem)
            );
            invalid(&format!("message.parts[{index}].data{dot}{path}"), problem)
        };
        if let Err(error) = self.validator.validate(input) {
            let path = error
                .instance_path()
                .as_str()
                .trim_start_matches('/')
                .replace('/', ".");
            return Err(misfit(&path, &error.masked()));
        }
        (self.prepare)(Payload::new(with_integers(input.clone())))
            .map_err(|error| misfit(error.path(), &error.message()))
    }
}

#[async_trait]
impl Agent for Intents {
    async fn run(&self, message: Message, task: Task) -> Result<Outcome> {
        let history = task.previous().into_iter().flat_map(|it| &it.history);
        // A rerun finds its message in the history already.
        let mut said = history
            .filter(|it| it.role == Role::User)
            .chain((task.reruns() == 0).then_some(&message));
        let first = said.next().unwrap_or(&message);
        let Some(intent) = self.of_task(&task, first)? else {
            return self.fallback()?.run(message, task).await;
        };
        let (start, offer) = (intent.prepare(first)?, &intent.offer);
        task.recall(said.cloned().collect());
        let chosen = json!({ "intent": offer.id, "version": offer.version });
        task.set_metadata(Object::from_iter([(URI.to_owned(), chosen)]))
            .await?;
        let output = Part::data(start(task.clone()).await?).media_type(&offer.output_media_type);
        task.artifact(&offer.id, output).await?;
        Ok(Outcome::Completed)
    }

    fn admit(&self, request: &SendMessageRequest) -> Result<()> {
        if request.message.task_id.is_some() {
            return self
                .otherwise
                .iter()
                .try_for_each(|agent| agent.admit(request));
        }
        match self.choose(&request.message)? {
            Some(intent) => intent.prepare(&request.message).map(drop),
            None => self.fallback()?.admit(request),
        }
    }

    fn describe(&self, card: &mut AgentCard) {
        let json = || "application/json".to_owned();
        match &self.otherwise {
            Some(agent) => agent.describe(card),
            // Text is for answers to an intent's questions.
            None if card.default_input_modes.is_empty() => {
                card.default_input_modes = vec![json(), "text/plain".to_owned()]
            }
            None => {}
        }
        let mut canonical = Vec::new();
        for versions in self.intents.chunk_by(|a, b| a.offer.id == b.offer.id) {
            let Some(Intent {
                offer, description, ..
            }) = versions.last()
            else {
                continue;
            };
            let inputs = versions
                .iter()
                .map(|it| it.offer.input_media_type.clone())
                .chain([json()]);
            let outputs = versions.iter().map(|it| it.offer.output_media_type.clone());
            let skill = AgentSkill::new(&offer.skill_id, &offer.id, description);
            card.skills.push(
                skill
                    .input_modes(Vec::from_iter(inputs))
                    .output_modes(Vec::from_iter(outputs)),
            );
            canonical.push(json!({
                "skillId": offer.skill_id,
                "canonicalInputMode": offer.input_media_type,
                "canonicalOutputMode": offer.output_media_type,
            }));
        }
        let schemas = self.intents.iter().flat_map(|it| {
            [
                (&it.offer.input_media_type, &it.input_schema),
                (&it.offer.output_media_type, &it.output_schema),
            ]
        });
        let schemas = schemas
            .map(|(media_type, schema)| json!({ "mediaType": media_type, "schema": schema }));
        let offers = self.intents.iter().map(|it| json!(it.offer));
        let intents = Object::from_iter([("intents".to_owned(), offers.collect())]);
        let schemas = Object::from_iter([
            ("schemas".to_owned(), schemas.collect()),
            ("skills".to_owned(), canonical.into()),
        ]);
        card.capabilities.extensions.extend([
            AgentExtension::new(URI)
                .description("Typed requests with semantic versions")
                .params(intents),
            AgentExtension::new(SCHEMAS_URI)
                .description("The schemas of the intents")
                .params(schemas),
        ]);
    }
}

impl fmt::Debug for Intents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(
                self.intents
                    .iter()
                    .map(|it| (&it.offer.id, &it.offer.version)),
            )
            .finish()
    }
}
