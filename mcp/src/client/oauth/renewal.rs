//! Getting a token: from the store, by a refresh, or by the client's grant.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tieline_http::{AddressFilter, ClientOptions, HttpClient, HttpErrorKind, Url};
use tieline_jsonrpc::{Result, excerpt};

use super::challenge::Challenge;
use super::discovery::{Discovery, discover, lists, without_query};
use super::identity::{Identity, Registration};
use super::proof::ProofKey;
use super::token::{TokenEndpoint, Tokens};
use super::{Grant, IdentityProvider, OAuth, failure, is_final, refusal_code, sign_in};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const OFFLINE_ACCESS: &str = "offline_access";

/// Why a token is needed.
pub(super) enum Need {
    /// The one in use is about to expire.
    Early,
    /// The server asked for one.
    Challenged {
        challenge: Challenge,
        may_refresh: bool,
        attended: bool,
    },
}

impl Need {
    pub(super) fn is_attended(&self) -> bool {
        matches!(self, Self::Challenged { attended: true, .. })
    }
}

/// Where a token came from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// Another client that shares the store got it.
    Store,
    Refresh,
    Grant,
}

/// What is stored for one server. All of it belongs to `issuer`.
#[derive(Serialize, Deserialize)]
struct Credentials {
    issuer: String,
    token_endpoint: String,
    resource: String,
    /// The client that the tokens were issued to. The secret of a client that
    /// was registered beforehand is not stored.
    client: Identity,
    registration: Option<Registration>,
    /// Every scope that was asked for so far.
    scopes: Vec<String>,
    tokens: Option<Tokens>,
}

pub(super) struct Renewer {
    oauth: OAuth,
    options: ClientOptions,
    server: Url,
    client_name: String,
    /// The store's key.
    key: String,
}

impl Renewer {
    pub(super) fn new(oauth: OAuth, http: &HttpClient, server: &Url, client_name: &str) -> Self {
        let options = (http.options().clone().without_headers())
            .timeout(Duration::from_secs(30))
            .max_response(1 << 20);
        let (key, server) = (without_query(server), server.clone());
        Self {
            oauth,
            options,
            server,
            client_name: client_name.to_owned(),
            key,
        }
    }

    pub(super) async fn stored_tokens(&self) -> Result<Option<Tokens>> {
        Ok(self.load().await?.and_then(|stored| stored.tokens))
    }

    pub(super) async fn renew(
        self: &Arc<Self>,
        stale: Option<&Tokens>,
        need: Need,
    ) -> Result<(Tokens, Source)> {
        let http = self.http().await?;
        let Need::Challenged {
            challenge,
            may_refresh,
            attended,
        } = need
        else {
            let refreshed = self.refresh(&http, stale).await?;
            return refreshed.ok_or_else(|| failure("there is no refresh token"));
        };

        let stored = self.load().await?;
        let bound_to = match &self.oauth.identity {
            Some(Identity {
                issuer: Some(issuer),
                ..
            }) => Some(issuer.clone()),
            _ => stored.map(|stored| stored.issuer),
        };
        let discovery = discover(&http, &self.server, &challenge, bound_to.as_deref()).await?;
        let issuer = &discovery.issuer.issuer;
        match bound_to {
            Some(bound_to) if bound_to != *issuer && self.oauth.identity.is_some() => {
                let named = excerpt(issuer);
                return Err(failure(format!(
                    "the client belongs to {bound_to}, but the server names {named}"
                )));
            }
            Some(bound_to) if bound_to == *issuer && may_refresh => {
                if let Some(refreshed) = self.refresh(&http, stale).await? {
                    return Ok(refreshed);
                }
            }
            _ => {}
        }
        if !attended && matches!(self.oauth.grant, Grant::SignIn(_)) {
            return Err(failure("the person must sign in again"));
        }
        Ok((
            self.grant(&http, &discovery, challenge).await?,
            Source::Grant,
        ))
    }

    /// The client for URLs that the server names.
    async fn http(&self) -> Result<HttpClient> {
        let filter = self.oauth.filter.clone();
        if let Some(filter) = filter {
            return Ok(self.options.clone().address_filter(filter).build()?);
        }
        let public = self
            .options
            .clone()
            .address_filter(AddressFilter::public())
            .build()?;
        match public.check(&self.server).await {
            // The user chose a private server, so the client's own filter stands.
            Err(error) if error.kind() == HttpErrorKind::Forbidden => Ok(self.options.build()?),
            _ => Ok(public),
        }
    }

    /// `None` when only a new grant will do. It runs as a task of its own: were
    /// it dropped with its caller, the rotated refresh token would be lost.
    async fn refresh(
        self: &Arc<Self>,
        http: &HttpClient,
        stale: Option<&Tokens>,
    ) -> Result<Option<(Tokens, Source)>> {
        let (this, http, stale) = (self.clone(), http.clone(), stale.cloned());
        tokio::spawn(async move { this.refresh_alone(&http, stale).await }).await?
    }

    async fn refresh_alone(
        &self,
        http: &HttpClient,
        stale: Option<Tokens>,
    ) -> Result<Option<(Tokens, Source)>> {
        let _alone = self.oauth.store.lock(&self.key).await?;
        let Some(mut stored) = self.load().await? else {
            return Ok(None);
        };
        let Some(old) = stored.tokens.take() else {
            return Ok(None);
        };
        if stale.is_none_or(|stale| stale.access != old.access) && !old.is_due() {
            return Ok(Some((old, Source::Store)));
        }
        let Some(token) = &old.refresh else {
            return Ok(None);
        };

        let client = match self.oauth.identity.clone() {
            Some(identity) => Identity {
                method: stored.client.method.clone(),
                ..identity
            },
            None => stored.client.clone(),
        };
        let (url, issuer, key) = (&stored.token_endpoint, &stored.issuer, old.key.as_ref());
        let endpoint = TokenEndpoint {
            http,
            url,
            issuer,
            client: &client,
            key,
        };
        let resource = if self.oauth.resource_on_refresh {
            &*stored.resource
        } else {
            ""
        };
        let fields = [("refresh_token", token.expose()), ("resource", resource)];
        match endpoint.request("refresh_token", &fields).await {
            Ok(issued) => {
                let mut tokens = issued.into_tokens(&old.scopes, old.key)?;
                tokens.refresh = tokens.refresh.or(old.refresh);
                stored.tokens = Some(tokens);
            }
            Err(error) if !is_final(&error) => return Err(error),
            Err(error) => match refusal_code(&error) {
                Some("invalid_client") => stored.registration = None,
                _ => tracing::debug!(%error, "the refresh token was refused"),
            },
        }
        self.save(&stored).await?;
        Ok(stored.tokens.map(|tokens| (tokens, Source::Refresh)))
    }

    async fn grant(
        &self,
        http: &HttpClient,
        discovery: &Discovery,
        challenge: Challenge,
    ) -> Result<Tokens> {
        let issuer = &discovery.issuer;
        let mut before = self
            .load()
            .await?
            .filter(|stored| stored.issuer == issuer.issuer);
        let scopes = self.scopes(discovery, challenge, before.as_ref());
        let mut registration = before
            .as_mut()
            .and_then(|stored| stored.registration.take());

        let (scope, resource) = (scopes.join(" "), &*discovery.resource);
        let mut client = self
            .oauth
            .identity
            .clone()
            .unwrap_or_else(|| Identity::new(""))
            .at(issuer);
        let (grant, fields) = match &self.oauth.grant {
            Grant::SignIn(person) => {
                let (oauth, client_name, person) = (&self.oauth, &*self.client_name, &**person);
                let context = sign_in::Context {
                    oauth,
                    person,
                    http,
                    client_name,
                    discovery,
                    scopes: &scopes,
                };
                let consent = sign_in::run(context, &mut registration).await;
                // A server that has forgotten the client says so to the person alone.
                if let (Err(_), Some(before)) = (&consent, &before) {
                    self.forget_registration(&before.issuer).await?;
                }
                let consent = consent?;
                client = consent.client;
                let fields = vec![
                    ("code", consent.code.expose().to_owned()),
                    ("code_verifier", consent.verifier.expose().to_owned()),
                    ("redirect_uri", consent.redirect),
                ];
                ("authorization_code", fields)
            }
            Grant::ClientCredentials => ("client_credentials", vec![("scope", scope)]),
            Grant::Workload(assertion) => {
                let assertion = assertion(issuer.issuer.clone()).await?;
                (JWT_BEARER, vec![("assertion", assertion), ("scope", scope)])
            }
            Grant::Enterprise(provider) => {
                let assertion = self.exchange(provider, discovery, &scope).await?;
                (JWT_BEARER, vec![("assertion", assertion)])
            }
        };

        let key = discovery.dpop.then(ProofKey::generate).transpose()?;
        let url = &issuer.token_endpoint;
        let endpoint = TokenEndpoint {
            http,
            url,
            issuer: &issuer.issuer,
            client: &client,
            key: key.as_ref(),
        };
        let fields = fields.iter().map(|(name, value)| (*name, value.as_str()));
        let fields: Vec<_> = fields.chain([("resource", resource)]).collect();
        let issued = endpoint.request(grant, &fields).await;
        if issued
            .as_ref()
            .is_err_and(|error| refusal_code(error) == Some("invalid_client"))
        {
            self.forget_registration(&issuer.issuer).await?;
        }
        let tokens = issued?.into_tokens(&scopes, key)?;

        client.secret.take_if(|_| self.oauth.identity.is_some());
        let credentials = Credentials {
            issuer: issuer.issuer.clone(),
            token_endpoint: url.clone(),
            resource: resource.to_owned(),
            client,
            registration,
            scopes,
            tokens: Some(tokens.clone()),
        };
        let _alone = self.oauth.store.lock(&self.key).await?;
        self.save(&credentials).await.map(|()| tokens)
    }

    /// The challenge's scopes, or else the server's usual ones, with all that
    /// were asked for before.
    fn scopes(
        &self,
        discovery: &Discovery,
        challenge: Challenge,
        before: Option<&Credentials>,
    ) -> Vec<String> {
        let wanted = if challenge.scopes.is_empty() {
            &discovery.scopes
        } else {
            &challenge.scopes
        };
        let earlier = before.map_or(&[][..], |stored| &stored.scopes);
        let mut scopes = Vec::new();
        for scope in earlier.iter().chain(wanted).chain(&self.oauth.scopes) {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        // Alone, it would replace the server's default scopes.
        if matches!(self.oauth.grant, Grant::SignIn(_))
            && lists(&discovery.issuer.scopes_supported, OFFLINE_ACCESS)
            && !lists(&scopes, OFFLINE_ACCESS)
            && !scopes.is_empty()
        {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        scopes
    }

    /// Trades the person's ID token for a grant that the server's issuer takes (RFC 8693).
    async fn exchange(
        &self,
        provider: &IdentityProvider,
        discovery: &Discovery,
        scope: &str,
    ) -> Result<String> {
        let audience = &discovery.issuer.issuer;
        let id_token = (provider.id_token)(audience.clone()).await?;
        let (url, client) = (&provider.token_endpoint, &provider.identity);
        let issuer = client.issuer.as_ref().unwrap_or(url);
        let endpoint = TokenEndpoint {
            http: &self.options.build()?,
            url,
            issuer,
            client,
            key: None,
        };
        let fields = [
            (
                "requested_token_type",
                "urn:ietf:params:oauth:token-type:id-jag",
            ),
            (
                "subject_token_type",
                "urn:ietf:params:oauth:token-type:id_token",
            ),
            ("subject_token", &id_token),
            ("audience", audience),
            ("resource", &discovery.resource),
            ("scope", scope),
        ];
        let issued = endpoint.request("urn:ietf:params:oauth:grant-type:token-exchange", &fields);
        Ok(issued.await?.access_token.expose().to_owned())
    }

    async fn forget_registration(&self, issuer: &str) -> Result<()> {
        let _alone = self.oauth.store.lock(&self.key).await?;
        match self.load().await?.filter(|stored| stored.issuer == issuer) {
            Some(stored) => {
                self.save(&Credentials {
                    registration: None,
                    ..stored
                })
                .await
            }
            None => Ok(()),
        }
    }

    /// What cannot be read, or was issued to another client, counts as absent.
    async fn load(&self) -> Result<Option<Credentials>> {
        let text = self.oauth.store.load(&self.key).await?;
        let stored = text.and_then(|text| serde_json::from_str(text.expose()).ok());
        let identity = self.oauth.identity.as_ref();
        Ok(stored
            .filter(|stored: &Credentials| identity.is_none_or(|it| it.id == stored.client.id)))
    }

    async fn save(&self, credentials: &Credentials) -> Result<()> {
        self.oauth
            .store
            .save(&self.key, serde_json::to_string(credentials)?.into())
            .await
    }
}
