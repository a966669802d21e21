//! The authorization code flow, in which a person signs in.

use std::collections::HashMap;
use std::fmt;

use async_trait::async_trait;
use tieline_http::{HttpClient, Secret, Url, is_loopback};
use tieline_jsonrpc::{Result, excerpt};

use super::discovery::{Discovery, lists, secure};
use super::identity::{Identity, Registration};
use super::proof::{digest, random};
use super::{OAuth, Refusal, failure};

/// Takes a person to the authorization server and back.
/// [`Loopback`](super::Loopback) does this for a command-line program.
#[async_trait]
pub trait SignIn: Send + Sync + 'static {
    /// Sends the person to [`Attempt::url`], and gives the whole URL that their
    /// browser was then redirected to.
    async fn sign_in(&self, attempt: &mut Attempt<'_>) -> Result<Url>;

    /// Asks the person for a client that they registered with `issuer`, when
    /// it offers no other way to get one.
    async fn identity(&self, _issuer: &str) -> Option<Identity> {
        None
    }
}

/// One sign-in under way.
pub struct Attempt<'a> {
    context: Context<'a>,
    registration: &'a mut Option<Registration>,
    state: Secret,
    verifier: Secret,
    begun: Option<(Identity, String)>,
}

pub(super) struct Context<'a> {
    pub(super) oauth: &'a OAuth,
    pub(super) person: &'a dyn SignIn,
    pub(super) http: &'a HttpClient,
    pub(super) client_name: &'a str,
    pub(super) discovery: &'a Discovery,
    pub(super) scopes: &'a [String],
}

/// What the token endpoint takes in exchange for tokens.
pub(super) struct Consent {
    pub(super) client: Identity,
    pub(super) code: Secret,
    pub(super) verifier: Secret,
    pub(super) redirect: String,
}

pub(super) async fn run(
    context: Context<'_>,
    registration: &mut Option<Registration>,
) -> Result<Consent> {
    if !lists(
        &context.discovery.issuer.code_challenge_methods_supported,
        "S256",
    ) {
        return Err(failure(
            "the authorization server does not offer PKCE with S256",
        ));
    }
    let person = context.person;
    let (state, verifier) = (random()?.into(), random()?.into());
    let mut attempt = Attempt {
        context,
        registration,
        state,
        verifier,
        begun: None,
    };
    let redirected = person.sign_in(&mut attempt).await?;
    attempt.finish(&redirected)
}

impl Attempt<'_> {
    /// The authorization server.
    pub fn issuer(&self) -> &str {
        &self.context.discovery.issuer.issuer
    }

    /// The server that access is asked to.
    pub fn resource(&self) -> &str {
        &self.context.discovery.resource
    }

    /// The scopes that are asked for.
    pub fn scopes(&self) -> &[String] {
        self.context.scopes
    }

    /// The `state` that the redirect will carry, to tell it from others.
    pub fn state(&self) -> &Secret {
        &self.state
    }

    /// The redirect URI that the client is already registered with. Using it
    /// again saves a registration.
    pub fn registered_redirect(&self) -> Option<&str> {
        self.registration
            .as_ref()
            .map(|it| &*it.registered_redirect)
    }

    /// Where the person must go, to come back at `redirect`. The client is
    /// registered first if it has to be.
    pub async fn url(&mut self, redirect: &str) -> Result<Url> {
        if Url::parse(redirect).is_ok_and(|url| url.scheme() == "http" && !is_loopback(&url)) {
            return Err(failure("a redirect URI needs HTTPS away from loopback"));
        }
        let Context {
            discovery, scopes, ..
        } = self.context;
        let endpoint = discovery.issuer.authorization_endpoint.as_deref();
        let endpoint =
            endpoint.ok_or_else(|| failure("the authorization server has no sign-in"))?;
        let mut url = secure(endpoint)?;
        self.context
            .http
            .check(&url)
            .await
            .or_else(|error| match error.kind() {
                tieline_http::HttpErrorKind::Forbidden => Err(error),
                // The browser may know names that this process does not.
                _ => Ok(()),
            })?;
        let client = self.client(redirect).await?.at(&discovery.issuer);
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.id)
            .append_pair("redirect_uri", redirect)
            .append_pair("state", self.state.expose())
            .append_pair("code_challenge", &digest(self.verifier.expose()))
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &discovery.resource)
            .extend_pairs((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
        self.begun = Some((client, redirect.to_owned()));
        Ok(url)
    }

    /// The four ways to an identity, in the specification's order.
    async fn client(&mut self, redirect: &str) -> Result<Identity> {
        let Context {
            oauth,
            person,
            http,
            client_name,
            discovery,
            scopes,
        } = self.context;
        let issuer = &discovery.issuer;
        if let Some(identity) = &oauth.identity {
            return Ok(identity.clone());
        }
        if let Some(url) = &oauth.metadata_document
            && issuer.client_id_metadata_document_supported
        {
            return Ok(Identity::new(url));
        }
        if let Some(known) = self.registration.as_ref().filter(|it| it.serves(redirect)) {
            return Ok(known.identity.clone());
        }
        if let Some(endpoint) = &issuer.registration_endpoint {
            let made = Registration::obtain(http, endpoint, issuer, client_name, redirect, scopes);
            return Ok(self.registration.insert(made.await?).identity.clone());
        }
        person.identity(&issuer.issuer).await.ok_or_else(|| {
            let issuer = excerpt(&issuer.issuer);
            failure(format!(
                "{issuer} does not register clients; give `OAuth::identity` one of its own"
            ))
        })
    }

    fn finish(self, redirected: &Url) -> Result<Consent> {
        let issuer = &self.context.discovery.issuer;
        let (client, redirect) = self
            .begun
            .ok_or_else(|| failure("the sign-in never began"))?;
        let mut answer: HashMap<_, _> = redirected.query_pairs().into_owned().collect();
        if answer.remove("state").map(Secret::from) != Some(self.state) {
            return Err(failure("the redirect belongs to another sign-in"));
        }
        // Before anything else is believed, an error included (RFC 9207).
        match answer.get("iss") {
            Some(named) if *named != issuer.issuer => {
                return Err(failure(
                    "the redirect comes from another authorization server",
                ));
            }
            None if issuer.authorization_response_iss_parameter_supported => {
                return Err(failure(
                    "the redirect lacks the `iss` that the server promised",
                ));
            }
            _ => {}
        }
        if let Some(error) = answer.remove("error") {
            let refusal = Refusal {
                error,
                error_description: answer.remove("error_description"),
            };
            return Err(refusal.into_error("the authorization server", &[]));
        }
        let code = answer
            .remove("code")
            .ok_or_else(|| failure("the redirect has no code"))?;
        Ok(Consent {
            client,
            code: code.into(),
            verifier: self.verifier,
            redirect,
        })
    }
}

impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt")
            .field("issuer", &self.issuer())
            .finish_non_exhaustive()
    }
}
