//! The programs under test: starting them on the right core, and reading their
//! CPU clock and memory.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use crate::pipe::Pipe;

/// How long a program may stay silent before it counts as hung.
pub const PATIENCE: Duration = Duration::from_secs(60);

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The cores of the program under test and of the driver.
#[derive(Clone, Copy)]
pub enum Cores {
    All,
    Pinned { subject: usize, driver: usize },
}

impl Cores {
    /// Keeps the last core for the program under test, and moves to the first.
    pub fn pin() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
        let (driver, subject) = (cores.next())
            .zip(cores.next_back())
            .context("pinning needs two cores; pass --all-cores")?;
        move_to(driver)?;
        Ok(Self::Pinned { subject, driver })
    }

    /// For the peer of the program under test, which takes the driver's core.
    pub fn for_peer(self) -> Self {
        match self {
            Self::All => self,
            Self::Pinned { driver, .. } => Self::Pinned {
                subject: driver,
                driver,
            },
        }
    }

    /// A child inherits its cores, so its runtime is sized for them from the start.
    fn spawn(self, command: &mut Command) -> Result<Child> {
        if let Self::Pinned { subject, .. } = self {
            move_to(subject)?;
        }
        let child = command.spawn();
        if let Self::Pinned { driver, .. } = self {
            move_to(driver)?;
        }
        child.with_context(|| format!("cannot start {}", command.get_program().display()))
    }
}

pub fn move_to(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core)?;
    Ok(sched_setaffinity(THIS_THREAD, &set)?)
}

/// A running program, which is killed on drop.
pub struct Process(Child);

impl Process {
    /// Starts a program that speaks on its standard streams.
    pub fn on_pipes(mut command: Command, cores: Cores) -> Result<(Self, Pipe)> {
        let mut process = Self(cores.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?);
        let streams = process.0.stdin.take().zip(process.0.stdout.take());
        let (input, output) = streams.context("no pipes")?;
        Ok((process, Pipe::new(input, output)?))
    }

    /// Starts a server with a free loopback address, then `flags`, as its last
    /// arguments, and waits until it listens.
    pub fn on_port(
        mut command: Command,
        flags: &[&str],
        cores: Cores,
    ) -> Result<(Self, SocketAddr)> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        command.arg(address.to_string()).args(flags);
        let mut process = Self::silent(command, cores)?;
        let start = Instant::now();
        while TcpStream::connect(address).is_err() {
            if let Some(status) = process.0.try_wait()? {
                bail!("the server ended before it listened ({status})");
            }
            ensure!(start.elapsed() < PATIENCE, "nothing listens on {address}");
            sleep(Duration::from_millis(2));
        }
        Ok((process, address))
    }

    /// Waits for the program's end, which must be a success.
    pub fn finish(mut self, within: Duration) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < within {
            if let Some(status) = self.0.try_wait()? {
                ensure!(status.success(), "the program failed ({status})");
                return Ok(());
            }
            sleep(Duration::from_millis(10));
        }
        bail!("the program did not end within {within:?}")
    }

    /// Starts a program with no input, and drops its output.
    pub fn silent(mut command: Command, cores: Cores) -> Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::null());
        cores.spawn(&mut command).map(Self)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The CPU time of all of a process's threads, without its children's.
pub fn cpu_time(pid: Pid) -> Result<Duration> {
    // Seen from outside, a thread's clock lags by up to a tick until it sleeps.
    sleep(Duration::from_millis(2));
    Ok(clock_gettime(clock_getcpuclockid(pid)?)?.into())
}

/// The most memory that a process has had resident, in MiB.
pub fn peak_mib(pid: Pid) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = peak.context("the process has ended")?;
    Ok(kib.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
