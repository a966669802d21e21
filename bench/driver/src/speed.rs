//! The speed table: both sides in turn, and the best run of each.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::measure::{Run, Sample};
use crate::process::Cores;
use crate::programs::Side;
use crate::report::{figure, print_header, print_row, select};
use crate::rows::{self, Load, Row};

#[derive(clap::Args)]
pub struct Options {
    /// The rows to run, by name or as `stdio*` [default: all]
    rows: Vec<String>,
    /// Lists the rows
    #[arg(long)]
    list: bool,
    /// Runs per row and side; the one with the least CPU is shown
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Two runs of half the length
    #[arg(long, conflicts_with = "runs")]
    quick: bool,
    /// One run of about this many seconds that prints its process id, for a profiler
    #[arg(long, value_name = "SECONDS", conflicts_with_all = ["runs", "quick"],
          requires = "rows", value_parser = clap::value_parser!(u64).range(1..))]
    hold: Option<u64>,
    /// Also writes the figures to a file as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Outcome {
    name: &'static str,
    title: &'static str,
    rival: Option<Sample>,
    tieline: Option<Sample>,
    ratio: Option<f64>,
    goal: Option<f64>,
    error: Option<String>,
}

pub fn run(options: &Options, sides: &[Side], subject: &Path, cores: Cores) -> Result<()> {
    let rows = select(rows::all(), &options.rows, |row| row.name)?;
    if options.list {
        for row in rows {
            println!("{:22}{}", row.name, row.title);
        }
        return Ok(());
    }
    println!("Pairs are rival / Tieline. The ratio is the rival's CPU divided by Tieline's.\n");
    print_header(&[
        "Workload",
        "CPU per operation, µs",
        "Ratio",
        "Goal",
        "Operations per second",
        "p50, µs",
        "p99, µs",
        "Peak memory, MiB",
    ]);
    let mut outcomes = Vec::new();
    for row in &rows {
        let outcome =
            compare(row, options, sides, subject, cores).unwrap_or_else(|error| Outcome {
                error: Some(format!("{error:#}")),
                ..Outcome::of(row)
            });
        outcome.print();
        outcomes.push(outcome);
    }
    if let Some(path) = &options.json {
        std::fs::write(path, serde_json::to_string_pretty(&outcomes)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let failed = outcomes.iter().filter(|row| row.error.is_some()).count();
    ensure!(failed == 0, "{failed} of {} rows failed", rows.len());
    Ok(())
}

fn compare(
    row: &Row,
    options: &Options,
    sides: &[Side],
    subject: &Path,
    cores: Cores,
) -> Result<Outcome> {
    let (runs, count) = match options {
        Options { hold: Some(_), .. } => (1, row.count),
        Options { quick: true, .. } => (2, row.count / 2),
        Options { runs, .. } => (*runs, row.count),
    };
    let mut outcome = Outcome::of(row);
    let mut turns: Vec<_> = sides.iter().collect();
    turns.retain(|side| matches!(side, Side::Tieline(_)) || !matches!(row.load, Load::Traced(_)));
    for _ in 0..runs {
        for &side in &turns {
            let run = Run {
                side,
                subject,
                cores,
                count,
                hold: options.hold.map(Duration::from_secs),
            };
            let sample = run.measure(row.load).context(side.name())?;
            let best = match side {
                Side::Rival(_) => &mut outcome.rival,
                Side::Tieline(_) => &mut outcome.tieline,
            };
            if best.is_none_or(|best| sample.cpu_us < best.cpu_us) {
                *best = Some(sample);
            }
        }
        turns.reverse();
    }
    let both = outcome.rival.zip(outcome.tieline);
    outcome.ratio = both.map(|(rival, tieline)| rival.cpu_us / tieline.cpu_us);
    Ok(outcome)
}

impl Outcome {
    fn of(row: &Row) -> Self {
        Self {
            name: row.name,
            title: row.title,
            goal: row.goal,
            ..Self::default()
        }
    }

    fn print(&self) {
        if let Some(error) = &self.error {
            return print_row(&[self.title, &format!("failed: {error}")]);
        }
        let pair = |pick: fn(Sample) -> Option<f64>| {
            let sides = [self.rival, self.tieline];
            sides.map(|side| figure(side.and_then(pick))).join(" / ")
        };
        let goal = match (self.goal, self.ratio) {
            (Some(goal), Some(ratio)) if ratio >= goal => format!("{goal}, met"),
            (Some(goal), Some(_)) => format!("{goal}, missed"),
            (Some(goal), None) => goal.to_string(),
            (None, _) => figure(None),
        };
        print_row(&[
            self.title,
            &pair(|sample| Some(sample.cpu_us)),
            &figure(self.ratio),
            &goal,
            &pair(|sample| Some(sample.per_second)),
            &pair(|sample| sample.p50_us),
            &pair(|sample| sample.p99_us),
            &pair(|sample| Some(sample.peak_mib)),
        ]);
    }
}
