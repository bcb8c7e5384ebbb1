//! Puts the engine's questions to timetables in Python, each in a task of its own, so that the loop never waits for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pitot_airflow::TaskApi;
use pitot_model::DagId;
use pitot_model::scheduling::{TimetableAnswer, TimetableQuestion, Urgency};
use pitot_projects::Projects;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

/// Each urgency may have this many Python processes at once.
const PROCESSES: usize = 4;
/// By this time, the sender of a command has given up.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// The open questions of one term. Dropping this ends their processes.
pub struct Timetables {
    projects: Arc<Projects>,
    task_api: TaskApi,
    for_commands: Arc<Semaphore>,
    for_schedules: Arc<Semaphore>,
    for_repeats: Arc<Semaphore>,
    /// A task gives `None` if nobody waits for its answer any more.
    open: JoinSet<Option<TimetableAnswer>>,
    /// The latest question about each DAG's next runs. Only its answer counts.
    latest: HashMap<DagId, AbortHandle>,
    /// The answer that ended the loop's last sleep, until the loop takes it.
    arrived: Option<TimetableAnswer>,
}

impl Timetables {
    pub fn new(projects: Arc<Projects>, task_api: TaskApi) -> Self {
        Self {
            projects,
            task_api,
            for_commands: Arc::new(Semaphore::new(PROCESSES)),
            for_schedules: Arc::new(Semaphore::new(PROCESSES)),
            for_repeats: Arc::new(Semaphore::new(PROCESSES)),
            open: JoinSet::new(),
            latest: HashMap::new(),
            arrived: None,
        }
    }

    pub fn ask(&mut self, TimetableQuestion { number, dag, revision, wanted, urgency }: TimetableQuestion) {
        let processes = match urgency {
            Urgency::Command => self.for_commands.clone(),
            Urgency::Schedule => self.for_schedules.clone(),
            Urgency::Repeat => self.for_repeats.clone(),
        };
        let projects = self.projects.clone();
        let task_api = self.task_api.clone();
        let id = dag.id.clone();
        let answering = async move {
            let _process = processes.acquire().await;
            let runs = async {
                let checkout =
                    projects.checkout(&dag.project, revision.as_deref()).await.map_err(|error| error.to_string())?;
                let runs = pitot_airflow::ask_timetable(&checkout.airflow, &task_api, &dag, &wanted).await;
                runs.map_err(|error| error.to_string())
            };
            TimetableAnswer { number, dag: dag.id.clone(), runs: runs.await }
        };
        if urgency == Urgency::Command {
            self.open.spawn(async move { tokio::time::timeout(COMMAND_TIMEOUT, answering).await.ok() });
            return;
        }
        let task = self.open.spawn(async move { Some(answering.await) });
        if let Some(earlier) = self.latest.insert(id, task) {
            earlier.abort();
        }
    }

    /// Takes an answer that has arrived, without waiting for one.
    pub fn take_answer(&mut self) -> Option<TimetableAnswer> {
        while self.arrived.is_none() {
            self.arrived = self.open.try_join_next()?.ok().flatten();
        }
        self.arrived.take()
    }

    /// Waits until there is an answer to take. It is safe to cancel this.
    pub async fn until_answered(&mut self) {
        while self.arrived.is_none() {
            match self.open.join_next().await {
                Some(ended) => self.arrived = ended.ok().flatten(),
                None => std::future::pending::<()>().await,
            }
        }
    }
}
