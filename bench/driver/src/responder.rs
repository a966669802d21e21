//! The bare MCP server that the clients under test call.
//!
//! It sees when the client's warm-up ends and when its last call comes, so it is
//! also what reads the client's CPU clock.

use std::borrow::Cow;
use std::io::{Write, stdin, stdout};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::unistd::getppid;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::link::lines;
use crate::measure::Tally;
use crate::pipe::LineReader;
use crate::process::{cpu_time, move_to, peak_mib};
use crate::script::{LEGACY, MODERN, identity};

#[derive(clap::Args)]
pub struct Options {
    warm_up: usize,
    calls: usize,
    report: PathBuf,
    #[arg(long)]
    legacy: bool,
    #[arg(long)]
    core: Option<usize>,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Cow<'a, str>,
    #[serde(borrow)]
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    name: Option<&'a str>,
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(core) = options.core {
        move_to(core)?;
    }
    let client = getppid();
    let mut input = LineReader::new(stdin().lock());
    let (mut output, mut calls, mut warm) = (Vec::new(), 0, None);
    while let Some(read) = input.read()? {
        let before = calls;
        for line in lines(read) {
            let request: Request = serde_json::from_slice(line)?;
            calls += usize::from(request.method == "tools/call");
            answer(request, options.legacy, &mut output)?;
        }
        let passed = |mark| before < mark && mark <= calls;
        if passed(options.warm_up) {
            warm = Some((calls, cpu_time(client)?, Instant::now()));
        }
        if passed(options.warm_up + options.calls) {
            let (warm_calls, warm_cpu, began) = warm.context("no warm-up")?;
            let tally = Tally {
                operations: calls - warm_calls,
                wall: began.elapsed(),
                cpu: cpu_time(client)? - warm_cpu,
                latencies: Vec::new(),
            };
            let sample = tally.sample(peak_mib(client)?);
            std::fs::write(&options.report, serde_json::to_vec(&sample)?)?;
        }
        stdout().write_all(&output)?;
        output.clear();
    }
    Ok(())
}

fn answer(request: Request, legacy: bool, output: &mut Vec<u8>) -> Result<()> {
    let Some(id) = request.id else { return Ok(()) };
    write!(output, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
    let mut result = match &*request.method {
        "tools/call" => {
            let params = request.params.context("a call without params")?;
            ensure!(params.name == Some("echo"), "a call to another tool");
            let text = params.arguments.context("a call without arguments")?.text;
            let kind = if legacy {
                ""
            } else {
                r#""resultType":"complete","#
            };
            let content = format_args!(r#""content":[{{"type":"text","text":{text}}}]"#);
            return Ok(writeln!(output, r#""result":{{{kind}{content}}}}}"#)?);
        }
        "initialize" if legacy => json!({
            "protocolVersion": LEGACY,
            "capabilities": {"tools": {}},
            "serverInfo": identity(),
        }),
        "server/discover" if !legacy => json!({
            "supportedVersions": [MODERN],
            "capabilities": {"tools": {}},
            "_meta": {"io.modelcontextprotocol/serverInfo": identity()},
        }),
        "tools/list" => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}),
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Ok(writeln!(output, r#""error":{error}}}"#)?);
        }
    };
    if !legacy {
        result["resultType"] = json!("complete");
        result["ttlMs"] = json!(0);
        result["cacheScope"] = json!("private");
    }
    Ok(writeln!(output, r#""result":{result}}}"#)?)
}
