//! Runs a task's process, and sees to it that nothing of it is left.

pub mod file_limit;
mod final_line;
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

use final_line::FinalLine;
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
    /// As in Airflow, the task lasts for as long as any process holds its output open, and nothing is killed after that.
    pub is_from_airflow: bool,
}

#[derive(Debug)]
pub struct Exit {
    pub status: ExitStatus,
    /// The last line of each stream that is not blank. Secrets in them are not masked yet.
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    /// This is filled only for a task of an Airflow file.
    pub final_line: FinalLine,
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
        let mut group = Group::register(leader, self.groups);
        let output_ended = CancellationToken::new();
        let watching = async {
            let status = self.wait(&mut child, leader, &output_ended).await;
            _ = tokio::time::timeout(LINGER, self.stop.run_until_cancelled(output_ended.cancelled())).await;
            if self.is_from_airflow && matches!(status, Ok(Some(_))) {
                group.spare();
            }
            drop(group);
            output_ended.cancel();
            status
        };
        let mut final_line = FinalLine::default();
        let wanted = self.is_from_airflow.then_some(&mut final_line);
        let copying = output::copy(stdout, stderr, self.log, &output_ended, wanted);
        let (status, [stdout, stderr]) = tokio::join!(watching, copying);
        Ok(status?.map(|status| Exit { status, stdout, stderr, final_line }))
    }

    async fn wait(
        &self,
        child: &mut Child,
        leader: Pid,
        output_ended: &CancellationToken,
    ) -> io::Result<Option<ExitStatus>> {
        let ending = async {
            if self.is_from_airflow {
                output_ended.cancelled().await;
            }
            child.wait().await
        };
        tokio::select! {
            biased;
            status = ending => return status.map(Some),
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
    is_spared: bool,
}

impl<'a> Group<'a> {
    fn register(leader: Pid, groups: &'a Groups) -> Self {
        groups.send_modify(|groups| {
            groups.insert(leader.as_raw_pid());
        });
        Self { leader, groups, is_spared: false }
    }

    /// Lets the group's processes live on after the task.
    fn spare(&mut self) {
        self.is_spared = true;
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        if !self.is_spared {
            _ = kill_process_group(self.leader, Signal::KILL);
        }
        self.groups.send_modify(|groups| {
            groups.remove(&self.leader.as_raw_pid());
        });
    }
}
