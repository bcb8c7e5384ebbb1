//! A child process that can be started again, and that takes its descendants with it when dropped.
//!
//! It stays in the test's process group, so Ctrl-C and the test runner's timeout reach it too.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::tree::{self, Member};
use crate::wait::{eventually, eventually_within};

/// How long a start may take. Airflow takes most of a minute on a busy machine.
const START_DEADLINE: Duration = Duration::from_secs(150);
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Process {
    pub(crate) command: Command,
    /// How much of the log a failing test shows.
    pub(crate) shown_lines: usize,
    /// The signal to send first, for a server that must free something before it is killed.
    pub(crate) shutdown_signal: Option<Signal>,
    name: String,
    log: PathBuf,
    child: Option<Child>,
    /// Every process known to have run, so that what an earlier start left behind is ended too.
    family: Vec<Member>,
}

impl Process {
    /// Prepares a process without starting it. Its stdout and stderr are appended to `log`.
    pub(crate) fn new(name: &str, mut command: Command, log: PathBuf) -> Self {
        let open = || File::options().create(true).append(true).open(&log).expect("open a log file");
        command.stdin(Stdio::null()).stdout(open()).stderr(open());
        Self {
            command,
            shown_lines: 20,
            shutdown_signal: None,
            name: name.into(),
            log,
            child: None,
            family: Vec::new(),
        }
    }

    pub(crate) fn spawn(&mut self) {
        assert!(!self.is_running(), "{} is already running", self.name);
        let child = self.command.spawn().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.command));
        self.family.extend(tree::stat(child.id()).map(|stat| stat.member));
        self.child = Some(child);
    }

    /// Spawns the process and waits until `ready` returns a value. Fails at once if the process ends first.
    pub(crate) async fn start<T, E: ToString>(&mut self, mut ready: impl AsyncFnMut() -> Result<T, E>) -> T {
        self.spawn();
        eventually_within(START_DEADLINE, &format!("{} to be ready", self.name), async || {
            if let Some(status) = self.exit_status() {
                let log = self.log();
                panic!("{} ended before it was ready: {status}: {}", self.name, log.lines().last().unwrap_or(""));
            }
            ready().await.map_err(|error| error.to_string())
        })
        .await
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.as_ref().unwrap_or_else(|| panic!("{} has not been started", self.name)).id()
    }

    pub(crate) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().ok()?
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.is_some() && self.exit_status().is_none()
    }

    /// Signals the process alone. Its descendants are noted first, while they can still be found.
    pub(crate) fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} is not running", self.name);
        if signal == Signal::KILL {
            tree::signal(self.pid(), Signal::STOP);
        }
        self.family = tree::family(&self.family);
        tree::signal(self.pid(), signal);
    }

    pub(crate) async fn wait(&mut self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), async || self.exit_status()).await
    }

    pub(crate) async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait().await
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    fn show_log(&self) {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let shown = &lines[lines.len().saturating_sub(self.shown_lines)..];
        if !shown.is_empty() {
            eprintln!("--- {}: the last {} of {} lines\n{}", self.name, shown.len(), lines.len(), shown.join("\n"));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show_log();
        }
        if let Some(signal) = self.shutdown_signal
            && self.is_running()
        {
            self.signal(signal);
            let deadline = Instant::now() + SHUTDOWN_DEADLINE;
            while self.is_running() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        tree::kill(&self.family);
        if let Some(child) = &mut self.child {
            child.wait().ok();
        }
    }
}
