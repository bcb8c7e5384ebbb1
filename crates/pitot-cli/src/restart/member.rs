//! What the keeper knows of one generation.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::exec::Binary;
use super::link::Link;
use super::messages::{Order, Stage};
use super::site::Site;

pub struct Member {
    pub link: Link,
    /// It is `None` for the generation that runs in the keeper's own process.
    pub pid: Option<Pid>,
    pub stage: Stage,
    /// Whether its roles are meant to run, by the latest order that it was given.
    pub is_leading: bool,
    /// What a new generation has said of itself, until it becomes the current one.
    pub introduction: Option<Introduction>,
    /// It is known only once the generation takes no more tasks.
    pub slots_held: Option<u32>,
    pub failure: Option<String>,
    /// It is set once the process has been waited for.
    pub exit: Option<ExitStatus>,
    /// Whether its link has ended, after which it says nothing more.
    pub has_ended: bool,
}

pub struct Introduction {
    pub site: Site,
    pub binary: Option<Binary>,
    pub version: String,
    pub listener: OwnedFd,
}

impl Member {
    pub fn new(link: Link, pid: Option<Pid>, stage: Stage) -> Self {
        let is_leading = stage == Stage::Serving;
        Self {
            link,
            pid,
            stage,
            is_leading,
            introduction: None,
            slots_held: None,
            failure: None,
            exit: None,
            has_ended: false,
        }
    }

    /// Starts a generation, with its link as its standard input.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (link, childs_end) = Link::pair()?;
        let stdin: OwnedFd = childs_end.as_fd().try_clone_to_owned()?;
        let pid = Pid::from_raw(command.stdin(stdin).spawn()?.id().cast_signed());
        Ok(Self::new(link, pid, Stage::Starting))
    }

    pub async fn tell(&self, order: Order) {
        self.link.tell(&order).await;
    }

    /// Kills the process unless it is ending anyway, and waits for it.
    pub async fn end(&mut self) {
        self.has_ended = true;
        let Some(pid) = self.pid.filter(|_| self.exit.is_none()) else { return };
        _ = kill_process(pid, Signal::KILL);
        let wait = move || rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
        if let Ok(Ok(Some((_, status)))) = tokio::task::spawn_blocking(wait).await {
            self.exit = Some(ExitStatus::from_raw(status.as_raw()));
        }
    }

    /// Returns why the generation no longer works, if it does not.
    pub fn trouble(&self) -> Option<String> {
        let status = self.exit.map(|status| format!(" with {status}")).unwrap_or_default();
        self.failure.clone().or_else(|| self.has_ended.then(|| format!("its process ended{status}; see Pitot's log")))
    }
}
