//! The files, environment and flags with which the binary runs.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::Pitot;
use super::root::{Root, copy_folder};
use crate::system::{Port, programs};

/// Paths are relative to a temporary root that holds `dags/` and `state/`. In every text, value and argument,
/// `$ROOT` stands for that root.
pub struct PitotBuilder {
    pub(super) root: Arc<Root>,
    pub(super) env: BTreeMap<String, String>,
    args: Vec<String>,
    /// The usual flags that are not to be given.
    left_out: Vec<String>,
    /// Wrapper programs with their arguments. Each changes something about the process, and then executes the next.
    launchers: Vec<String>,
    /// The path that the server is started from, if it is not the binary's own.
    program: Option<PathBuf>,
    pub(super) port: Option<Port>,
    pub(super) role: &'static str,
}

impl PitotBuilder {
    pub(super) fn new() -> Self {
        Self {
            root: Arc::new(Root::new()),
            env: BTreeMap::new(),
            args: Vec::new(),
            left_out: Vec::new(),
            launchers: Vec::new(),
            program: None,
            port: None,
            role: "up",
        }
        .env("PITOT_TOKEN", Pitot::TOKEN)
    }

    /// The same root, environment and flags, for one role of a cluster.
    pub(super) fn for_role(&self, role: &'static str) -> Self {
        let root = self.root.clone();
        let env = self.env.clone();
        let args = self.args.clone();
        Self {
            root,
            env,
            args,
            left_out: self.left_out.clone(),
            launchers: self.launchers.clone(),
            program: self.program.clone(),
            port: Some(Port::reserve()),
            role,
        }
    }

    /// Writes a file under the root. A text that begins with `#!` is made executable.
    pub fn file(self, path: &str, text: &str) -> Self {
        self.root.write(path, text);
        self
    }

    /// Writes `dags/main.yaml`.
    pub fn dags(self, yaml: &str) -> Self {
        self.file("dags/main.yaml", yaml)
    }

    /// Copies a folder of the repository, such as `examples/hello`, into `to`.
    pub fn copy(self, from: &str, to: &str) -> Self {
        copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(from), &self.root.path().join(to));
        self
    }

    /// Sets an environment variable, for the server and for commands alike.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), self.root.expand(value));
        self
    }

    pub fn conn(self, id: &str, uri: &str) -> Self {
        self.env(&format!("PITOT_CONN_{}", id.to_uppercase()), uri)
    }

    /// Leaves Pitot to make its own token. The API helpers then send none.
    pub fn without_token(mut self) -> Self {
        self.env.remove("PITOT_TOKEN");
        self
    }

    /// Lets [`Pitot::set_clock`] move the wall clock of Pitot's own process, through libfaketime.
    pub fn with_movable_clock(self) -> Self {
        let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", env::consts::ARCH);
        assert!(Path::new(&library).exists(), "libfaketime is missing: run scripts/test --setup");
        self.file("clock", "+0")
            .env("LD_PRELOAD", &library)
            .env("FAKETIME_TIMESTAMP_FILE", "$ROOT/clock")
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    }

    /// Adds one more argument to `pitot up`.
    pub fn arg(mut self, argument: &str) -> Self {
        self.args.push(self.root.expand(argument));
        self
    }

    /// Sets a flag, in place of any earlier value.
    pub fn flag(mut self, name: &str, value: &str) -> Self {
        if let Some(at) = self.args.iter().position(|argument| argument == name) {
            self.args.drain(at..at + 2);
        }
        self.arg(name).arg(value)
    }

    /// Leaves out `--dags`, which is otherwise always given.
    pub fn without_dags_flag(mut self) -> Self {
        self.left_out.push("--dags".to_owned());
        self
    }

    pub fn db(self, url: &str) -> Self {
        self.flag("--db", url)
    }

    pub fn nats(self, url: &str) -> Self {
        self.flag("--nats", url)
    }

    /// Makes the server listen on this port at every start. Otherwise the port changes with each restart.
    pub fn port(self, port: Port) -> Self {
        Self { port: Some(port), ..self }
    }

    /// Caps the memory that the server may allocate, and so that of each of its tasks. Past the cap it aborts.
    pub fn memory_cap_mib(self, mib: u64) -> Self {
        self.launched_by("prlimit", &format!("--data={}", mib * 1024 * 1024))
    }

    /// Sets the limits of open files with which the server starts.
    pub fn file_limits(self, soft: u64, hard: u64) -> Self {
        self.launched_by("prlimit", &format!("--nofile={soft}:{hard}"))
    }

    /// If the tests run as root, takes root's capabilities from the server and its tasks.
    pub fn unprivileged(self) -> Self {
        if rustix::process::geteuid().is_root() { self.launched_by("setpriv", "--bounding-set=-all") } else { self }
    }

    /// Lets any process of the same user read the server's open files and I/O counters in `/proc`. Pitot leaves them
    /// open when it finds that it runs as part of a task.
    pub fn inspectable(self) -> Self {
        self.env("PITOT_ATTEMPT", "inspected")
    }

    /// Starts the server through a link to the binary, at `path` under the root, which a scenario can then replace.
    pub fn started_from(self, path: &str) -> Self {
        let link = self.root.path().join(path);
        std::os::unix::fs::symlink(binary(), &link).expect("link to the binary");
        Self { program: Some(link), ..self }
    }

    fn launched_by(mut self, program: &str, option: &str) -> Self {
        self.launchers.extend([programs::system(program).display().to_string(), option.to_owned()]);
        self
    }

    /// Starts no server: for `pitot check` and `pitot run`, or to prepare more before [`Pitot::start`].
    pub fn build(self) -> Pitot {
        Pitot::new(self)
    }

    /// Runs `pitot up` and waits until it is healthy.
    pub async fn start(self) -> Pitot {
        let mut pitot = self.build();
        pitot.start().await;
        pitot
    }

    pub(super) fn command(&self) -> Command {
        self.command_for(&binary())
    }

    fn command_for(&self, program: &Path) -> Command {
        let mut command = programs::command(program, self.root.path());
        command.envs(&self.env);
        command
    }

    pub(super) fn up_command(&self) -> Command {
        let root = self.root.path();
        let mut words = Vec::from_iter(self.launchers.iter().map(PathBuf::from));
        words.push(self.program.clone().unwrap_or_else(binary));
        let mut command = self.command_for(&words[0]);
        command.args(&words[1..]);
        let listen = self.port.as_ref().map_or_else(|| "127.0.0.1:0".into(), Port::address);
        command.arg(self.role);
        for (flag, folder) in [("--dags", "dags"), ("--state", "state")] {
            if !self.args.iter().chain(&self.left_out).any(|argument| argument == flag) {
                command.arg(flag).arg(root.join(folder));
            }
        }
        command.args(["--listen", &listen]).args(&self.args);
        command
    }
}

/// `PITOT_BIN`, or the `pitot` that was built with the running test or benchmark.
pub(crate) fn binary() -> PathBuf {
    if let Some(chosen) = env::var_os("PITOT_BIN") {
        return std::path::absolute(chosen).expect("PITOT_BIN is a path");
    }
    let running = env::current_exe().expect("find the running executable");
    // A benchmark's binary is in the same folder as `pitot`, and a test's is one folder down.
    let mut nearby = running.ancestors().skip(1).take(2).map(|folder| folder.join("pitot"));
    nearby.find(|file| file.is_file()).expect("the pitot binary is built: run scripts/test, or set PITOT_BIN")
}
