//! The keeper, which stays under the process id that the user knows. It follows the generations and the signals.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, bail};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use rustix::process::WaitOptions;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;
use tokio::signal::unix::Signal;
use tokio::time::Instant;

use super::exec::Binary;
use super::link::Link;
use super::member::{Introduction, Member};
use super::messages::{Order, Report, Stage};
use super::signals::KeptSignals;
use super::site::Site;
use super::{Service, control};
use crate::node::{self, Footing, Role};

pub struct Keeper {
    pub memory: Memory,
    pub signals: KeptSignals,
    /// It is `None` if it could not be opened.
    pub control: Option<UnixListener>,
    /// The current generation's listening socket, until Pitot stops.
    pub listener: Option<OwnedFd>,
    /// The locks of the state folder and of a SQLite store.
    pub locks: Vec<OwnedFd>,
    pub current: Member,
    /// The generation that is being started.
    pub successor: Option<Member>,
    /// The earlier generations, which still run tasks.
    pub retired: Vec<Member>,
    /// Tells of the end of a child, once nothing else in this process waits for children.
    pub child_ended: Option<Signal>,
    /// The binary that this process is to execute, once no generation runs in it.
    pub next_binary: Option<Binary>,
    pub stop_signals: usize,
    pub is_stop_asked: bool,
}

/// What the keeper carries over when it executes a binary, apart from open files and the generations.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    /// The path that Pitot was started from, with its links unresolved.
    pub program: OsString,
    pub own_folder: OsString,
    pub file_limit: Option<u64>,
    /// Where the current generation runs, and its release.
    pub site: Site,
    pub version: String,
    pub first_worker: String,
    pub workers_started: u32,
    has_worker: bool,
    had_terminal: bool,
}

/// What [`Keeper::follow`] has met.
pub enum Happening {
    /// The keeper's knowledge of the generations or of a stop may have changed.
    Change,
    /// Someone wants a restart. `pitot restart` waits on the link, and a signal has none.
    RestartAsked(Option<Link>),
    Deadline,
}

impl Keeper {
    /// `first` leads to the generation that is about to start on `footing`, in this process.
    pub fn new(
        service: &Service<'_>,
        footing: &Footing,
        program: PathBuf,
        signals: KeptSignals,
        first: Link,
    ) -> Result<Self> {
        let state = &footing.resources.state;
        let locks = [Some(&state.lock), footing.resources.store.lock()].into_iter().flatten();
        let control = control::listen(&state.own)
            .inspect_err(|error| tracing::warn!("`pitot restart` will not work, though SIGHUP will: {error}"));
        let memory = Memory {
            program: program.into(),
            own_folder: state.own.clone().into(),
            file_limit: pitot_worker::file_limit::original(),
            site: Site::of(service.settings)?,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            first_worker: footing.generation.id.to_string(),
            workers_started: 0,
            has_worker: service.roles().contains(&Role::Worker),
            had_terminal: depends_on_terminal(),
        };
        Ok(Self {
            control: control.ok(),
            listener: Some(footing.listener.try_clone()?.into()),
            locks: locks.map(|lock| lock.as_fd().try_clone_to_owned()).collect::<Result<_, _>>()?,
            ..Self::with(memory, signals, Member::new(first, None, Stage::Serving))
        })
    }

    /// Makes a keeper that holds no files yet.
    pub fn with(memory: Memory, signals: KeptSignals, current: Member) -> Self {
        Self {
            memory,
            signals,
            control: None,
            listener: None,
            locks: Vec::new(),
            current,
            successor: None,
            retired: Vec::new(),
            child_ended: None,
            next_binary: None,
            stop_signals: 0,
            is_stop_asked: false,
        }
    }

    /// Runs until the current generation has ended, and returns how it did.
    pub async fn run(mut self) -> Result<ExitCode> {
        while !self.must_stop() {
            if self.members().all(|member| member.pid.is_some())
                && let Some(binary) = self.next_binary.take()
                && let Err(error) = self.execute(&binary).await
            {
                tracing::warn!("the first process stays on the earlier binary: {error}");
            }
            if let Happening::RestartAsked(requester) = self.follow(true, None).await? {
                self.restart(requester.as_ref()).await;
            }
        }
        self.stop().await?;
        if let Some(failure) = self.current.failure.take() {
            bail!(failure);
        }
        let Some(status) = self.current.exit.filter(|status| !status.success()) else { return Ok(ExitCode::SUCCESS) };
        tracing::error!("the process that ran the roles ended with {status}");
        // A shell reports a signal in this way.
        Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
    }

    pub fn must_stop(&self) -> bool {
        self.stop_signals > 0 || self.is_stop_asked || self.current.trouble().is_some()
    }

    /// Drains all generations. The current one goes last, since the others report to its scheduler.
    async fn stop(&mut self) -> Result<()> {
        self.control = None;
        self.listener = None;
        if !self.current.has_ended {
            node::log_stop(self.memory.has_worker);
        }
        self.tell_all(&Order::Drain).await;
        let mut has_killed = false;
        let mut has_stopped = false;
        while !self.current.has_ended {
            if self.stop_signals > 1 && !std::mem::replace(&mut has_killed, true) {
                self.tell_all(&Order::KillTasks).await;
            }
            if self.retired.is_empty() && !std::mem::replace(&mut has_stopped, true) {
                self.current.tell(Order::Stop).await;
            }
            self.follow(false, None).await?;
        }
        Ok(())
    }

    pub async fn tell_all(&self, order: &Order) {
        for member in self.members() {
            member.link.tell(order).await;
        }
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.retired.iter().chain([&self.current]).chain(&self.successor)
    }

    fn members_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.retired.iter_mut().chain([&mut self.current]).chain(&mut self.successor)
    }

    /// Waits for one thing to happen, and notes it. Requests for a restart wait their turn unless `takes_requests`.
    pub async fn follow(&mut self, takes_requests: bool, deadline: Option<Instant>) -> Result<Happening> {
        let living = self.members().enumerate().filter(|(_, member)| !member.has_ended);
        let links = Vec::from_iter(living.map(|(index, member)| (index, member.link.clone())));
        let reports = links.iter().map(|(index, link)| link.receive::<Report>().map(move |report| (*index, report)));
        let mut reports = FuturesUnordered::from_iter(reports);
        let control = self.control.as_ref().filter(|_| takes_requests);
        tokio::select! {
            biased;
            count = self.signals.stop.next() => self.stop_signals += count?,
            Some((index, report)) = reports.next() => self.note(index, report.ok()).await,
            count = self.signals.restart.next(), if takes_requests => {
                count?;
                // SIGHUP also comes when the terminal is closed, and Pitot must not stay behind then.
                if !self.memory.had_terminal || has_terminal() {
                    return Ok(Happening::RestartAsked(None));
                }
                self.is_stop_asked = true;
            }
            Some(requester) = optional(control.map(control::accept)) => {
                return Ok(Happening::RestartAsked(Some(requester)));
            }
            Some(_) = optional(self.child_ended.as_mut().map(Signal::recv)) => self.reap_children(),
            Some(()) = optional(deadline.map(tokio::time::sleep_until)) => return Ok(Happening::Deadline),
        }
        Ok(Happening::Change)
    }

    /// Takes in the report of one of [`Self::members`]. `None` means that its link has ended.
    async fn note(&mut self, index: usize, report: Option<(Report, Vec<OwnedFd>)>) {
        let Some(member) = self.members_mut().nth(index) else { return };
        let Some((report, mut files)) = report else {
            member.end().await;
            for ended in self.retired.extract_if(.., |member| member.has_ended) {
                if ended.failure.is_some() || ended.exit.is_some_and(|status| !status.success()) {
                    tracing::warn!(
                        "a generation from before a restart failed: {}",
                        ended.trouble().unwrap_or_default()
                    );
                }
            }
            return self.share_slots().await;
        };
        match report {
            Report::Reached(stage) => member.stage = stage,
            Report::Failed(cause) => member.failure = member.failure.take().or(Some(cause)),
            Report::SlotsHeld(count) => {
                member.slots_held = Some(count);
                self.share_slots().await;
            }
            Report::StopAsked => self.is_stop_asked = true,
            Report::Introduction { site, binary, version } => {
                member.introduction = files.pop().map(|listener| Introduction { site, binary, version, listener });
            }
        }
    }

    /// Tells the generations that take tasks how many slots the earlier ones hold.
    pub async fn share_slots(&self) {
        let held: u32 = self.retired.iter().filter_map(|member| member.slots_held).sum();
        self.current.tell(Order::SlotsHeld(held)).await;
        if let Some(successor) = &self.successor {
            successor.tell(Order::SlotsHeld(held + self.current.slots_held.unwrap_or(0))).await;
        }
    }

    /// Waits for the children that have ended. The first generation may have left some that are not generations.
    pub fn reap_children(&mut self) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if let Some(member) = self.members_mut().find(|member| member.pid == Some(pid)) {
                member.exit = Some(ExitStatus::from_raw(status.as_raw()));
            }
        }
    }
}

/// Whether this process logs to its terminal, or runs in its foreground. Under `nohup` it does neither.
fn depends_on_terminal() -> bool {
    let foreground = rustix::termios::tcgetpgrp(std::io::stdin());
    has_terminal() && (std::io::stderr().is_terminal() || foreground == Ok(rustix::process::getpgrp()))
}

fn has_terminal() -> bool {
    std::fs::File::open("/dev/tty").is_ok()
}

/// Waits for `future`, or returns `None` at once if there is none.
async fn optional<F: Future>(future: Option<F>) -> Option<F::Output> {
    Some(future?.await)
}
