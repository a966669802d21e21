//! One run of one workload on one side, in a fresh process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::http::Http;
use crate::inputs::Order;
use crate::link::Link;
use crate::process::{Cores, PATIENCE, Process, Service, Side, cpu_time, peak_mib};
use crate::rows::{ECHO, Load};
use crate::script::{Call, Era, Script};

pub const CONNECTIONS: u64 = 32;
const CLIENT_WINDOW: usize = 64;

/// The figures of one run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub cpu_us: f64,
    pub per_second: f64,
    pub p50_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub peak_mib: f64,
}

/// What a run has added up so far.
#[derive(Default)]
pub struct Tally {
    pub operations: usize,
    pub cpu: Duration,
    pub wall: Duration,
    pub latencies: Vec<Duration>,
}

impl Tally {
    pub fn sample(mut self, peak_mib: f64) -> Sample {
        self.latencies.sort_unstable();
        let micros = |time: &Duration| time.as_secs_f64() * 1e6;
        let percentile = |rank| self.latencies.get(self.latencies.len() * rank / 100);
        Sample {
            cpu_us: micros(&self.cpu) / self.operations as f64,
            per_second: self.operations as f64 / self.wall.as_secs_f64(),
            p50_us: percentile(50).map(micros),
            p99_us: percentile(99).map(micros),
            peak_mib,
        }
    }
}

pub struct Run<'a> {
    pub side: &'a Side,
    pub cores: Cores,
    pub count: usize,
    /// Keeps the load up for about this long, for a profiler.
    pub hold: Option<Duration>,
}

impl Run<'_> {
    pub fn measure(&self, load: Load) -> Result<Sample> {
        match load {
            Load::Stdio(call, order, window) => {
                let service = match call {
                    Call::Prompt { .. } => Service::Acp,
                    _ => Service::McpStdio,
                };
                let (server, mut pipe) = Process::on_pipes(self.side.command(service), self.cores)?;
                pipe.window = window;
                self.server(&server, &mut pipe, call, order)
            }
            Load::Http(call) => {
                let (service, path) = match call {
                    Call::Mcp(..) => (Service::McpHttp, "/mcp"),
                    Call::Echo => (Service::JsonRpc, "/"),
                    _ => (Service::A2a, "/"),
                };
                let (server, address) =
                    Process::on_port(self.side.command(service), &[], self.cores)?;
                let mut http = Http::connect(address, path, CONNECTIONS)?;
                self.server(&server, &mut http, call, Order::Usual)
            }
            Load::Client(era) => self.client(era),
            Load::StartUp => self.start_up(),
        }
    }

    fn warm_up(&self) -> usize {
        self.count.div_ceil(5)
    }

    fn holds_since(&self, start: Instant) -> bool {
        self.hold.is_some_and(|hold| start.elapsed() < hold)
    }

    fn announce(&self, process: &Process) {
        if self.hold.is_some() {
            eprintln!("{} is process {}", self.side.name(), process.pid());
        }
    }

    fn server(
        &self,
        server: &Process,
        link: &mut dyn Link,
        call: Call,
        order: Order,
    ) -> Result<Sample> {
        let pid = server.pid();
        let mut script = Script::open(link, call, order)?;
        script.play(link, self.warm_up())?;
        self.announce(server);
        let (start, mut tally) = (Instant::now(), Tally::default());
        while tally.operations == 0 || self.holds_since(start) {
            let requests = script.batch(link, self.count);
            let before = cpu_time(pid)?;
            let began = Instant::now();
            let traffic = link.exchange(&requests)?;
            tally.wall += began.elapsed();
            tally.cpu += cpu_time(pid)? - before;
            tally.operations += self.count * call.operations();
            tally.latencies.extend(script.check(&traffic)?);
        }
        Ok(tally.sample(peak_mib(pid)?))
    }

    fn start_up(&self) -> Result<Sample> {
        let mut script = Script::new(ECHO, Order::Usual, &Value::Null);
        let (start, mut tally, mut peak) = (Instant::now(), Tally::default(), 0.0_f64);
        while tally.operations < self.count || self.holds_since(start) {
            let began = Instant::now();
            let command = self.side.command(Service::McpStdio);
            let (server, mut pipe) = Process::on_pipes(command, self.cores)?;
            let traffic = pipe.exchange(&script.batch(&pipe, 1))?;
            let latency = began.elapsed();
            script.check(&traffic)?;
            tally.wall += latency;
            tally.cpu += cpu_time(server.pid())?;
            tally.operations += 1;
            tally.latencies.push(latency);
            peak = peak.max(peak_mib(server.pid())?);
        }
        Ok(tally.sample(peak))
    }

    fn client(&self, era: Era) -> Result<Sample> {
        let sample = Run {
            hold: None,
            ..*self
        }
        .client_calls(era, self.count)?;
        let Some(hold) = self.hold else {
            return Ok(sample);
        };
        // A client is told its number of calls in advance, so the first run sets the pace.
        self.client_calls(era, (sample.per_second * hold.as_secs_f64()) as usize)
    }

    /// The client starts this program as its server, which takes the measurements.
    fn client_calls(&self, era: Era, count: usize) -> Result<Sample> {
        let report = tempfile::NamedTempFile::new()?;
        let mut command = self.side.command(Service::McpClient);
        command
            .args([self.warm_up() + count, CLIENT_WINDOW].map(|number| number.to_string()))
            .arg("--")
            .arg(std::env::current_exe()?)
            .arg("respond")
            .args([self.warm_up(), count].map(|number| number.to_string()))
            .arg(report.path())
            .args((era == Era::Legacy).then_some("--legacy"));
        if let Cores::Pinned { driver, .. } = self.cores {
            command.arg(format!("--core={driver}"));
        }
        let client = Process::silent(command, self.cores)?;
        self.announce(&client);
        client.finish(PATIENCE + 4 * self.hold.unwrap_or_default())?;
        let sample = serde_json::from_reader(report);
        sample.context("the client made too few calls")
    }
}
