//! An outside Airflow 3, through its REST API.

use std::sync::Arc;

use pitot_model::time::{Time, show};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Http, Reply, Request, Transport, extra_headers, query, segment};
use crate::{Connection, Fault};

const SERVICE: &str = "Airflow 3";
/// The page size, which is Airflow's default maximum. An Airflow with a lower maximum silently returns fewer.
const PAGE: usize = 100;
const MAX_ENTRIES: usize = 100_000;
/// The limit of a reply's size. It is large because one reply lists all of a DAG's tasks.
const BODY_BYTES: usize = 64 << 20;

/// A client for an outside Airflow 3. It is cheap to clone, and clones share one token.
#[derive(Clone)]
pub struct Airflow(Arc<Shared>);

struct Shared {
    http: Http,
    /// The body of a request for a token, unless the password is the token.
    sign_in: Option<Value>,
    token: Mutex<Option<String>>,
}

/// Which runs of a DAG to ask Airflow for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RunFilter {
    /// Logical dates from the first to the second, both included.
    Between(Time, Time),
    /// The run with the newest logical date or, if no run has one, the newest run.
    Latest,
    /// The runs whose partition key is exactly this.
    Partition(String),
}

/// A DAG run in an outside Airflow.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct AirflowRun {
    /// Airflow's `dag_run_id`, which is unique within the DAG.
    #[serde(rename = "dag_run_id")]
    pub run_id: String,
    /// `None` for a run that was triggered without a date.
    pub logical_date: Option<Time>,
    /// `queued`, `running`, `success` or `failed`.
    pub state: String,
    /// Airflow's `partition_key`, if the run has one.
    #[serde(rename = "partition_key")]
    pub partition: Option<String>,
}

/// A task instance in an outside Airflow.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct AirflowTask {
    /// The run that it belongs to, or empty if Airflow did not say.
    #[serde(rename = "dag_run_id", default)]
    pub run_id: String,
    /// The task's id, with the prefixes of its groups.
    pub task_id: String,
    /// The index of a mapped task's instance, or -1 if the task is not mapped.
    pub map_index: i64,
    /// Airflow's name for the state, or `None` until the instance is scheduled.
    pub state: Option<String>,
}

#[derive(Deserialize)]
struct Collection<T> {
    #[serde(alias = "dag_runs", alias = "task_instances", alias = "tasks", alias = "dags")]
    entries: Vec<T>,
    total_entries: usize,
}

impl Airflow {
    pub(crate) fn new(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        connection.expect_type(&["airflow", "http", "https"])?;
        let mut base = connection.url_at(connection.required_host()?, "http")?;
        let root = base.path().trim_end_matches('/').trim_end_matches("/api/v2").to_owned();
        base.set_path(&root);
        let http =
            Http { body_bytes: BODY_BYTES, ..Http::at(transport, connection, base, &extra_headers(connection))? };
        let password = connection.password.as_deref().unwrap_or_default();
        let sign_in = connection.login.as_ref().map(|login| json!({"username": login, "password": password}));
        let token = Mutex::new(connection.password.clone().filter(|_| sign_in.is_none()));
        Ok(Self(Arc::new(Shared { http, sign_in, token })))
    }

    /// Returns the runs that `filter` selects, in the order of their logical dates. An unknown DAG is a permanent
    /// fault.
    pub async fn runs(&self, dag: &str, filter: &RunFilter) -> Result<Vec<AirflowRun>, Fault> {
        let path = format!("{}/dagRuns", dag_path(dag)?);
        let conditions = match filter {
            RunFilter::Latest => return self.latest(dag, &path).await,
            RunFilter::Between(from, to) => {
                query(&[("logical_date_gte", show(*from)), ("logical_date_lte", show(*to))])
            }
            RunFilter::Partition(partition) => query(&[("partition_key_pattern", partition.clone())]),
        };
        let url = format!("{path}?{conditions}&order_by=logical_date&limit={PAGE}");
        let runs = self.pages(|offset| Request::get(format!("{url}&offset={offset}"))).await?;
        let mut runs: Vec<AirflowRun> = runs.ok_or_else(|| self.no_such_dag(dag))?;
        if let RunFilter::Partition(partition) = filter {
            // Airflow's search also finds keys that merely contain the partition.
            runs.retain(|run| run.partition.as_ref() == Some(partition));
        }
        Ok(runs)
    }

    async fn latest(&self, dag: &str, path: &str) -> Result<Vec<AirflowRun>, Fault> {
        // The bound leaves out runs without a date, which PostgreSQL would sort first.
        for order in ["-logical_date&logical_date_gte=1970-01-02T00:00:00Z", "-run_after"] {
            let page = self.find(Request::get(format!("{path}?limit=1&order_by={order}"))).await?;
            let page: Collection<AirflowRun> = page.ok_or_else(|| self.no_such_dag(dag))?;
            if !page.entries.is_empty() {
                return Ok(page.entries);
            }
        }
        Ok(Vec::new())
    }

    /// Looks up one run. Returns `None` if the DAG or the run does not exist.
    pub async fn run(&self, dag: &str, run_id: &str) -> Result<Option<AirflowRun>, Fault> {
        self.find(Request::get(run_path(dag, run_id)?)).await
    }

    /// Returns the task instances of a run, or none if the run does not exist.
    pub async fn task_instances(&self, dag: &str, run_id: &str) -> Result<Vec<AirflowTask>, Fault> {
        let url = format!("{}/taskInstances?order_by=id&limit={PAGE}", run_path(dag, run_id)?);
        Ok(self.pages(|offset| Request::get(format!("{url}&offset={offset}"))).await?.unwrap_or_default())
    }

    /// Returns the task instances of several runs, and only those of `tasks` unless that is empty. Airflow adds a row
    /// to its audit log for each page.
    pub async fn task_instances_of_runs(
        &self,
        dag: &str,
        run_ids: &[String],
        tasks: &[String],
    ) -> Result<Vec<AirflowTask>, Fault> {
        if run_ids.is_empty() {
            return Ok(Vec::new());
        }
        let request = |offset: usize| {
            let body = json!({
                "dag_ids": [dag],
                "dag_run_ids": run_ids,
                "task_ids": Some(tasks).filter(|tasks| !tasks.is_empty()),
                "order_by": "id",
                "page_limit": PAGE,
                "page_offset": offset,
            });
            Request::post_json("api/v2/dags/~/dagRuns/~/taskInstances/list", &body)
        };
        self.pages(request).await?.ok_or_else(|| self.no_such_dag(dag))
    }

    /// Returns the ids of the tasks in the DAG's newest version.
    pub async fn dag_tasks(&self, dag: &str) -> Result<Vec<String>, Fault> {
        #[derive(Deserialize)]
        struct Task {
            task_id: String,
        }
        let tasks = self.find(Request::get(format!("{}/tasks", dag_path(dag)?))).await?;
        let tasks: Collection<Task> = tasks.ok_or_else(|| self.no_such_dag(dag))?;
        Ok(tasks.entries.into_iter().map(|task| task.task_id).collect())
    }

    /// Starts a run, or finds the one that an earlier call with this `run_id` started.
    pub async fn trigger(
        &self,
        dag: &str,
        run_id: &str,
        logical_date: Option<Time>,
        conf: Option<&Value>,
    ) -> Result<AirflowRun, Fault> {
        let body = json!({"dag_run_id": run_id, "logical_date": logical_date, "conf": conf.unwrap_or(&json!({}))});
        let reply = self.send(Request::post_json(format!("{}/dagRuns", dag_path(dag)?), &body)).await?;
        match reply.status {
            404 => Err(self.no_such_dag(dag)),
            // Airflow answers 409 both when the run id exists and when another run has the logical date.
            409 => self.run(dag, run_id).await?.ok_or_else(|| {
                reply.fault().context(format_args!("Airflow has another run of {dag:?} with this logical date"))
            }),
            _ => reply.parse(SERVICE),
        }
    }

    pub(crate) async fn test(&self) -> Result<String, Fault> {
        let dags: Collection<Value> = self.send(Request::get("api/v2/dags?limit=1")).await?.parse(SERVICE)?;
        Ok(format!("Airflow accepted the credentials; DAGs visible: {}", dags.total_entries))
    }

    /// Sends a request and parses the reply. Returns `None` for a 404.
    async fn find<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>, Fault> {
        let reply = self.send(request).await?;
        if reply.status == 404 { Ok(None) } else { reply.parse(SERVICE).map(Some) }
    }

    async fn pages<T: DeserializeOwned>(&self, request: impl Fn(usize) -> Request) -> Result<Option<Vec<T>>, Fault> {
        let mut entries = Vec::new();
        while let Some(page) = self.find::<Collection<T>>(request(entries.len())).await? {
            if page.total_entries > MAX_ENTRIES {
                let found = page.total_entries;
                return Err(Fault::permanent(format!(
                    "Airflow has {found} matching entries; the limit is {MAX_ENTRIES}"
                )));
            }
            let is_last = page.entries.is_empty() || entries.len() + page.entries.len() >= page.total_entries;
            entries.extend(page.entries);
            if is_last {
                return Ok(Some(entries));
            }
        }
        Ok(None)
    }

    /// Sends a request, and signs in again if the token is refused. An expired token gets 401, and one from before a
    /// change of Airflow's signing key gets 403.
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let token = self.token(None).await?;
        let reply = self.send_with(request.clone(), token.as_deref()).await?;
        if !matches!(reply.status, 401 | 403) || self.0.sign_in.is_none() {
            return Ok(reply);
        }
        self.send_with(request, self.token(token.as_deref()).await?.as_deref()).await
    }

    async fn send_with(&self, mut request: Request, token: Option<&str>) -> Result<Reply, Fault> {
        request.headers.extend(token.map(|token| ("authorization".into(), format!("Bearer {token}"))));
        self.0.http.send(&request).await
    }

    /// Returns the token. Signs in if there is none or it equals `refused`, so that all the requests which found it
    /// stale cause one sign-in.
    async fn token(&self, refused: Option<&str>) -> Result<Option<String>, Fault> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
        }
        let mut token = self.0.token.lock().await;
        if let Some(sign_in) = self.0.sign_in.as_ref().filter(|_| token.is_none() || token.as_deref() == refused) {
            let granted = self.0.http.send(&Request::post_json("auth/token", sign_in)).await?.parse::<Granted>(SERVICE);
            *token = Some(granted.map_err(|fault| fault.context("cannot sign in to Airflow"))?.access_token);
        }
        Ok(token.clone())
    }

    fn no_such_dag(&self, dag: &str) -> Fault {
        Fault::permanent(format!("no such DAG {dag:?} in the Airflow at {}", self.0.http.origin(&Request::get(""))))
    }
}

fn dag_path(dag: &str) -> Result<String, Fault> {
    Ok(format!("api/v2/dags/{}", name(dag)?))
}

fn run_path(dag: &str, run_id: &str) -> Result<String, Fault> {
    Ok(format!("{}/dagRuns/{}", dag_path(dag)?, name(run_id)?))
}

/// Escapes an id as a path segment. It refuses `~`, which means all to Airflow, and `/`, which separates even when
/// escaped.
fn name(id: &str) -> Result<String, Fault> {
    if id == "~" || id.contains('/') {
        Err(Fault::permanent(format!("{id:?} is not an id in Airflow")))
    } else {
        segment(id)
    }
}
