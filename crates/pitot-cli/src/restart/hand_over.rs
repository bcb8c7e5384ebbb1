//! The keeper's steps in one restart, and its way back if the new generation fails.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use pitot_model::scheduling::successor_id;
use pitot_model::time::show_duration;
use tokio::time::Instant;

use super::control::Progress;
use super::exec::RestartedAs;
use super::keeper::{Happening, Keeper};
use super::link::Link;
use super::member::Member;
use super::messages::{Inheritance, Order, PROTOCOL, Stage};
use crate::output::{count, printable, with_causes};

/// The most earlier generations that may still be running tasks. Each has its memory and its connections.
const MAX_RETIRED: usize = 16;
/// How long a generation may take for a step that does not depend on the size of the store.
const STEP_LIMIT: Duration = Duration::from_secs(60);
/// How long a new generation may take to read the unfinished runs and the definitions.
const START_LIMIT: Duration = Duration::from_secs(15 * 60);

impl Keeper {
    /// Restarts, or leaves the current generation in force. The log and the `requester` are told which.
    pub async fn restart(&mut self, requester: Option<&Link>) {
        tracing::info!("restarting in place, from {}", Path::new(&self.memory.program).display());
        let progress = match self.hand_over(requester).await {
            Ok(()) => {
                let summary = self.summary();
                tracing::info!("{summary}");
                Progress::Restarted(summary)
            }
            Err(error) => {
                let cause = printable(&with_causes(&error));
                self.go_back().await;
                let outlook = if self.must_stop() { "" } else { "; it goes on as it was" };
                tracing::error!("Pitot was not restarted: {cause}{outlook}");
                Progress::Refused(format!("{cause}{outlook}"))
            }
        };
        if let Some(requester) = requester {
            requester.tell(&progress).await;
        }
    }

    fn summary(&self) -> String {
        let restarted = format!("restarted in place, on release {}", self.memory.version);
        match self.tasks_held() {
            0 => restarted,
            tasks => format!("{restarted}, with {} still running from before", count(tasks, "task")),
        }
    }

    fn tasks_held(&self) -> usize {
        self.retired.iter().chain([&self.current]).filter_map(|member| member.slots_held).sum::<u32>() as usize
    }

    async fn hand_over(&mut self, requester: Option<&Link>) -> Result<()> {
        ensure!(
            self.retired.len() < MAX_RETIRED,
            "tasks from before each of the last {MAX_RETIRED} restarts are still running, which is the limit"
        );
        self.start_successor().await?;
        self.wait_for("check its settings", Some(STEP_LIMIT), |keeper| !keeper.successor_is(&Stage::Starting)).await?;
        let start_limit = match self.successor.as_ref().map(|successor| successor.stage.clone()) {
            Some(Stage::NeedsDrain(reason)) => {
                self.drain(&reason, requester).await?;
                // A migration takes as long as it takes.
                None
            }
            _ => {
                self.order_current(Order::StepDown).await;
                self.wait_for("step down", Some(STEP_LIMIT), |keeper| keeper.current.stage == Stage::SteppedDown)
                    .await?;
                let successor = self.successor.as_ref().context("the new generation is gone")?;
                bridge(self.retired.iter().chain([&self.current]), successor).await?;
                Some(START_LIMIT)
            }
        };
        self.share_slots().await;
        if let Some(successor) = &mut self.successor {
            successor.is_leading = true;
            successor.tell(Order::Lead).await;
        }
        self.wait_for("start its roles", start_limit, |keeper| keeper.successor_is(&Stage::Serving)).await?;
        self.promote_successor().await;
        // Once the old generation has left the port, every request meets the new one. The restart stands either way.
        let have_left = |keeper: &Self| keeper.retired.iter().all(|member| member.stage == Stage::Retired);
        _ = self.wait_for("leave the port", Some(STEP_LIMIT), have_left).await;
        Ok(())
    }

    async fn start_successor(&mut self) -> Result<()> {
        let program = Path::new(&self.memory.program);
        let successor = Member::spawn(RestartedAs::Generation.command(program))
            .with_context(|| format!("cannot run {}", program.display()))?;
        let inheritance = Inheritance {
            protocol: PROTOCOL,
            site: self.memory.site.clone(),
            own_folder: self.memory.own_folder.clone(),
            file_limit: self.memory.file_limit,
            worker_id: self.next_worker_id(),
        };
        // If the process has ended already, its link says so next.
        _ = successor.link.send(&inheritance, self.listener.as_ref().map(AsFd::as_fd).as_slice()).await;
        self.successor = Some(successor);
        Ok(())
    }

    fn next_worker_id(&mut self) -> String {
        self.memory.workers_started += 1;
        successor_id(&self.memory.first_worker, self.memory.workers_started).to_string()
    }

    /// Says why, lets every running task end, and then stops all roles.
    async fn drain(&mut self, reason: &str, requester: Option<&Link>) -> Result<()> {
        let note = format!(
            "draining before the restart, because {reason}: running tasks go on to their end, and no other task starts \
             until then"
        );
        tracing::warn!("{note}");
        if let Some(requester) = requester {
            requester.tell(&Progress::Note(note)).await;
        }
        self.order_current(Order::PauseWorker).await;
        let is_drained = |keeper: &Self| keeper.retired.is_empty() && keeper.current.slots_held == Some(0);
        self.wait_for("drain", None, is_drained).await?;
        self.order_current(Order::Halt).await;
        self.wait_for("stop its roles", None, |keeper| keeper.current.stage == Stage::SteppedDown).await
    }

    /// Gives the current generation an order that only [`Order::Resume`] undoes.
    async fn order_current(&mut self, order: Order) {
        self.current.is_leading = false;
        self.current.slots_held = None;
        self.current.tell(order).await;
    }

    async fn promote_successor(&mut self) {
        let Some(mut successor) = self.successor.take() else { return };
        if let Some(introduction) = successor.introduction.take() {
            self.memory.site = introduction.site;
            self.memory.version = introduction.version;
            self.listener = Some(introduction.listener);
            self.next_binary = introduction.binary;
        }
        let replaced = std::mem::replace(&mut self.current, successor);
        replaced.tell(Order::Retire).await;
        if !replaced.has_ended {
            self.retired.push(replaced);
        }
    }

    /// Ends the new generation, and has the current one take up again what it has given up.
    async fn go_back(&mut self) {
        if let Some(mut successor) = self.successor.take() {
            successor.end().await;
        }
        if self.current.is_leading {
            return;
        }
        if self.must_stop() {
            // The roles are needed again only for the last reports, so no task may start.
            self.tell_all(&Order::Drain).await;
        }
        let worker_id = self.next_worker_id();
        self.current.is_leading = true;
        self.current.stage = Stage::Starting;
        self.current.tell(Order::Resume { worker_id }).await;
        if let Err(error) = bridge(self.retired.iter(), &self.current).await {
            tracing::error!("tasks from before the last restart cannot reach the scheduler: {error}");
        }
        _ = self.wait_for("resume", None, |keeper| keeper.current.stage == Stage::Serving).await;
        self.current.slots_held = None;
    }

    fn successor_is(&self, stage: &Stage) -> bool {
        self.successor.as_ref().is_some_and(|successor| successor.stage == *stage)
    }

    /// Follows the generations until `is_done`. Fails if the restart cannot go on. `step` completes "took too long to".
    async fn wait_for(&mut self, step: &str, limit: Option<Duration>, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = limit.map(|limit| Instant::now() + limit);
        loop {
            if let Some(trouble) = self.successor.as_ref().and_then(Member::trouble) {
                bail!("the new generation failed: {trouble}");
            }
            if is_done(self) {
                return Ok(());
            }
            // A generation that is starting its roles may have begun tasks, so only a second signal cuts it short.
            let is_leading = self.successor.as_ref().is_some_and(|successor| successor.is_leading);
            ensure!(if is_leading { self.stop_signals < 2 } else { !self.must_stop() }, "Pitot is stopping");
            if let Happening::Deadline = self.follow(false, deadline).await? {
                bail!("a generation took more than {} to {step}", show_duration(limit.unwrap_or_default()));
            }
        }
    }
}

/// Lets each of `earlier` reach the scheduler of `leader`.
async fn bridge(earlier: impl Iterator<Item = &Member>, leader: &Member) -> std::io::Result<()> {
    for member in earlier {
        let (old_end, new_end) = UnixStream::pair()?;
        _ = leader.link.send(&Order::ServeBus, &[new_end.as_fd()]).await;
        _ = member.link.send(&Order::ForwardBus, &[old_end.as_fd()]).await;
    }
    Ok(())
}
