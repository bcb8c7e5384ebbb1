//! One interface to the three databases that the SQL operators are tested on.

use std::path::{Path, PathBuf};

use pitot_integration_tests::{MariaDb, Postgres};
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row};
use tempfile::TempDir;

pub enum Database {
    Sqlite(TempDir),
    Postgres(Postgres),
    MariaDb(MariaDb),
}

impl Database {
    pub fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().expect("make a folder"))
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite://{}", file_in(folder).display()),
            Self::Postgres(server) => server.url(),
            Self::MariaDb(server) => server.url(),
        }
    }

    /// Runs statements, and returns each row as its cells' text, separated by `|`.
    pub async fn query(&self, sql: &str) -> Vec<String> {
        match self {
            Self::Sqlite(folder) => query_sqlite(&file_in(folder), sql).await,
            Self::Postgres(server) => joined(server.rows(sql).await),
            Self::MariaDb(server) => joined(server.rows(sql).await),
        }
    }
}

fn file_in(folder: &TempDir) -> PathBuf {
    folder.path().join("warehouse.db")
}

pub fn joined(rows: Vec<Vec<String>>) -> Vec<String> {
    rows.iter().map(|cells| cells.join("|")).collect()
}

/// Like [`Database::query`].
pub async fn query_sqlite(file: &Path, sql: &str) -> Vec<String> {
    let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
    let mut connection = options.connect().await.expect("open the database");
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await;
    connection.close().await.expect("close the database");
    joined(rows.unwrap_or_else(|error| panic!("{sql}: {error}")).iter().map(cells).collect())
}

fn cells(row: &SqliteRow) -> Vec<String> {
    let cell = |index| row.get_unchecked::<Option<String>, _>(index).unwrap_or_else(|| "NULL".into());
    (0..row.len()).map(cell).collect()
}

/// Turns each `async fn scenario(database: Database)` into three tests.
macro_rules! on_each_database {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use pitot_integration_tests::{MariaDb, Postgres};

            use super::Database;

            #[tokio::test]
            async fn sqlite() {
                super::$scenario(Database::sqlite()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$scenario(Database::Postgres(Postgres::start().await)).await;
            }

            #[tokio::test]
            async fn mariadb() {
                super::$scenario(Database::MariaDb(MariaDb::start().await)).await;
            }
        }
    )+};
}

pub(super) use on_each_database;
