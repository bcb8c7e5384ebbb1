//! Runs the triggers of deferred Python tasks, many to a process. A trigger that blocks the others is moved to a
//! process of its own. When a process dies or freezes, its triggers are split between two new ones, until the culprit
//! is alone.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use pitot_model::definition::AirflowFile;
use pitot_model::time;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::job::{DebugLog, Job, JobKind, JobUpdate, misplaced_report};
use crate::messages::Report;
use crate::pause::{DeferredTrigger, Pause};
use crate::{Airflow, Deferral, Error, PythonTask, TaskApi};

/// A process reports every second, from a thread that only a frozen interpreter can stop.
const FROZEN_AFTER: Duration = Duration::from_secs(30);
/// A process without triggers is ended after this many heartbeats.
const IDLE_BEATS: u32 = 10;
/// A trigger fails once a process that held it alone has died this often.
const MAX_CRASHES: u32 = 2;

/// The Python processes in which a triggerer runs the triggers of deferred tasks.
pub struct Triggers {
    arrivals: mpsc::UnboundedSender<(u64, HostedTrigger)>,
    next_id: AtomicU64,
}

struct HostedTrigger {
    trigger: DeferredTrigger,
    /// What Python is told about the task instance.
    job: Value,
    file: AirflowFile,
    crashes: u32,
    /// Takes what the task resumes with. The channel is closed once the trigger is no longer wanted.
    fired: oneshot::Sender<Value>,
}

/// The triggers of one process.
struct Group {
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

impl Triggers {
    /// Must be called within a Tokio runtime. No process starts until the first trigger comes.
    pub fn start(airflow: Arc<Airflow>, task_api: TaskApi) -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(Group { airflow, task_api, members: HashMap::new(), arrivals: Some(arrivals) }.run());
        Self { arrivals: sender, next_id: AtomicU64::new(0) }
    }

    /// Waits for a deferred instance's trigger or deadline, and stores how the task is to go on. `begun` is called with
    /// the deferral first. Dropping the future stops the trigger.
    pub async fn wait_for(&self, instance: PythonTask<'_>, begun: impl FnOnce(&Deferral)) -> Result<(), Error> {
        let pause = instance.pause().await?;
        // Without a deferral, the trigger has fired already under another triggerer.
        let Some(deferral) = &pause.deferral else { return Ok(()) };
        begun(deferral);
        let (fired, event) = oneshot::channel();
        let mut job = instance.order();
        job["events"].take();
        let file = AirflowFile { source: None, ..instance.file()?.clone() };
        let member = HostedTrigger { trigger: deferral.trigger.clone(), job, file, crashes: 0, fired };
        _ = self.arrivals.send((self.next_id.fetch_add(1, Ordering::Relaxed), member));
        let time_left = deferral.deadline.map_or(Duration::MAX, |deadline| time::between(time::now(), deadline));
        let resume = match tokio::time::timeout(time_left, event).await {
            Ok(resume) => resume.map_err(|_| Error::Stopping)?,
            Err(_) => json!({"failure": {"error": "Trigger timeout"}}),
        };
        instance.set_pause(Pause { deferral: None, resume: Some(resume), ..pause }).await
    }
}

impl Group {
    fn run(mut self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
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
                        let class = culprit.values().next().map(|member| &member.trigger.classpath);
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
            _ = culprit.fired.send(json!({"failure": {"error": "Trigger failure", "traceback": [cause]}}));
        }
        let other_half = members.split_off(members.len() / 2);
        self.split_off(HashMap::from_iter(members));
        self.split_off(HashMap::from_iter(other_half));
    }

    /// Runs this group's triggers in a new process. Returns once there has been nothing to do for a while.
    async fn host(&mut self) -> Result<(), HostFailure> {
        let Some(first) = self.members.values().next() else { return Ok(()) };
        let mut job = Job::start(&self.airflow, JobKind::Triggers, &first.file, json!({})).await?;
        let orders = job.orders.clone();
        let task_api = self.task_api.clone();
        let (sender, mut reports) = mpsc::unbounded_channel();
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            loop {
                let update = tokio::time::timeout(FROZEN_AFTER, job.next_update(&task_api, &DebugLog(&task_api))).await;
                let report = match update {
                    Ok(Ok(JobUpdate::Report(report))) => Ok(report),
                    Ok(Ok(JobUpdate::Ended(exit))) => Err(HostFailure::Lost(exit.to_string())),
                    Ok(Err(error)) => Err(HostFailure::from(error)),
                    Err(_) => Err(HostFailure::Lost("its Python process froze".to_owned())),
                };
                let is_last = report.is_err();
                if sender.send(report).is_err() || is_last {
                    return;
                }
            }
        });
        let start = |id: &u64, member: &HostedTrigger| {
            _ = orders.send(json!({"id": id, "start": {"trigger": member.trigger, "job": member.job}}));
        };
        for (id, member) in &self.members {
            start(id, member);
        }
        let idle_limit = if self.arrivals.is_some() { IDLE_BEATS } else { 1 };
        let mut idle_beats = 0;
        while idle_beats < idle_limit {
            let report = tokio::select! {
                Some((id, member)) = async { self.arrivals.as_mut()?.recv().await } => {
                    start(&id, &member);
                    self.members.insert(id, member);
                    continue;
                }
                report = reports.recv() => report.unwrap_or_else(|| Err(HostFailure::Lost(String::new())))?,
            };
            let has_neighbours = self.members.len() > 1 || self.arrivals.is_some();
            match report {
                Report::Fired { id, resume } => {
                    if let Some(member) = self.members.remove(&id) {
                        _ = member.fired.send(resume);
                    }
                }
                Report::BlockedBy(id) if has_neighbours => return Err(HostFailure::Blocked(id)),
                Report::Alive(false) if has_neighbours => return Err(HostFailure::Lost("its loop is blocked".into())),
                Report::Alive(_) | Report::BlockedBy(_) | Report::Outcome(_) => {
                    for (id, _) in self.members.extract_if(|_, member| member.fired.is_closed()) {
                        // An order with an id alone cancels that trigger.
                        _ = orders.send(json!({"id": id}));
                    }
                    idle_beats = if self.members.is_empty() { idle_beats + 1 } else { 0 };
                }
                Report::Instances(_) | Report::Imported {} | Report::File(_) | Report::Rendered(_) => {
                    return Err(misplaced_report().into());
                }
            }
        }
        Ok(())
    }
}
