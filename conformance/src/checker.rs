//! One run of checks against one target.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tieline_http::http::{HeaderName, HeaderValue};
use tieline_http::{ClientOptions, Redirects, parse_url};
use tieline_jsonrpc::BoxError;

use crate::check::{Consent, Judge, Miss, Verdict, need};
use crate::select::glob;
use crate::session::Session;
use crate::suites::Variant;
use crate::tally::Tally;
use crate::wire::Frame;
use crate::wire::redact::Known;
use crate::{Baseline, Check, Protocol, Report, Side, Target};

/// After this many timeouts in a row, the rest of a revision is skipped.
const HOPELESS: u32 = 4;

/// Which checks a report holds, and which failures it expects.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Patterns of the ids to keep; all if there is none. `*` stands for anything, and
    /// `mcp.tools` for all that is below it.
    pub only: Vec<String>,
    /// Patterns of the ids to leave out. Their probes are not sent.
    pub skip: Vec<String>,
    /// The failures that are expected.
    pub baseline: Baseline,
}

impl Selection {
    fn matches(pattern: &str, check: &Check) -> bool {
        glob(pattern, check.id) || glob(&format!("{pattern}.*"), check.id)
    }

    fn skips(&self, check: &Check) -> bool {
        self.skip
            .iter()
            .any(|pattern| Self::matches(pattern, check))
    }

    /// Whether a report holds `check`.
    pub fn keeps(&self, check: &Check) -> bool {
        let is_named = self
            .only
            .iter()
            .any(|pattern| Self::matches(pattern, check));
        (self.only.is_empty() || is_named) && !self.skips(check)
    }

    /// A misspelt pattern would otherwise make a run pass.
    pub(crate) fn validate(&self, protocol: Protocol) -> Result<(), String> {
        let is_idle =
            |pattern: &&String| !protocol.checks().any(|check| Self::matches(pattern, check));
        match self.only.iter().chain(&self.skip).find(is_idle) {
            Some(pattern) => Err(format!("no {protocol} check matches `{pattern}`")),
            None => Ok(()),
        }
    }
}

type Probe = (&'static Check, fn(&mut Session) -> Verdict);
type OnProgress = Arc<dyn Fn(&str, &Check) + Send + Sync>;

/// Checks a server or an agent.
///
/// It calls no tool and sends no prompt or message unless told that it may.
#[derive(Clone)]
#[must_use]
pub struct Checker {
    pub(crate) protocol: Protocol,
    pub(crate) target: Target,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) tools: Vec<(String, Value)>,
    pub(crate) prompts: Vec<String>,
    pub(crate) timeout: Duration,
    revisions: Vec<String>,
    selection: Selection,
    on_progress: Option<OnProgress>,
}

impl Checker {
    /// Checks every revision that `target` offers.
    pub fn new(protocol: Protocol, target: impl Into<Target>) -> Self {
        Self {
            protocol,
            target: target.into(),
            headers: Vec::new(),
            tools: Vec::new(),
            prompts: Vec::new(),
            timeout: Duration::from_secs(10),
            revisions: Vec::new(),
            selection: Selection::default(),
            on_progress: None,
        }
    }

    /// Sends a header with each HTTP request. Its value stays out of the report.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Lets the checks call an MCP tool several times, with these arguments and with wrong ones.
    pub fn allow_tool(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.tools.push((name.into(), arguments));
        self
    }

    /// Lets the checks send this text several times, as an ACP prompt or an A2A message.
    /// The first should end by itself. Add a slow one, and one that asks something back.
    pub fn allow_prompt(mut self, text: impl Into<String>) -> Self {
        self.prompts.push(text.into());
        self
    }

    /// Checks this revision, and no other unless it is named too.
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.revisions.push(revision.into());
        self
    }

    /// How long an answer may take; 10 s by default. A tool, a turn or a task gets six times that.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(Duration::from_secs(86_400));
        self
    }

    /// Narrows the checks, or names the failures to expect.
    pub fn select(mut self, selection: Selection) -> Self {
        self.selection = selection;
        self
    }

    /// Calls `report` with the revision and the check before each probe.
    pub fn on_progress(mut self, report: impl Fn(&str, &Check) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(report));
        self
    }

    /// Runs the checks, blocking until they are done.
    pub fn run(self) -> Report {
        // A thread of its own may block on a runtime even if the caller is inside one.
        let run = std::thread::spawn(move || Arc::new(self).conduct());
        run.join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Runs the checks without blocking, as when the target is served by the caller's runtime.
    pub async fn run_async(self) -> Report {
        let (done, report) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || drop(done.send(Arc::new(self).conduct())));
        report.await.expect("the checks do not panic")
    }

    fn conduct(self: Arc<Self>) -> Report {
        let started = Instant::now();
        let mut secrets = Known::default();
        self.headers
            .iter()
            .for_each(|(_, value)| secrets.learn(value));
        let checks = self
            .protocol
            .checks()
            .filter(|check| check.binds(Side::Server));
        let mut tally = Tally::new(checks.filter(|check| self.selection.keeps(check)), secrets);
        let mut report = Report::new(self.protocol, Side::Server, self.target.to_string());
        if let Err(obstacle) = self.check_variants(&mut tally, &mut report) {
            report.obstacle = Some(tally.clean(&obstacle.to_string()));
        }
        report.implementation = report.implementation.map(|name| tally.clean(&name));
        let withheld = tally.entries.iter().map(|(check, _)| *check);
        let withheld: Vec<_> = withheld
            .filter(|check| self.misfit(check, &report.revisions).is_none())
            .collect();
        report.checks = tally.finish(|check| match report.obstacle {
            Some(_) => Some("the target could not be tested".to_owned()),
            None => self
                .misfit(check, &report.revisions)
                .or_else(|| self.withheld(check).map(|flag| format!("needs {flag}"))),
        });
        for outcome in report
            .checks
            .iter_mut()
            .filter(|outcome| outcome.reason.is_some())
        {
            let check = withheld.iter().find(|check| check.id == outcome.id);
            outcome.needs = check.and_then(|check| self.withheld(check));
        }
        report.finish(&self.selection.baseline, started)
    }

    fn validate(&self) -> Result<(), BoxError> {
        let suite = self.protocol.suite();
        self.selection.validate(self.protocol)?;
        let is_known = |name: &&String| suite.variants.iter().any(|known| known.revision == *name);
        if let Some(unknown) = self.revisions.iter().find(|name| !is_known(name)) {
            return Err(format!("{} has no revision `{unknown}`", self.protocol).into());
        }
        for (name, value) in &self.headers {
            if HeaderName::try_from(name).is_err() || HeaderValue::from_str(value).is_err() {
                return Err("a header has a character that HTTP does not allow".into());
            }
        }
        match (self.target.url(), suite.over_http) {
            (Some(_), Some(false)) => {
                Err(format!("{} is checked on stdio: give a command", self.protocol).into())
            }
            (None, Some(true)) => {
                Err(format!("{} is checked over HTTP: give a URL", self.protocol).into())
            }
            (url, _) => Ok(url.map(parse_url).transpose().map(drop)?),
        }
    }

    fn check_variants(
        self: &Arc<Self>,
        tally: &mut Tally,
        report: &mut Report,
    ) -> Result<(), BoxError> {
        self.validate()?;
        let suite = self.protocol.suite();
        let runtime = crate::runtime()?;
        let http = ClientOptions::new()
            .redirects(Redirects::SameOrigin)
            .build()?;
        let is_wanted = |revision: &str| {
            self.revisions.is_empty() || self.revisions.iter().any(|name| name == revision)
        };
        let (mut refusal, mut silences) = (None, 0);
        for variant in suite
            .variants
            .iter()
            .filter(|variant| is_wanted(variant.revision))
        {
            let mut session = Session::new(
                self.clone(),
                *variant,
                http.clone(),
                runtime.handle().clone(),
            );
            let probes = self.probes(*variant, tally);
            let early = self.probe_early(&mut session, &probes);
            let opened = session.prepare();
            if opened.is_ok() {
                for (check, verdict, evidence) in early {
                    tally.add(check, &variant.to_string(), verdict, &evidence);
                }
                report.revisions.push(variant.to_string());
                report.implementation = report
                    .implementation
                    .take()
                    .or((suite.name)(&session.server()));
            }
            self.probe(&mut session, &probes, tally, opened.is_ok());
            session.disconnect();
            for frames in session.logs.iter().map(|log| log.frames()) {
                // What never spoke the protocol has not broken it.
                let speaks = |frame: &Arc<Frame>| {
                    frame.from == Side::Server
                        && (frame.is_response() || frame.text.contains("\"jsonrpc\""))
                };
                if frames.iter().any(speaks) {
                    tally.watch(suite, &frames, Side::Server, is_wanted);
                }
            }
            refusal = refusal.or(opened.err());
            silences += session.timeouts_in_a_row;
            if report.revisions.is_empty() && silences >= 2 {
                break;
            }
        }
        match refusal.filter(|_| report.revisions.is_empty()) {
            Some(refusal) => Err(format!("no handshake succeeded: {}", refusal.reason()).into()),
            None => Ok(()),
        }
    }

    /// The probes to send in `variant`.
    fn probes(&self, variant: Variant, tally: &Tally) -> Vec<Probe> {
        // The rules that watch need the traffic of all probes.
        let is_watched = tally
            .entries
            .iter()
            .any(|(check, _)| !matches!(check.judge, Judge::Probe(_)));
        let is_due = |check: &&Check| {
            (self.selection.keeps(check) || is_watched && !self.selection.skips(check))
                && self.misfit(check, &[variant.to_string()]).is_none()
                && (variant.is_json_rpc() || !check.id.starts_with("jsonrpc."))
                && self.withheld(check).is_none()
        };
        let probe = |check: &'static Check| match check.judge {
            Judge::Probe(probe) => Some((check, probe)),
            _ => None,
        };
        self.protocol
            .checks()
            .filter(is_due)
            .filter_map(probe)
            .collect()
    }

    /// Probes of the handshake share a connection, and the last may leave it ready for the rest.
    /// So a target that starts slowly is usually started once.
    fn probe_early(
        &self,
        session: &mut Session,
        probes: &[Probe],
    ) -> Vec<(&'static Check, Verdict, Vec<Arc<Frame>>)> {
        let mut results = Vec::new();
        for (check, probe) in probes.iter().filter(|(check, _)| check.is_early) {
            self.on_progress
                .iter()
                .for_each(|report| report(&session.variant.to_string(), check));
            let start = session.log.len();
            // Only a fault on a new connection counts.
            let (verdict, start) = match start > 0 && probe(session).is_ok() {
                true => (Ok(()), start),
                false => (session.connect().and_then(|()| probe(session)), 0),
            };
            results.push((*check, verdict, session.log.since(start)));
        }
        results
    }

    fn probe(&self, session: &mut Session, probes: &[Probe], tally: &mut Tally, is_open: bool) {
        let (label, mut lost) = (session.variant.to_string(), None);
        let is_due = |(check, _): &&Probe| !check.is_early && (is_open || check.is_outside);
        for (check, probe) in probes.iter().filter(is_due) {
            self.on_progress
                .iter()
                .for_each(|report| report(&label, check));
            let timeouts = session.timeouts_in_a_row;
            if is_open && lost.is_none() {
                lost = revive(session).err();
            }
            let (log, start) = (session.log.clone(), session.log.len());
            let verdict = lost.clone().map_or_else(|| probe(session), Err);
            let start = if Arc::ptr_eq(&log, &session.log) {
                start
            } else {
                0
            };
            let evidence = session.log.since(start);
            if is_open && session.timeouts_in_a_row == timeouts && !evidence.is_empty() {
                session.timeouts_in_a_row = 0;
            }
            tally.add(check, &label, verdict, &evidence);
        }
    }

    /// Why `check` has nothing to say about this transport or these revisions.
    fn misfit(&self, check: &Check, labels: &[String]) -> Option<String> {
        let mut revisions = labels.iter().filter_map(|label| label.split(' ').next());
        match (check.over_http, self.target.url()) {
            (Some(true), None) => Some("applies to HTTP".to_owned()),
            (Some(false), Some(_)) => Some("applies to stdio".to_owned()),
            _ if revisions.any(|revision| check.covers(revision)) => None,
            _ => Some("applies to other revisions".to_owned()),
        }
    }

    /// The option that would let `check` run.
    fn withheld(&self, check: &Check) -> Option<&'static str> {
        match check.consent? {
            Consent::Tool => self.tools.is_empty().then_some("--allow-tool"),
            Consent::Prompt => self.prompts.is_empty().then_some("--allow-prompt"),
        }
    }
}

fn revive(session: &mut Session) -> Verdict {
    need!(
        session.timeouts_in_a_row < HOPELESS,
        "the target stopped answering"
    );
    let lost = |miss: Miss| Miss::Skip(format!("could not connect again: {}", miss.reason()));
    session.prepare().map_err(lost)
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker")
            .field("protocol", &self.protocol)
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}
