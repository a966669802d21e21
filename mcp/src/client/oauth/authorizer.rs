//! Puts a token on each request to one server, and renews it once however
//! many requests find it stale.

use std::sync::{Arc, Mutex, Weak};

use tieline_http::http::header::AUTHORIZATION;
use tieline_http::reqwest::{Request, RequestBuilder};
use tieline_http::{ClientResponse, HttpClient, Url};
use tieline_jsonrpc::{Error, Result, excerpt, lock};

use super::challenge::Challenge;
use super::proof::{DPOP, DPOP_NONCE};
use super::renewal::{Need, Renewer, Source};
use super::token::{Tokens, sensitive};
use super::{OAuth, Refusal, failure};
use crate::client::http::Attendance;
use crate::client::inbox::Inbox;

/// How often one request may ask for more scopes.
const MAX_STEP_UPS: u8 = 2;
/// How often it may be sent again for any other challenge but the first.
const MAX_REPEATS: u8 = 4;

pub(crate) struct Authorizer {
    renewer: Arc<Renewer>,
    state: Mutex<State>,
    /// Held during a renewal.
    turn: tokio::sync::Mutex<()>,
    /// Holds what was learned with the current token.
    pub(in crate::client) inbox: Mutex<Weak<Inbox>>,
}

#[derive(Clone)]
struct State {
    tokens: Option<Arc<Tokens>>,
    /// The server's latest DPoP nonce.
    nonce: Option<String>,
    renewals: u64,
    last_renewal: Result<Source>,
}

/// What one request has tried.
#[derive(Default)]
struct Tried {
    renewal: Option<Source>,
    step_ups: u8,
    repeats: u8,
}

impl Tried {
    fn once_more(&mut self) -> bool {
        self.repeats += 1;
        self.repeats <= MAX_REPEATS
    }
}

impl Authorizer {
    pub(crate) async fn new(
        oauth: OAuth,
        http: &HttpClient,
        server: &Url,
        name: &str,
    ) -> Result<Self> {
        let renewer = Arc::new(Renewer::new(oauth, http, server, name));
        let tokens = renewer.stored_tokens().await?.map(Arc::new);
        let state = State {
            tokens,
            nonce: None,
            renewals: 0,
            last_renewal: Ok(Source::Store),
        };
        Ok(Self {
            renewer,
            state: Mutex::new(state),
            turn: Default::default(),
            inbox: Default::default(),
        })
    }

    /// Sends `request`, again after each challenge that it can meet. A server
    /// that challenges has not run the request.
    pub(crate) async fn send(
        &self,
        http: &HttpClient,
        request: RequestBuilder,
        attendance: Option<Attendance<'_>>,
    ) -> Result<ClientResponse> {
        let (client, request) = request.build_split();
        let request = request.map_err(tieline_http::HttpError::from)?;
        self.renew_if_due().await;
        let mut tried = Tried::default();
        loop {
            let seen = lock(&self.state).clone();
            let signed = RequestBuilder::from_parts(client.clone(), sign(&request, &seen)?);
            let response = http.send(signed).await?;
            if let Some(nonce) = response.header(DPOP_NONCE) {
                lock(&self.state).nonce = Some(nonce.to_owned());
            }
            let Some(challenge) = Challenge::of(response.status(), response.headers()) else {
                return Ok(response);
            };
            if challenge.is("use_dpop_nonce") && tried.once_more() {
                continue;
            }
            let need = need(challenge, &seen, &mut tried, attendance.is_some())?;
            let _attended = attendance.map(|attend| attend());
            tried.renewal = Some(self.renew(&seen, need).await?);
        }
    }

    /// A failure here is left for the server's challenge to bring up again.
    async fn renew_if_due(&self) {
        let seen = lock(&self.state).clone();
        let Some(tokens) = seen.tokens.as_ref().filter(|tokens| tokens.is_due()) else {
            return;
        };
        if let Err(error) = self.renew(&seen, Need::Early).await {
            tracing::debug!(%error, "the token could not be renewed early");
            let mut state = lock(&self.state);
            if state
                .tokens
                .as_ref()
                .is_some_and(|current| Arc::ptr_eq(current, tokens))
            {
                state.tokens = Some(Arc::new(Tokens {
                    renew_at: None,
                    ..Tokens::clone(tokens)
                }));
            }
        }
    }

    async fn renew(&self, seen: &State, need: Need) -> Result<Source> {
        let _turn = self.turn.lock().await;
        let current = lock(&self.state).clone();
        if current.renewals != seen.renewals {
            return current.last_renewal;
        }
        let attended = need.is_attended();
        let outcome = self.renewer.renew(seen.tokens.as_deref(), need).await;
        // Those who wait must not take a failure from one who could try less than they can.
        if outcome.is_ok() || attended {
            let mut state = lock(&self.state);
            state.renewals += 1;
            state.last_renewal = outcome.map(|(tokens, source)| {
                let held = state.tokens.as_ref();
                self.forget_results(held.is_some_and(|it| it.scopes != tokens.scopes));
                state.tokens = Some(Arc::new(tokens));
                source
            });
            return state.last_renewal.clone();
        }
        outcome.map(|(_, source)| source)
    }

    /// A cached result belongs to the token that got it, and other scopes may show other lists.
    fn forget_results(&self, has_other_scopes: bool) {
        match lock(&self.inbox).upgrade() {
            Some(inbox) if has_other_scopes => inbox.missed(),
            Some(inbox) => inbox.clear_cache(),
            None => {}
        }
    }
}

/// What would answer `challenge`, unless that has been tried.
fn need(challenge: Challenge, seen: &State, tried: &mut Tried, attended: bool) -> Result<Need> {
    if challenge.is("insufficient_scope") {
        let held = seen
            .tokens
            .as_ref()
            .map_or(&[][..], |tokens| &tokens.scopes);
        let nothing_new = challenge.scopes.iter().all(|scope| held.contains(scope));
        if nothing_new || tried.step_ups == MAX_STEP_UPS {
            return Err(refused(challenge));
        }
        tried.step_ups += 1;
        return Ok(Need::Challenged {
            challenge,
            may_refresh: false,
            attended,
        });
    }
    if tried.renewal.is_some() && !tried.once_more() {
        return Err(refused(challenge));
    }
    let may_refresh = match tried.renewal {
        None | Some(Source::Store) => true,
        Some(Source::Refresh) => false,
        Some(Source::Grant) => return Err(refused(challenge)),
    };
    Ok(Need::Challenged {
        challenge,
        may_refresh,
        attended,
    })
}

fn refused(challenge: Challenge) -> Error {
    let scopes = challenge.scopes.join(" ");
    let error_description = (!scopes.is_empty()).then(|| format!("it wants {}", excerpt(&scopes)));
    let error = challenge
        .error
        .unwrap_or_else(|| "invalid_token".to_owned());
    Refusal {
        error,
        error_description,
    }
    .into_error("the server", &[])
}

fn sign(request: &Request, state: &State) -> Result<Request> {
    let mut signed = request
        .try_clone()
        .ok_or_else(|| failure("the request cannot be repeated"))?;
    let Some(tokens) = &state.tokens else {
        return Ok(signed);
    };
    let mut scheme = "Bearer";
    if let Some(key) = tokens.key.as_ref().filter(|_| tokens.bound) {
        let (method, nonce) = (request.method().as_str(), state.nonce.as_deref());
        let proof = key.prove(method, request.url(), Some(&tokens.access), nonce)?;
        signed.headers_mut().insert(DPOP, sensitive(&proof)?);
        scheme = "DPoP";
    }
    let credentials = sensitive(&format!("{scheme} {}", tokens.access.expose()))?;
    signed.headers_mut().insert(AUTHORIZATION, credentials);
    Ok(signed)
}
