//! `tieline check --client`: starts the client, and tells it where the server is.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tieline_conformance::{Protocol, Report, Selection, Stage};
use tieline_jsonrpc::{Process, ProcessGuard};

use crate::{Result, block_on};

pub(crate) fn check(
    protocol: Protocol,
    command: &[OsString],
    selection: &Selection,
    patience: Duration,
) -> Result<Report> {
    let (stage, folder) = (Stage::start(protocol)?, tempfile::tempdir()?);
    let launcher = stage
        .address()
        .map(|address| launcher(folder.path(), address))
        .transpose()?;
    let launcher = launcher.map(|path| path.display().to_string());
    let places = [("{url}", stage.url()), ("{command}", launcher.as_deref())];
    let places: Vec<_> = places
        .into_iter()
        .filter_map(|(mark, place)| Some((mark, place?)))
        .collect();

    let Some((program, arguments)) = command.split_first() else {
        let ways: Vec<_> = places.iter().map(|(_, place)| *place).collect();
        eprintln!(
            "Point the client at {}\nUse it, then press Ctrl-C for the report.",
            ways.join(" or ")
        );
        block_on(async { Ok(tokio::signal::ctrl_c().await?) })?;
        return Ok(stage.report(selection));
    };
    let fill = |argument: &OsString| match argument.to_str() {
        Some(text) => places
            .iter()
            .fold(text.to_owned(), |text, (mark, place)| {
                text.replace(mark, place)
            })
            .into(),
        None => argument.clone(),
    };
    let mut filled: Vec<OsString> = arguments.iter().map(fill).collect();
    if filled == arguments {
        filled.extend(places.first().map(|(_, place)| place.into()));
    }
    let client = ProcessGuard::spawn(
        Process::command(program)
            .args(filled)
            .stdin(Stdio::null())
            .stdout(io::stderr()),
    )?;
    block_on(async {
        match tokio::time::timeout(patience, client.wait()).await {
            Ok(Some(status)) if !status.success() => {
                eprintln!("tieline: the client ended with {status}")
            }
            Ok(_) => {}
            Err(_) => eprintln!("tieline: the client is stopped after {patience:?}"),
        }
        client.terminate();
        Ok(client.wait().await)
    })?;
    let mut report = stage.report(selection);
    report.target = program.to_string_lossy().into_owned();
    Ok(report)
}

/// A program without arguments that stands in for a stdio server, since clients differ in how they take one.
fn launcher(folder: &Path, address: SocketAddr) -> io::Result<PathBuf> {
    let program = std::env::current_exe()?.display().to_string();
    let (name, script) = match cfg!(windows) {
        true => ("server.cmd", format!("@\"{program}\" relay {address}\r\n")),
        false => (
            "server",
            format!(
                "#!/bin/sh\nexec '{}' relay {address}\n",
                program.replace('\'', "'\\''")
            ),
        ),
    };
    let path = folder.join(name);
    std::fs::write(&path, script)?;
    #[cfg(unix)]
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(path)
}
