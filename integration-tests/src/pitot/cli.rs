//! Running the binary's other commands, with or without a server.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::Value;

use super::Pitot;
use super::root::Root;
use crate::system::{Process, complete_lines};
use crate::wait::eventually;

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// A command still at work. Dropping it kills it.
pub struct Spawned {
    process: Process,
    stdout: PathBuf,
    lines_read: usize,
    _root: Arc<Root>,
}

impl Pitot {
    /// Runs `pitot ARGS` in the root, with `PITOT_STATE` set, and waits for its end.
    pub async fn cli(&self, args: &[&str]) -> Output {
        self.cli_with_stdin(args, "").await
    }

    pub async fn cli_with_stdin(&self, args: &[&str], stdin: &str) -> Output {
        self.spawn_with_stdin(args, stdin).wait().await
    }

    /// Starts a command that keeps running, such as `events --follow`.
    pub fn spawn(&self, args: &[&str]) -> Spawned {
        self.spawn_with_stdin(args, "")
    }

    /// The command that [`Self::cli`] would run, to be adjusted and run by the caller.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.settings.command();
        command.args(args.iter().map(|arg| self.settings.root.expand(arg))).env("PITOT_STATE", self.path("state"));
        command
    }

    fn spawn_with_stdin(&self, args: &[&str], input: &str) -> Spawned {
        let root = self.settings.root.clone();
        let stdin = root.scratch_file();
        let stdout = root.scratch_file();
        fs::write(&stdin, input).expect("write the input");
        let mut process = Process::new(&format!("pitot {}", args.join(" ")), self.command(args), root.scratch_file());
        process.command.stdin(File::open(stdin).expect("open the input"));
        process.command.stdout(File::create(&stdout).expect("open the output"));
        process.spawn();
        Spawned { process, stdout, lines_read: 0, _root: root }
    }
}

impl Spawned {
    /// Waits for the next line of stdout.
    pub async fn next_line(&mut self) -> String {
        let line = eventually("a line of output", async || {
            let ended = self.process.exit_status();
            let line = complete_lines(&self.stdout).into_iter().nth(self.lines_read);
            if let (None, Some(status)) = (&line, ended) {
                panic!("the command ended with no more output: {status}");
            }
            line
        })
        .await;
        self.lines_read += 1;
        line
    }

    /// Returns what the command has written to stderr so far.
    pub fn stderr(&self) -> String {
        self.process.log()
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Waits for the end. The output is whole, with the lines already read.
    pub async fn wait(mut self) -> Output {
        let status = self.process.wait().await;
        let stdout = String::from_utf8_lossy(&fs::read(&self.stdout).expect("read the output")).into_owned();
        Output { status, stdout, stderr: self.stderr() }
    }
}

impl Output {
    /// Fails the test unless the exit code is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exit_code(0)
    }

    /// Fails the test unless the exit code is `code`.
    #[track_caller]
    pub fn exit_code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}\n{}", self.status, self.text());
        self
    }

    /// Returns stdout followed by stderr.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Stdout, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}):\n{}", self.text()),
        }
    }
}
