//! A PostgreSQL server.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use rustix::process::Signal;
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, PgPool, Row};
use tempfile::TempDir;

use crate::http::percent_encode;
use crate::system::{Port, Process, prepared, programs, temp_folder};

const INITDB: &str = "--pgdata=data --username=postgres --encoding=UTF8 --no-locale --no-sync";
const ACCESS: &str = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
const SETTINGS: [&str; 4] = [
    "--listen_addresses=127.0.0.1",
    "--unix_socket_directories=",
    "--dynamic_shared_memory_type=mmap",
    "--timezone=UTC",
];

pub struct Postgres {
    pool: PgPool,
    process: Process,
    port: Port,
    folder: TempDir,
}

impl Postgres {
    /// A server that never syncs its files, for speed.
    pub async fn start() -> Self {
        Self::start_with(&["--fsync=off", "--full_page_writes=off"]).await
    }

    /// A server that syncs every commit, for measurements.
    pub async fn durable() -> Self {
        Self::start_with(&[]).await
    }

    async fn start_with(settings: &[&str]) -> Self {
        let program = programs::postgres("postgres");
        let folder = prepared::folder("postgres", &program, (INITDB, ACCESS), initialise).await;
        let port = Port::reserve();
        let mut command = programs::unprivileged_command(&program, folder.path());
        command.args(["-D", "data", "-p", &port.number().to_string()]).args(SETTINGS).args(settings);
        let mut process = Process::new("PostgreSQL", command, folder.path().join("log"));
        // A killed server would leave its shared memory segment behind.
        process.shutdown_signal = Some(Signal::QUIT);
        let url = format!("postgres://postgres@{}/postgres?application_name=harness&sslmode=disable", port.address());
        let pool = PgPool::connect_lazy_with(url.parse::<PgConnectOptions>().expect("a valid URL"));
        let mut postgres = Self { pool, process, port, folder };
        postgres.resume().await;
        postgres
    }

    /// Returns the URL for the superuser, who needs no password.
    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.port.address())
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    /// Makes every new transaction read-only, as on a standby, or undoes that.
    pub async fn refuse_writes(&self, refuse: bool) {
        self.execute(&format!("ALTER SYSTEM SET default_transaction_read_only = {refuse}")).await;
        self.execute("SELECT pg_reload_conf()").await;
    }

    /// Ends the server without a checkpoint, so that the next start recovers from its log.
    pub async fn crash(&mut self) {
        self.process.stop(Signal::QUIT).await;
    }

    pub fn url_as(&self, role: &str, password: &str) -> String {
        format!("postgres://{role}:{}@{}/postgres", percent_encode(password), self.port.address())
    }

    /// Makes a role that may read, write and create tables, and returns its URL.
    pub async fn create_role(&self, role: &str, password: &str) -> String {
        let quoted = password.replace('\'', "''");
        self.execute(&format!(
            "CREATE ROLE {role} LOGIN PASSWORD '{quoted}' IN ROLE pg_read_all_data, pg_write_all_data;
             GRANT CREATE ON SCHEMA public TO {role};
             ALTER ROLE {role} SET log_statement = 'all'"
        ))
        .await;
        self.url_as(role, password)
    }

    pub fn pool(&self) -> &PgPool {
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

    /// The first cell, which must be a whole number.
    pub async fn count(&self, sql: &str) -> usize {
        self.rows(sql).await[0][0].parse().expect("a whole number")
    }

    /// How often the roles from [`Self::create_role`] have run a statement that contains `text`.
    pub fn times_run(&self, text: &str) -> usize {
        let log = self.process.log().replace("\n\t", " ");
        log.lines().filter(|entry| entry.contains(" LOG:  ") && entry.contains(text)).count()
    }

    /// What psql prints for `sql`, with `|` between cells, or its complaint.
    pub async fn psql(url: &str, sql: &str) -> Result<String, String> {
        let home = temp_folder("psql");
        let mut command = programs::command(&programs::postgres("psql"), home.path());
        command.args(["--no-password", "--quiet", "--no-align", "--tuples-only", "--command", sql, "--dbname", url]);
        let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.expect("run psql");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Writes the database to a file, which [`Self::restore`] reads.
    pub(crate) async fn dump(&self, file: &Path) {
        let mut command = programs::command(&programs::postgres("pg_dump"), self.folder.path());
        command.args(["--format=custom", "--dbname", &self.url(), "--file"]).arg(file);
        programs::run(command).await;
    }

    pub(crate) async fn restore(&self, file: &Path) {
        let mut command = programs::command(&programs::postgres("pg_restore"), self.folder.path());
        command.args(["--single-transaction", "--dbname", &self.url()]).arg(file);
        programs::run(command).await;
    }

    /// Writes a file of the data folder, such as `pg_hba.conf` or `server.key`, for the server's next start.
    pub fn write(&self, name: &str, text: &str) {
        let owner = fs::metadata(self.folder.path()).expect("find the server's user");
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, text).expect("write to the data folder");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("make the file private");
        chown(&path, Some(owner.uid()), Some(owner.gid())).expect("hand the file to the server's user");
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.resume().await;
    }

    pub async fn stop(&mut self) {
        self.process.stop(Signal::INT).await;
    }

    /// Starts a stopped server, with the same port and data.
    pub async fn resume(&mut self) {
        let options = self.pool.connect_options();
        self.process.start(async || options.connect().await).await;
    }
}

async fn initialise(folder: &Path) {
    let mut initdb = programs::unprivileged_command(&programs::postgres("initdb"), folder);
    initdb.args(INITDB.split(' '));
    programs::run(initdb).await;
    fs::write(folder.join("data/pg_hba.conf"), ACCESS).expect("write pg_hba.conf");
}

fn cells(row: &PgRow) -> Vec<String> {
    let cell = |index| row.get_unchecked::<Option<String>, _>(index).unwrap_or_else(|| "NULL".into());
    (0..row.len()).map(cell).collect()
}
