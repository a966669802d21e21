//! Recordings on one timeline, with latencies and the rules that were broken.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::io::{self, BufRead};
use std::sync::Arc;

use super::line::Line;
use crate::check::Miss;
use crate::select::text;
use crate::tally::watch;
use crate::text::{line, paint, shorten};
use crate::wire::{Frame, Kind, Log, Record, Side, Syntax};
use crate::{Check, Level, Protocol};

/// A broken rule, at its level in the frame's revision.
pub(super) struct Fault {
    pub(super) check: &'static Check,
    pub(super) level: Level,
    pub(super) message: String,
}

/// An arrow: one frame, or a run of like notifications.
pub(super) struct Step {
    pub(super) frames: Vec<Arc<Frame>>,
    /// Indices of lanes.
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) label: String,
    pub(super) faults: Vec<Fault>,
}

/// One or several recordings, in the order of time.
#[derive(Default)]
pub struct Timeline {
    pub(super) lanes: Vec<String>,
    steps: Vec<Step>,
}

impl Timeline {
    /// Adds a recording. A line that was cut short, as when the recorder was killed, is left out.
    pub fn read(&mut self, recording: impl BufRead) -> io::Result<()> {
        let mut links = BTreeMap::<String, Vec<Record>>::new();
        for (index, bytes) in recording.split(b'\n').enumerate() {
            let bytes = bytes?;
            let text = String::from_utf8_lossy(&bytes);
            match serde_json::from_str::<Line>(text.trim_start_matches('\u{FEFF}').trim_end()) {
                Ok(line) => links
                    .entry(line.link.clone())
                    .or_default()
                    .push(line.into()),
                Err(error) if error.is_eof() => {}
                Err(error) => {
                    return Err(io::Error::other(format!(
                        "line {} is not part of a recording: {error}",
                        index + 1
                    )));
                }
            }
        }
        for (link, records) in links {
            let protocol = Protocol::of(&records);
            for frames in connections(protocol, records) {
                self.add(
                    link.rsplit_once('#').map_or(&link, |(name, _)| name),
                    protocol,
                    &frames,
                );
            }
        }
        self.steps.sort_by_key(|step| step.frames[0].time);
        Ok(())
    }

    fn lane(&mut self, name: &str) -> usize {
        self.lanes
            .iter()
            .position(|lane| lane == name)
            .unwrap_or_else(|| {
                self.lanes.push(name.to_owned());
                self.lanes.len() - 1
            })
    }

    /// Peers are named as they introduce themselves, so that an agent that is a server in one
    /// recording and a client in another has one lane.
    fn add(&mut self, name: &str, protocol: Protocol, frames: &[Arc<Frame>]) {
        let own_name = |side| {
            frames
                .iter()
                .filter(|frame| frame.from == side)
                .find_map(|frame| frame.introduction())
        };
        let client = shorten(own_name(Side::Client).unwrap_or("client"), 40);
        let server = shorten(own_name(Side::Server).unwrap_or(name), 40);
        let server = if server == client {
            format!("{server} (server)")
        } else {
            server
        };
        let ends = [self.lane(&client), self.lane(&server)];

        let mut faults = judge(protocol, frames);
        for frame in frames {
            let faults = faults.remove(&frame.index).unwrap_or_default();
            let Some(label) = label(frame, !faults.is_empty()) else {
                continue;
            };
            let [from, to] = if frame.from == Side::Client {
                ends
            } else {
                [ends[1], ends[0]]
            };
            let is_plain = faults.is_empty() && frame.is_call() && !frame.is_request() && frame.rpc;
            match self.steps.last_mut() {
                Some(last)
                    if is_plain
                        && last.faults.is_empty()
                        && (last.from, last.to, &last.label) == (from, to, &label) =>
                {
                    last.frames.push(frame.clone())
                }
                _ => self.steps.push(Step {
                    frames: vec![frame.clone()],
                    from,
                    to,
                    label,
                    faults,
                }),
            }
        }
    }

    /// Each step, with its time in seconds since the first.
    pub(super) fn steps(&self) -> impl Iterator<Item = (f64, &Step)> {
        let start = self.steps.first().map_or(0, |step| step.frames[0].time);
        self.steps
            .iter()
            .map(move |step| ((step.frames[0].time - start) as f64 / 1e6, step))
    }

    /// The number of frames, and of the broken rules.
    pub(super) fn summary(&self) -> String {
        let frames: usize = self.steps.iter().map(|step| step.frames.len()).sum();
        let faults = || self.steps.iter().flat_map(|step| &step.faults);
        let musts = faults().filter(|fault| fault.level == Level::Must).count();
        format!(
            "Frames: {frames}. Failures: {musts}. Warnings: {}.",
            faults().count() - musts
        )
    }

    /// The timeline for a terminal. `verbose` adds the frames themselves.
    pub fn to_text(&self, colour: bool, verbose: bool) -> String {
        let names: Vec<_> = self.lanes.iter().map(|lane| line(lane)).collect();
        let mut out = String::new();
        let ends = |step: &Step| match step.frames[0].from {
            Side::Client => format!("{} → {}", names[step.from], names[step.to]),
            Side::Server => format!("{} ← {}", names[step.to], names[step.from]),
        };
        let width = self
            .steps
            .iter()
            .map(|step| ends(step).chars().count())
            .max()
            .unwrap_or(0);
        for (time, step) in self.steps() {
            let time = paint(colour, "2", &format!("{time:9.3}"));
            let row = format!(
                "{time}  {:width$}  {}  {}",
                ends(step),
                line(&step.label),
                paint(colour, "2", &step.note())
            );
            let _ = writeln!(out, "{}", row.trim_end());
            for frame in step.frames.iter().filter(|_| verbose) {
                let _ = writeln!(
                    out,
                    "{:11}{}",
                    "",
                    paint(colour, "2", &line(&shorten(&frame.text, 2000)))
                );
            }
            for fault in &step.faults {
                let (word, code) = if fault.level == Level::Must {
                    ("FAIL", "1;31")
                } else {
                    ("WARN", "1;33")
                };
                let _ = writeln!(
                    out,
                    "{:11}{} {}: {}",
                    "",
                    paint(colour, code, word),
                    fault.check.id,
                    line(&fault.message)
                );
            }
        }
        format!("{out}\n{}\n", self.summary())
    }
}

impl std::fmt::Debug for Timeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Timeline")
            .field("lanes", &self.lanes)
            .finish_non_exhaustive()
    }
}

impl Step {
    /// The latency of a response, or the length of a run.
    pub(super) fn note(&self) -> String {
        let frame = &self.frames[0];
        match frame.request.as_ref().or(frame.carrier.as_ref()) {
            _ if self.frames.len() > 1 => format!("× {}", self.frames.len()),
            Some(request) if !frame.is_call() => format!(
                "{:.1} ms",
                frame.time.saturating_sub(request.time) as f64 / 1e3
            ),
            _ => String::new(),
        }
    }
}

/// Splits one recorder's records into connections: one for each MCP session, and one for the rest.
pub(crate) fn connections(protocol: Protocol, records: Vec<Record>) -> Vec<Vec<Arc<Frame>>> {
    let session = |record: &Record| {
        Some((
            record.exchange?,
            record.head.as_ref()?.header("mcp-session-id")?.to_owned(),
        ))
    };
    let sessions: HashMap<u64, String> = records.iter().filter_map(session).collect();
    let suite = protocol.suite();
    let mut logs = BTreeMap::new();
    for record in records {
        let key = record.exchange.and_then(|exchange| sessions.get(&exchange));
        logs.entry(key)
            .or_insert_with(|| Log::new(suite, suite.assumed))
            .push(record);
    }
    logs.values().map(|log| log.frames()).collect()
}

fn judge(protocol: Protocol, frames: &[Arc<Frame>]) -> HashMap<usize, Vec<Fault>> {
    let (shapes, mut faults) = (protocol.suite().shapes(), HashMap::<_, Vec<_>>::new());
    for side in [Side::Client, Side::Server] {
        for check in protocol.checks().filter(|check| check.binds(side)) {
            watch(check, &shapes, frames, side, |frame, verdict| {
                if let Err(miss @ (Miss::Fail(_) | Miss::Several(_))) = verdict {
                    let (level, message) = (check.level_in(frame.revision()), miss.reason());
                    let known = faults.entry(frame.index).or_default();
                    if !known.iter().any(|fault: &Fault| fault.check.id == check.id) {
                        known.push(Fault {
                            check,
                            level,
                            message: shorten(&message, 300),
                        });
                    }
                }
            });
        }
    }
    faults
}

/// What an arrow says. The parts of HTTP that carry no news get none, unless they break a rule.
fn label(frame: &Frame, is_faulty: bool) -> Option<String> {
    let params = frame.params();
    let subjects = [
        &params["name"],
        &params["uri"],
        &params["update"]["sessionUpdate"],
    ];
    let subject = subjects
        .iter()
        .find_map(|subject| subject.as_str())
        .unwrap_or_default();
    let label = match (frame.kind, &frame.head) {
        (Kind::Head, _) if is_faulty || frame.status() >= Some(300) => {
            format!("HTTP {}", frame.status()?)
        }
        (Kind::End, _) if is_faulty || frame.exchange.is_none() || !frame.text.is_empty() => {
            format!("(the stream ends) {}", frame.text)
        }
        (Kind::Head | Kind::End, _) => return None,
        _ if frame.is_call() => format!("{} {subject}", frame.method),
        _ if frame.json.get("error").is_some() && !frame.method.is_empty()
            || frame.code().is_some() =>
        {
            let error = &frame.json["error"];
            format!("error {} {}", error["code"], text(&error["message"]))
        }
        _ if frame.is_response() => format!(
            "result of {}",
            if frame.method.is_empty() {
                "an unseen request"
            } else {
                &frame.method
            }
        ),
        (_, Some(head)) if frame.from == Side::Client => format!("{} {}", head.verb, head.url),
        _ if frame.text.is_empty() => return None,
        _ if frame.syntax == Syntax::Opaque => "(too deep to decode)".to_owned(),
        _ => frame.text.clone(),
    };
    Some(shorten(label.trim_end(), 80))
}
