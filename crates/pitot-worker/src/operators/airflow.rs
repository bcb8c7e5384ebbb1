//! A task of an Airflow file, in Airflow's own task runner.

use std::sync::{Mutex, OnceLock, PoisonError};

use pitot_airflow::{Observer, PythonTask};
use pitot_model::JsonMap;
use pitot_model::record::{Outcome, TaskLink};
use serde_json::json;

use super::{Halt, Job, Result};
use crate::log::{Log, Stream};
use crate::process::marker::{MARKER, MarkerFilter, marker};
use crate::process::{Tree, to_pid};
use crate::recorder::Recorder;
use crate::work_folder::check_readable;

/// Writes the task's output to its log, records what its templates gave, and keeps the id of its process.
struct TaskObserver<'a> {
    log: &'a Log,
    recorder: &'a Recorder,
    stream: Mutex<Stream>,
    pid: OnceLock<u32>,
}

impl Observer for TaskObserver<'_> {
    fn started(&self, pid: u32) {
        _ = self.pid.set(pid);
    }

    fn rendered(&self, fields: JsonMap) {
        self.recorder.set_python_fields(fields);
    }

    fn linked(&self, links: Vec<TaskLink>) {
        self.recorder.set_python_links(links);
    }

    async fn printed(&self, text: String) {
        let masked = self.stream.lock().unwrap_or_else(PoisonError::into_inner).push(text.as_bytes());
        self.log.write(masked).await
    }
}

pub async fn run(job: &Job<'_>) -> Result<Outcome> {
    let Job { site, attempt, context, log, recorder, stop, .. } = *job;
    let marker = marker(&site.host().incarnation, attempt);
    let checkout = job.checkout().await?;
    let folder = checkout.folder_of(&context.run.dag);
    check_readable(&folder).map_err(Halt::Postponed)?;
    let cwd = job.work_folder(checkout.root()).await?;
    let environment =
        json!({MARKER: marker, "PWD": cwd.to_string_lossy(), "PITOT_DAG_FOLDER": folder.to_string_lossy()});
    let task_api = job.task_api();
    let task = PythonTask { airflow: &checkout.airflow, task_api: &task_api, attempt, context };
    let observer = TaskObserver { log, recorder, stream: Mutex::new(log.stream()), pid: OnceLock::new() };
    let mut running = Box::pin(task.run(environment, &observer));
    let outcome = stop.run_until_cancelled(&mut running).await;
    if let Some(pid) = observer.pid.get().filter(|_| outcome.is_none()) {
        let tree = Tree::new(MarkerFilter::Marker(marker), to_pid(*pid));
        let mut ending = tokio::task::spawn_blocking(|| tree.terminate());
        // The task's on_kill may print, and ask for a connection, so its requests are still served.
        tokio::select! {
            _ = &mut ending => {}
            _ = &mut running => drop(ending.await),
        }
    }
    drop(running);
    let mut stream = observer.stream.into_inner().unwrap_or_else(PoisonError::into_inner);
    log.write(stream.finish(&[])).await;
    job.move_data_folders().await;
    Ok(outcome.ok_or(Halt::Stopped)??)
}
