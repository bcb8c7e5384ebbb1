//! Airflow's side of a comparison.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pitot_connect::{Airflow, AirflowDag, AirflowTaskDefinition, Clients, Fault, ImportError, RecentRuns, Vault};

/// How often a request is made, if it meets transient faults.
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(500);
/// The longest pause that Airflow, or a gateway in front of it, can ask for.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A running Airflow. Its DAGs and import errors are listed once, and all else is read when it is asked for.
pub struct LiveAirflow {
    client: Airflow,
    name: String,
    dags: BTreeMap<String, AirflowDag>,
    import_errors: Vec<ImportError>,
}

impl LiveAirflow {
    pub async fn open(vault: Arc<Vault>, conn: &str) -> Result<Self, Fault> {
        let client = Clients::new(vault.clone()).airflow(conn).await?;
        let name = retrying(|| client.name()).await?;
        let dags = retrying(|| client.dags()).await?.into_iter().map(|dag| (dag.id.clone(), dag)).collect();
        let mut import_errors = match retrying(|| client.import_errors()).await {
            Err(fault) if fault.is_denied() => {
                tracing::warn!("Airflow's import errors are left out, since its user may not read them");
                Vec::new()
            }
            listed => listed?,
        };
        for error in &mut import_errors {
            error.stack_trace = vault.mask(error.stack_trace.trim()).into_owned();
        }
        Ok(Self { client, name, dags, import_errors })
    }

    /// Returns the release and the address.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.dags.keys().map(String::as_str)
    }

    pub fn import_errors(&self) -> &[ImportError] {
        &self.import_errors
    }

    /// A DAG that was not listed is looked up, since Airflow 2 lists no sub-DAGs.
    pub async fn dag(&self, id: &str) -> Result<Option<AirflowDag>, Fault> {
        match self.dags.get(id) {
            Some(listed) => Ok(Some(listed.clone())),
            None => retrying(|| self.client.dag(id)).await,
        }
    }

    pub async fn tasks(&self, id: &str) -> Result<Vec<AirflowTaskDefinition>, Fault> {
        retrying(|| self.client.task_definitions(id)).await
    }

    pub async fn recent_runs(&self, id: &str, scheduled: usize) -> Result<RecentRuns, Fault> {
        retrying(|| self.client.recent_runs(id, scheduled)).await
    }

    /// Fails unless Airflow still answers, and still accepts the credentials.
    pub async fn check(&self) -> Result<(), Fault> {
        retrying(|| self.client.test()).await.map(drop)
    }
}

async fn retrying<T, F: Future<Output = Result<T, Fault>>>(request: impl Fn() -> F) -> Result<T, Fault> {
    for _ in 1..TRIES {
        match request().await {
            Err(fault) if fault.is_transient() => {
                tokio::time::sleep(fault.retry_after().unwrap_or(PAUSE).min(LONGEST_PAUSE)).await;
            }
            outcome => return outcome,
        }
    }
    request().await
}
