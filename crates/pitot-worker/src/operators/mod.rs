//! What each kind of task does.

mod airflow;
mod command;
mod copy;
mod http;
mod launch;
mod python;
mod scratch;
mod send;
mod sql;
mod sql_check;
mod trigger;
mod when;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use pitot_airflow::TaskApi;
use pitot_connect::Clients;
use pitot_model::definition::{Action, Operator};
use pitot_model::limits::{SHORT_OUTPUT_BYTES, XCOM_BYTES};
use pitot_model::record::{Attempt, Outcome, TaskContext, mapped_items};
use pitot_model::text::{check_json, check_output};
use pitot_model::{JsonMap, digest};
use pitot_projects::Checkout;
use pitot_template::Scope;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::log::Log;
use crate::recorder::Recorder;
use crate::site::Site;

/// An attempt, with all that its operator needs.
pub struct Job<'a> {
    pub site: Site<'a>,
    pub attempt: Attempt,
    pub context: &'a TaskContext,
    pub scope: Scope,
    /// The run's vault, which masks the short secrets that the run has used.
    pub vault: &'a std::sync::Arc<pitot_connect::Vault>,
    pub log: &'a Log,
    /// It hears by itself what `scope` renders.
    pub recorder: &'a Recorder,
    pub stop: &'a CancellationToken,
    /// This is filled when an operator first needs the project's files.
    pub checkout: tokio::sync::OnceCell<std::sync::Arc<Checkout>>,
}

/// Why an operator did not reach its end.
#[derive(Debug, PartialEq)]
pub enum Halt {
    Failed(String),
    /// The task has not begun, because this worker lacks something that may come back.
    Postponed(String),
    Stopped,
}

impl<Error: Display> From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

type Result<T> = std::result::Result<T, Halt>;

pub async fn run(job: &Job<'_>) -> Result<Outcome> {
    let task = job.context.task();
    let list = task.expand.as_ref().filter(|_| !task.is_counted_in_python());
    if let Some(list) = list.filter(|_| job.context.instance.is_mapping(task)) {
        return Ok(Outcome::Expanded { items: mapped_items(job.scope.json(list)?)? });
    }
    let operator = match &task.action {
        Action::Run(operator) => &**operator,
        Action::Empty => return job.success(Value::Null, JsonMap::new()),
        Action::Wait(_) => return Err("a sensor was handed to a worker".into()),
    };
    match operator {
        Operator::Bash { script, process } => command::bash(job, script, process).await,
        Operator::Exec { argv, process } => command::exec(job, argv, process).await,
        Operator::WaitCommand { script, process } => command::check(job, script, process).await,
        Operator::Python(call) => python::run(job, call).await,
        Operator::Airflow(_) => airflow::run(job).await,
        Operator::Value(value) => job.output_of(async { job.logged(job.scope.json(value)?).await }).await,
        Operator::When(test) => job.output_of(when::run(job, test)).await,
        Operator::Sql(query) => job.output_of(sql::run(job, query)).await,
        Operator::SqlCheck(check) => job.output_of(sql_check::run(job, check)).await,
        Operator::SqlCopy(copy) => job.output_of(copy::run(job, copy)).await,
        Operator::Http(request) => job.output_of(http::run(job, request)).await,
        Operator::Send(sender) => job.output_of(send::run(job, sender)).await,
        Operator::TriggerDag(trigger) => job.until_stopped(trigger::in_pitot(job, trigger)).await,
        Operator::AirflowDag { conn, trigger } => job.until_stopped(trigger::in_airflow(job, conn, trigger)).await,
    }
}

impl Job<'_> {
    fn clients(&self) -> &Clients {
        self.site.clients()
    }

    /// Returns the attempt's only way to the store and the scheduler.
    fn task_api(&self) -> TaskApi {
        let task_api = self.site.task_api().with_vault(self.vault.clone());
        task_api.for_attempt(self.attempt, self.context.task().id.clone(), self.context.instance.map_index)
    }

    fn success(&self, output: Value, extra: JsonMap) -> Result<Outcome> {
        Ok(Outcome::Success(self.scope.success(self.context.task(), output, extra)?))
    }

    /// Runs `work`, and drops it if the attempt is stopped. A process cannot be stopped this way.
    async fn until_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.run_until_cancelled(Box::pin(work)).await.unwrap_or(Err(Halt::Stopped))
    }

    /// Returns the files of the run's project and commit. They stay on disk while the attempt runs.
    async fn checkout(&self) -> Result<&Checkout> {
        let fetch = || self.site.checkout(&self.context.run);
        Ok(self.until_stopped(self.checkout.get_or_try_init(fetch)).await?)
    }

    /// Returns the work folder that stands in for `folder`, which lies in the run's checkout.
    async fn work_folder(&self, folder: &Path) -> Result<PathBuf> {
        let checkout = self.checkout().await?;
        self.until_stopped(async { self.site.work_folder(checkout, folder).await.map_err(Halt::Postponed) }).await
    }

    /// Moves the watched and awaited folders that a task has made to the DAG folder. Call it when a process has ended.
    async fn move_data_folders(&self) {
        if let Err(error) = self.site.move_data_folders().await {
            self.log.note(format!("A watched or awaited folder could not be moved to the DAG folder: {error}")).await;
        }
    }

    async fn output_of(&self, work: impl Future<Output = Result<Value>>) -> Result<Outcome> {
        self.success(self.until_stopped(work).await?, JsonMap::new())
    }

    /// Returns `output`, or null if it is too large. This is for an output that the author did not ask for, which must
    /// not fail work that is done.
    async fn if_it_fits(&self, what: &str, output: Value) -> Value {
        let verdict = match self.context.is_from_airflow() {
            true => check_json(what, &output, SHORT_OUTPUT_BYTES),
            false => check_output(what, &output),
        };
        match verdict {
            Ok(()) => output,
            Err(cause) => self.no_output(cause.to_string()).await,
        }
    }

    /// Logs why the task has no output, and returns null.
    async fn no_output(&self, cause: String) -> Value {
        self.log.note(format!("The task has no output: {cause}")).await;
        Value::Null
    }

    /// Stores an XCom of the task instance, as a task in Python would.
    async fn push_xcom(&self, key: &str, value: Value) -> Result<()> {
        check_json(&format!("the XCom {key}"), &value, XCOM_BYTES)?;
        self.until_stopped(async { self.task_api().push_xcom(key, value).await.map_err(Halt::from) }).await
    }

    async fn logged(&self, value: Value) -> Result<Value> {
        let text = value.to_string();
        let shown = if text.len() > SHORT_OUTPUT_BYTES { format!("{} bytes of JSON", text.len()) } else { text };
        self.log.note(format!("The value is {shown}")).await;
        Ok(value)
    }

    /// Returns a digest that is the same for every try of the task instance, and changes when the instance is cleared.
    fn identity(&self) -> String {
        let run = &self.context.run.run;
        let cleared_at_try = self.context.instance.cleared_at_try;
        let installation = self.site.installation();
        digest([installation, &run.dag, &run.key.to_string(), &self.context.label(), &cleared_at_try.to_string()])
    }
}
