//! From a URL to a card, and from the card to an interface.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tieline_http::http::header::{ACCEPT, CACHE_CONTROL, ETAG, IF_NONE_MATCH};
use tieline_http::http::{HeaderMap, HeaderValue, StatusCode};
use tieline_http::{AddressFilter, Backoff, ClientOptions, Secret, Url, parse_url};
use tieline_jsonrpc::Tap;
use tokio::time::Instant;

use super::link::Link;
use super::{Client, reach};
use crate::binding::{VERSION_HEADER, is_version};
use crate::types::{AgentCard, AgentInterface, Binding, CARD_PATH, VERSION};
use crate::{Error, Result, legacy};

/// Settings for a [`Client`].
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    http: ClientOptions,
    headers: Vec<(String, Secret)>,
    filter: Option<AddressFilter>,
    bindings: Vec<Binding>,
    version: Option<String>,
    tenant: Option<String>,
    extensions: Vec<String>,
    timeout: Option<Duration>,
    tap: Option<Tap>,
    #[cfg(feature = "signing")]
    verifier: Option<crate::signing::CardVerifier>,
    pub(super) retries: Backoff,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            http: ClientOptions::new(),
            headers: Vec::new(),
            filter: None,
            bindings: Vec::new(),
            version: None,
            tenant: None,
            extensions: Vec::new(),
            timeout: Some(Duration::from_secs(60)),
            tap: None,
            #[cfg(feature = "signing")]
            verifier: None,
            retries: Backoff::default(),
        }
    }
}

/// A card, and what is needed to read it again.
pub(super) struct Source {
    pub(super) card: AgentCard,
    pub(super) settings: ClientBuilder,
    fetched: Option<Fetched>,
}

#[derive(Clone)]
struct Fetched {
    url: Url,
    etag: Option<HeaderValue>,
    at: Instant,
    max_age: Duration,
}

impl ClientBuilder {
    /// Sets the proxy, the certificates and the size of a response.
    pub fn http(mut self, options: ClientOptions) -> Self {
        self.http = options;
        self
    }

    /// Sends a bearer token with every request.
    pub fn bearer(self, token: impl Into<Secret>) -> Self {
        self.header(
            "authorization",
            format!("Bearer {}", token.into().expose().trim()),
        )
    }

    /// Sends a header, such as an API key, with every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets which addresses the card may send the client to. By default a card from
    /// a public address can name only public ones.
    pub fn address_filter(mut self, filter: AddressFilter) -> Self {
        self.filter = Some(filter);
        self
    }

    /// Uses this binding, whatever the card prefers. Call it again for a second choice.
    pub fn binding(mut self, binding: Binding) -> Self {
        self.bindings.push(binding);
        self
    }

    /// Speaks only this version of the protocol: `1.0` or `0.3`.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = Some(version.into());
        self
    }

    /// Names this tenant in every request, in place of the card's.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Asks for an extension in every request. The card must declare it.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.extensions.push(uri.into());
        self
    }

    /// Sets how long a call may take. Default: 60 s. Messages and open streams have no limit.
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeout = timeout.into();
        self
    }

    /// Sets how [`Client::run`] and [`Following`](crate::Following) retry an agent that is away or busy.
    pub fn retries(mut self, retries: Backoff) -> Self {
        self.retries = retries;
        self
    }

    /// Shows every JSON-RPC frame to `tap`, those of streams included.
    pub fn tap(mut self, tap: impl Into<Tap>) -> Self {
        self.tap = Some(tap.into());
        self
    }

    /// Refuses a card that none of these keys has signed.
    #[cfg(feature = "signing")]
    pub fn verifier(mut self, verifier: crate::signing::CardVerifier) -> Self {
        self.verifier = Some(verifier);
        self
    }

    /// See [`Client::connect`].
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Client> {
        let mut url = parse_url(url.as_ref())?;
        if url.path().ends_with(".json") {
            return self.fetch(url, None).await;
        }
        let base = url.path().trim_end_matches('/').to_owned();
        url.set_path(&format!("{base}{CARD_PATH}"));
        let found = self.clone().fetch(url.clone(), None).await;
        let status = found
            .as_ref()
            .err()
            .and_then(|it| it.cause::<tieline_http::HttpError>()?.status());
        if base.is_empty() || status != Some(StatusCode::NOT_FOUND) {
            return found;
        }
        // The URL may be that of an interface, whose card is at the root.
        url.set_path(CARD_PATH);
        let is_given = |it: &AgentInterface| {
            parse_url(&it.url).is_ok_and(|at| at.path().trim_end_matches('/') == base)
        };
        match self.fetch(url, None).await {
            Ok(client) if client.card().supported_interfaces.iter().any(is_given) => Ok(client),
            _ => found,
        }
    }

    /// Uses a card that came some other way, such as from a registry. Nothing is sent.
    pub fn with_card(self, card: AgentCard) -> Result<Client> {
        self.verify(&card)?;
        let interface = self.choose(&card)?;
        let url = reach::address(&interface, None)?;
        self.finish(card, interface, url, None)
    }

    pub(super) fn verify(&self, card: &AgentCard) -> Result<()> {
        #[cfg(feature = "signing")]
        if let Some(verifier) = &self.verifier {
            verifier.verify(card)?;
        }
        let _ = card;
        Ok(())
    }

    fn options(&self) -> ClientOptions {
        let add = |options: ClientOptions, (name, value): &(_, Secret)| {
            options.header(name, value.clone())
        };
        self.headers.iter().fold(self.http.clone(), add)
    }

    async fn fetch(mut self, url: Url, known: Option<&Source>) -> Result<Client> {
        let options = self
            .timeout
            .into_iter()
            .fold(self.options(), ClientOptions::timeout);
        let http = options.build()?;
        let mut request = http
            .get(url.clone())
            .header(ACCEPT, "application/json")
            .header(VERSION_HEADER, VERSION);
        if let Some(etag) = known.and_then(|it| it.fetched.as_ref()?.etag.clone()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let unread = |error: Error| error.context("cannot read the agent's card");
        let response = http
            .send(request)
            .await
            .map_err(|error| unread(error.into()))?;
        let fetched = Fetched::new(url, response.headers());
        let card = match known {
            Some(known) if response.status() == StatusCode::NOT_MODIFIED => known.card.clone(),
            _ => read_card(response).await.map_err(unread)?,
        };
        self.verify(&card)?;
        let interface = self.choose(&card)?;
        let target = reach::address(&interface, Some(&fetched.url))?;
        reach::keep_tls(&fetched.url, &target)?;
        if self.filter.is_none() {
            self.filter = reach::filter(&http, &fetched.url, &target).await?;
        }
        self.finish(card, interface, target, Some(fetched))
    }

    /// The best interface that this client can speak.
    fn choose(&self, card: &AgentCard) -> Result<AgentInterface> {
        let rank = |interface: &AgentInterface| {
            let binding = interface
                .binding()
                .filter(|it| cfg!(feature = "grpc") || *it != Binding::Grpc)?;
            let speaks = |version| {
                self.version
                    .as_deref()
                    .is_none_or(|wanted| is_version(wanted, version))
                    && is_version(&interface.protocol_version, version)
            };
            let is_old = !speaks(VERSION);
            if is_old && !(speaks(legacy::VERSION) && binding == Binding::JsonRpc) {
                return None;
            }
            let choice = self.bindings.iter().position(|it| *it == binding);
            Some((is_old, choice.or(self.bindings.is_empty().then_some(0))?))
        };
        let ranked = card
            .supported_interfaces
            .iter()
            .filter_map(|it| Some((rank(it)?, it)));
        let Some((_, interface)) = ranked.min_by_key(|(rank, _)| *rank) else {
            let offers = card.supported_interfaces.iter();
            let offers: Vec<_> = offers
                .map(|it| format!("{} {}", it.protocol_binding, it.protocol_version))
                .collect();
            let offers = offers.join(", ");
            let offers = tieline_jsonrpc::excerpt(&offers);
            return Err(Error::unsupported("an interface that this client can use")
                .context(format_args!("the card offers [{offers}]")));
        };
        let mut interface = interface.clone();
        interface.tenant = self.tenant.clone().or(interface.tenant);
        Ok(interface)
    }

    fn finish(
        self,
        card: AgentCard,
        interface: AgentInterface,
        url: Url,
        fetched: Option<Fetched>,
    ) -> Result<Client> {
        let options = self
            .filter
            .clone()
            .into_iter()
            .fold(self.options(), ClientOptions::address_filter);
        let link = Link::new(interface, url, options, self.timeout, self.tap.clone())?;
        let extensions = self.extensions.clone();
        let client = Client {
            link: Arc::new(link),
            source: Arc::new(Source {
                card,
                settings: self,
                fetched,
            }),
            headers: HeaderMap::new(),
        };
        extensions
            .iter()
            .try_fold(client, |client, uri| client.with_extension(uri))
    }
}

impl Client {
    /// A client on the agent's current card. The card is read again only when the
    /// agent's `Cache-Control` says that it is stale, and then revalidated by its `ETag`.
    pub async fn refresh(&self) -> Result<Self> {
        let source = &*self.source;
        let Some(stale) = source
            .fetched
            .as_ref()
            .filter(|it| it.at.elapsed() >= it.max_age)
        else {
            return Ok(self.clone());
        };
        let client = source
            .settings
            .clone()
            .fetch(stale.url.clone(), Some(source))
            .await?;
        Ok(Self {
            headers: self.headers.clone(),
            ..client
        })
    }
}

impl Fetched {
    fn new(url: Url, headers: &HeaderMap) -> Self {
        let control = headers
            .get(CACHE_CONTROL)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default();
        let control = control.to_ascii_lowercase();
        let max_age = control
            .split(',')
            .find_map(|it| it.trim().strip_prefix("max-age=")?.parse().ok())
            .filter(|_| !control.contains("no-cache") && !control.contains("no-store"));
        Self {
            url,
            etag: headers.get(ETAG).cloned(),
            at: Instant::now(),
            max_age: Duration::from_secs(max_age.unwrap_or(0)),
        }
    }
}

async fn read_card(response: tieline_http::ClientResponse) -> Result<AgentCard> {
    let mut card: Value = response.error_for_status().await?.json().await?;
    legacy::upgrade_card(&mut card);
    super::link::decode(card.to_string().as_bytes())
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("bindings", &self.bindings)
            .finish_non_exhaustive()
    }
}
