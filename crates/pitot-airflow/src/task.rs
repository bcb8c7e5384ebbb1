//! Runs one task instance in Airflow's task runner, and runs its callbacks.

use std::time::Duration;

use pitot_model::definition::AirflowFile;
use pitot_model::record::{
    Alert, AlertCause, AlertKind, Attempt, Delivery, Emission, KeptApproval, Outcome, Success, TaskContext,
};
use pitot_model::text::check_json;
use pitot_model::{JsonMap, Name, limits};
use serde_json::{Value, json};

use crate::job::{Finished, Job, JobKind};
use crate::messages::{Ending, OutletEvent};
use crate::pause::Pause;
use crate::task_api::TaskRequest;
use crate::{Airflow, Error, Observer, TaskApi};

/// One attempt at a task of an Airflow file, with what it needs to run in Python.
pub struct PythonTask<'a> {
    /// The Python that runs the task.
    pub airflow: &'a Airflow,
    /// Answers the task's requests for variables, connections, XComs and runs.
    pub task_api: &'a TaskApi,
    /// The store takes the task's XComs and state only while this attempt is the current one.
    pub attempt: Attempt,
    /// The task instance with its run and its DAG.
    pub context: &'a TaskContext,
}

impl PythonTask<'_> {
    /// Runs the task until it ends, defers or is rescheduled. For a mapped task that has no instances yet, counts them
    /// instead. `environment` is a JSON object of variables to add to the process's own. Its `PWD` is where the process
    /// starts.
    pub async fn run(&self, environment: Value, observer: &impl Observer) -> Result<Outcome, Error> {
        if self.context.instance.is_mapping(self.context.task()) {
            return self.expand(environment, observer).await;
        }
        let mut pause = self.pause().await?;
        if let Some(resume) = pause.resume.as_mut().filter(|_| pause.awaits_answer) {
            resume["approval"] = self.own_task_api().answer(TaskRequest::GetApproval {}).await?;
        }
        let order = json!({"environment": environment, "pause": {"pokes": pause.pokes, "resume": pause.resume}});
        let Finished { ending, exit, .. } = self.job(JobKind::Task, order, observer).await?;
        Ok(match ending {
            Some(Ending::Success { output, events, skips, follows }) => self.success(output, events, skips, follows),
            Some(Ending::Skipped { reason }) => Outcome::Skipped { reason },
            Some(Ending::Failed { reason, retry, delay }) => {
                self.note_called_back().await?;
                match (retry, delay.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())) {
                    (true, None) => Outcome::Failed { reason },
                    (_, retry_after) => Outcome::FailedWithAdvice { reason, retry_after },
                }
            }
            Some(Ending::Rescheduled { until }) => {
                self.set_pause(Pause { pokes: pause.pokes + 1, ..Pause::default() }).await?;
                Outcome::Rescheduled { until }
            }
            Some(Ending::Deferred(deferral)) => {
                self.set_pause(Pause { pokes: pause.pokes, deferral: Some(*deferral), ..Pause::default() }).await?;
                Outcome::Deferred { output: Value::Null }
            }
            Some(Ending::AwaitsAnswer { request, resume }) => {
                let output = KeptApproval { request: *request, answer: None }.to_output();
                check_json("the task's question", &output, limits::SHORT_OUTPUT_BYTES).map_err(Error::invalid)?;
                let resume = Some(resume.into());
                self.set_pause(Pause { pokes: pause.pokes, resume, awaits_answer: true, ..Pause::default() }).await?;
                Outcome::Deferred { output }
            }
            Some(Ending::Crashed { reason }) => Outcome::Failed { reason },
            None => Outcome::failed(format!("{exit} before the task had ended")),
        })
    }

    async fn expand(&self, environment: Value, observer: &impl Observer) -> Result<Outcome, Error> {
        let finished = self.job(JobKind::Count, json!({"environment": environment}), observer).await?;
        match finished.instances {
            Some(Some(count)) if count <= limits::MAPPED_INSTANCES as u64 => {
                Ok(Outcome::Expanded { items: vec![Value::Null; count as usize] })
            }
            Some(Some(count)) => Err(Error::TooManyInstances(count)),
            Some(None) => Ok(Outcome::NothingToExpand),
            None => Err(finished.into_crash()),
        }
    }

    fn success(
        &self,
        output: Value,
        events: Vec<OutletEvent>,
        mut skips: Vec<Name>,
        follows: Option<Vec<Name>>,
    ) -> Outcome {
        let instance = &self.context.instance;
        let tasks = &self.context.run.dag.tasks;
        if let Some(follows) = follows {
            let children = tasks.iter().filter(|task| task.upstream.contains(&instance.task)).map(|task| &task.id);
            skips.extend(children.filter(|child| !follows.contains(child)).cloned());
        }
        skips.sort();
        skips.dedup();
        let events = events.into_iter().map(|OutletEvent { dataset, partition, extra, through }| {
            (dataset, Emission { partition, extra, through })
        });
        // An output that is too large is left out here, but it is still there as an XCom.
        let output = check_json("", &output, limits::SHORT_OUTPUT_BYTES).map_or(Value::Null, |()| output);
        Outcome::Success(Success { events: Some(events.collect()), skips, ..Success::of(output) })
    }

    /// Runs the file's callbacks for an alert, unless the task's own process has run them. For an alert about a run, any
    /// of the run's tasks can serve as the context.
    pub async fn call_back(
        &self,
        delivery: &Delivery,
        environment: Value,
        observer: &impl Observer,
    ) -> Result<(), Error> {
        let alert = &delivery.alert;
        let is_failure = alert.task.is_some() && matches!(alert.kind, AlertKind::Failure | AlertKind::Retry);
        if is_failure && self.has_called_back().await? {
            return Ok(());
        }
        let details = json!({"alert": for_callbacks(alert, delivery.cause), "environment": environment});
        let finished = self.job(JobKind::Callback, details, observer).await?;
        if finished.exit.0 == Some(0) { Ok(()) } else { Err(finished.into_crash()) }
    }

    async fn job(&self, kind: JobKind, details: Value, observer: &impl Observer) -> Result<Finished, Error> {
        let mut order = self.order();
        order["events"] = self.task_api.events_of_run(&self.context.run).await?;
        if let (Value::Object(order), Value::Object(details)) = (&mut order, details) {
            order.extend(details);
        }
        let task_api = self.own_task_api();
        let job = Job::start(self.airflow, kind, self.file()?, order).await?;
        job.finish(&task_api, observer).await
    }

    pub(crate) fn own_task_api(&self) -> TaskApi {
        self.task_api.for_attempt(self.attempt, self.context.task().id.clone(), self.context.instance.map_index)
    }

    pub(crate) fn file(&self) -> Result<&AirflowFile, Error> {
        self.context.run.dag.airflow.as_ref().ok_or(Error::NoFile)
    }

    /// Returns what Python is told in every job about this task instance.
    pub(crate) fn order(&self) -> Value {
        let TaskContext { run, instance, .. } = self.context;
        let task = self.context.task();
        let in_group = run
            .dag
            .tasks
            .iter()
            .filter(|other| other.mapped_group.is_some() && other.mapped_group == task.mapped_group);
        let upstream_map_indexes =
            JsonMap::from_iter(in_group.map(|other| (other.id.to_string(), json!(instance.map_index))));
        json!({
            "run": run.run,
            "has_airflow_2_dates": run.dag.names_runs_by_date,
            "task": task.id,
            "instance": {
                "map_index": instance.map_index,
                "state": instance.state,
                "try": instance.try_number,
                "max_tries": instance.cleared_at_try + task.retry.retries,
                "started_at": instance.started_at,
            },
            "neighbours": [run.previous_date(), run.next_date()],
            "upstream_map_indexes": upstream_map_indexes,
        })
    }
}

/// Returns an alert with the `reason` of a DAG's callback, the class of a task's `exception`, and the position of a
/// missed `deadline`.
fn for_callbacks(alert: &Alert, cause: Option<AlertCause>) -> Value {
    let mut details = json!(alert);
    details["reason"] = json!(if alert.kind == AlertKind::Success { "success" } else { "task_failure" });
    details["exception"] = Value::Null;
    details["deadline"] = Value::Null;
    match cause {
        Some(AlertCause::RunTimeout) => details["reason"] = json!("timed_out"),
        Some(AlertCause::Deadlock) => details["reason"] = json!("all_tasks_deadlocked"),
        Some(AlertCause::WaitTimeout) => details["exception"] = json!("AirflowSensorTimeout"),
        Some(AlertCause::ExecutionTimeout) => details["exception"] = json!("AirflowTaskTimeout"),
        Some(AlertCause::Deadline(number)) => details["deadline"] = json!(number),
        None => {}
    }
    details
}
