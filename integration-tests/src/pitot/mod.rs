//! The real `pitot` binary, driven as a user would: by files, commands, signals and HTTP.

mod api;
mod builder;
mod cli;
mod gate;
mod root;
mod stream;

use std::fs;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::Signal;

pub use api::Api;
pub use builder::PitotBuilder;
pub(crate) use builder::binary;
pub use cli::{Output, Spawned};
pub use gate::Gate;
pub use stream::{EventStream, StreamEvent};

use crate::http::HttpClient;
use crate::system::{self, Memory, Port, Process, complete_lines};
use crate::wait::eventually_ok;

const SHOWN_LOG_LINES: usize = 200;

/// One installation of Pitot, which has all methods of [`Api`] once started. Dropping it kills the server and its
/// tasks.
pub struct Pitot {
    process: Process,
    api: Option<Api>,
    settings: PitotBuilder,
}

impl Pitot {
    pub const TOKEN: &str = "pitot-test-token-0123456789abcdef";

    pub fn builder() -> PitotBuilder {
        PitotBuilder::new()
    }

    fn new(settings: PitotBuilder) -> Self {
        let mut process =
            Process::new(&format!("pitot {}", settings.role), settings.up_command(), settings.root.scratch_file());
        process.shown_lines = SHOWN_LOG_LINES;
        Self { process, api: None, settings }
    }

    /// A builder for one role of a cluster, such as `worker`, with this one's folders, environment and flags.
    pub fn role(&self, role: &'static str) -> PitotBuilder {
        self.settings.for_role(role)
    }

    /// Starts the server, for the first time or again, and waits until it is healthy. When `pitot up` starts again, this
    /// also waits for the files, which it loads in the background.
    pub async fn start(&mut self) {
        let is_restart = self.api.is_some();
        self.start_without_waiting_for_files().await;
        if is_restart && self.settings.role == "up" && self.settings.env.contains_key("PITOT_TOKEN") {
            self.wait_for_files().await;
        }
    }

    pub async fn start_without_waiting_for_files(&mut self) {
        let address = self.path("state/address");
        let known = self.settings.port.as_ref().map(Port::url);
        if known.is_none() {
            fs::remove_file(&address).ok();
        }
        let ready = async || {
            let url = known.clone().map_or_else(|| fs::read_to_string(&address), Ok);
            let url = url.map_err(|error| format!("state/address: {error}"))?;
            HttpClient::new(url.trim()).try_get("/healthz").await.map(|_| url)
        };
        let url = self.process.start(ready).await;
        self.talk_to(url.trim());
    }

    /// Starts a server that has a fixed port, and does not wait until it is healthy.
    pub fn launch(&mut self) {
        self.process.spawn();
        self.talk_to(&self.settings.port.as_ref().expect("a fixed port").url());
    }

    fn talk_to(&mut self, url: &str) {
        let token = self.settings.env.get("PITOT_TOKEN").map(String::as_str);
        self.api = Some(Api::new(HttpClient::new(url).with_token(token)));
    }

    /// Sends SIGKILL to the server alone: as after a real crash, its tasks may live on.
    pub async fn kill9(&mut self) {
        self.process.stop(Signal::KILL).await;
    }

    /// Sends SIGTERM, and waits for the server to end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.stop(Signal::TERM).await
    }

    /// Terminates the server, which must exit cleanly, and starts it again.
    pub async fn restart(&mut self) {
        let status = self.terminate().await;
        assert!(status.success(), "pitot up did not shut down cleanly: {status}");
        self.start().await;
    }

    pub async fn crash_and_restart(&mut self) {
        self.kill9().await;
        self.start().await;
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Signals the server and each of its [`Self::generations`].
    pub fn signal_all(&mut self, signal: Signal) {
        self.signal(signal);
        self.generations().into_iter().for_each(|pid| system::tree::signal(pid, signal));
    }

    /// The processes that restarts in place have started, and that have not ended.
    pub fn generations(&self) -> Vec<u32> {
        let is_generation = |pid: &u32| {
            fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(b"--restarted-as=generation\0"))
        };
        self.descendants().into_iter().filter(is_generation).collect()
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        self.process.wait().await
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_running()
    }

    /// Sets an environment variable for later starts and commands.
    pub fn set_env(&mut self, name: &str, value: &str) {
        let value = self.settings.root.expand(value);
        self.process.command.env(name, &value);
        self.settings.env.insert(name.into(), value);
    }

    /// For later starts, sends the server's stdout and stderr there instead of to its log.
    pub fn send_output_to(&mut self, stream: OwnedFd) {
        self.process.command.stdout(stream.try_clone().expect("copy a descriptor")).stderr(stream);
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// The living processes that the server has started, and theirs.
    pub fn descendants(&self) -> Vec<u32> {
        system::tree::descendants(self.pid())
    }

    pub fn memory(&self) -> Memory {
        system::memory(self.pid())
    }

    /// The most memory that the server has had resident since its last start.
    pub fn peak_memory_mib(&self) -> u64 {
        self.memory().peak_rss / (1024 * 1024)
    }

    /// User and system time since the last start, without its tasks'.
    pub fn cpu_time(&self) -> Duration {
        system::cpu_time(self.pid())
    }

    /// The server's stdout and stderr, over all its starts.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub async fn wait_for_log(&self, text: &str) {
        crate::eventually(&format!("{text:?} in the log"), async || self.log().contains(text).then_some(())).await;
    }

    /// A client that a spawned task can own. Its waits are not `Send`: run those side by side with `join!`.
    pub fn api(&self) -> Api {
        Api::clone(self)
    }

    /// The absolute form of a path under the root.
    pub fn path(&self, path: &str) -> PathBuf {
        self.settings.root.path().join(path)
    }

    /// Like [`PitotBuilder::file`].
    pub fn write(&self, path: &str, text: &str) {
        self.settings.root.write(path, text);
    }

    /// `offset` is how far the clock is to be off, such as `+365d`.
    pub fn set_clock(&self, offset: &str) {
        self.write("clock", offset);
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).unwrap_or_else(|error| panic!("cannot remove {path}: {error}"));
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    /// The finished lines of a file that tasks append to. A missing file has none.
    pub fn lines(&self, path: &str) -> Vec<String> {
        complete_lines(&self.path(path))
    }

    /// Waits until the file has at least `count` lines, and returns them all.
    pub async fn wait_for_lines(&self, path: &str, count: usize) -> Vec<String> {
        eventually_ok(&format!("{count} lines in {path}"), async || match self.lines(path) {
            lines if lines.len() >= count => Ok(lines),
            lines => Err(format!("{} lines, the last being {:?}", lines.len(), lines.last())),
        })
        .await
    }

    pub fn gate(&self, name: &str) -> Gate {
        Gate::new(self.settings.root.path(), name)
    }
}

impl Deref for Pitot {
    type Target = Api;

    fn deref(&self) -> &Api {
        self.api.as_ref().expect("pitot has been started")
    }
}
