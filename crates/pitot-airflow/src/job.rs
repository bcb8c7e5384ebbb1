//! One job in a fork of the fork server, from its order to its end.

use std::time::Duration;

use pitot_model::JsonMap;
use pitot_model::definition::AirflowFile;
use pitot_model::record::TaskLink;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::messages::{Ending, Message, Report};
use crate::task_api::{Listing, TaskRequest};
use crate::{Airflow, Error, TaskApi, UnreadFiles};

/// The connection to a job's process. Dropping it kills the process.
pub(crate) struct Job {
    lines: Lines<BufReader<OwnedReadHalf>>,
    /// The messages to Python. The channel is unbounded, since a fork that is busy writing to Pitot reads nothing.
    pub orders: mpsc::UnboundedSender<Value>,
    unread_files: UnreadFiles,
    /// How long the process may be silent. The time for which it waits for an answer does not count.
    pub frozen_after: Option<Duration>,
    _writing: JoinSet<()>,
}

/// What a job does. `KINDS` in `jobs.py` has a function for each.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobKind {
    Read,
    Task,
    /// Counts the instances of a mapped task.
    Count,
    Callback,
    Render,
    Triggers,
    /// Asks a DAG's timetable for runs.
    Timetable,
}

/// Receives the process id and the output of a job.
pub trait Observer: Sync {
    /// Called once, with the id of the process that leads the group of all that the job starts.
    fn started(&self, _pid: u32) {}
    /// Called with a running task's template fields, once they are rendered. Pitot's secrets are not masked yet.
    fn rendered(&self, _fields: JsonMap) {}
    /// Called with the links of a task's operator, after the task has run. They are not checked yet.
    fn linked(&self, _links: Vec<TaskLink>) {}
    /// Called with what the job prints on either stream. Pitot's secrets are not masked yet, and the job is not read
    /// from until the future is done.
    fn printed(&self, text: String) -> impl Future<Output = ()> + Send;
}

/// What [`Job::next_update`] found.
pub(crate) enum JobUpdate {
    Report(Report),
    Ended(Exit),
}

/// How a job's process ended: with an exit code, or with the number of a signal, negated. `None` means that the
/// connection closed without saying which.
pub(crate) struct Exit(pub Option<i32>);

impl std::fmt::Display for Exit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Some(signal @ ..0) => write!(out, "its Python process was killed by signal {}", -signal),
            Some(code) => write!(out, "its Python process exited with code {code}"),
            None => out.write_str("its Python process was killed"),
        }
    }
}

/// All that a job about one task instance has reported by its end.
pub(crate) struct Finished {
    pub ending: Option<Ending>,
    /// The content of [`Report::Instances`], if the job sent that.
    pub instances: Option<Option<u64>>,
    pub exit: Exit,
}

impl Finished {
    /// Explains why the job did not do its work: by its exception if it raised one, or else by its exit.
    pub fn into_crash(self) -> Error {
        if let Some(Ending::Crashed { reason }) = self.ending {
            return Error::Crashed(reason);
        }
        Error::Crashed(self.exit.to_string())
    }
}

impl Airflow {
    /// Returns a file as Python is told of it, with the absolute path of the DAG folder.
    pub(crate) fn file_for_python(&self, file: &AirflowFile) -> Value {
        let mut described = json!(file);
        described["root"] = json!(self.setup.root.to_string_lossy());
        described
    }
}

impl Job {
    /// `order` is an object, with what this `kind` of job needs beside its file.
    pub async fn start(airflow: &Airflow, kind: JobKind, file: &AirflowFile, mut order: Value) -> Result<Self, Error> {
        let (reading, mut writing) = airflow.fork().await.map_err(Error::Start)?.into_split();
        let (orders, mut unsent) = mpsc::unbounded_channel::<Value>();
        let mut tasks = JoinSet::new();
        order["kind"] = json!(kind);
        order["file"] = airflow.file_for_python(file);
        _ = orders.send(order);
        tasks.spawn(async move {
            while let Some(message) = unsent.recv().await {
                if writing.write_all(format!("{message}\n").as_bytes()).await.is_err() {
                    return;
                }
            }
        });
        Ok(Self {
            lines: BufReader::new(reading).lines(),
            orders,
            unread_files: airflow.setup.unread_files.clone(),
            frozen_after: None,
            _writing: tasks,
        })
    }

    /// Returns `None` once the process has closed its socket.
    async fn next_line(&mut self) -> Result<Option<String>, Error> {
        let limit = self.frozen_after.unwrap_or(Duration::MAX);
        let line = tokio::time::timeout(limit, self.lines.next_line()).await;
        Ok(line.map_err(|_| Error::Crashed("its Python process froze".to_owned()))?.ok().flatten())
    }

    /// Answers the job's requests until it reports something or ends. It is not safe to cancel this and call it again.
    pub async fn next_update(&mut self, task_api: &TaskApi, observer: &impl Observer) -> Result<JobUpdate, Error> {
        while let Some(line) = self.next_line().await? {
            let message = Message::parse(&line)?;
            match message {
                Message::Started(pid) => observer.started(pid),
                Message::Log(text) => observer.printed(text).await,
                Message::TaskRequest(request) => {
                    if let Some(dag) = dag_needed_by(&request).filter(|_| task_api.store().is_ok()) {
                        self.unread_files.find(&dag).await;
                    }
                    let answer = task_api.answer(request).await?;
                    _ = self.orders.send(json!({"answer": answer}));
                }
                Message::Report(report) => return Ok(JobUpdate::Report(report)),
                Message::Ended(code) => return Ok(JobUpdate::Ended(Exit(Some(code)))),
            }
        }
        Ok(JobUpdate::Ended(Exit(None)))
    }

    /// Runs a job about one task instance to its end.
    pub async fn finish(mut self, task_api: &TaskApi, observer: &impl Observer) -> Result<Finished, Error> {
        let mut ending = None;
        let mut instances = None;
        loop {
            let report = match self.next_update(task_api, observer).await? {
                JobUpdate::Report(report) => report,
                JobUpdate::Ended(exit) => return Ok(Finished { ending, instances, exit }),
            };
            match report {
                Report::Outcome(outcome) => ending = Some(outcome),
                Report::Instances(count) => instances = Some(count),
                Report::Rendered(fields) => observer.rendered(fields),
                Report::Links(links) => observer.linked(links),
                _ => return Err(misplaced_report()),
            }
        }
    }
}

/// Returns the DAG that must be in force before a request is answered.
fn dag_needed_by(request: &TaskRequest) -> Option<String> {
    if let TaskRequest::Trigger { dag, .. } = request {
        return Some(dag.to_string());
    }
    if let TaskRequest::List(Listing::Dags { id, .. }) = request {
        return id.clone();
    }
    if let TaskRequest::Dag { id } = request { Some(id.clone()) } else { None }
}

/// The error for a report that only another kind of job should send.
pub(crate) fn misplaced_report() -> Error {
    Error::unreadable("a report of another kind of job")
}

/// Writes output that belongs in no task's log to Pitot's own debug log.
pub(crate) struct DebugLog<'a>(pub &'a TaskApi);

impl Observer for DebugLog<'_> {
    async fn printed(&self, text: String) {
        tracing::debug!("Python: {}", self.0.vault.mask(text.trim_end()));
    }
}
