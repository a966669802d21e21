//! One run of one workload on one side, in a fresh process.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::http::Http;
use crate::inputs::Order;
use crate::link::Link;
use crate::process::{Cores, PATIENCE, Process, cpu_time, peak_mib};
use crate::programs::{Service, Side, beside};
use crate::rows::{ECHO, Load, Role};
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
    fn time<T>(
        &mut self,
        process: &Process,
        operations: usize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let before = cpu_time(process.pid())?;
        let began = Instant::now();
        let output = work()?;
        self.wall += began.elapsed();
        self.cpu += cpu_time(process.pid())? - before;
        self.operations += operations;
        Ok(output)
    }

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
    /// `echo-service`, for the rows in which both sides have the same peer.
    pub subject: &'a Path,
    pub cores: Cores,
    pub count: usize,
    /// Keeps the load up for about this long, for a profiler.
    pub hold: Option<Duration>,
}

impl Run<'_> {
    pub fn measure(&self, load: Load) -> Result<Sample> {
        match load {
            Load::Stdio(service, call, order, window) => {
                let (server, mut pipe) = Process::on_pipes(self.side.command(service), self.cores)?;
                pipe.window = window;
                self.server(&server, &mut pipe, call, order)
            }
            Load::Http(service, call) => {
                let path = match call {
                    Call::Mcp(..) => "/mcp",
                    _ => "/",
                };
                let (server, address) =
                    Process::on_port(self.side.command(service), &[], self.cores)?;
                let mut http = Http::connect(address, path, CONNECTIONS)?;
                self.server(&server, &mut http, call, Order::Usual)
            }
            Load::Client(era) => self.client(era),
            Load::Pair(server, client, role) => self.pair(server, client, role),
            Load::StartUp(service) => self.start_up(service),
            Load::Traced(call) => {
                let folder = tempfile::tempdir()?;
                let mut command = beside(self.subject, "tieline trace -o");
                command.arg(folder.path().join("trace")).arg("--");
                command.arg(self.subject).args(["mcp", "stdio"]);
                let (proxy, mut pipe) = Process::on_pipes(command, self.cores)?;
                self.server(&proxy, &mut pipe, call, Order::Usual)
            }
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
        let mut script = Script::open(link, call, order)?;
        script.play(link, self.warm_up())?;
        self.announce(server);
        let (start, mut tally) = (Instant::now(), Tally::default());
        while tally.operations == 0 || self.holds_since(start) {
            let requests = script.batch(link, self.count);
            let operations = self.count * call.operations();
            let traffic = tally.time(server, operations, || link.exchange(&requests))?;
            tally.latencies.extend(script.check(&traffic)?);
        }
        Ok(tally.sample(peak_mib(server.pid())?))
    }

    /// One program of a pair is measured, and the other is Tieline's on the driver's core.
    fn pair(&self, server: Service, client: Service, measured: Role) -> Result<Sample> {
        let tieline = Side::Tieline(self.subject.to_owned());
        let place = |role, service| match role == measured {
            true => (self.side.command(service), self.cores),
            false => (tieline.command(service), self.cores.for_peer()),
        };
        let (serve, server_cores) = place(Role::Server, server);
        let (mut call, client_cores) = place(Role::Client, client);
        let server = if server == Service::Acp {
            // The client starts its agent, which therefore shares its core.
            call.arg(serve.get_program());
            None
        } else {
            let (server, address) = Process::on_port(serve, &[], server_cores)?;
            call.arg(address.to_string());
            Some(server)
        };
        let (client, mut pipe) = Process::on_pipes(call, client_cores)?;
        let watched = server.as_ref().filter(|_| measured == Role::Server);
        let watched = watched.unwrap_or(&client);
        let mut batch = |count: usize| pipe.step(&mut format!("{count}\n").as_bytes()).map(drop);
        batch(self.warm_up())?;
        self.announce(watched);
        let (start, mut tally) = (Instant::now(), Tally::default());
        while tally.operations == 0 || self.holds_since(start) {
            tally.time(watched, self.count, || batch(self.count))?;
        }
        Ok(tally.sample(peak_mib(watched.pid())?))
    }

    fn start_up(&self, service: Service) -> Result<Sample> {
        let mut script = Script::new(ECHO, Order::Usual, &Value::Null);
        let (start, mut tally, mut peak) = (Instant::now(), Tally::default(), 0.0_f64);
        while tally.operations < self.count || self.holds_since(start) {
            let began = Instant::now();
            let command = self.side.command(service);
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
