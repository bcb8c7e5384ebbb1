//! The triggers of deferred Python tasks, many to a process. One that blocks its neighbours is moved to a process of its
//! own. When a process dies or freezes, its triggers are split between two new ones, until the culprit stands alone.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use pitot_model::definition::AirflowFile;
use pitot_model::time;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::job::{DebugLog, Job};
use crate::pause::Pause;
use crate::{Airflow, Deferral, Instance, TaskApi};

/// A process reports every second, from a thread that only a frozen interpreter can stop.
const FROZEN_AFTER: Duration = Duration::from_secs(30);
/// Reports after which a process without triggers is ended.
const IDLE_BEATS: u32 = 10;
/// How often a trigger that is alone may lose its process.
const CRASHES: u32 = 2;

pub struct Triggers {
    arrivals: mpsc::UnboundedSender<(u64, Member)>,
    next_id: AtomicU64,
}

struct Member {
    order: Value,
    file: AirflowFile,
    crashes: u32,
    /// Closed once the trigger is no longer wanted.
    fired: oneshot::Sender<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Alive(bool),
    BlockedBy(u64),
    Fired { id: u64, resume: Value },
}

/// The triggers of one process.
struct Group {
    airflow: Arc<Airflow>,
    task_api: TaskApi,
    members: HashMap<u64, Member>,
    /// Only the first group takes new triggers.
    arrivals: Option<mpsc::UnboundedReceiver<(u64, Member)>>,
}

/// Why a process is given up.
enum Trouble {
    Blocked(u64),
    Lost(String),
}

impl Triggers {
    pub fn start(airflow: Arc<Airflow>, task_api: TaskApi) -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(Group { airflow, task_api, members: HashMap::new(), arrivals: Some(arrivals) }.run());
        Self { arrivals: sender, next_id: AtomicU64::new(0) }
    }

    /// Waits for a deferred instance's trigger or deadline, and stores how the task is to go on. `begun` is told of
    /// the deferral first. Dropping this stops the trigger.
    pub async fn see_through(&self, instance: Instance<'_>, begun: impl FnOnce(&Deferral)) -> Result<(), String> {
        let pause = instance.pause().await?;
        // Without one, it has fired already under another triggerer.
        let Some(deferral) = &pause.deferral else { return Ok(()) };
        begun(deferral);
        let (fired, event) = oneshot::channel();
        let mut job = instance.order();
        job["events"].take();
        let file = AirflowFile { source: None, ..instance.file()?.clone() };
        let member = Member { order: json!({"trigger": deferral.trigger, "job": job}), file, crashes: 0, fired };
        _ = self.arrivals.send((self.next_id.fetch_add(1, Ordering::Relaxed), member));
        let patience = deferral.deadline.map_or(Duration::MAX, |deadline| time::between(time::now(), deadline));
        let resume = match tokio::time::timeout(patience, event).await {
            Ok(resume) => resume.map_err(|_| "the triggerer is stopping")?,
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
                    Err(Trouble::Blocked(id)) => {
                        let culprit = HashMap::from_iter(self.members.remove_entry(&id));
                        let class = culprit.values().next().map(|member| &member.order["trigger"]["classpath"]);
                        tracing::warn!("the trigger {} blocks others, and gets a process of its own", json!(class));
                        self.split_off(culprit);
                    }
                    Err(Trouble::Lost(cause)) => self.after_loss(cause),
                }
            }
        })
    }

    fn split_off(&self, members: HashMap<u64, Member>) {
        tokio::spawn(
            Self { airflow: self.airflow.clone(), task_api: self.task_api.clone(), members, arrivals: None }.run(),
        );
    }

    fn after_loss(&mut self, cause: String) {
        let mut members = Vec::from_iter(self.members.drain());
        if let [(_, alone)] = &mut members[..] {
            alone.crashes += 1;
        }
        if let Some((_, culprit)) = members.pop_if(|(_, member)| member.crashes >= CRASHES) {
            _ = culprit.fired.send(json!({"failure": {"error": "Trigger failure", "traceback": [cause]}}));
        }
        let other_half = members.split_off(members.len() / 2);
        [members, other_half].into_iter().for_each(|half| self.split_off(HashMap::from_iter(half)));
    }

    /// Returns once there has been nothing to do for a while.
    async fn host(&mut self) -> Result<(), Trouble> {
        let Some(first) = self.members.values().next() else { return Ok(()) };
        let mut job = Job::start(&self.airflow, "triggers", &first.file, json!({})).await.map_err(Trouble::Lost)?;
        let orders = job.orders.clone();
        let task_api = self.task_api.clone();
        let (sender, mut reports) = mpsc::unbounded_channel();
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            loop {
                let report = tokio::time::timeout(FROZEN_AFTER, job.next_report(&task_api, &DebugLog(&task_api))).await;
                let report = report.unwrap_or_else(|_| Err("its Python process froze".to_owned()));
                let report = report.and_then(|report| report.map_err(|exit| exit.to_string()));
                if report.is_err() | sender.send(report).is_err() {
                    return;
                }
            }
        });
        let start = |id: &u64, member: &Member| _ = orders.send(json!({"id": id, "start": member.order}));
        self.members.iter().for_each(|(id, member)| start(id, member));
        let mut idle_beats = 0;
        while idle_beats < if self.arrivals.is_some() { IDLE_BEATS } else { 1 } {
            let report = tokio::select! {
                Some((id, member)) = async { self.arrivals.as_mut()?.recv().await } => {
                    start(&id, &member);
                    self.members.insert(id, member);
                    continue;
                }
                report = reports.recv() => report.unwrap_or_else(|| Err(String::new())).map_err(Trouble::Lost)?,
            };
            let has_neighbours = self.members.len() > 1 || self.arrivals.is_some();
            match serde_json::from_value(report) {
                Ok(Report::Fired { id, resume }) => {
                    _ = self.members.remove(&id).map(|member| member.fired.send(resume))
                }
                Ok(Report::BlockedBy(id)) if has_neighbours => return Err(Trouble::Blocked(id)),
                Ok(Report::Alive(false)) if has_neighbours => return Err(Trouble::Lost("its loop is blocked".into())),
                _ => {
                    let unwanted = self.members.extract_if(|_, member| member.fired.is_closed());
                    unwanted.for_each(|(id, _)| _ = orders.send(json!({"id": id})));
                    idle_beats = if self.members.is_empty() { idle_beats + 1 } else { 0 };
                }
            }
        }
        Ok(())
    }
}
