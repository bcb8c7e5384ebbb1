//! Watches of rows and values, on each kind of database.

use serde_json::json;

use crate::sources::support::*;

on_each_database!(each_new_row_gives_one_event_across_restarts, each_change_of_the_first_row_is_an_event);

async fn each_new_row_gives_one_event_across_restarts(database: Database) {
    let yaml = "
dataset: loads
watch: {sql: {conn: dwh, table: load_log, cursor: id, partition_column: day}, poke_interval: 50ms}
---
dataset: by_time
watch:
  sql: {conn: dwh, query: 'select id, done from load_log where id <> 4;', cursor: done, key: id, lookback: 50ms}
  poke_interval: 50ms
  existing: emit
---
dataset: later
watch: {sql: {conn: dwh, table: made_later, cursor: id}, poke_interval: 50ms}
";
    let insert = async |id: u32, second: u32| {
        database
            .execute(&format!("INSERT INTO load_log VALUES ({id}, '2024-03-0{id}', '2024-03-09 10:00:0{second}')"))
            .await;
    };
    database.execute("CREATE TABLE load_log (id INTEGER, day DATE, done TIMESTAMP)").await;
    insert(1, 0).await;
    let mut pitot = database.pitot().dags(yaml).start().await;
    let loads = Watch::started(&pitot, "loads").await;
    let by_time = Watch::started(&pitot, "by_time").await;

    insert(2, 1).await;
    let event = loads.events(1).await.remove(0);
    assert_eq!([&event["partition"], &event["extra"]["day"]], ["2024-03-02"; 2]);
    by_time.assert_extras("id", json!([1, 2])).await;
    // Row 3 has the same cursor value as row 2, which has been seen.
    insert(3, 1).await;
    insert(4, 2).await;
    by_time.assert_extras("id", json!([1, 2, 3])).await;

    let later = Watch::of(&pitot, "later");
    later.broken("made_later").await;
    database.execute("CREATE TABLE made_later AS SELECT 1 AS id").await;
    later.assert_extras("id", json!([1])).await;

    pitot.kill9().await;
    insert(5, 3).await;
    pitot.start().await;
    Watch::of(&pitot, "loads").assert_extras("id", json!([2, 3, 4, 5])).await;
    Watch::of(&pitot, "by_time").assert_extras("id", json!([1, 2, 3, 5])).await;

    pitot
        .write("dags/main.yaml", &yaml.replace("table: load_log", "query: 'select day, id, 0 as added from load_log'"));
    insert(6, 4).await;
    let loads = Watch::of(&pitot, "loads");
    loads.status_where("its new query", |status| mentions(&status["seeks"], "added")).await;
    loads.assert_extras("id", json!([2, 3, 4, 5, 6])).await;
}

async fn each_change_of_the_first_row_is_an_event(database: Database) {
    let yaml = "
dataset: closed
watch:
  sql: {conn: dwh, query: select max(day) as day from closings}
  partition: (\\d{4}-\\d\\d-\\d\\d)
  poke_interval: 50ms
";
    database.execute("CREATE TABLE closings (day DATE); INSERT INTO closings VALUES ('2024-03-01')").await;
    let mut pitot = database.pitot().dags(yaml).start().await;
    let watch = Watch::started(&pitot, "closed").await;
    database.execute("INSERT INTO closings VALUES ('2024-02-01')").await;
    watch.assert_extras("day", json!([])).await;

    database.execute("INSERT INTO closings VALUES ('2024-03-02')").await;
    assert_eq!(watch.events(1).await[0]["partition"], "2024-03-02");
    database.execute("DELETE FROM closings WHERE day = '2024-03-02'").await;
    watch.events(2).await;

    pitot.kill9().await;
    database.execute("INSERT INTO closings VALUES ('2024-03-02')").await;
    pitot.start().await;
    Watch::of(&pitot, "closed").assert_extras("day", json!(["2024-03-02", "2024-03-01", "2024-03-02"])).await;
}
