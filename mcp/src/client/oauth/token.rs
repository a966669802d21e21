//! Requests to a token endpoint.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tieline_http::http::HeaderValue;
use tieline_http::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use tieline_http::reqwest::RequestBuilder;
use tieline_http::{HttpClient, Secret, Url};
use tieline_jsonrpc::{Result, excerpt};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::challenge::split_scopes;
use super::discovery::secure;
use super::identity::{Identity, SECRET_IN_BODY};
use super::proof::{DPOP, DPOP_NONCE, ProofKey, now};
use super::{Refusal, failure, with_status};

/// How long before its end a token is replaced, in seconds.
const EARLY: u64 = 30;
const SECRET_FIELDS: [&str; 4] = ["code", "refresh_token", "assertion", "subject_token"];

/// An access token, and what it takes to renew it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access: Secret,
    pub(super) refresh: Option<Secret>,
    /// Whether `access` is bound to the key.
    pub(super) bound: bool,
    pub(super) key: Option<ProofKey>,
    pub(super) scopes: Vec<String>,
    pub(super) renew_at: Option<u64>,
}

impl Tokens {
    pub(super) fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= now())
    }
}

#[derive(Deserialize)]
pub(super) struct Issued {
    pub(super) access_token: Secret,
    token_type: Option<String>,
    refresh_token: Option<Secret>,
    scope: Option<String>,
    /// Some servers write this number as a string.
    #[serde(default)]
    expires_in: Value,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Issued(Issued),
    Refused(Refusal),
}

impl Issued {
    pub(super) fn into_tokens(self, asked: &[String], key: Option<ProofKey>) -> Result<Tokens> {
        if self.access_token.expose().is_empty() {
            return Err(failure("the token endpoint gave an empty token"));
        }
        let bound = match self.token_type.as_deref().unwrap_or("bearer") {
            kind if kind.eq_ignore_ascii_case("bearer") => false,
            kind if kind.eq_ignore_ascii_case(DPOP) && key.is_some() => true,
            kind => {
                return Err(failure(format!(
                    "a {:?} token is of no use here",
                    excerpt(kind)
                )));
            }
        };
        let lifetime = (self.expires_in.as_f64())
            .or_else(|| self.expires_in.as_str()?.parse().ok())
            .map(|seconds| seconds as u64)
            .filter(|seconds| *seconds > 0);
        Ok(Tokens {
            access: self.access_token,
            refresh: self.refresh_token.filter(|it| !it.expose().is_empty()),
            bound,
            key,
            scopes: self
                .scope
                .filter(|it| !it.is_empty())
                .map_or_else(|| asked.to_vec(), |it| split_scopes(&it)),
            renew_at: lifetime.map(|life| now().saturating_add(life - EARLY.min(life / 2))),
        })
    }
}

/// A token endpoint, and the client that calls it.
pub(super) struct TokenEndpoint<'a> {
    pub(super) http: &'a HttpClient,
    pub(super) url: &'a str,
    /// The audience of a signed assertion.
    pub(super) issuer: &'a str,
    pub(super) client: &'a Identity,
    pub(super) key: Option<&'a ProofKey>,
}

impl TokenEndpoint<'_> {
    /// Fields with an empty value are left out.
    pub(super) async fn request(&self, grant: &str, fields: &[(&str, &str)]) -> Result<Issued> {
        let url = secure(self.url)?;
        let mut nonce: Option<String> = None;
        loop {
            let mut request = self.form(&url, grant, fields)?;
            if let Some(key) = self.key {
                request = request.header(DPOP, key.prove("POST", &url, None, nonce.as_deref())?);
            }
            let response = self.http.send(request).await?;
            let status = response.status();
            let offered = response.header(DPOP_NONCE).map(str::to_owned);
            // Some servers refuse with the status 200.
            let refusal = match response.json::<Answer>().await {
                Ok(Answer::Issued(issued)) if status.is_success() => return Ok(issued),
                Ok(Answer::Refused(refusal)) => Some(refusal),
                Err(error) if error.is_transient() => return Err(error.into()),
                _ => None,
            };
            let error = match refusal {
                Some(it)
                    if it.error == "use_dpop_nonce" && nonce.is_none() && offered.is_some() =>
                {
                    nonce = offered;
                    continue;
                }
                Some(it) => it.into_error("the token endpoint", &self.secrets(fields)),
                None => failure(format!(
                    "the token endpoint answered {status}, with no token"
                )),
            };
            return Err(with_status(error, status));
        }
    }

    fn form(&self, url: &Url, grant: &str, fields: &[(&str, &str)]) -> Result<RequestBuilder> {
        let mut request = (self.http.post(url.clone()))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", grant);
        form.extend_pairs(fields.iter().filter(|(_, value)| !value.is_empty()));

        let client = self.client;
        let in_body = client.method.as_deref() == Some(SECRET_IN_BODY);
        match (&client.key, client.secret_to_send()) {
            (None, Some(secret)) if !in_body => {
                let [id, secret] = [&client.id, secret.expose()]
                    .map(|part| byte_serialize(part.as_bytes()).collect::<String>());
                let pair = STANDARD.encode(format!("{id}:{secret}"));
                request = request.header(AUTHORIZATION, sensitive(&format!("Basic {pair}"))?);
            }
            (None, secret) => {
                form.append_pair("client_id", &client.id);
                form.extend_pairs(secret.map(|secret| ("client_secret", secret.expose())));
            }
            (Some(key), _) => {
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                form.append_pair("client_id", &client.id);
                form.append_pair("client_assertion_type", kind);
                form.append_pair("client_assertion", &key.assertion(&client.id, self.issuer)?);
            }
        }
        Ok(request.body(form.finish()))
    }

    fn secrets(&self, fields: &[(&str, &str)]) -> Vec<Secret> {
        let sent = fields
            .iter()
            .filter(|(name, _)| SECRET_FIELDS.contains(name));
        let sent = sent.map(|(_, value)| Secret::from(*value));
        sent.chain(self.client.secret_to_send().cloned()).collect()
    }
}

pub(super) fn sensitive(value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| failure("the token holds a character that HTTP forbids"))?;
    value.set_sensitive(true);
    Ok(value)
}
