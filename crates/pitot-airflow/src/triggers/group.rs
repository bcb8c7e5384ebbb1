//! Runs triggers, many to a process. A trigger that blocks the others is moved to a process of its own. When a process
//! dies or freezes, its triggers are split between two new ones, until the culprit is alone.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pitot_model::definition::AirflowFile;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Purpose, StopReason};
use crate::job::{DebugLog, Job, JobKind, JobUpdate, misplaced_report};
use crate::messages::Report;
use crate::{Airflow, Error, TaskApi};

/// A process reports every second, from a thread that only a frozen interpreter can stop.
const FROZEN_AFTER: Duration = Duration::from_secs(30);
/// A process without triggers is ended after this many heartbeats.
const IDLE_BEATS: u32 = 10;
/// A trigger fails once a process that held it alone has died this often.
const MAX_CRASHES: u32 = 2;
/// How long a process is kept for the `on_kill` and the `cleanup` of a trigger that has been told to stop.
const TIME_TO_STOP: Duration = Duration::from_secs(120);

pub(super) struct HostedTrigger {
    pub purpose: Purpose,
    pub class: String,
    /// What Python needs to make the trigger.
    pub details: Value,
    pub file: AirflowFile,
    pub crashes: u32,
    /// The channel is closed once the trigger is no longer wanted.
    pub reports: mpsc::UnboundedSender<Value>,
    pub stop_reason: Arc<OnceLock<StopReason>>,
}

/// The triggers of one process.
pub(super) struct Group {
    airflow: Arc<Airflow>,
    task_api: TaskApi,
    members: HashMap<u64, HostedTrigger>,
    /// Only the first group takes new triggers.
    arrivals: Option<mpsc::UnboundedReceiver<(u64, HostedTrigger)>>,
}

/// Why a process is given up.
enum HostFailure {
    Blocked(u64),
    Lost(String),
}

impl From<Error> for HostFailure {
    fn from(error: Error) -> Self {
        Self::Lost(error.to_string())
    }
}

impl Group {
    /// Returns the group that takes all new triggers.
    pub fn first(
        airflow: Arc<Airflow>,
        task_api: TaskApi,
        arrivals: mpsc::UnboundedReceiver<(u64, HostedTrigger)>,
    ) -> Self {
        Self { airflow, task_api, members: HashMap::new(), arrivals: Some(arrivals) }
    }

    /// Returns a group for one trigger that is not to share a process.
    pub fn alone(airflow: Arc<Airflow>, task_api: TaskApi, id: u64, member: HostedTrigger) -> Self {
        Self { airflow, task_api, members: HashMap::from([(id, member)]), arrivals: None }
    }

    pub fn run(mut self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            loop {
                if self.members.is_empty() {
                    let Some((id, member)) = async { self.arrivals.as_mut()?.recv().await }.await else { return };
                    self.members.insert(id, member);
                }
                match self.host().await {
                    Ok(()) => {}
                    Err(HostFailure::Blocked(id)) => {
                        let culprit = HashMap::from_iter(self.members.remove_entry(&id));
                        let class = culprit.values().next().map(|member| &member.class);
                        tracing::warn!("the trigger {} blocks others, and gets a process of its own", json!(class));
                        self.split_off(culprit);
                    }
                    Err(HostFailure::Lost(cause)) => self.after_loss(cause),
                }
            }
        })
    }

    fn split_off(&self, members: HashMap<u64, HostedTrigger>) {
        tokio::spawn(
            Self { airflow: self.airflow.clone(), task_api: self.task_api.clone(), members, arrivals: None }.run(),
        );
    }

    fn after_loss(&mut self, cause: String) {
        let mut members = Vec::from_iter(self.members.drain());
        if let [(_, alone)] = &mut members[..] {
            alone.crashes += 1;
        }
        if let Some((_, culprit)) = members.pop_if(|(_, member)| member.crashes >= MAX_CRASHES) {
            _ = culprit.reports.send(json!({"failure": {"error": "Trigger failure", "traceback": [cause]}}));
        }
        let other_half = members.split_off(members.len() / 2);
        self.split_off(HashMap::from_iter(members));
        self.split_off(HashMap::from_iter(other_half));
    }

    /// Runs this group's triggers in a new process. Returns once there has been nothing to do for a while.
    async fn host(&mut self) -> Result<(), HostFailure> {
        let Some(first) = self.members.values().next() else { return Ok(()) };
        let mut job = Job::start(&self.airflow, JobKind::Triggers, &first.file, json!({})).await?;
        job.frozen_after = Some(FROZEN_AFTER);
        let orders = job.orders.clone();
        let task_api = self.task_api.clone();
        let (sender, mut reports) = mpsc::unbounded_channel();
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            loop {
                let report = match job.next_update(&task_api, &DebugLog(&task_api)).await {
                    Ok(JobUpdate::Report(report)) => Ok(report),
                    Ok(JobUpdate::Ended(exit)) => Err(HostFailure::Lost(exit.to_string())),
                    Err(error) => Err(HostFailure::from(error)),
                };
                let is_last = report.is_err();
                if sender.send(report).is_err() || is_last {
                    return;
                }
            }
        });
        let start = |id: &u64, member: &HostedTrigger| {
            _ = orders.send(json!({"id": id, "start": member.purpose, "details": member.details}));
        };
        for (id, member) in &self.members {
            start(id, member);
        }
        let idle_limit = if self.arrivals.is_some() { IDLE_BEATS } else { 1 };
        let mut idle_beats = 0;
        let mut stopping = HashMap::<u64, Instant>::new();
        while idle_beats < idle_limit {
            let report = tokio::select! {
                Some((id, member)) = async { self.arrivals.as_mut()?.recv().await } => {
                    if member.purpose == Purpose::Watcher {
                        // The new watcher may replace one that reads the same queue.
                        self.stop_unwanted(&orders, &mut stopping);
                    }
                    start(&id, &member);
                    self.members.insert(id, member);
                    continue;
                }
                report = reports.recv() => report.unwrap_or_else(|| Err(HostFailure::Lost(String::new())))?,
            };
            let has_neighbours = self.members.len() > 1 || self.arrivals.is_some();
            match report {
                Report::Fired { id, resume } => {
                    stopping.remove(&id);
                    self.pass_on(id, resume);
                }
                Report::BlockedBy(id) if has_neighbours => return Err(HostFailure::Blocked(id)),
                Report::Alive(false) if has_neighbours => return Err(HostFailure::Lost("its loop is blocked".into())),
                Report::Alive(_) | Report::BlockedBy(_) | Report::Outcome(_) => {
                    self.stop_unwanted(&orders, &mut stopping);
                    stopping.retain(|_, since| since.elapsed() < TIME_TO_STOP);
                    idle_beats = if self.members.is_empty() && stopping.is_empty() { idle_beats + 1 } else { 0 };
                }
                _ => return Err(misplaced_report().into()),
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, id: u64, report: Value) {
        let Some(member) = self.members.get(&id) else { return };
        _ = member.reports.send(report);
        if member.purpose == Purpose::Deferral {
            self.members.remove(&id);
        }
    }

    /// Tells Python to stop the triggers that are no longer wanted, and notes in `stopping` when it was told. Python
    /// reports once more for each of them, when it has ended.
    fn stop_unwanted(&mut self, orders: &mpsc::UnboundedSender<Value>, stopping: &mut HashMap<u64, Instant>) {
        for (id, member) in self.members.extract_if(|_, member| member.reports.is_closed()) {
            let reason = member.stop_reason.get().copied().unwrap_or(StopReason::Released);
            _ = orders.send(json!({"id": id, "stop": reason}));
            stopping.insert(id, Instant::now());
        }
    }
}
