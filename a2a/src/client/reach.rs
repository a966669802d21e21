//! Where a card may send the client.

use tieline_http::{AddressFilter, AddressKind, HttpClient, Url, is_loopback, parse_url};

use crate::types::{AgentInterface, Binding};
use crate::{Error, Result};

/// The URL of an interface, whose card was read at `card`. gRPC's `host:port` says nothing of
/// TLS, so only this machine is reached without it, and only if the card came without it.
pub(super) fn address(interface: &AgentInterface, card: Option<&Url>) -> Result<Url> {
    let parse = |url: &str| {
        parse_url(url)
            .map_err(|error| Error::from(error).context("the card's interface is unusable"))
    };
    let url = &interface.url;
    if interface.binding() != Some(Binding::Grpc) || url.contains("://") {
        return parse(url);
    }
    let plain = parse(&format!("http://{url}"))?;
    if is_loopback(&plain) && card.is_none_or(|card| card.scheme() == "http") {
        return Ok(plain);
    }
    parse(&format!("https://{url}"))
}

pub(super) fn keep_tls(card: &Url, target: &Url) -> Result<()> {
    if card.scheme() == "https" && target.scheme() != "https" {
        return Err(Error::protocol(
            "the card, read over HTTPS, names an interface without TLS",
        ));
    }
    Ok(())
}

/// The filter for connections to `target`: a card from a public address can name only public ones.
pub(super) async fn filter(
    http: &HttpClient,
    card: &Url,
    target: &Url,
) -> Result<Option<AddressFilter>> {
    if target.origin() == card.origin() {
        return Ok(None);
    }
    let kinds = async |url| {
        let addresses = http.resolve(url).await.unwrap_or_default();
        Vec::from_iter(addresses.into_iter().map(AddressKind::of))
    };
    // A name that does not resolve here, as behind a proxy, counts as public.
    let home = kinds(card).await;
    if !home.is_empty() && !home.contains(&AddressKind::Public) {
        return Ok(None);
    }
    // This only gives the refusal early: the filter judges each connection.
    match (kinds(target).await.into_iter()).find(|kind| *kind != AddressKind::Public) {
        Some(kind) => Err(Error::protocol(format!(
            "the card, read from a public address, names an interface at a {kind} one; \
             `ClientBuilder::address_filter` can allow it"
        ))),
        None => Ok(Some(AddressFilter::public())),
    }
}

/// Nothing here opens a socket: names are resolved from a table.
#[cfg(test)]
mod tests {
    use tieline_http::ClientOptions;

    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    async fn judge(card: &str, target: &str) -> Result<Option<AddressFilter>> {
        let resolve = async |name: String| {
            let addresses: &[&str] = match &*name {
                "public.test" | "other.test" => &["93.184.215.14"],
                "inner.test" => &["10.0.0.7"],
                "mixed.test" => &["93.184.215.14", "192.168.0.7"],
                _ => &[],
            };
            Ok(addresses.iter().map(|it| it.parse().unwrap()).collect())
        };
        let http = ClientOptions::new().no_proxy().resolver(resolve);
        filter(&http.build().unwrap(), &url(card), &url(target)).await
    }

    #[test]
    fn a_card_read_over_https_cannot_name_plain_http() {
        for (card, target, is_allowed) in [
            ("https://a.test", "http://a.test", false),
            ("https://a.test", "http://a.test:443", false),
            ("https://localhost", "http://localhost:8000", false),
            ("https://a.test", "https://b.test", true),
            ("http://a.test", "https://a.test", true),
            ("http://a.test", "http://b.test", true),
        ] {
            let verdict = keep_tls(&url(card), &url(target));
            assert_eq!(verdict.is_ok(), is_allowed, "{card} {target}");
        }
    }

    #[test]
    fn grpc_goes_without_tls_only_on_this_machine_or_when_the_card_says_so() {
        for (card, target, expected) in [
            (None, "localhost:50051", "http://localhost:50051/"),
            (None, "a.test:50051", "https://a.test:50051/"),
            (None, "a.test:80", "https://a.test:80/"),
            (None, "http://a.test:50051", "http://a.test:50051/"),
            (Some("http://localhost"), "[::1]:1", "http://[::1]:1/"),
            (Some("https://localhost"), "[::1]:1", "https://[::1]:1/"),
        ] {
            let interface = AgentInterface::at(target, Binding::Grpc);
            let found = address(&interface, card.map(url).as_ref()).unwrap();
            assert_eq!(found.as_str(), expected);
        }
    }

    #[tokio::test]
    async fn a_public_card_cannot_name_a_private_interface() {
        for card in ["public.test", "mixed.test", "unknown.test"] {
            for (target, kind) in [
                ("inner.test", "private"),
                ("mixed.test:8000", "private"),
                ("127.0.0.1", "loopback"),
                ("[::ffff:10.0.0.7]", "private"),
                ("[fe80::7]", "link-local"),
            ] {
                let verdict = judge(&format!("http://{card}"), &format!("http://{target}")).await;
                assert!(verdict.unwrap_err().message().contains(kind), "{target}");
            }
        }
    }

    #[tokio::test]
    async fn only_a_public_card_that_leads_elsewhere_is_filtered() {
        for (card, target, is_filtered) in [
            ("http://public.test", "http://other.test", true),
            ("http://public.test", "http://unknown.test", true),
            ("http://public.test", "http://public.test/rpc", false),
            ("http://inner.test", "http://10.0.0.8", false),
            ("http://127.0.0.1", "http://inner.test", false),
        ] {
            let expected = is_filtered.then(AddressFilter::public);
            assert_eq!(judge(card, target).await.unwrap(), expected, "{target}");
        }
    }
}
