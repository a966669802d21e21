//! Which addresses a client may reach. Nothing here touches the network.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// What an IP address is for, after the IANA special-purpose registries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressKind {
    /// Reachable across the internet.
    Public,
    /// This machine.
    Loopback,
    /// A private network, or a provider's shared one.
    Private,
    /// The local link, where cloud metadata services live.
    LinkLocal,
    /// Anything else: unspecified, multicast, documentation, unassigned.
    Reserved,
}

impl AddressKind {
    /// Classifies `address`. An IPv6 address that stands for an IPv4 one (mapped, translated,
    /// NAT64 or 6to4) is classified as that one.
    pub fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => {
                embedded(address).map_or_else(|| Self::of_v6(address), Self::of_v4)
            }
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            [127, ..] => Self::Loopback,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Self::Private,
            // The second is Azure's host endpoint: outside any special range, yet machine-local.
            [169, 254, ..] | [168, 63, 129, 16] => Self::LinkLocal,
            [0 | 224..=255, ..]
            | [192, 0, 0 | 2, _]
            | [192, 88, 99, _]
            | [198, 18 | 19, ..]
            | [198, 51, 100, _]
            | [203, 0, 113, _] => Self::Reserved,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 1] => Self::Loopback,
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] | [0x64, 0xff9b, 1, ..] => Self::Private,
            [0xfe80..=0xfebf, ..] => Self::LinkLocal,
            // Protocol assignments (Teredo among them) and documentation.
            [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Self::Reserved,
            [0x2000..=0x3fff, ..] => Self::Public,
            _ => Self::Reserved,
        }
    }
}

/// The IPv4 address that packets to `address` end up at, if any.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low))),
        _ => None,
    }
}

impl fmt::Display for AddressKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Public => "public",
            Self::Loopback => "loopback",
            Self::Private => "private",
            Self::LinkLocal => "link-local",
            Self::Reserved => "reserved",
        })
    }
}

/// Decides which addresses a URL from an untrusted source may lead to.
///
/// The default admits public addresses only.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AddressFilter {
    any: bool,
    hosts: Vec<String>,
    networks: Vec<IpNet>,
}

impl AddressFilter {
    /// Admits public addresses only.
    pub fn public() -> Self {
        Self::default()
    }

    /// Admits every address.
    pub fn any() -> Self {
        Self {
            any: true,
            ..Self::default()
        }
    }

    /// Also admits one IP address, or one name whatever it resolves to.
    #[must_use]
    pub fn allow_host(mut self, host: impl AsRef<str>) -> Self {
        let host = host.as_ref();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => self.networks.push(address.to_canonical().into()),
            Err(_) => self.hosts.push(host.trim_end_matches('.').to_owned()),
        }
        self
    }

    /// Also admits a network, such as `10.1.0.0/16`.
    #[must_use]
    pub fn allow_network(mut self, network: IpNet) -> Self {
        self.networks.push(network);
        self
    }

    /// Also admits this machine.
    #[must_use]
    pub fn allow_loopback(self) -> Self {
        self.allow_network(IpNet::new_assert(Ipv4Addr::new(127, 0, 0, 0).into(), 8))
            .allow_network(IpAddr::from(Ipv6Addr::LOCALHOST).into())
    }

    /// Whether the name `host` is admitted whatever it resolves to.
    pub fn allows_host(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        self.any
            || self
                .hosts
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(host))
    }

    /// Checks one address.
    pub fn check_ip(&self, address: IpAddr) -> Result<(), AddressRefused> {
        let kind = AddressKind::of(address);
        let listed = self
            .networks
            .iter()
            .any(|network| network.contains(&address.to_canonical()));
        if self.any || listed || kind == AddressKind::Public {
            Ok(())
        } else {
            Err(AddressRefused { address, kind })
        }
    }
}

/// An [`AddressFilter`] did not admit an address.
///
/// The message leaves the address out, since it may be shown to whoever chose the name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it leads to a {kind} address, which the address filter does not allow")]
#[non_exhaustive]
pub struct AddressRefused {
    /// The address.
    pub address: IpAddr,
    /// Why it is not public.
    pub kind: AddressKind,
}
