//! The checks of each protocol, and how to speak it.

mod a2a;
mod acp;
mod jsonrpc;
mod lsp;
mod mcp;

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::Check;
use crate::check::Verdict;
use crate::session::{Outgoing, Session};
use crate::shape::Shapes;
use crate::wire::pipe::Framing;
use crate::wire::{Context, Frame, Head, Record};

/// What the suites are written with.
mod prelude {
    pub(super) use serde_json::{Value, json};

    pub(super) use crate::check::Judge::{Each, Probe, Shape};
    pub(super) use crate::check::{Miss, Seen, Verdict, checks, ensure, need};
    pub(super) use crate::select::{brief, declares, items, repeated, text};
    pub(super) use crate::session::{Outgoing, Reply, Session};
    pub(super) use crate::wire::{Frame, Kind, Side};

    /// A name that no target is expected to know.
    pub(super) const UNKNOWN: &str = "tieline-check-unknown";

    /// Fails if two items of `list` have the same `key`.
    pub(super) fn distinct(list: &Value, key: &str) -> Verdict {
        let twice = repeated(items(list), key);
        ensure!(
            twice.is_none(),
            "two have the {key} {:?}",
            twice.unwrap_or_default()
        )
    }

    /// Tries each candidate until one gives the check something to judge.
    pub(super) fn first_of<T, U>(
        candidates: Vec<T>,
        mut judge: impl FnMut(T) -> Verdict<U>,
    ) -> Verdict<U> {
        let mut verdict = Err(Miss::Skip("there is nothing to try it on".to_owned()));
        for candidate in candidates {
            verdict = judge(candidate);
            if !matches!(verdict, Err(Miss::Skip(_))) {
                break;
            }
        }
        verdict
    }
}

/// A protocol that can be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
#[non_exhaustive]
pub enum Protocol {
    /// Plain JSON-RPC 2.0, in lines or over HTTP.
    JsonRpc,
    /// The Model Context Protocol.
    Mcp,
    /// The Agent Client Protocol.
    Acp,
    /// The Agent2Agent protocol.
    A2a,
    /// The base protocol and lifecycle of the Language Server Protocol.
    Lsp,
}

impl Protocol {
    pub(crate) fn suite(self) -> &'static Suite {
        match self {
            Self::JsonRpc => &jsonrpc::SUITE,
            Self::Mcp => &mcp::SUITE,
            Self::Acp => &acp::SUITE,
            Self::A2a => &a2a::SUITE,
            Self::Lsp => &lsp::SUITE,
        }
    }

    /// The protocol of a recording, going by its first frames.
    pub(crate) fn of(records: &[Record]) -> Self {
        let recognise = |record: &Record| {
            let json = record.text.parse().unwrap_or_default();
            let mut all = [Self::Lsp, Self::Acp, Self::Mcp, Self::A2a].into_iter();
            all.find(|protocol| (protocol.suite().recognises)(record, &json))
        };
        records
            .iter()
            .take(100)
            .find_map(recognise)
            .unwrap_or(Self::JsonRpc)
    }

    /// Its checks, for both sides, with those of JSON-RPC that hold for it.
    pub fn checks(self) -> impl Iterator<Item = &'static Check> {
        let shared = jsonrpc::CHECKS.iter();
        let shared = shared.filter(move |check| self == Self::JsonRpc || !check.is_plain);
        shared.chain(self.suite().checks.iter().copied().flatten())
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::JsonRpc => "JSON-RPC",
            Self::Mcp => "MCP",
            Self::Acp => "ACP",
            Self::A2a => "A2A",
            Self::Lsp => "LSP",
        })
    }
}

/// A revision, on one binding if the protocol has several. Each gets a pass of the probes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variant {
    pub(crate) revision: &'static str,
    pub(crate) binding: &'static str,
}

impl Variant {
    const fn of(revision: &'static str) -> Self {
        Self {
            revision,
            binding: "",
        }
    }

    pub(crate) fn is_json_rpc(&self) -> bool {
        matches!(self.binding, "" | "JSONRPC")
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.revision, self.binding).trim_end())
    }
}

/// A protocol's checks, and what the probes need to know to speak it.
pub(crate) struct Suite {
    /// Probes run in this order.
    checks: &'static [&'static [Check]],
    pub(crate) variants: &'static [Variant],
    /// The revision that recorded traffic is held to until it names one.
    pub(crate) assumed: &'static str,
    /// Whether a recording's frame gives the protocol away.
    recognises: fn(&Record, &Value) -> bool,
    shapes: &'static str,
    null_is_absent: bool,
    pub(crate) framing: Framing,
    /// Set if only one of HTTP and stdio carries it.
    pub(crate) over_http: Option<bool>,
    /// The handshake. It misses if the variant is not on offer.
    pub(crate) open: fn(&mut Session) -> Verdict,
    pub(crate) close: fn(&mut Session),
    /// Adds what each message needs, and its HTTP head.
    pub(crate) dress: fn(&Session, Value) -> Outgoing,
    pub(crate) harmless: fn(&str) -> (&'static str, Value),
    /// The result for a request from the target.
    pub(crate) answer: fn(&Frame) -> Option<Value>,
    /// Notes what a frame settles for those after it.
    pub(crate) observe: fn(&Frame, &mut Context),
    /// The operation that a REST request stands for.
    pub(crate) route: fn(&Head) -> Option<&'static str>,
    /// The name and version in a server's introduction.
    pub(crate) name: fn(&Value) -> Option<String>,
}

impl Suite {
    pub(crate) fn shapes(&self) -> Shapes {
        Shapes::parse(self.shapes, self.null_is_absent)
    }

    /// The revision of that name, if there is one.
    fn revision(&self, name: &str) -> Option<&'static str> {
        let mut revisions = self.variants.iter().map(|variant| variant.revision);
        revisions.find(|revision| *revision == name)
    }
}

fn name_and_version(info: &Value) -> Option<String> {
    let version = crate::select::text(&info["version"]);
    let both = format!("{} {version}", info["name"].as_str()?);
    Some(crate::text::shorten(both.trim(), 80))
}

pub(crate) fn link(check: &Check) -> String {
    let anchor = check.anchor;
    match check.id.split('.').next() {
        _ if anchor.starts_with("https:") => anchor.to_owned(),
        Some("mcp") => {
            let revision = check.until.min(mcp::MODERN);
            format!("https://modelcontextprotocol.io/specification/{revision}/{anchor}")
        }
        Some("acp") => format!(
            "https://agentclientprotocol.com/protocol/v{}/{anchor}",
            check.since.max("1")
        ),
        Some("a2a") => format!("https://a2a-protocol.org/latest/specification/#{anchor}"),
        Some("lsp") => {
            format!(
                "https://microsoft.github.io/language-server-protocol/specifications/lsp/3.17/specification/#{anchor}"
            )
        }
        _ => format!("https://www.jsonrpc.org/specification#{anchor}"),
    }
}
