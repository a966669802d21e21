//! Child processes that do not outlive their handle.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Deref;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::unwind::lock;
use crate::{CancelToken, Error, Result, Runtime};

/// How long a child gets to end by itself, and then again after being asked to.
const PATIENCE: Duration = Duration::from_secs(1);
const STDERR_LINES: usize = 20;
const STDERR_LINE_BYTES: u64 = 1024;

/// A running or finished child process. It clones cheaply.
///
/// A thread of its own looks after it, so it is ended and reaped with no
/// executor left. When it ends, so do its descendants.
#[derive(Clone)]
pub struct Process(Arc<Shared>);

struct Shared {
    id: u32,
    program: String,
    status: OnceLock<ExitStatus>,
    exited: CancelToken,
    stderr: Mutex<VecDeque<String>>,
    stderr_ended: CancelToken,
    supervisor: OnceLock<Thread>,
    /// When to stop waiting for the child to end by itself.
    deadline: Mutex<Option<Instant>>,
    is_awaited: AtomicBool,
}

/// Owns a [`Process`], and stops it when dropped.
#[derive(Debug)]
#[must_use = "dropping the guard stops the process"]
pub struct ProcessGuard(Process);

type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

impl ProcessGuard {
    /// Starts `command` with the standard streams that it names. For output,
    /// give it one end of a [`std::io::pipe`].
    pub fn spawn(command: &mut Command) -> Result<Self> {
        start(command).map(|(guard, _)| guard)
    }
}

impl Deref for ProcessGuard {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}

impl Drop for ProcessGuard {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The batch file that `name` stands for. The standard library looks only for `.exe`.
#[cfg(windows)]
fn script_named(name: &OsStr) -> Option<std::path::PathBuf> {
    let found = which::which(name).ok()?;
    let extension = found.extension()?.to_ascii_lowercase();
    (extension == "cmd" || extension == "bat").then_some(found)
}

pub(super) fn start(command: &mut Command) -> Result<(ProcessGuard, Pipes)> {
    let program = command.get_program().to_string_lossy().into_owned();
    let failed = |error| Error::transport(error).context(format_args!("cannot start `{program}`"));
    let (mut child, family) = family::spawn(command).map_err(failed)?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let process = Process(Arc::new(Shared {
        id: child.id(),
        program: program.clone(),
        status: OnceLock::new(),
        exited: CancelToken::new(),
        stderr: Mutex::default(),
        stderr_ended: CancelToken::new(),
        supervisor: OnceLock::new(),
        deadline: Mutex::default(),
        is_awaited: AtomicBool::new(false),
    }));
    let shared = process.0.clone();
    let supervisor = thread::Builder::new().name("tieline-child".into());
    let supervisor = supervisor
        .spawn(move || shared.supervise(child, family))
        .map_err(failed)?;
    let _ = process.0.supervisor.set(supervisor.thread().clone());
    Ok((ProcessGuard(process), pipes))
}

impl Process {
    /// As [`Command::new`], but a name means what it does in a shell: on
    /// Windows, `npx` also finds `npx.cmd`.
    pub fn command(program: impl AsRef<OsStr>) -> Command {
        #[cfg(windows)]
        if let Some(script) = script_named(program.as_ref()) {
            return Command::new(script);
        }
        Command::new(program)
    }

    /// The operating system's id for the process.
    pub fn id(&self) -> u32 {
        self.0.id
    }

    /// How the process ended, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.0.status.get().copied()
    }

    /// Waits until the process has ended, and its descendants have been killed.
    pub async fn wait(&self) -> Option<ExitStatus> {
        self.0.is_awaited.store(true, Ordering::Relaxed);
        self.0.alert();
        self.0.exited.cancelled().await;
        self.status()
    }

    /// Gives the process a second to end by itself, then [terminates](Self::terminate) it.
    pub fn stop(&self) {
        self.0.stop_by(Instant::now() + PATIENCE);
    }

    /// Asks the process and its descendants to end, and kills them a second later.
    /// Windows cannot ask, and kills them at once.
    pub fn terminate(&self) {
        self.0.stop_by(Instant::now());
    }

    /// The last lines of standard error.
    pub fn stderr(&self) -> Vec<String> {
        lock(&self.0.stderr).iter().cloned().collect()
    }

    pub(super) fn collect_stderr(
        &self,
        stderr: ChildStderr,
        mut on_line: impl FnMut(&str) + Send + 'static,
    ) -> io::Result<()> {
        let shared = self.0.clone();
        let collect = move || {
            let (mut stderr, mut bytes) = (BufReader::new(stderr), Vec::new());
            while let Ok(1..) = (&mut stderr)
                .take(STDERR_LINE_BYTES)
                .read_until(b'\n', &mut bytes)
            {
                let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
                bytes.clear();
                on_line(&line);
                let mut tail = lock(&shared.stderr);
                if tail.len() == STDERR_LINES {
                    tail.pop_front();
                }
                tail.push_back(line);
            }
            shared.stderr_ended.cancel();
        };
        thread::Builder::new()
            .name("tieline-stderr".into())
            .spawn(collect)
            .map(drop)
    }

    /// What an error about this process ends with.
    pub(crate) fn stderr_suffix(&self) -> String {
        match self.stderr().join("\n") {
            lines if lines.trim().is_empty() => String::new(),
            lines => format!("; its standard error ends with:\n{lines}"),
        }
    }

    /// Why the process has closed its output. Its exit is usually a moment behind.
    pub(crate) fn diagnose(&self, runtime: Runtime) -> impl Future<Output = Error> + use<> {
        let process = self.clone();
        async move {
            let ended = async {
                process.wait().await;
                process.0.stderr_ended.cancelled().await;
            };
            runtime.timeout(PATIENCE / 2, ended).await;
            let how = match process.status() {
                Some(status) => format!("ended with {status}"),
                None => "closed its output".to_owned(),
            };
            Error::closed(format!(
                "`{}` {how}{}",
                process.0.program,
                process.stderr_suffix()
            ))
        }
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process")
            .field("id", &self.id())
            .field("status", &self.status())
            .finish()
    }
}

impl Shared {
    fn alert(&self) {
        self.supervisor.get().into_iter().for_each(Thread::unpark);
    }

    fn stop_by(&self, time: Instant) {
        let mut deadline = lock(&self.deadline);
        *deadline = Some(deadline.map_or(time, |earlier| earlier.min(time)));
        self.alert();
    }

    /// Polls, because no portable call waits for an exit and for a wake-up at once.
    fn supervise(&self, mut child: Child, family: family::Family) {
        let (mut pause, mut was_asked) = (Duration::ZERO, false);
        while let Ok(None) = child.try_wait() {
            let deadline = *lock(&self.deadline);
            let overdue = deadline.and_then(|time| Instant::now().checked_duration_since(time));
            match overdue {
                Some(overdue) if overdue >= PATIENCE && was_asked => break,
                Some(_) if !was_asked => {
                    was_asked = family.terminate();
                    if !was_asked {
                        break;
                    }
                }
                _ => {}
            }
            let is_urgent = deadline.is_some() || self.is_awaited.load(Ordering::Relaxed);
            let longest = Duration::from_millis(if is_urgent { 20 } else { 250 });
            pause = (pause * 2).clamp(Duration::from_micros(500), longest);
            let before = Instant::now();
            thread::park_timeout(pause);
            if before.elapsed() < pause {
                pause = Duration::ZERO;
            }
        }
        // First, since on Windows a process that ends with its job reports success.
        let _ = child.kill();
        drop(family);
        if let Ok(status) = child.wait() {
            let _ = self.status.set(status);
        }
        self.exited.cancel();
    }
}

/// A child with its descendants, all of which are killed on drop.
#[cfg(unix)]
mod family {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process_group};

    /// Ends its process group when its input closes, which is when this process
    /// has gone without a chance to do so.
    const LIFELINE: &str = "trap '' TERM; read _; sleep 1; kill -TERM 0; sleep 1; kill -KILL 0";

    pub(super) struct Family {
        group: Pid,
        /// Absent on a system without a shell.
        lifeline: Option<Child>,
    }

    pub(super) fn spawn(command: &mut Command) -> io::Result<(Child, Family)> {
        let child = command.process_group(0).spawn()?;
        let group = Pid::from_child(&child);
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", LIFELINE])
            .process_group(group.as_raw_nonzero().get())
            .current_dir("/");
        let lifeline = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Ok((
            child,
            Family {
                group,
                lifeline: lifeline.ok(),
            },
        ))
    }

    impl Family {
        /// Whether they could be asked to end.
        pub(super) fn terminate(&self) -> bool {
            kill_process_group(self.group, Signal::TERM).is_ok()
        }
    }

    impl Drop for Family {
        fn drop(&mut self) {
            let _ = kill_process_group(self.group, Signal::KILL);
            if let Some(lifeline) = &mut self.lifeline {
                let _ = lifeline.wait();
            }
        }
    }
}

/// A child with its descendants, all of which are killed on drop.
#[cfg(windows)]
mod family {
    use std::io;
    use std::os::windows::io::AsRawHandle;
    use std::process::{Child, Command};

    use win32job::{ExtendedLimitInfo, Job};

    /// The system ends a job's processes when its last handle closes.
    pub(super) struct Family {
        _job: Job,
    }

    pub(super) fn spawn(command: &mut Command) -> io::Result<(Child, Family)> {
        let mut limits = ExtendedLimitInfo::new();
        let job = Job::create_with_limit_info(limits.limit_kill_on_job_close())?;
        let mut child = command.spawn()?;
        if let Err(error) = job.assign_process(child.as_raw_handle() as isize) {
            let _ = child.kill();
            return Err(error.into());
        }
        Ok((child, Family { _job: job }))
    }

    impl Family {
        /// Windows cannot ask a process without a window to end.
        pub(super) fn terminate(&self) -> bool {
            false
        }
    }
}
