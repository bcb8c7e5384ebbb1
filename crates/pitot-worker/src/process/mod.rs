//! Runs a task's process, and sees to it that nothing of it is left.

pub mod file_limit;
mod guard;
mod last_line;
pub mod marker;
mod output;
mod program;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

pub use guard::{Groups, Guard};
use marker::{MARKER, MarkerFilter};
pub use program::find_program;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;
pub use tree::{TERM_GRACE, Tree, to_pid};

use crate::log::Log;

/// How long others may hold a process's output open after it has exited, as `tee` does in `cmd > >(tee file)`.
const LINGER: Duration = Duration::from_secs(1);

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Supervisor<'a> {
    pub marker: String,
    pub groups: &'a Groups,
    pub log: &'a Log,
    pub stop: &'a CancellationToken,
}

#[derive(Debug)]
pub struct Exit {
    pub status: ExitStatus,
    /// The last line of each stream that is not blank. Secrets in them are not masked yet.
    pub stdout: Option<String>,
    pub stderr: Option<String>,
}

impl Supervisor<'_> {
    /// Returns `None` if the process was stopped. The program must be named by a path, or this would fork.
    pub async fn run(&self, mut command: Command) -> io::Result<Option<Exit>> {
        command.env(MARKER, &self.marker).process_group(0);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let leader = child.id().and_then(tree::to_pid);
        let (Some(leader), Some(stdout), Some(stderr)) = (leader, child.stdout.take(), child.stderr.take()) else {
            return Err(io::Error::other("the process came without an id or pipes"));
        };
        let group = Group::register(leader, self.groups);
        let output_ended = CancellationToken::new();
        let watching = async {
            let status = self.wait(&mut child, leader).await;
            _ = tokio::time::timeout(LINGER, self.stop.run_until_cancelled(output_ended.cancelled())).await;
            drop(group);
            output_ended.cancel();
            status
        };
        let (status, [stdout, stderr]) = tokio::join!(watching, output::copy(stdout, stderr, self.log, &output_ended));
        Ok(status?.map(|status| Exit { status, stdout, stderr }))
    }

    async fn wait(&self, child: &mut Child, leader: Pid) -> io::Result<Option<ExitStatus>> {
        tokio::select! {
            biased;
            status = child.wait() => return status.map(Some),
            () = self.stop.cancelled() => {}
        }
        let tree = Tree::new(MarkerFilter::Marker(self.marker.clone()), Some(leader));
        tokio::task::spawn_blocking(|| tree.terminate()).await?;
        child.try_wait().map(|_| None)
    }
}

/// A task's process group, known to the guard while this lives and killed when it is dropped.
struct Group<'a> {
    leader: Pid,
    groups: &'a Groups,
}

impl<'a> Group<'a> {
    fn register(leader: Pid, groups: &'a Groups) -> Self {
        groups.send_modify(|groups| {
            groups.insert(leader.as_raw_pid());
        });
        Self { leader, groups }
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        _ = kill_process_group(self.leader, Signal::KILL);
        self.groups.send_modify(|groups| {
            groups.remove(&self.leader.as_raw_pid());
        });
    }
}
