//! `tieline check`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde_json::{Value, json};
use tieline_conformance::{Baseline, Checker, Protocol, Report, Selection, Side};

use crate::output::Output;
use crate::place::Place;
use crate::{Result, at, emit};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
    Html,
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    protocol: Protocol,
    /// The server's URL; for A2A, the agent's or its card's
    url: Option<String>,
    /// Play the server, and judge the client that the command starts
    #[arg(long)]
    client: bool,
    /// Let the checks call this MCP tool, with these arguments
    #[arg(long, value_name = "NAME[=JSON]", value_parser = tool)]
    allow_tool: Vec<(String, Value)>,
    /// Let the checks send this ACP prompt or A2A message; give a quick one first
    #[arg(long, value_name = "TEXT")]
    allow_prompt: Vec<String>,
    /// Check only this revision
    #[arg(long)]
    revision: Vec<String>,
    /// Run only these checks: an id, a prefix such as mcp.tools, or a pattern with *
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these checks out
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    skip: Vec<String>,
    /// A file with the ids of the failures to expect, one on each line
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write this run's failures and warnings as a baseline
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,
    /// How long an answer may take
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    output: Output<Format>,
    /// List the checks instead of running them
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    place: Place,
}

fn tool(text: &str) -> std::result::Result<(String, Value), String> {
    let (name, arguments) = text.split_once('=').unwrap_or((text, "{}"));
    match arguments.parse() {
        Ok(arguments @ Value::Object(_)) => Ok((name.to_owned(), arguments)),
        _ => Err("the arguments are not a JSON object".to_owned()),
    }
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("not a positive number of seconds")
}

pub(crate) fn run(arguments: Arguments) -> Result<u8> {
    let mut selection = Selection {
        only: arguments.only.clone(),
        skip: arguments.skip.clone(),
        ..Selection::default()
    };
    if let Some(path) = &arguments.baseline {
        let text = std::fs::read_to_string(path).map_err(|error| at(path, error))?;
        selection.baseline = text.parse().map_err(|error| at(path, error))?;
    }
    if arguments.list {
        return arguments
            .output
            .write(&list(&arguments, &selection))
            .map(|()| 0);
    }
    let report = match (arguments.client, &arguments.url) {
        (false, _) => check_server(&arguments, selection)?,
        (true, None) => crate::client::check(
            arguments.protocol,
            &arguments.place.command,
            &selection,
            arguments.timeout.saturating_mul(6),
        )?,
        (true, Some(_)) => {
            return Err("--client takes no URL: give the client's command after `--`".into());
        }
    };
    let output = &arguments.output;
    let text = match output.format {
        Format::Text => report.to_text(output.has_colour(), output.verbose),
        Format::Json => format!("{:#}\n", json!(report)),
        Format::Junit => report.to_junit(),
        Format::Html => report.to_html(),
    };
    output.write(&text)?;
    if let (Some(obstacle), true) = (
        &report.obstacle,
        output.file.is_some() || output.format != Format::Text,
    ) {
        eprintln!(
            "tieline: could not test: {}",
            tieline_conformance::printable(obstacle)
        );
    }
    if let (Some(path), None) = (&arguments.write_baseline, &report.obstacle) {
        emit(Some(path), &Baseline::from(&report).to_string())?;
    }
    Ok(report.exit_code())
}

fn list(arguments: &Arguments, selection: &Selection) -> String {
    let side = if arguments.client {
        Side::Client
    } else {
        Side::Server
    };
    let checks = arguments
        .protocol
        .checks()
        .filter(|check| check.binds(side) && selection.keeps(check));
    if arguments.output.format == Format::Json {
        let all = checks.map(|check| json!({"id": check.id, "level": check.level, "title": check.title, "fix": check.fix, "link": check.link()}));
        return format!("{:#}\n", json!({"checks": all.collect::<Value>()}));
    }
    checks
        .map(|check| format!("{:34}{:8}{}\n", check.id, check.level, check.title))
        .collect()
}

fn check_server(arguments: &Arguments, selection: Selection) -> Result<Report> {
    let target = arguments.place.target(arguments.url.as_deref())?;
    let mut checker = Checker::new(arguments.protocol, target)
        .select(selection)
        .timeout(arguments.timeout);
    for (name, value) in arguments.place.headers()? {
        checker = checker.header(name, value);
    }
    checker = arguments
        .allow_tool
        .iter()
        .cloned()
        .fold(checker, |checker, (name, values)| {
            checker.allow_tool(name, values)
        });
    checker = arguments
        .allow_prompt
        .iter()
        .fold(checker, Checker::allow_prompt);
    checker = arguments.revision.iter().fold(checker, Checker::revision);
    if !io::stderr().is_terminal() {
        return Ok(checker.run());
    }
    let report = checker
        .on_progress(|revision, check| eprint!("\r\x1b[K{revision}  {}", check.id))
        .run();
    eprint!("\r\x1b[K");
    Ok(report)
}
