//! `tieline trace`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use tieline_conformance::trace::{Recorder, Timeline};
use tieline_http::{Listener, parse_url};
use tieline_jsonrpc::{Process, ProcessGuard};

use crate::output::Output;
use crate::{Result, at, block_on, emit};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    show: Option<Show>,
    /// The server's URL
    url: Option<String>,
    /// The file to append to
    #[arg(long, short, value_name = "FILE", default_value = "trace.jsonl")]
    output: PathBuf,
    /// Where the client should connect instead of the URL
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: String,
    /// The command that starts the server, which then speaks on stdio
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Html,
}

#[derive(clap::Subcommand)]
enum Show {
    /// Lay recordings on one timeline
    Show {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        output: Output<Format>,
    },
}

pub(crate) fn run(arguments: Arguments) -> Result<u8> {
    let open = |name: &str| {
        Recorder::open(&arguments.output, name).map_err(|error| at(&arguments.output, error))
    };
    match (&arguments.show, &arguments.url, &arguments.command[..]) {
        (Some(Show::Show { files, output }), ..) => {
            let mut timeline = Timeline::default();
            for path in files {
                File::open(path)
                    .and_then(|file| timeline.read(BufReader::new(file)))
                    .map_err(|error| at(path, error))?;
            }
            let text = match output.format {
                Format::Text => timeline.to_text(output.has_colour(), output.verbose),
                Format::Html => timeline.to_html(),
            };
            output.write(&text).map(|()| 0)
        }
        (None, Some(url), []) => {
            let server = parse_url(url)?;
            let recorder = open(server.host_str().unwrap_or_default())?;
            block_on(async {
                let listener = Listener::bind(&arguments.listen).await?;
                emit(
                    None,
                    &format!("http://{}{}\n", listener.local_addr(), server.path()),
                )?;
                recorder.proxy(listener, url).await?;
                Ok(0)
            })
        }
        (None, None, [program, rest @ ..]) => {
            let recorder = open(
                &Path::new(program)
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy(),
            )?;
            let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
            let server = ProcessGuard::spawn(
                Process::command(program)
                    .args(rest)
                    .stdin(their_input)
                    .stdout(their_output),
            )?;
            recorder.between((io::stdin(), io::stdout()), (output, input));
            server.stop();
            let status = block_on(async { Ok(server.wait().await) })?;
            Ok(status
                .and_then(|status| status.code())
                .map_or(1, |code| code as u8))
        }
        _ => Err("give either a URL or, after `--`, a command".into()),
    }
}
