//! Pitot's HTTP API, on plain JSON, so that scenarios check what any client would see.

use std::collections::BTreeMap;
use std::ops::Deref;

use reqwest::Method;
use serde_json::Value;

use super::EventStream;
use crate::http::{HttpClient, percent_encode};
use crate::wait::{eventually_ok, in_time};

/// A client of Pitot's API, which also has the methods of [`HttpClient`]. Its own methods fail the test unless the
/// answer is 2xx.
#[derive(Clone)]
pub struct Api(HttpClient);

impl Api {
    pub(super) fn new(http: HttpClient) -> Self {
        Self(http)
    }

    /// A client with [`super::Pitot::TOKEN`] for a server at another URL, such as a proxy's.
    pub fn at(url: &str) -> Self {
        Self(HttpClient::new(url).with_token(Some(super::Pitot::TOKEN)))
    }

    /// `/api/v1/dags/DAG`
    pub fn dag_path(&self, dag: &str) -> String {
        format!("/api/v1/dags/{}", percent_encode(dag))
    }

    /// `/api/v1/dags/DAG/runs/RUN_ID`
    pub fn run_path(&self, dag: &str, run_id: &str) -> String {
        format!("{}/runs/{}", self.dag_path(dag), percent_encode(run_id))
    }

    /// `/api/v1/dags/DAG/runs/RUN_ID/tasks/TASK`
    pub fn task_path(&self, dag: &str, run_id: &str, task: &str) -> String {
        format!("{}/tasks/{}", self.run_path(dag, run_id), percent_encode(task))
    }

    /// Publishes one event or an array of them. Returns the reply.
    pub async fn publish(&self, events: Value) -> Value {
        self.post("/api/v1/events", events).await.success().body
    }

    /// Starts a run and returns its id.
    pub async fn trigger(&self, dag: &str, body: Value) -> String {
        let run = self.post(&format!("{}/runs", self.dag_path(dag)), body).await.success().body;
        run["run_id"].as_str().unwrap_or_else(|| panic!("no run_id in {run}")).into()
    }

    /// Every run, oldest first, without its tasks.
    pub async fn runs(&self, dag: &str) -> Vec<Value> {
        self.try_runs(dag).await.unwrap_or_else(|error| panic!("cannot list the runs of {dag}: {error}"))
    }

    async fn try_runs(&self, dag: &str) -> Result<Vec<Value>, String> {
        let first_page = format!("{}/runs?limit=1000", self.dag_path(dag));
        let mut runs = Vec::new();
        let mut path = first_page.clone();
        loop {
            let mut page = self.try_get(&path).await?;
            runs.append(page["items"].as_array_mut().ok_or("a page without items")?);
            let cursor = match &page["next"] {
                Value::Null => break,
                Value::String(cursor) => percent_encode(cursor),
                number => number.to_string(),
            };
            path = format!("{first_page}&cursor={cursor}");
        }
        runs.reverse();
        Ok(runs)
    }

    pub async fn run(&self, dag: &str, run_id: &str) -> Value {
        self.get(&self.run_path(dag, run_id)).await.success().body
    }

    /// Returns the state of a project, once `holds` is true of it.
    pub async fn wait_until_project(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually_ok(&format!("{what} in the project {name}"), async || {
            let page = self.try_get("/api/v1/projects").await?;
            let mut projects = page["items"].as_array().into_iter().flatten();
            projects.find(|project| project["name"] == name && holds(project)).cloned().ok_or_else(|| page.to_string())
        })
        .await
    }

    pub async fn wait_for_commit(&self, project: &str, commit: &str) -> Value {
        self.wait_until_project(project, &format!("commit {commit}"), |project| project["commit"] == commit).await
    }

    /// Waits until the default project has no file that has yet to be loaded.
    pub async fn wait_for_files(&self) {
        let is_loaded = |project: &Value| project["is_opening"] == false && project["loading_files"][0].is_null();
        self.wait_until_project("default", "the files to be loaded", is_loaded).await;
    }

    pub async fn stats(&self) -> Value {
        self.get("/api/v1/stats").await.success().body
    }

    /// The value of a series of `/metrics`, such as `pitot_waits{source="s3"}`. One that is not there is 0.
    pub async fn metric(&self, series: &str) -> f64 {
        let metrics = self.get("/metrics").await.text;
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().expect("a number"))
    }

    pub async fn wait_for_metric(&self, series: &str, wanted: usize) {
        eventually_ok(&format!("{series} to be {wanted}"), async || match self.metric(series).await {
            value if value == wanted as f64 => Ok(()),
            value => Err(value.to_string()),
        })
        .await
    }

    pub async fn logs(&self, dag: &str, run_id: &str, task: &str) -> String {
        self.get(&format!("{}/logs", self.task_path(dag, run_id, task))).await.success().text
    }

    /// Waits until at least `count` runs are in `state`. Returns all runs in any state, so that a surplus shows.
    pub async fn wait_for_runs(&self, dag: &str, count: usize, state: &str) -> Vec<Value> {
        eventually_ok(&format!("{count} runs of {dag} in state {state}"), async || {
            let runs = self.try_runs(dag).await?;
            let mut by_state = BTreeMap::<&str, usize>::new();
            for run in &runs {
                *by_state.entry(run["state"].as_str().unwrap_or_default()).or_default() += 1;
            }
            if by_state.get(state).copied().unwrap_or(0) >= count { Ok(runs) } else { Err(format!("{by_state:?}")) }
        })
        .await
    }

    /// Returns the run, with its tasks.
    pub async fn wait_for_run(&self, dag: &str, run_id: &str, state: &str) -> Value {
        self.wait_until_run(dag, run_id, &format!("state {state}"), |run| run["state"] == state).await
    }

    /// Returns the run, with its tasks.
    pub async fn wait_for_task(&self, dag: &str, run_id: &str, task: &str, state: &str) -> Value {
        let what = format!("task {task} in state {state}");
        self.wait_until_run(dag, run_id, &what, |run| run["tasks"][task]["state"] == state).await
    }

    /// Returns the run, with its tasks, once `holds` is true of it.
    pub async fn wait_until_run(&self, dag: &str, run_id: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually_ok(&format!("{what} in run {run_id} of {dag}"), async || {
            let run = self.try_get(&self.run_path(dag, run_id)).await?;
            if holds(&run) { Ok(run) } else { Err(run.to_string()) }
        })
        .await
    }

    /// Subscribes to the server-sent events.
    pub async fn stream(&self, last_event_id: Option<&str>) -> EventStream {
        let mut request = self.request(Method::GET, "/api/v1/stream");
        if let Some(id) = last_event_id {
            request = request.header("Last-Event-ID", id);
        }
        let response = in_time("the event stream to open", request.send()).await;
        EventStream::new(response.and_then(reqwest::Response::error_for_status).expect("open the event stream"))
    }
}

impl Deref for Api {
    type Target = HttpClient;

    fn deref(&self) -> &HttpClient {
        &self.0
    }
}
