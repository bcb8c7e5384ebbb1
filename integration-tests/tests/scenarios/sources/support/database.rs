//! The three kinds of database behind one face.

use pitot_integration_tests::{MariaDb, Pitot, PitotBuilder, Postgres};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, SqlitePool};
use tempfile::TempDir;

pub enum Database {
    Postgres(Postgres),
    MariaDb(MariaDb),
    Sqlite(SqlitePool, TempDir),
}

impl Database {
    pub async fn postgres() -> Self {
        Self::Postgres(Postgres::start().await)
    }

    pub async fn mariadb() -> Self {
        Self::MariaDb(MariaDb::start().await)
    }

    pub async fn sqlite() -> Self {
        let folder = TempDir::with_prefix("pitot-test-sqlite-").expect("make a folder");
        let options = SqliteConnectOptions::new().filename(folder.path().join("dwh.db")).create_if_missing(true);
        let pool = SqlitePool::connect_with(options.journal_mode(SqliteJournalMode::Wal)).await;
        Self::Sqlite(pool.expect("make a database"), folder)
    }

    /// With the connection `dwh` to this database.
    pub fn pitot(&self) -> PitotBuilder {
        let url = match self {
            Self::Postgres(server) => server.url(),
            Self::MariaDb(server) => server.url(),
            Self::Sqlite(_, folder) => format!("sqlite://{}/dwh.db", folder.path().display()),
        };
        Pitot::builder().conn("dwh", &url)
    }

    /// Gives the number of rows that the statements return.
    pub async fn try_execute(&self, sql: &str) -> sqlx::Result<usize> {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql));
        Ok(match self {
            Self::Postgres(server) => statements.fetch_all(server.pool()).await?.len(),
            Self::MariaDb(server) => statements.fetch_all(server.pool()).await?.len(),
            Self::Sqlite(pool, _) => statements.fetch_all(pool).await?.len(),
        })
    }

    pub async fn execute(&self, sql: &str) -> usize {
        self.try_execute(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// `text` as a literal of this dialect.
    pub fn quote(&self, text: &str) -> String {
        let text = if matches!(self, Self::MariaDb(_)) { text.replace('\\', "\\\\") } else { text.to_owned() };
        format!("'{}'", text.replace('\'', "''"))
    }
}

/// Turns each `async fn scenario(database: Database)` into a test for each kind of database.
macro_rules! on_each_database {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use $crate::sources::support::Database;

            #[tokio::test]
            async fn postgres() {
                super::$scenario(Database::postgres().await).await;
            }

            #[tokio::test]
            async fn mariadb() {
                super::$scenario(Database::mariadb().await).await;
            }

            #[tokio::test]
            async fn sqlite() {
                super::$scenario(Database::sqlite().await).await;
            }
        }
    )+};
}
pub(in crate::sources) use on_each_database;
