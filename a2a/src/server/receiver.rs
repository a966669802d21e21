use serde_json::Value;
use tieline_http::http::{Method, StatusCode};
use tieline_http::{
    Auth, AuthError, Caller, HttpService, Request, Secret, ServerOptions, response,
};

use crate::Result;
use crate::binding::TOKEN_HEADER;
use crate::legacy::To;
use crate::types::{StreamResponse, TaskPushNotificationConfig};

/// The far end of a webhook: takes an agent's push notifications and refuses anyone else's.
///
/// ```no_run
/// # async fn run() -> tieline_a2a::Result<()> {
/// let receiver = tieline_a2a::PushReceiver::new("a long random secret");
/// let webhook = receiver.webhook("http://127.0.0.1:9000/"); // register this with the agent
/// let service = receiver.into_service(async |event| Ok(println!("{event:?}")));
/// service.serve("127.0.0.1:9000").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PushReceiver {
    token: Secret,
    options: ServerOptions,
}

impl PushReceiver {
    /// Takes notifications that carry `token`.
    pub fn new(token: impl Into<Secret>) -> Self {
        Self {
            token: token.into(),
            options: ServerOptions::new(),
        }
    }

    /// Sets the allowed hosts and the limits. A public receiver must allow its host name.
    pub fn http(mut self, options: ServerOptions) -> Self {
        self.options = options;
        self
    }

    /// What to register with an agent, if this receiver is reached at `url`.
    pub fn webhook(&self, url: impl Into<String>) -> TaskPushNotificationConfig {
        TaskPushNotificationConfig::new(url).token(self.token.clone())
    }

    /// A service that gives each notification to `handle`, and acknowledges it if
    /// that succeeds. One may come more than once, as the protocol allows.
    pub fn into_service<F, Fut>(self, handle: F) -> HttpService
    where
        F: FnOnce(StreamResponse) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<()>> + Send,
    {
        let expected = self.token;
        let auth = Auth::api_key(TOKEN_HEADER, move |token: Secret| {
            let known = (token == expected).then(|| Caller::new("agent"));
            std::future::ready(known.ok_or_else(|| AuthError::invalid("the token is not known")))
        });
        let receive = move |request: Request| async move {
            if request.method() != Method::POST {
                return response::method_not_allowed("POST");
            }
            let event = match read(request.body()) {
                Ok(event) => event,
                Err(error) => return response::text(StatusCode::BAD_REQUEST, error.to_string()),
            };
            match handle(event).await {
                Ok(()) => response::empty(StatusCode::NO_CONTENT),
                Err(error) => response::unavailable(error.into_reply().message),
            }
        };
        HttpService::new(receive, self.options.auth(auth))
    }
}

fn read(body: &[u8]) -> Result<StreamResponse> {
    let mut event = super::front::read_body(body)?;
    if let StreamResponse::Unknown(members) = event {
        let mut legacy = Value::Object(members);
        To::Current.event(&mut legacy);
        event = serde_json::from_value(legacy)?;
    }
    Ok(event)
}
