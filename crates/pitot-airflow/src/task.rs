//! Running one task instance in Airflow's task runner, and its callbacks.

use std::time::Duration;

use pitot_model::definition::AirflowFile;
use pitot_model::record::{Alert, AlertKind, Attempt, Emission, Outcome, Success, TaskContext};
use pitot_model::text::check_json;
use pitot_model::time::Time;
use pitot_model::{DatasetName, JsonMap, Name, limits};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::job::{Exit, Job};
use crate::pause::Pause;
use crate::{Airflow, Deferral, Observer, TaskApi};

pub struct Instance<'a> {
    pub airflow: &'a Airflow,
    pub task_api: &'a TaskApi,
    pub attempt: Attempt,
    pub context: &'a TaskContext,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Success {
        output: Value,
        events: Vec<OwnEvent>,
        skips: Vec<Name>,
        follows: Option<Vec<Name>>,
    },
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
        retry: bool,
        delay: Option<f64>,
    },
    /// It failed outside the part of the runner that calls back.
    Crashed {
        reason: String,
    },
    Rescheduled {
        until: Time,
    },
    Deferred(Deferral),
}

#[derive(Deserialize)]
struct OwnEvent {
    dataset: DatasetName,
    partition: Option<String>,
    extra: JsonMap,
}

impl Instance<'_> {
    /// `environment` is added to the process's own. Its `PWD` is where the process starts.
    pub async fn run(&self, environment: Value, observer: &impl Observer) -> Result<Outcome, String> {
        if self.context.instance.is_mapping(self.context.task()) {
            return self.expand(environment, observer).await;
        }
        let pause = self.pause().await?;
        let order = json!({"environment": environment, "pause": {"pokes": pause.pokes, "resume": pause.resume}});
        let (mut reports, exit) = self.job("task", order, observer).await?;
        let ending = serde_json::from_value(reports["outcome"].take()).map_err(|error| error.to_string())?;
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
                self.set_pause(Pause { pokes: pause.pokes, deferral: Some(deferral), ..Pause::default() }).await?;
                Outcome::Deferred { output: Value::Null }
            }
            Some(Ending::Crashed { reason }) => Outcome::Failed { reason },
            None => Outcome::failed(format!("{exit} before the task had ended")),
        })
    }

    async fn expand(&self, environment: Value, observer: &impl Observer) -> Result<Outcome, String> {
        let (reports, exit) = self.job("count", json!({"environment": environment}), observer).await?;
        match reports.get("instances").map(Value::as_u64) {
            Some(Some(count)) if count <= limits::MAPPED_INSTANCES as u64 => {
                Ok(Outcome::Expanded { items: vec![Value::Null; count as usize] })
            }
            Some(Some(count)) => Err(format!("expand gave {count} items; the limit is {}", limits::MAPPED_INSTANCES)),
            Some(None) => Ok(Outcome::Skipped { reason: "what it expands over was not returned".to_owned() }),
            None => Err(cause(&reports, &exit)),
        }
    }

    fn success(
        &self,
        output: Value,
        events: Vec<OwnEvent>,
        mut skips: Vec<Name>,
        follows: Option<Vec<Name>>,
    ) -> Outcome {
        let instance = &self.context.instance;
        let tasks = &self.context.run.dag.tasks;
        if let Some(follows) = follows {
            let children = tasks.iter().filter(|task| task.upstream.contains(&instance.task)).map(|task| &task.id);
            skips.extend(children.filter(|child| !follows.contains(child)).cloned());
        }
        // One instance of a mapped task does not decide for all.
        skips.retain(|_| instance.map_index.is_none() || self.context.task().mapped_group.is_some());
        skips.sort();
        skips.dedup();
        let events =
            events.into_iter().map(|OwnEvent { dataset, partition, extra }| (dataset, Emission { partition, extra }));
        // A larger one is still there as an XCom.
        let output = check_json("", &output, limits::OUTPUT_BYTES).map_or(Value::Null, |()| output);
        Outcome::Success(Success { events: Some(events.collect()), skips, ..Success::of(output) })
    }

    /// Runs the file's callbacks for `alert`, unless the task's own process has. For an alert about a run, any of its
    /// tasks gives the context.
    pub async fn call_back(&self, alert: &Alert, environment: Value, observer: &impl Observer) -> Result<(), String> {
        let is_failure = alert.task.is_some() && matches!(alert.kind, AlertKind::Failure | AlertKind::Retry);
        if is_failure && self.has_called_back().await? {
            return Ok(());
        }
        match self.job("callback", json!({"alert": alert, "environment": environment}), observer).await? {
            (_, Exit(Some(0))) => Ok(()),
            (reports, exit) => Err(cause(&reports, &exit)),
        }
    }

    async fn job(&self, kind: &str, details: Value, observer: &impl Observer) -> Result<(Value, Exit), String> {
        let mut order = self.order();
        if let (Value::Object(order), Value::Object(details)) = (&mut order, details) {
            order.extend(details);
        }
        let task_api =
            self.task_api.for_attempt(self.attempt, self.context.task().id.clone(), self.context.instance.map_index);
        Job::start(self.airflow, kind, self.file()?, order).await?.finish(&task_api, observer).await
    }

    pub(crate) fn file(&self) -> Result<&AirflowFile, String> {
        self.context.run.dag.airflow.as_ref().ok_or_else(|| "its DAG is not from an Airflow file".to_owned())
    }

    /// What every job about this instance is told.
    pub(crate) fn order(&self) -> Value {
        let TaskContext { run, instance, .. } = self.context;
        let task = self.context.task();
        let in_group = run
            .dag
            .tasks
            .iter()
            .filter(|other| other.mapped_group.is_some() && other.mapped_group == task.mapped_group);
        json!({
            "run": run.run,
            "events": Vec::from_iter(run.events.iter().map(|event| event.view())),
            "task": task.id,
            "instance": {
                "map_index": instance.map_index,
                "state": instance.state,
                "try": instance.try_number,
                "max_tries": instance.cleared_at_try + task.retry.retries,
                "started_at": instance.started_at,
            },
            "neighbours": [run.previous_date(), run.next_date()],
            "upstream_map_indexes": JsonMap::from_iter(in_group.map(|other| (other.id.to_string(), json!(instance.map_index)))),
        })
    }
}

pub(crate) fn cause(reports: &Value, exit: &Exit) -> String {
    reports["outcome"]["crashed"]["reason"].as_str().map_or_else(|| exit.to_string(), str::to_owned)
}
