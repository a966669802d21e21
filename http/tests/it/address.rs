//! The classifying functions alone: nothing here opens a socket.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tieline_http::AddressKind::{self, LinkLocal, Loopback, Private, Public, Reserved};
use tieline_http::{AddressFilter, Backoff, HttpErrorKind, parse_url};

use crate::support::options;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn ranges_end_where_the_registries_say() {
    let table = [
        (Loopback, "127.0.0.0 127.255.255.255 ::1"),
        (
            Private,
            "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255",
        ),
        (
            Private,
            "100.64.0.0 100.127.255.255 fc00:: fdff::1 fec0::1 64:ff9b:1::808:808",
        ),
        (
            LinkLocal,
            "169.254.0.0 169.254.255.255 168.63.129.16 fe80::1 febf::1",
        ),
        (
            Reserved,
            "0.0.0.0 0.255.255.255 192.0.0.8 192.0.2.1 192.88.99.1 198.18.0.0 198.19.255.255",
        ),
        (
            Reserved,
            "198.51.100.1 203.0.113.1 224.0.0.0 240.0.0.1 255.255.255.255",
        ),
        (
            Reserved,
            ":: ::7f00:1 100::1 2001::1 2001:1ff::1 2001:db8::1 3fff::1 4000::1 ff02::1",
        ),
        (
            Public,
            "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255",
        ),
        (
            Public,
            "128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.1",
        ),
        (
            Public,
            "192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255",
        ),
        (Public, "2001:200::1 2606:4700::1 3fff:1000::1"),
    ];
    for (kind, addresses) in table {
        for address in addresses.split(' ') {
            assert_eq!(AddressKind::of(ip(address)), kind, "{address}");
            assert_eq!(
                AddressFilter::public().check_ip(ip(address)).is_ok(),
                kind == Public
            );
            assert!(AddressFilter::any().check_ip(ip(address)).is_ok());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_ipv6_form_is_classified_as_its_ipv4_address(
        first in prop_oneof![Just(10u8), Just(127), Just(172), Just(100), any::<u8>()],
        [b, c, d] in any::<[u8; 3]>(),
    ) {
        let v4 = Ipv4Addr::new(first, b, c, d);
        let six_to_four = format!("2002:{first:02x}{b:02x}:{c:02x}{d:02x}::1");
        for form in [format!("::ffff:{v4}"), format!("::ffff:0:{v4}"), format!("64:ff9b::{v4}"), six_to_four] {
            prop_assert_eq!(AddressKind::of(ip(&form)), AddressKind::of(v4.into()), "{}", form);
        }
    }
}

#[test]
fn allow_lists_admit_what_they_name_and_no_more() {
    let filter = AddressFilter::public()
        .allow_network("10.1.0.0/16".parse().unwrap())
        .allow_host("[fd00::7]")
        .allow_host("Hooks.Internal")
        .allow_loopback();
    for admitted in ["10.1.2.3", "::ffff:10.1.2.3", "fd00::7", "127.0.0.9", "::1"] {
        assert!(filter.check_ip(ip(admitted)).is_ok(), "{admitted}");
    }
    // A translated address is some other machine's loopback, not ours.
    for refused in ["10.2.0.0", "fd00::8", "0.0.0.0", "64:ff9b::127.0.0.1"] {
        assert!(filter.check_ip(ip(refused)).is_err(), "{refused}");
    }
    assert!(filter.allows_host("hooks.internal."));
    assert!(!filter.allows_host("x.hooks.internal"));
}

#[tokio::test]
async fn checking_a_url_sees_through_spellings_and_names() {
    let stub = async |name: String| {
        let second = if name == "mixed.test" {
            "10.0.0.1"
        } else {
            "1.0.0.1"
        };
        Ok(vec![ip("1.0.0.0"), ip(second)])
    };
    let client = options()
        .address_filter(AddressFilter::public())
        .resolver(stub)
        .build()
        .unwrap();
    for host in [
        "2130706433",
        "0x7f.1",
        "0177.0.0.1",
        "[::ffff:7f00:1]",
        "a@10.0.0.1",
        "mixed.test",
    ] {
        let error = client
            .check(&parse_url(&format!("http://{host}/")).unwrap())
            .await
            .unwrap_err();
        assert_eq!(error.kind(), HttpErrorKind::Forbidden, "{host}");
    }
    client
        .check(&parse_url("https://public.test/").unwrap())
        .await
        .unwrap();
    assert!(
        client
            .check(&"ftp://public.test/".parse().unwrap())
            .await
            .is_err()
    );
}

#[test]
fn backoff_doubles_with_jitter_then_gives_up() {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5)).attempts(5);
    let mut firsts = Vec::new();
    for _ in 0..20 {
        let delays: Vec<_> = std::iter::from_fn(|| backoff.next_delay()).collect();
        assert_eq!(delays.len(), 5);
        for (delay, step) in delays.iter().zip([1, 2, 4, 5, 5].map(Duration::from_secs)) {
            assert!((step / 2..=step).contains(delay), "{delay:?} for {step:?}");
        }
        firsts.push(delays[0]);
        backoff.reset();
    }
    assert!(firsts.iter().any(|delay| *delay != firsts[0]));

    let mut endless = Backoff::new(Duration::MAX, Duration::MAX).attempts(100);
    assert_eq!(std::iter::from_fn(|| endless.next_delay()).count(), 100);
}
