//! A session with MariaDB has the server's time zone.

use pitot_integration_tests::{MariaDb, Pitot, Postgres};

use crate::sources::support::*;

#[tokio::test]
async fn mariadb_keeps_the_servers_zone_and_a_copy_keeps_the_instant() {
    let yaml = "
dag: load
tasks:
  wait: {wait_sql: {conn: shop, query: \"select count(*) from visits where date(at) = '2026-01-02'\"}}
  out: {sql_copy: {from: {conn: shop, query: select at from visits}, to: {conn: dwh, table: visits}}}
  back: {after: out, sql_copy: {from: {conn: dwh, query: select at from visits}, to: {conn: shop, table: copies}}}
  same: {after: back, sql_check: {conn: shop, query: select count(*) from visits natural join copies, equals: 1}}
";
    let (postgres, mariadb) = tokio::join!(Postgres::start(), MariaDb::start());
    postgres
        .execute("ALTER DATABASE postgres SET TimeZone = 'America/Lima'; CREATE TABLE visits (at timestamptz)")
        .await;
    let tables = "SET GLOBAL time_zone = '+09:00'; SET time_zone = '+00:00';
        CREATE TABLE visits (at timestamp NULL); CREATE TABLE copies (at timestamp NULL);
        INSERT INTO visits VALUES ('2026-01-01 20:00:00')";
    mariadb.execute(tables).await;
    let builder = Pitot::builder().conn("shop", &mariadb.url()).conn("dwh", &postgres.url());
    let pitot = builder.conn("wrong", &mariadb.url_as("stranger", "mistyped")).dags(yaml).start().await;
    pitot.cli(&["connections", "test", "shop"]).await.success();
    assert_mentions(&pitot.cli(&["connections", "test", "wrong"]).await.exit_code(1).stderr, &["Access denied"]);

    Run::start(&pitot, "load").await.succeeds().await;

    assert_eq!(postgres.count("SELECT count(*) FROM visits WHERE at = '2026-01-01 20:00Z'").await, 1);
}
