//! The cards that a server publishes. What they declare follows from its settings.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::time::SystemTime;

use serde_json::json;
use tieline_http::http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use tieline_http::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use tieline_http::{Auth, Bytes, RequestInfo, Response, response};

use super::stored::encode;
use crate::error::internal;
use crate::legacy;
use crate::types::{
    AgentCard, AgentInterface, AgentSkill, ApiKeySecurityScheme, Binding, HttpAuthSecurityScheme,
};
use crate::{Reason, Result};

/// Adds a signature to a finished card.
pub(super) type Sign = Box<dyn Fn(&mut AgentCard) -> Result<()> + Send + Sync>;

/// Where and how a server is reached.
pub(super) struct Offer<'a> {
    pub(super) url: &'a str,
    pub(super) grpc: Option<String>,
    pub(super) legacy: bool,
    pub(super) push: bool,
    pub(super) extended: bool,
    pub(super) auth: Option<&'a Auth>,
}

/// Parses the URL that callers are told to use.
pub(super) fn public_url(url: &str) -> Result<Uri> {
    let unusable = |why| internal(format_args!("the agent's card cannot name {url}: {why}"));
    let uri: Uri = url.parse().map_err(|_| unusable("it is not a URL"))?;
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    if !matches!(uri.scheme_str(), Some("http" | "https")) || uri.query().is_some() {
        Err(unusable("it must be an http or https URL without a query"))
    } else if host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
        Err(unusable(
            "nobody can call a wildcard address; set `public_url`",
        ))
    } else {
        Ok(uri)
    }
}

impl Offer<'_> {
    /// Fills in what the server knows, and what the protocol requires and the user left out.
    pub(super) fn complete(&self, card: &mut AgentCard) {
        let mut interfaces = vec![
            AgentInterface::at(self.url, Binding::JsonRpc),
            AgentInterface::at(self.url.trim_end_matches('/'), Binding::HttpJson),
        ];
        interfaces.extend(
            self.grpc
                .iter()
                .map(|at| AgentInterface::at(at, Binding::Grpc)),
        );
        let older = AgentInterface::new(self.url, Binding::JsonRpc.as_str(), legacy::VERSION);
        interfaces.extend(self.legacy.then_some(older));
        if card.supported_interfaces.is_empty() {
            card.supported_interfaces = interfaces;
        }

        card.capabilities.streaming.get_or_insert(true);
        card.capabilities.push_notifications = Some(self.push);
        card.capabilities.extended_agent_card = Some(self.extended);
        if card.default_input_modes.is_empty() {
            card.default_input_modes = ["text/plain", "*/*"].map(Into::into).into();
        }
        if card.default_output_modes.is_empty() {
            card.default_output_modes = ["text/plain", "application/json"].map(Into::into).into();
        }
        if card.skills.is_empty() {
            card.skills
                .push(AgentSkill::new(&card.name, &card.name, &card.description));
        }
        for skill in card.skills.iter_mut().filter(|skill| skill.tags.is_empty()) {
            skill.tags.push(skill.id.clone());
        }
        if let Some(auth) = self.auth.filter(|_| card.security_schemes.is_empty()) {
            declare(auth, card);
        }
    }
}

fn declare(auth: &Auth, card: &mut AgentCard) {
    let scopes: Vec<_> = auth.required_scopes().iter().map(String::as_str).collect();
    let mut secured = std::mem::take(card);
    if auth.takes_bearer() {
        secured = secured.security("bearer", HttpAuthSecurityScheme::new("Bearer"), &scopes);
    }
    for header in auth.api_key_headers().map(|name| name.as_str()) {
        secured = secured.security(header, ApiKeySecurityScheme::new("header", header), &scopes);
    }
    if auth.is_optional() {
        secured.security_requirements.clear();
    }
    *card = secured;
}

/// The cards of the server itself, and then those of each tenant.
pub(super) struct Cards(Vec<Published>);

struct Published {
    tenant: Option<String>,
    extended: Option<AgentCard>,
    current: Document,
    /// With the members that a 0.3 client needs as well.
    dual: Document,
}

struct Document {
    body: Bytes,
    etag: String,
    headers: HeaderMap,
}

impl Cards {
    pub(super) fn new(
        card: &AgentCard,
        extended: Option<&AgentCard>,
        tenants: &[String],
        signers: &[Sign],
    ) -> Result<Self> {
        let publish = |tenant: Option<&String>| {
            let finish = |card: &AgentCard| {
                let mut card = card.clone();
                if let Some(tenant) = tenant {
                    // Version 0.3 has no tenants.
                    let interfaces = &mut card.supported_interfaces;
                    interfaces.retain(|it| it.protocol_version != legacy::VERSION);
                    interfaces
                        .iter_mut()
                        .for_each(|it| it.tenant = Some(tenant.clone()));
                }
                signers
                    .iter()
                    .try_for_each(|sign| sign(&mut card))
                    .map(|()| card)
            };
            let card = finish(card)?;
            let mut dual = json!(card);
            legacy::add_legacy_members(&mut dual);
            Ok(Published {
                tenant: tenant.cloned(),
                extended: extended.map(finish).transpose()?,
                current: Document::new(encode(&card)?)?,
                dual: Document::new(encode(&dual)?)?,
            })
        };
        let owners = [None].into_iter().chain(tenants.iter().map(Some));
        owners.map(publish).collect::<Result<_>>().map(Self)
    }

    fn of(&self, tenant: Option<&str>) -> Option<&Published> {
        self.0
            .iter()
            .find(|cards| cards.tenant.as_deref() == tenant)
    }

    pub(super) fn extended(&self, tenant: Option<&str>) -> Result<AgentCard> {
        let card = self
            .of(tenant)
            .or(self.of(None))
            .and_then(|it| it.extended.clone());
        card.ok_or_else(|| {
            Reason::ExtendedAgentCardNotConfigured.error("there is no extended card")
        })
    }

    pub(super) fn serve(
        &self,
        tenant: Option<&str>,
        legacy: bool,
        request: &RequestInfo,
    ) -> Option<Response> {
        let cards = self.of(tenant)?;
        let document = if legacy { &cards.dual } else { &cards.current };
        let mut held = request.header(IF_NONE_MATCH).unwrap_or_default().split(',');
        let mut response = if held.any(|tag| tag.trim().trim_start_matches("W/") == document.etag) {
            response::empty(StatusCode::NOT_MODIFIED)
        } else {
            response::json(StatusCode::OK, document.body.clone())
        };
        response.headers_mut().extend(document.headers.clone());
        Some(response)
    }
}

impl Document {
    fn new(body: Vec<u8>) -> Result<Self> {
        // Unkeyed, so that replicas agree.
        let mut hasher = DefaultHasher::new();
        body.hash(&mut hasher);
        let etag = format!("\"{:016x}\"", hasher.finish());
        let modified = httpdate::fmt_http_date(SystemTime::now());
        let headers = HeaderMap::from_iter([
            (ETAG, etag.parse().map_err(internal)?),
            (LAST_MODIFIED, modified.parse().map_err(internal)?),
            (CACHE_CONTROL, HeaderValue::from_static("max-age=300")),
            (VARY, HeaderValue::from_static("A2A-Version")),
        ]);
        Ok(Self {
            body: body.into(),
            etag,
            headers,
        })
    }
}
