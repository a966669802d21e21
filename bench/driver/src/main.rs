//! Drives `echo-service` and its rivals with raw bytes, and measures them from outside.

mod bounds;
mod check;
mod http;
mod inputs;
mod link;
mod measure;
mod pipe;
mod process;
mod programs;
mod report;
mod responder;
mod rows;
mod script;
mod speed;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, ValueEnum};

use crate::process::Cores;
use crate::programs::Side;

#[derive(Parser)]
#[command(bin_name = "bench/run")]
enum Command {
    /// Compares CPU per operation, throughput, latency and memory
    Speed {
        #[command(flatten)]
        options: speed::Options,
        /// Which side to run
        #[arg(long, default_value = "both")]
        side: Choice,
        #[command(flatten)]
        setup: Setup,
    },
    /// Checks that misbehaving peers leave a server alive and small
    Bounds {
        #[command(flatten)]
        options: bounds::Options,
        /// Which side to run
        #[arg(long, default_value = "tieline")]
        side: Choice,
        #[command(flatten)]
        setup: Setup,
    },
    #[command(hide = true)]
    Respond(responder::Options),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Choice {
    Rival,
    Tieline,
    Both,
}

#[derive(Args)]
struct Setup {
    /// A program to measure in place of this checkout's echo-service
    #[arg(long, value_name = "PROGRAM", env = "BENCH_SUBJECT", hide_env = true)]
    subject: PathBuf,
    /// Lets the server and the driver use every core, instead of one each
    #[arg(long)]
    all_cores: bool,
}

impl Setup {
    fn sides(&self, choice: Choice) -> Result<Vec<Side>> {
        let mut sides = Vec::new();
        if choice != Choice::Tieline {
            sides.push(Side::Rival(std::env::current_exe()?.with_file_name("")));
        }
        if choice != Choice::Rival {
            sides.push(Side::Tieline(self.subject.clone()));
        }
        Ok(sides)
    }

    fn cores(&self) -> Result<Cores> {
        if self.all_cores {
            return Ok(Cores::All);
        }
        Cores::pin()
    }
}

fn run() -> Result<()> {
    match Command::parse() {
        Command::Speed {
            options,
            side,
            setup,
        } => speed::run(
            &options,
            &setup.sides(side)?,
            &setup.subject,
            setup.cores()?,
        ),
        Command::Bounds {
            options,
            side,
            setup,
        } => bounds::run(&options, &setup.sides(side)?, setup.cores()?),
        Command::Respond(options) => responder::run(&options),
    }
}

fn main() -> ExitCode {
    let Err(error) = run() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
