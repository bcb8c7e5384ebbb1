//! The reasons for which a project's own settings keep a task in Python.

use pitot_model::definition::{Action, Sensor, Task};
use serde_json::{Value, json};

use crate::Setup;

/// The starts and ends of the names of variables that every client of a network service may read.
const NETWORK_VARIABLES: [&str; 4] = ["_PROXY", "_CA_BUNDLE", "SSL_CERT_", "NETRC"];

/// Returns why `task` would not end as in Airflow if it were native, or `None` if it would.
pub fn why_not_native(task: &Task, dag_params: &Value, setup: &Setup) -> Option<String> {
    // The files that the scheduler reads move on to other commits. In Python, the task gets the path of its own.
    if let Some(checkout) = &setup.checkout {
        let path = json!(checkout.to_string_lossy()).to_string();
        if json!([task, dag_params]).to_string().contains(path.trim_matches('"')) {
            return Some("it names a path in the repository, which differs for each commit".to_owned());
        }
    }
    // The triggerer checks all projects' waits in one process, which has none of their variables.
    let Action::Wait(sensor) = &task.action else { return None };
    let own: &[&str] = match &**sensor {
        Sensor::WaitS3 { .. } => &["AWS_", "BOTO_"],
        Sensor::WaitGcs { .. } => &["GOOGLE_", "GCE_", "_GCE_CHECK", "CLOUDSDK_", "STORAGE_EMULATOR_", "API_ENDPOINT_"],
        Sensor::WaitAzure { .. } => &["AZURE_", "IDENTITY_", "MSI_"],
        Sensor::WaitSql { .. } => &["PG", "MYSQL_"],
        Sensor::WaitHttp(_) | Sensor::WaitHdfs { .. } | Sensor::WaitAirflow { .. } => &[],
        Sensor::WaitFile(_)
        | Sensor::WaitTime(_)
        | Sensor::WaitTask(_)
        | Sensor::WaitDataset(_)
        | Sensor::WaitApproval(_) => return None,
    };
    let matters = |name: &&String| {
        let name = name.to_uppercase();
        own.iter().chain(&NETWORK_VARIABLES).any(|part| name.starts_with(part) || name.ends_with(part))
    };
    setup.env.keys().find(matters).map(|name| format!("its project sets {name}"))
}
