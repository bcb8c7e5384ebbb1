//! What differs between the test Airflows of the two major releases.

use std::path::{Path, PathBuf};

use super::Airflow;
use crate::system::{Port, programs};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AirflowRelease {
    /// It takes basic auth, and is served below a path.
    Two,
    Three,
}

impl AirflowRelease {
    /// Returns a program of the release's environment, such as `python`.
    pub fn program(self, name: &str) -> PathBuf {
        match self {
            Self::Two => programs::airflow2_program(name),
            Self::Three => programs::venv_program(name),
        }
    }

    pub(super) fn base_path(self) -> &'static str {
        if self == Self::Two { "/airflow" } else { "" }
    }

    pub(super) fn api(self) -> &'static str {
        if self == Self::Two { "/api/v1" } else { "/api/v2" }
    }

    /// Returns the settings that only this release has, for a server at `url`.
    pub(super) fn settings(self, home: &Path, url: &str) -> Vec<(&'static str, String)> {
        match self {
            Self::Two => vec![
                ("API__AUTH_BACKENDS", "airflow.api.auth.backend.basic_auth".to_owned()),
                ("FAB__UPDATE_FAB_PERMS", "False".to_owned()),
                ("SCHEDULER__STANDALONE_DAG_PROCESSOR", "True".to_owned()),
                ("WEBSERVER__BASE_URL", url.to_owned()),
                ("WEBSERVER__SECRET_KEY", "0".repeat(64)),
            ],
            Self::Three => vec![
                ("API__BASE_URL", url.to_owned()),
                ("API__EXPOSE_STACKTRACE", "True".to_owned()),
                ("API_AUTH__JWT_SECRET", "0".repeat(64)),
                ("CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE", home.join("passwords.json").display().to_string()),
                ("CORE__SIMPLE_AUTH_MANAGER_USERS", format!("{}:admin", Airflow::LOGIN)),
            ],
        }
    }

    /// `apps` names the APIs that Airflow 3 is to serve.
    pub(super) fn server_command(self, port: &Port, apps: &str) -> String {
        let port = port.number();
        match self {
            // `airflow webserver` runs this too, but as a new program, which would build the application again.
            Self::Two => format!("gunicorn --bind 127.0.0.1:{port} --timeout 0 airflow.www.app:cached_app()"),
            Self::Three => format!("airflow api-server --apps {apps} --host 127.0.0.1 --port {port}"),
        }
    }
}
