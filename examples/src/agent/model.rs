//! A model behind OpenAI's chat API or Anthropic's.

use std::time::{Duration, SystemTime};
use std::{env, fmt};

use async_trait::async_trait;
use futures::StreamExt;
use rig_core::completion::{CompletionRequest, CompletionResponse, FinishReason};
use rig_core::message::{Message, UserContent};
use rig_core::operation::Completion;
use rig_core::providers::{anthropic::AnthropicConfig, openai::OpenAIConfig};
use rig_core::streaming::{Item, StreamEvent};
use rig_core::{DynModel, ProviderError};
use rig_reqwest::{ReqwestClient, reqwest};
use tieline_jsonrpc::{Error, Result, code};

use super::core::{Call, Event, Frontend, Hook};

const ATTEMPTS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A local model can take minutes to read a long prompt.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// Anthropic's API insists on a limit.
const MAX_TOKENS: u64 = 16_000;

/// A language model. As a [`Hook`], it keeps its API key out of what tools return.
#[derive(Clone)]
pub struct Model {
    api: DynModel<Completion>,
    key: String,
}

impl Model {
    /// How to choose one.
    pub const HELP: &str = "Choose a model with --model or TIELINE_MODEL:

- `anthropic:NAME`, with ANTHROPIC_API_KEY
- `openai:NAME`, with OPENAI_API_KEY
- `openai:NAME` on a local server, with OPENAI_BASE_URL, such as http://localhost:11434/v1";

    /// `openai:NAME` or `anthropic:NAME`, with the key and the address from the provider's usual variables.
    pub fn from_env(choice: &str) -> Result<Self> {
        let variable = |name: String| {
            env::var(name)
                .ok()
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let prefix = choice.split(':').next().unwrap_or_default().to_uppercase();
        let [url, key] = ["BASE_URL", "API_KEY"].map(|name| variable(format!("{prefix}_{name}")));
        Self::new(choice, url.as_deref(), key.as_deref())
    }

    /// `openai:NAME` or `anthropic:NAME`. A server at a `url` of your own may need no key.
    pub fn new(choice: &str, url: Option<&str>, key: Option<&str>) -> Result<Self> {
        let unusable = |why| Error::internal(format!("the model {choice:?} {why}. {}", Self::HELP));
        let (provider, name) = choice.split_once(':').unwrap_or_default();
        if !["openai", "anthropic"].contains(&provider) || name.is_empty() {
            return Err(unusable("is not of a known form"));
        }
        let key = key
            .or(url.map(|_| "none"))
            .ok_or_else(|| unusable("has no API key"))?;
        if url.is_some_and(|url| {
            !reqwest::Url::parse(url).is_ok_and(|url| url.scheme().starts_with("http"))
        }) {
            return Err(unusable("has a base URL that is not an http or https URL"));
        }
        let api = if provider == "openai" {
            let config = url
                .into_iter()
                .fold(OpenAIConfig::new(key), OpenAIConfig::with_base_url);
            config.connect(http_client()?).chat(name).erase()
        } else {
            let config = url
                .into_iter()
                .fold(AnthropicConfig::new(key), AnthropicConfig::with_base_url);
            let mut model = config.connect(http_client()?).completion(name);
            model.wire = model
                .wire
                .with_default_max_tokens(MAX_TOKENS)
                .with_prompt_caching();
            model.erase()
        };
        Ok(Self {
            api,
            key: key.into(),
        })
    }

    /// Streams one response to `frontend`, and asks again after a failure that may pass.
    pub(super) async fn respond(
        &self,
        request: CompletionRequest,
        frontend: &dyn Frontend,
    ) -> Result<CompletionResponse> {
        let mut attempt = 1;
        loop {
            let error = match self.stream(request.clone(), frontend).await? {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            // With its causes, among which is the one that helps: "connection refused".
            let explained = self.redact(Error::transport(error.clone()).message());
            let failure = format!("The model failed: {explained:.1000}");
            let pause = retry_after(&error).unwrap_or(Duration::from_millis(250 << attempt));
            if !may_pass(&error) || attempt == ATTEMPTS || pause > LONGEST_PAUSE {
                return Err(Error::new(code::INTERNAL_ERROR, failure));
            }
            frontend
                .show(Event::Notice(&format!(
                    "{failure}\nTrying again in {pause:.1?}."
                )))
                .await?;
            tokio::time::sleep(pause).await;
            attempt += 1;
        }
    }

    /// The outer error is the frontend's.
    async fn stream(
        &self,
        request: CompletionRequest,
        frontend: &dyn Frontend,
    ) -> Result<Result<CompletionResponse, ProviderError>> {
        // After a tool has run, a model may rightly have nothing to add.
        let may_be_silent = matches!(request.chat_history.last(), Some(Message::User { content })
            if matches!(content.last(), Some(UserContent::ToolResult(_))));
        let mut stream = match self.api.stream(request) {
            Ok(stream) => stream,
            Err(error) => return Ok(Err(error)),
        };
        while let Some(item) = stream.next().await {
            match item {
                Ok(Item::Event(StreamEvent::Text { text, .. })) => {
                    frontend.show(Event::Text(&text)).await?
                }
                Ok(Item::Event(StreamEvent::Reasoning { text, .. })) => {
                    frontend.show(Event::Thought(&text)).await?
                }
                Ok(_) => {}
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(match stream.finish().await {
            Ok(response) => whole(response, may_be_silent).map_err(ProviderError::Response),
            failed => failed,
        })
    }

    fn redact(&self, text: &str) -> String {
        // The placeholder that a local server takes is a common word, and no secret.
        const SHORTEST_SECRET: usize = 16;
        if self.key.len() < SHORTEST_SECRET {
            text.into()
        } else {
            text.replace(&self.key, "[API key]")
        }
    }
}

#[async_trait]
impl Hook for Model {
    async fn after_tool(&self, _: &Call, output: &mut Result<String, String>) {
        let (Ok(text) | Err(text)) = output;
        *text = self.redact(text);
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.api.id()).finish()
    }
}

fn http_client() -> Result<ReqwestClient> {
    super::telemetry::choose_tls();
    let builder = reqwest::Client::builder()
        // Anthropic's key is in a header that reqwest would take along to another host.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(LONGEST_SILENCE);
    Ok(builder.build().map_err(Error::transport)?.into())
}

/// Gives a response a finish reason that the loop knows, or refuses it. rig takes a stream as a
/// success whatever its reason, and even if it held nothing.
fn whole(response: CompletionResponse, may_be_silent: bool) -> Result<CompletionResponse, String> {
    let is_empty = response.text().trim().is_empty() && response.tool_calls().next().is_none();
    let fault = match response.finish_reason() {
        Some(FinishReason::Length | FinishReason::ContentFilter) => return Ok(response),
        Some(FinishReason::Other(reason)) if reason == "model_context_window_exceeded" => {
            return Ok(response.with_finish_reason(FinishReason::Length));
        }
        Some(FinishReason::Other(reason)) if reason == "error" => "it broke off its answer",
        _ if is_empty && !may_be_silent => "its answer is empty",
        _ => return Ok(response),
    };
    Err(fault.into())
}

/// Beside outages: an error that broke into an accepted stream, and a slip of the model.
fn may_pass(error: &ProviderError) -> bool {
    let was_accepted = error
        .provider_response_status()
        .is_none_or(|status| status.is_success());
    let code = error.provider_response().and_then(|it| it.machine_code());
    match error {
        // OpenAI gives an empty account the status of a rate limit.
        _ if code.as_deref() == Some("insufficient_quota") => false,
        ProviderError::ProviderResponse(_) if was_accepted => true,
        ProviderError::Response(_)
        | ProviderError::MalformedToolInput(_)
        | ProviderError::DuplicateCallId(_) => true,
        _ => error.is_retryable(),
    }
}

/// The header holds seconds or a date.
fn retry_after(error: &ProviderError) -> Option<Duration> {
    let header = error.provider_response_headers()?.get("retry-after")?;
    let header = header.to_str().ok()?;
    match httpdate::parse_http_date(header) {
        Ok(date) => Some(date.duration_since(SystemTime::now()).unwrap_or_default()),
        Err(_) => Duration::try_from_secs_f64(header.parse().ok()?).ok(),
    }
}
