//! A MariaDB server with one database, `warehouse`.

use std::path::Path;

use rustix::process::Signal;
use sqlx::mysql::{MySqlConnectOptions, MySqlRow};
use sqlx::{AssertSqlSafe, ConnectOptions, MySqlPool, Row};
use tempfile::TempDir;

use crate::http::percent_encode;
use crate::system::{Port, Process, prepared, programs};

const SETTINGS: [&str; 6] = [
    "--no-defaults",
    "--skip-name-resolve",
    "--character-set-server=utf8mb4",
    "--innodb-log-file-size=4M",
    "--innodb-flush-log-at-trx-commit=0",
    "--debug-no-sync",
];
const INSTALL: [&str; 2] = ["--auth-root-authentication-method=normal", "--skip-test-db"];
const AT_START: &str = "CREATE DATABASE IF NOT EXISTS warehouse;
CREATE USER IF NOT EXISTS harness;
GRANT ALL ON *.* TO harness WITH GRANT OPTION;
";

pub struct MariaDb {
    pool: MySqlPool,
    process: Process,
    port: Port,
    _folder: TempDir,
}

impl MariaDb {
    pub async fn start() -> Self {
        let program = programs::system("mariadbd");
        let folder = prepared::folder("mariadb", &program, (SETTINGS, INSTALL, AT_START), initialise).await;
        let port = Port::reserve();
        let mut command = programs::unprivileged_command(&program, folder.path());
        command.args(SETTINGS).args(paths(folder.path()));
        command.args(["--bind-address=127.0.0.1", &format!("--port={}", port.number())]);
        command.args(["--socket=socket", "--default-time-zone=+00:00"]);
        command.arg("--init-file").arg(folder.path().join("start.sql"));
        let process = Process::new("MariaDB", command, folder.path().join("log"));
        let url = format!("mysql://harness@{}/warehouse", port.address());
        let pool = MySqlPool::connect_lazy_with(url.parse::<MySqlConnectOptions>().expect("a valid URL"));
        let mut mariadb = Self { pool, process, port, _folder: folder };
        mariadb.resume().await;
        mariadb
    }

    /// Returns the URL for the superuser, who needs no password.
    pub fn url(&self) -> String {
        format!("mysql://root@{}/warehouse", self.port.address())
    }

    pub fn url_as(&self, role: &str, password: &str) -> String {
        format!("mysql://{role}:{}@{}/warehouse", percent_encode(password), self.port.address())
    }

    /// Makes a user who may do anything in the database, and returns its URL.
    pub async fn create_role(&self, role: &str, password: &str) -> String {
        let quoted = password.replace('\\', "\\\\").replace('\'', "''");
        self.execute(&format!("GRANT ALL ON warehouse.* TO {role} IDENTIFIED BY '{quoted}'")).await;
        self.url_as(role, password)
    }

    pub fn pool(&self) -> &MySqlPool {
        &self.pool
    }

    /// Runs one statement or several.
    pub async fn execute(&self, sql: &str) {
        self.rows(sql).await;
    }

    /// Returns every cell of the result as text, and a null as `NULL`.
    pub async fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&self.pool).await;
        rows.unwrap_or_else(|error| panic!("{sql}: {error}")).iter().map(cells).collect()
    }

    pub async fn stop(&mut self) {
        self.process.stop(Signal::TERM).await;
    }

    /// Starts a stopped server, with the same port and data.
    pub async fn resume(&mut self) {
        let options = self.pool.connect_options();
        self.process.start(async || options.connect().await).await;
    }
}

/// Each server needs its own `tmpdir`: at start it deletes every temporary table that it finds there.
fn paths(folder: &Path) -> [String; 2] {
    [format!("--datadir={}/data", folder.display()), format!("--tmpdir={}", folder.display())]
}

async fn initialise(folder: &Path) {
    let mut install = programs::unprivileged_command(&programs::system("mariadb-install-db"), folder);
    install.args(SETTINGS).args(INSTALL).args(paths(folder));
    programs::run(install).await;
    std::fs::write(folder.join("start.sql"), AT_START).expect("write start.sql");
}

fn cells(row: &MySqlRow) -> Vec<String> {
    let cell = |index| row.get_unchecked::<Option<String>, _>(index).unwrap_or_else(|| "NULL".into());
    (0..row.len()).map(cell).collect()
}
