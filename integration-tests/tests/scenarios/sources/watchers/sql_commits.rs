//! Watches of rows that commit out of order, are announced, or come during an outage.

use pitot_integration_tests::{MariaDb, Pitot, Postgres, eventually};
use serde_json::json;

use crate::sources::support::*;

fn loads(source_keys: &str, interval: &str) -> String {
    format!(
        "dataset: loads\nwatch: {{sql: {{conn: dwh, table: loads, cursor: id, {source_keys}}}, poke_interval: {interval}}}"
    )
}

/// Defines the scenario for one type of server. It is a macro because `Postgres` and `MariaDb` share no trait.
macro_rules! late_commit_scenario {
    ($name:ident, $server:ty, lookback: $lookback:literal) => {
        #[tokio::test]
        async fn $name() {
            let server = <$server>::start().await;
            server.execute("CREATE TABLE loads (id SERIAL PRIMARY KEY)").await;
            let yaml = loads(concat!("lookback: ", $lookback), "20ms");
            let mut pitot = Pitot::builder().conn("dwh", &server.url()).dags(&yaml).start().await;
            let watch = Watch::started(&pitot, "loads").await;

            let mut slow = server.pool().begin().await.unwrap();
            sqlx::raw_sql("INSERT INTO loads VALUES (DEFAULT)").execute(&mut *slow).await.unwrap();
            server.execute("INSERT INTO loads VALUES (DEFAULT), (DEFAULT)").await;
            watch.assert_extras("id", json!([2, 3])).await;
            pitot.crash_and_restart().await;
            let watch = Watch::of(&pitot, "loads");
            watch.after_a_round().await;
            watch.after_a_round().await;

            slow.commit().await.unwrap();
            watch.assert_extras("id", json!([2, 3, 1])).await;
        }
    };
}

late_commit_scenario!(mariadb_rows_may_commit_late_within_the_lookback, MariaDb, lookback: "10m");
late_commit_scenario!(postgres_rows_may_commit_late_even_past_the_lookback, Postgres, lookback: "10ms");

#[tokio::test]
async fn a_notify_hurries_the_check_even_after_an_outage() {
    let mut postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE loads (id int)").await;
    let pitot = Pitot::builder().conn("dwh", &postgres.url()).dags(&loads("listen: Load Done", "1h")).start().await;
    let watch = Watch::started(&pitot, "loads").await;
    let announce = async |postgres: &Postgres, id: u32| {
        let listeners = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND state = 'idle'";
        eventually("a listener", async || (postgres.count(listeners).await == 1).then_some(())).await;
        postgres.execute(&format!("INSERT INTO loads VALUES ({id}); NOTIFY \"Load Done\"")).await;
    };

    announce(&postgres, 1).await;
    watch.events(1).await;
    postgres.stop().await;
    postgres.resume().await;
    announce(&postgres, 2).await;
    assert_eq!(watch.extras("id", 2).await, [1, 2]);
}

#[tokio::test]
async fn an_outage_or_a_wrong_column_breaks_the_watcher_until_it_is_mended() {
    let mut postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE loads (id int)").await;
    let pitot = Pitot::builder().conn("dwh", &postgres.url()).dags(&loads("", "50ms")).start().await;
    let watch = Watch::started(&pitot, "loads").await;

    postgres.stop().await;
    watch.broken("refused").await;
    postgres.resume().await;
    postgres.execute("ALTER TABLE loads RENAME id TO number; INSERT INTO loads VALUES (1)").await;
    watch.broken("does not exist").await;

    postgres.execute("ALTER TABLE loads RENAME number TO id").await;
    watch.assert_extras("id", json!([1])).await;
}
