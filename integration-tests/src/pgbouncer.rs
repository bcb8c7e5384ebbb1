//! PgBouncer before a PostgreSQL server, with its default settings apart from the pool's mode.

use std::fs;

use tempfile::TempDir;

use crate::Postgres;
use crate::system::{Port, Process, programs, temp_folder};

const ROLE: &str = "pooled";
const PASSWORD: &str = "pooler-password";

pub struct PgBouncer {
    _process: Process,
    url: String,
    _port: Port,
    _folder: TempDir,
}

impl PgBouncer {
    /// `mode` is `session`, `transaction` or `statement`. It makes the role `pooled`, so a server can have only one.
    pub async fn start(postgres: &Postgres, mode: &str) -> Self {
        postgres.create_role(ROLE, PASSWORD).await;
        let folder = temp_folder("pgbouncer");
        let port = Port::reserve();
        let server = postgres.address().replace(':', " port=");
        let settings = format!(
            "[databases]\npostgres = host={server}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_file = users.txt\npool_mode = {mode}\n",
            port.number()
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings).expect("write PgBouncer's settings");
        fs::write(folder.path().join("users.txt"), format!("\"{ROLE}\" \"{PASSWORD}\"\n")).expect("write its users");
        let mut command = programs::unprivileged_command(&programs::system("pgbouncer"), folder.path());
        command.arg("pgbouncer.ini");
        let mut process = Process::new("PgBouncer", command, folder.path().join("log"));
        let url = format!("postgres://{ROLE}:{PASSWORD}@{}/postgres", port.address());
        process.start(async || Postgres::psql(&url, "SELECT 1").await).await;
        Self { _process: process, url, _port: port, _folder: folder }
    }

    /// Returns the URL for a role that may read, write and create tables.
    pub fn url(&self) -> &str {
        &self.url
    }
}
