//! How the test Airflow is set up and started, in each major release.

use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::Airflow;
use crate::system::{Port, programs};

const DAG_FILE: &str = include_str!("nightly.py");
const SETTINGS: [(&str, &str); 6] = [
    ("AIRFLOW__CORE__LOAD_EXAMPLES", "False"),
    ("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", "False"),
    ("AIRFLOW__CORE__HOSTNAME_CALLABLE", "socket.gethostname"),
    ("AIRFLOW__CORE__PARALLELISM", "1"),
    ("AIRFLOW__LOGGING__LOGGING_LEVEL", "WARNING"),
    ("AIRFLOW__API__EXPOSE_STACKTRACE", "True"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AirflowRelease {
    /// It takes basic auth, and is served below a path.
    Two,
    Three,
}

impl AirflowRelease {
    pub(super) fn program(self, name: &str) -> PathBuf {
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

    /// Returns what a prepared home depends on, besides the program.
    pub(super) fn recipe(self) -> impl Hash {
        (DAG_FILE, SETTINGS, Airflow::PASSWORD)
    }

    pub(super) async fn initialise(self, home: &Path) {
        // Without a settings file Airflow writes its own, full of this folder's path.
        std::fs::write(home.join("airflow.cfg"), "").expect("write the settings");
        std::fs::create_dir(home.join("dags")).expect("make the DAG folder");
        std::fs::write(home.join("dags/nightly.py"), DAG_FILE).expect("write the DAG");
        programs::run(self.command("airflow", home, "db migrate")).await;
        programs::run(self.command("airflow", home, "dags reserialize")).await;
        let (login, password) = (Airflow::LOGIN, Airflow::PASSWORD);
        match self {
            Self::Two => {
                let user = format!("users create -r Admin -u {login} -p {password} -f P -l P -e pitot@example.com");
                programs::run(self.command("airflow", home, &user)).await;
                programs::run(self.command("airflow", home, "sync-perm")).await;
            }
            Self::Three => {
                let passwords = json!({login: password}).to_string();
                std::fs::write(home.join("passwords.json"), passwords).expect("write the passwords");
            }
        }
    }

    pub(super) fn server(self, home: &Path, port: &Port) -> Command {
        let port = port.number();
        match self {
            Self::Two => {
                // `airflow webserver` runs this too, but first builds the application once more.
                let arguments = format!("--bind 127.0.0.1:{port} --timeout 0 airflow.www.app:cached_app()");
                let mut command = self.command("gunicorn", home, &arguments);
                command.env("AIRFLOW__FAB__UPDATE_FAB_PERMS", "False");
                command
            }
            Self::Three => {
                self.command("airflow", home, &format!("api-server --apps core --host 127.0.0.1 --port {port}"))
            }
        }
    }

    fn command(self, program: &str, home: &Path, arguments: &str) -> Command {
        let mut command = programs::command(&self.program(program), home);
        command.args(arguments.split(' ')).envs(SETTINGS).env("AIRFLOW_HOME", home).env("TMPDIR", home);
        match self {
            Self::Two => {
                command.env("AIRFLOW__API__AUTH_BACKENDS", "airflow.api.auth.backend.basic_auth");
                command.env("AIRFLOW__WEBSERVER__BASE_URL", format!("http://127.0.0.1{}", self.base_path()));
                command.env("AIRFLOW__WEBSERVER__SECRET_KEY", "0".repeat(64));
            }
            Self::Three => {
                command.env("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS", format!("{}:admin", Airflow::LOGIN));
                command.env("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE", home.join("passwords.json"));
                command.env("AIRFLOW__API_AUTH__JWT_SECRET", "0".repeat(64));
            }
        }
        command
    }
}
