//! Peers that misbehave or pile up work. A server must outlive each, still answer,
//! and stay under a limit on memory.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::check::{ChunkCounter, Response};
use crate::http::Http;
use crate::inputs::Order;
use crate::link::{Link, Requests, Traffic};
use crate::measure::CONNECTIONS;
use crate::pipe::{Pipe, is_response};
use crate::process::{Cores, PATIENCE, Process, cpu_time, peak_mib};
use crate::programs::{Service, Side};
use crate::report::{figure, print_header, print_row, select};
use crate::rows::{ECHO, LEGACY_ECHO};
use crate::script::{self, A2A_HEADERS, Call, INITIALIZED, Script};

/// How long a server must make no progress to count as waiting for its peer.
const STALL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// The cases to run: flood, line, stall, sessions, streams, tasks [default: all]
    cases: Vec<String>,
    /// Kills a server whose memory passes this many MiB
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    cap: u32,
}

struct Case {
    name: &'static str,
    title: &'static str,
    service: Service,
    peer: Peer,
    limit_mib: f64,
}

/// A peer returns a remark on what it saw, or what went wrong.
enum Peer {
    Stdio(fn(&mut Pipe, Pid) -> Result<String>),
    Http(fn(SocketAddr) -> Result<String>),
}

#[rustfmt::skip]
fn cases() -> Vec<Case> {
    use Peer::{Http, Stdio};
    use Service::{A2a, Acp, McpHttp, McpStdio};

    let case = |name, title, service, peer, limit_mib| Case { name, title, service, peer, limit_mib };
    vec![
        case("flood", "500,000 MCP requests from a peer that does not read", McpStdio, Stdio(flood), 64.0),
        case("line", "A line of 500 MB", McpStdio, Stdio(long_line), 64.0),
        case("stall", "5,000,000 ACP chunks to a client that stalls", Acp, Stdio(stall), 64.0),
        case("sessions", "20,000 abandoned MCP sessions", McpHttp, Http(sessions), 64.0),
        case("streams", "10,000 idle MCP event streams", McpHttp, Http(streams), 256.0),
        case("tasks", "100,000 A2A tasks, then a page of 10 within 5 ms", A2a, Http(tasks), 100.0),
    ]
}

pub fn run(options: &Options, sides: &[Side], cores: Cores) -> Result<()> {
    let cases = select(cases(), &options.cases, |case| case.name)?;
    print_header(&[
        "Case",
        "Side",
        "Alive",
        "Peak, MiB",
        "Limit, MiB",
        "Verdict",
        "Seen",
    ]);
    let mut failed = 0;
    for case in &cases {
        for side in sides {
            let Watched { peak, alive, seen } = play(case, side, cores, options.cap.into())?;
            let passed = alive && seen.is_ok() && peak < case.limit_mib;
            failed += usize::from(!passed && matches!(side, Side::Tieline(_)));
            print_row(&[
                case.title,
                side.name(),
                if alive { "yes" } else { "no" },
                &figure(Some(peak)),
                &case.limit_mib.to_string(),
                if passed { "pass" } else { "fail" },
                &seen.unwrap_or_else(|error| format!("{error:#}")),
            ]);
        }
    }
    ensure!(failed == 0, "Tieline failed {failed} of {}", cases.len());
    Ok(())
}

fn play(case: &Case, side: &Side, cores: Cores, cap: f64) -> Result<Watched> {
    let command = side.command(case.service);
    match case.peer {
        Peer::Stdio(peer) => {
            let (server, mut pipe) = Process::on_pipes(command, cores)?;
            let pid = server.pid();
            watch(pid, cap, || peer(&mut pipe, pid))
        }
        Peer::Http(peer) => {
            let flags: &[&str] = match (side, case.service) {
                (Side::Rival(_), Service::McpHttp) => &["--sessions"],
                _ => &[],
            };
            let (server, address) = Process::on_port(command, flags, cores)?;
            watch(server.pid(), cap, || peer(address))
        }
    }
}

struct Watched {
    peak: f64,
    alive: bool,
    seen: Result<String>,
}

/// Samples a server's memory while `peer` runs, since its peak is lost when it dies.
fn watch(pid: Pid, cap: f64, peer: impl FnOnce() -> Result<String> + Send) -> Result<Watched> {
    thread::scope(|scope| {
        let peer = scope.spawn(peer);
        let (mut peak, mut alive, mut finished) = (0.0, true, false);
        while alive && !finished {
            finished = peer.is_finished();
            sleep(Duration::from_millis(20));
            let now = peak_mib(pid).ok();
            peak = now.unwrap_or(peak);
            alive = now.is_some_and(|now| now < cap);
        }
        if !alive {
            kill(pid, Signal::SIGKILL)?;
        }
        let mut seen = peer.join().ok().context("the peer panicked")?;
        if peak >= cap {
            seen = Err(anyhow::anyhow!("killed at the cap of {cap} MiB"));
        }
        Ok(Watched { peak, alive, seen })
    })
}

/// Writes until the server stops reading. Only then does it read, and every request
/// must still get its reply.
fn flood(pipe: &mut Pipe, _: Pid) -> Result<String> {
    let mut script = Script::open(pipe, ECHO, Order::Usual)?;
    let requests = script.batch(pipe, 500_000);
    let mut unsent = pipe.offer(&requests.wire, STALL)?;
    let written = requests.wire.len() - unsent.len();
    let taken = requests.offsets.partition_point(|&end| end <= written) - 1;

    let mut traffic = Traffic::default();
    traffic.sent.resize(requests.count(), Instant::now());
    while traffic.replies.len() < requests.count() {
        for line in pipe.step(&mut unsent)? {
            traffic.push_message(line);
            traffic.end_reply(Instant::now(), None);
        }
    }
    script.check(&traffic)?;
    Ok(format!(
        "took {taken} before any was read, then answered all"
    ))
}

fn long_line(pipe: &mut Pipe, _: Pid) -> Result<String> {
    let mut script = Script::open(pipe, LEGACY_ECHO, Order::Usual)?;
    pipe.send(br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","#)?;
    pipe.send(br#""params":{"name":"echo","arguments":{"text":""#)?;
    let megabyte = "ten bytes ".repeat(100_000);
    (0..500).try_for_each(|_| pipe.send(megabyte.as_bytes()))?;
    pipe.send(b"\"}}}\n")?;

    let fate = loop {
        if let Some(line) = pipe.step(&mut &[][..])?.next() {
            break Response::parse(line).map_or("refused", |_| "echoed");
        }
    };
    script.play(pipe, 1)?;
    Ok(format!("{fate} it, then answered the next call"))
}

/// Reads nothing until the agent has gone idle. Every chunk must still arrive.
fn stall(pipe: &mut Pipe, pid: Pid) -> Result<String> {
    let chunks = 5_000_000;
    let mut script = Script::open(pipe, Call::Prompt { chunks }, Order::Usual)?;
    pipe.send(&script.batch(pipe, 1).wire)?;
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        let before = cpu_time(pid)?;
        sleep(STALL);
        if cpu_time(pid)? - before < STALL / 100 {
            break;
        }
    }
    let stalled = start.elapsed().as_secs();

    let mut counter = ChunkCounter::default();
    loop {
        for line in pipe.step(&mut &[][..])? {
            if is_response(line) {
                counter.finish(chunks, &Response::parse(line)?)?;
                return Ok(format!("every chunk arrived after a stall of {stalled} s"));
            }
            counter.add(line)?;
        }
    }
}

/// Opens that many thousand legacy sessions, and gives the headers of each.
fn open_sessions(address: SocketAddr, thousands: usize) -> Result<Vec<String>> {
    let mut http = Http::connect(address, "/mcp", CONNECTIONS)?;
    let mut all = Vec::new();
    let initialize = ("", script::initialize().to_string().into_bytes());
    let openings = Requests::new(&http, std::iter::repeat_n(initialize, 1_000));
    for _ in 0..thousands {
        let mut headers = Vec::new();
        for reply in http.exchange(&openings)?.replies {
            let session = reply.session.context("initialize opened no session")?;
            headers.push(script::legacy_headers(Some(&session)));
        }
        let confirm = headers.iter().map(|own| (&**own, INITIALIZED.to_vec()));
        http.exchange(&Requests::new(&http, confirm))?;
        all.append(&mut headers);
    }
    Ok(all)
}

fn sessions(address: SocketAddr) -> Result<String> {
    open_sessions(address, 20)?;
    welcome(address)
}

fn streams(address: SocketAddr) -> Result<String> {
    let listen = |headers| {
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let head = format!("GET /mcp HTTP/1.1\r\nhost: {address}\r\naccept: text/event-stream\r\n");
        stream.write_all(format!("{head}{headers}\r\n").as_bytes())?;
        let mut status = [0; 12];
        stream.read_exact(&mut status)?;
        ensure!(&status == b"HTTP/1.1 200", "a stream was refused");
        Ok(stream)
    };
    let sessions = open_sessions(address, 10)?;
    let _streams: Vec<_> = sessions.into_iter().map(listen).collect::<Result<_>>()?;
    let mut newcomer = Http::connect(address, "/mcp", 1)?;
    Script::open(&mut newcomer, ECHO, Order::Usual)?.play(&mut newcomer, 1)?;
    Ok("held them all, and answered a call".to_owned())
}

fn welcome(address: SocketAddr) -> Result<String> {
    let mut newcomer = Http::connect(address, "/mcp", 1)?;
    Script::open(&mut newcomer, LEGACY_ECHO, Order::Usual)?.play(&mut newcomer, 1)?;
    Ok("admitted and answered a new client".to_owned())
}

fn tasks(address: SocketAddr) -> Result<String> {
    let mut http = Http::connect(address, "/", CONNECTIONS)?;
    let mut script = Script::open(&mut http, Call::SendMessage, Order::Usual)?;
    (0..10).try_for_each(|_| script.play(&mut http, 10_000))?;

    let request = script::request(1, "ListTasks", json!({"pageSize": 10}));
    let (mut times, mut total) = ([0.0; 9], Value::Null);
    for time in &mut times {
        let start = Instant::now();
        let (mut page, _) = script::call(&mut http, A2A_HEADERS, &request)?;
        *time = start.elapsed().as_secs_f64() * 1e3;
        let listed = page["tasks"].as_array().map_or(0, Vec::len);
        ensure!(listed == 10, "a page of {listed} tasks");
        total = page["totalSize"].take();
    }
    let first = times[0];
    times.sort_by(f64::total_cmp);
    let median = times[times.len() / 2];
    let seen = format!("holds {total}; a page took {median:.2} ms (median; first {first:.2})");
    ensure!(median < 5.0, seen);
    Ok(seen)
}
