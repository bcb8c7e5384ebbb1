//! Renders the templates of a task that runs in Python, without running the task.

use std::time::Duration;

use pitot_model::JsonMap;
use pitot_model::record::{Attempt, TaskContext};
use serde_json::json;

use crate::job::{DebugLog, Job, JobKind, JobUpdate, misplaced_report};
use crate::messages::{Ending, Report};
use crate::{Airflow, Error, PythonTask, TaskApi};

/// This limit covers the wait for a turn, the start of Python, and the loading of the file.
const TIMEOUT: Duration = Duration::from_secs(240);

impl Airflow {
    /// Returns the task's template fields as texts, by name. Pitot's secrets are not masked yet. Of a mapped task that
    /// has no instances, it renders the first.
    pub async fn render(&self, task_api: &TaskApi, context: &TaskContext) -> Result<JsonMap, Error> {
        let rendering = tokio::time::timeout(TIMEOUT, self.render_in_turn(task_api, context)).await;
        rendering.map_err(|_| Error::Crashed(format!("its templates were not rendered within {TIMEOUT:?}")))?
    }

    async fn render_in_turn(&self, task_api: &TaskApi, context: &TaskContext) -> Result<JsonMap, Error> {
        let _turn = self.render_turns.acquire().await;
        let mut context = context.clone();
        if context.task().expand.is_some() {
            context.instance.map_index.get_or_insert(0);
        }
        // The job's requests are made in no attempt's name, so it can store no XCom.
        let attempt = Attempt { run: context.run.run.key, instance_index: 0, serial: 0 };
        let task = PythonTask { airflow: self, task_api, attempt, context: &context };
        let mut order = task.order();
        order["events"] = task_api.events_of_run(&context.run).await?;
        order["pause"] = json!({"pokes": 0, "resume": null});
        let mut job = Job::start(self, JobKind::Render, task.file()?, order).await?;
        let log = DebugLog(task_api);
        match job.next_update(task_api, &log).await? {
            JobUpdate::Report(Report::Rendered(fields)) => Ok(fields),
            JobUpdate::Report(Report::Outcome(Ending::Crashed { reason })) => Err(Error::Crashed(reason)),
            JobUpdate::Report(_) => Err(misplaced_report()),
            JobUpdate::Ended(exit) => Err(Error::Crashed(exit.to_string())),
        }
    }
}
