//! The Agent Card, and what it promises about authentication.

use tieline_http::is_loopback;

use super::*;
use crate::shape::decode_base64;

const CARD: &str = "card|GetExtendedAgentCard result";
const INTERFACES: &str = "card result.supportedInterfaces[]";

checks! {
    since "1.0":
    Must "a2a.card.shape" "441-agentcard" [since("")]
        "The card has a name, a description, a version, interfaces, capabilities, modes and skills" "Write every required member, even when it is empty."
        Shape(CARD, "Card");
    Should "a2a.card.filled" "57-field-presence-and-optionality"
        "The card's required lists are not empty" "Give at least one skill, tag, input mode and output mode."
        Shape("card result.skills; card result.skills[].tags; card result.defaultInputModes; card result.defaultOutputModes", "[any]+");
    Must "a2a.card.skills" "445-agentskill" [since("")]
        "Each skill has an id, a name, a description and tags" "Write all four."
        Shape("card result.skills[]", "{id: str, name: str, description: str, tags: [str], examples?: [str]}");
    Should "a2a.card.skill-ids" "445-agentskill" [since("")]
        "No two skills share an id" "Give each its own." Each("card result.skills", |v, _| distinct(v, "id"));
    Should "a2a.card.modes" "441-agentcard"
        "Input and output modes are media types" "Write text/plain, not text."
        Each("card result.defaultInputModes[]; card result.defaultOutputModes[]", |v, _| ensure!(text(v).contains('/'), "{} is not one", brief(v)));
    Must "a2a.card.interfaces" "831-supported-interfaces-declaration"
        "Each interface has a URL, a binding and a protocol version" "Write url, protocolBinding and protocolVersion."
        Shape(INTERFACES, "{url: text, protocolBinding: text, protocolVersion: text, tenant?: str}");
    Must "a2a.card.address" "831-supported-interfaces-declaration"
        "An interface's URL is one that a client can connect to" "Publish the public URL, not the address that the server binds."
        Each(INTERFACES, |v, _| {
            let url = text(&v["url"]);
            let is_http = matches!(text(&v["protocolBinding"]), "JSONRPC" | REST);
            let host = url.split("://").last().unwrap_or_default();
            let is_wildcard = host.starts_with("0.0.0.0") || host.starts_with("[::]");
            ensure!(!is_wildcard && (!is_http || parse_url(url).is_ok()), "the URL is {}", brief(&v["url"]))
        });
    Should "a2a.card.tls" "71-protocol-security"
        "Interfaces beyond this machine use HTTPS" "Serve over TLS, and publish the https URL."
        Each(INTERFACES, |v, _| {
            let is_open = parse_url(text(&v["url"])).is_ok_and(|url| url.scheme() == "http" && !is_loopback(&url));
            ensure!(!is_open, "{} is not encrypted", brief(&v["url"]))
        });
    Should "a2a.card.version" "36-versioning"
        "A protocol version has no patch number" "Write 1.0, not 1.0.0."
        Each("card result.supportedInterfaces[].protocolVersion", |v, _| ensure!(text(v).matches('.').count() == 1, "it is {}", brief(v)));
    Should "a2a.card.binding" "58-custom-binding-identification"
        "A binding is JSONRPC, HTTP+JSON, GRPC or a URI" "Use the exact name, in capitals."
        Shape("card result.supportedInterfaces[].protocolBinding", "uri|'JSONRPC'|'GRPC'|'HTTP+JSON'");
    Must "a2a.card.reachable" "831-supported-interfaces-declaration"
        "Each interface speaks the binding that the card names" "Correct the URL or the binding."
        Probe(|s| {
            let reply = s.fence()?;
            let speaks = if s.variant.is_json_rpc() { reply.json().get("jsonrpc").is_some() } else { reply.json().get("jsonrpc").is_none() };
            ensure!(speaks, "a request got {}", reply.describe())
        });
    Must "a2a.card.schemes" "451-securityscheme"
        "A security scheme is wrapped in the member that names its kind" "Write {\"httpAuthSecurityScheme\": {…}}, not the OpenAPI form."
        Shape("card result.securitySchemes[]", "Scheme");
    Should "a2a.card.requirements" "441-agentcard"
        "Security requirements name schemes that the card defines" "Add the scheme to securitySchemes."
        Each("card result.securityRequirements[].schemes", |v, f| {
            let unknown = v.as_object().into_iter().flatten().find(|(name, _)| f.result()["securitySchemes"].get(name).is_none());
            ensure!(unknown.is_none(), "{:?} is not defined", unknown.map_or("", |(name, _)| name))
        });
    Must "a2a.card.signature" "842-signature-format"
        "A signature's protected header names its algorithm and key" "Put alg and kid into it, and encode it in base64url."
        Each("card result.signatures[]", |v, _| {
            let header = decode_base64(text(&v["protected"])).and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let header: Value = header.unwrap_or_default();
            ensure!(header["alg"].is_string() && header["kid"].is_string() && v["signature"].is_string(), "the header is {}", brief(&header))
        });
    Advice "a2a.card.signed-fields" "841-canonicalization-requirements"
        "A signed card has no empty field that the official SDKs leave out of the signed bytes" "Fill the field: as it is, it can be removed without breaking the signature."
        Each("card result.signatures", |v, f| {
            need!(!items(v).is_empty(), "the card is not signed");
            let mut empty = Vec::new();
            find_empty(f.result(), "card", &mut empty);
            if empty.is_empty() { Ok(()) } else { Err(Miss::Several(empty)) }
        });
    Should "a2a.card.cache-control" "861-server-requirements"
        "The card says how long it may be cached" "Add Cache-Control: max-age=…."
        Each("card result", |_, f| ensure!(f.header("cache-control").is_some_and(|value| value.contains("max-age")), "there is no max-age"));
    Should "a2a.card.etag" "861-server-requirements"
        "The card has an ETag" "Derive one from its version or its content."
        Each("card result", |_, f| ensure!(f.header("etag").is_some(), "there is none"));
    Should "a2a.card.revalidates" "https://www.rfc-editor.org/rfc/rfc9110#section-13.1.2"
        "Asking for the card with its own ETag gets 304" "Compare If-None-Match with the ETag."
        Probe(|s| {
            let first = s.exchange(card_request(s)?).map_err(Miss::excuse)?;
            let tag = need!(first.header("etag"), "the card has no ETag");
            s.exchange(card_request(s)?.header("if-none-match", tag))?.has_status(304)
        });
    Must "a2a.auth.enforced" "74-server-authentication-responsibilities" [outside]
        "An agent that declares security requirements refuses a request without credentials" "Authenticate before anything else, on every binding."
        Probe(|s| {
            let reply = anonymous_listing(s)?;
            ensure!(reply.is_refusal(), "it listed tasks for an unknown caller")
        });
    Should "a2a.auth.challenge" "332-error-handling" [outside]
        "A request without credentials gets 401 with a challenge" "Answer with 401 and WWW-Authenticate."
        Probe(|s| {
            let reply = anonymous_listing(s).map_err(Miss::excuse)?;
            reply.has_status(401)?;
            ensure!(reply.header("www-authenticate").is_some(), "the 401 has no challenge")
        });
    Must "a2a.extended.protected" "133-extended-agent-card-access-control" [outside]
        "The extended card needs authentication" "Refuse GetExtendedAgentCard without credentials."
        Probe(|s| {
            need!(offers(s, "extendedAgentCard"), "the card declares no extended card");
            ensure!(anonymous(s, "GetExtendedAgentCard", json!({}))?.is_refusal(), "it was given to an unknown caller")
        });
    Must "a2a.extended.declared" "334-capability-validation"
        "A declared extended card is served, or reported as not configured" "Implement GetExtendedAgentCard, or drop the capability."
        Probe(|s| {
            need!(offers(s, "extendedAgentCard"), "the card declares no extended card");
            let reply = s.call("GetExtendedAgentCard", json!({}))?;
            let is_unknown = reply.error()["code"] == -32601 || reply.error()["code"] == -32004 || error_info(reply.error())["reason"] == UNSUPPORTED.0;
            ensure!(!is_unknown, "it got {}", reply.describe())
        });
}

fn find_empty(value: &Value, at: &str, found: &mut Vec<String>) {
    if *value == "" || *value == json!([]) || *value == json!({}) {
        found.push(format!("{at} is empty"));
    }
    for (index, item) in items(value).iter().enumerate() {
        find_empty(item, &format!("{at}[{index}]"), found);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        find_empty(member, &format!("{at}.{key}"), found);
    }
}

fn anonymous(s: &mut Session, method: &str, params: Value) -> Verdict<Reply> {
    need!(
        s.note("interface").is_object(),
        "the card offers no such interface"
    );
    let request = s.request(method, params).anonymous();
    s.exchange(request)
}

fn anonymous_listing(s: &mut Session) -> Verdict<Reply> {
    need!(requires_credentials(s), "the card requires no credentials");
    anonymous(s, "ListTasks", json!({"pageSize": 1}))
}
