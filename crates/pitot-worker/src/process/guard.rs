//! A shell that outlives a worker that is killed outright, and then kills that worker's tasks.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use pitot_bus::Outage;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::watch;

use super::Environment;

/// The guard's script, which acts when its input closes. Each line of input lists the process groups of the running
/// tasks, so that it also finds processes that have cleared their environment.
const SCRIPT: &str = r#"groups=
while read -r line; do groups=$line; done
"$0" reap "$1"
for group in $groups; do kill -s KILL -- "-$group"; done"#;
/// Keeps a stream of short tasks from waking the shell for each.
const PAUSE_BETWEEN_LISTS: Duration = Duration::from_millis(50);

/// The process groups of the running tasks.
pub type Groups = watch::Sender<BTreeSet<i32>>;

pub struct Guard {
    command: Command,
    shell: Child,
    /// The shell's input is kept apart from `shell`, since waiting for the shell would close it.
    pipe: ChildStdin,
    groups: watch::Receiver<BTreeSet<i32>>,
}

impl Guard {
    pub fn start(own_exe: &Path, incarnation: &str, environment: &Environment, groups: &Groups) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT]).arg(own_exe).arg(incarnation).process_group(0).env_clear().envs(environment);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let (shell, pipe) = spawn(&mut command)?;
        Ok(Self { command, shell, pipe, groups: groups.subscribe() })
    }

    /// Keeps the shell informed, and replaces it if it dies. Never returns.
    pub async fn keep_running(&mut self) {
        let mut outage = Outage::of("guard the tasks' processes");
        loop {
            tokio::select! {
                Ok(()) = self.groups.changed() => {}
                _ = self.shell.wait() => match spawn(&mut self.command) {
                    Ok(started) => {
                        (self.shell, self.pipe) = started;
                        outage.end();
                    }
                    Err(error) => outage.pause(error).await,
                },
            }
            self.list_groups().await;
            tokio::time::sleep(PAUSE_BETWEEN_LISTS).await;
        }
    }

    pub(super) async fn list_groups(&mut self) {
        let line = Vec::from_iter(self.groups.borrow_and_update().iter().map(i32::to_string)).join(" ") + "\n";
        _ = self.pipe.write_all(line.as_bytes()).await;
    }

    /// Ends the shell without letting it act, for a worker that has cleaned up after itself. Dropping the guard instead
    /// makes the shell kill the tasks.
    pub async fn dismiss(mut self) {
        _ = self.shell.kill().await;
    }
}

fn spawn(command: &mut Command) -> io::Result<(Child, ChildStdin)> {
    let explain = |error: io::Error| io::Error::new(error.kind(), format!("cannot start /bin/sh: {error}"));
    let mut shell = command.spawn().map_err(explain)?;
    let pipe = shell.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((shell, pipe))
}
