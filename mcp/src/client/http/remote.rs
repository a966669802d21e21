//! Single HTTP requests to one server.

use std::sync::Arc;

use serde::Deserialize;
use tieline_http::reqwest::RequestBuilder;
use tieline_http::{ClientResponse, HttpClient, Url, parse_url};
use tieline_jsonrpc::{Direction, Endpoint, Error, ErrorObject, Result};

use crate::client::ClientBuilder;

/// Lets a request trouble a person. It is called before each renewal of a token,
/// and what it returns is held until that ends, so that the call's clock can stop.
pub(in crate::client) type Attendance<'a> = &'a (dyn Fn() -> Box<dyn Send> + Sync);

pub(super) struct Remote {
    pub(super) http: HttpClient,
    pub(super) url: Url,
    pub(super) endpoint: Endpoint,
    #[cfg(feature = "oauth")]
    pub(super) authorizer: Option<crate::client::oauth::Authorizer>,
}

impl Remote {
    pub(super) async fn new(settings: &ClientBuilder, url: &str) -> Result<Arc<Self>> {
        let (url, limit) = (
            parse_url(url)?,
            settings.endpoint.get_limits().message_bytes,
        );
        let http = settings.http.options.clone().max_response(limit).build()?;
        #[cfg(feature = "oauth")]
        let authorizer = match settings.http.oauth.clone() {
            Some(oauth) => Some(
                crate::client::oauth::Authorizer::new(oauth, &http, &url, &settings.identity.name)
                    .await?,
            ),
            None => None,
        };
        Ok(Arc::new(Self {
            http,
            url,
            endpoint: settings.endpoint.clone(),
            #[cfg(feature = "oauth")]
            authorizer,
        }))
    }

    /// Any status but success is an error: the server's own if the body holds one.
    pub(super) async fn send(
        &self,
        request: RequestBuilder,
        attendance: Option<Attendance<'_>>,
    ) -> Result<ClientResponse> {
        let response = self.authorized(request, attendance).await?;
        let cause = match response.status_error() {
            Some(cause) if response.has_content_type("application/json") => cause,
            _ => return Ok(response.error_for_status().await?),
        };
        let body = response.bytes().await?;
        let Some(error) = error_in(&body) else {
            return Err(cause.into());
        };
        if let Some(tap) = self.endpoint.get_tap() {
            tap.show(Direction::Received, &body);
        }
        Err(error.with_cause(cause))
    }

    #[cfg_attr(not(feature = "oauth"), expect(unused_variables))]
    async fn authorized(
        &self,
        request: RequestBuilder,
        attendance: Option<Attendance<'_>>,
    ) -> Result<ClientResponse> {
        #[cfg(feature = "oauth")]
        if let Some(authorizer) = &self.authorizer {
            return Box::pin(authorizer.send(&self.http, request, attendance)).await;
        }
        Ok(self.http.send(request).await?)
    }
}

/// The error of a JSON-RPC response, whatever its id.
pub(super) fn error_in(response: &[u8]) -> Option<Error> {
    #[derive(Deserialize)]
    struct Refusal {
        error: ErrorObject,
    }
    let refusal: Refusal = serde_json::from_slice(response).ok()?;
    Some(refusal.error.into())
}
