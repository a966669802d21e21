//! The arguments that say in what form a report is written, and where.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::ValueEnum;

use crate::{Result, emit};

/// `Format` has a value `text`.
#[derive(clap::Args)]
pub(crate) struct Output<Format: ValueEnum + Clone + Send + Sync + 'static> {
    #[arg(long, value_enum, default_value = "text")]
    pub(crate) format: Format,
    /// Write to a file
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,
    /// Also show the checks that passed or were skipped, or the frames of a timeline
    #[arg(long, short)]
    pub(crate) verbose: bool,
}

impl<Format: ValueEnum + Clone + Send + Sync + 'static> Output<Format> {
    pub(crate) fn has_colour(&self) -> bool {
        self.file.is_none()
            && io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
    }

    pub(crate) fn write(&self, text: &str) -> Result {
        emit(self.file.as_deref(), text)
    }
}
