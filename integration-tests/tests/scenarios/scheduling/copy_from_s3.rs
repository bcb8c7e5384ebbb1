//! `sql_copy` from CSV and JSON Lines, as people save them.

use pitot_integration_tests::{Pitot, S3};
use serde_json::{Value, json};

use super::database::{Database, on_each_database};
use super::support::*;

on_each_database!(files_load_as_people_save_them, a_bad_file_is_named_and_changes_nothing);

const TABLE: &str =
    "create table people (id integer primary key, name varchar(40), score double precision, member boolean)";
const CONTENT: &str =
    "select id, name, score, case when member then 'yes' when not member then 'no' end from people order by id";

struct Fixture {
    pitot: Pitot,
    _s3: S3,
}

/// Each DAG replaces the table's rows with those of one `from`, and may name `columns`.
async fn start(database: &Database, objects: &[(&str, &[u8])], dags: &[(&str, Value)]) -> Fixture {
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    for (key, body) in objects {
        s3.put("lake", key, *body).await;
    }
    database.query(TABLE).await;
    let documents = dags.iter().map(|(dag, from)| {
        let mut from = from.clone();
        from["conn"] = json!("lake");
        let columns = from.as_object_mut().and_then(|from| from.remove("columns"));
        let to = json!({"conn": "db", "table": "people", "before": "delete from people", "columns": columns});
        format!("---\n{}\n", json!({"dag": dag, "tasks": {"copy": {"sql_copy": {"from": from, "to": to}}}}))
    });
    let builder = Pitot::builder().dags(&String::from_iter(documents)).conn("lake", &s3.conn_uri());
    Fixture { pitot: builder.conn("db", &database.url()).start().await, _s3: s3 }
}

async fn files_load_as_people_save_them(database: Database) {
    let excel = "\u{FEFF}ID,Name,Score,Member\r\n1,\"Zoë, \"\"Z\"\"\r\nLee\",1.5,TRUE\r\n2,,,FALSE\r\n\r\n";
    let lines = "\u{FEFF}{\"name\": \"Zo\\u00eb 🎵\", \"id\": 1, \"member\": true}\r\n\n{\"id\": 2.0, \"score\": 25e-1, \"name\": null}";
    let objects: [(&str, &[u8]); 11] = [
        ("Report (final).CSV", excel.as_bytes()),
        ("german.csv", b"name;id\nMeier, Jan;1"),
        ("tabs.txt", b"1\tC:\\new\n2\t say \"hi\"\n"),
        ("mac.csv", b"id,name\r1,old\r2,mac\r"),
        ("pandas.csv", b",id,name,score\n0,1,a,0.5\n1,2,b,\n"),
        ("app.jsonl", lines.as_bytes()),
        ("wide.ndjson", br#"{"id": 1, "name": "a", "debug": {"x": 1}}"#),
        ("dt=2026-03-01/_SUCCESS", b""),
        ("dt=2026-03-01/part-0.csv", b"id,name\n1,a\n"),
        ("dt=2026-03-01/part-1.csv", b"name,id\nb,2\n"),
        ("dt=2026-03-01/part-2.csv", b"id,name\n"),
    ];
    let two = ["id", "name"];
    let cases = [
        ("excel", json!({"s3": "s3://lake/Report (final).CSV"}), vec!["1|Zoë, \"Z\"\r\nLee|1.5|yes", "2|NULL|NULL|no"]),
        ("semicolons", json!({"s3": "s3://lake/german.csv", "delimiter": ";"}), vec!["1|Meier, Jan|NULL|NULL"]),
        (
            "tabs",
            json!({"s3": "s3://lake/tabs.txt", "format": "csv", "delimiter": "\t", "header": false, "columns": two}),
            vec!["1|C:\\new|NULL|NULL", "2| say \"hi\"|NULL|NULL"],
        ),
        (
            "pandas",
            json!({"s3": "s3://lake/pandas.csv", "columns": ["id", "score"]}),
            vec!["1|NULL|0.5|NULL", "2|NULL|NULL|NULL"],
        ),
        ("lines", json!({"s3": "s3://lake/app.jsonl"}), vec!["1|Zoë 🎵|NULL|yes", "2|NULL|2.5|NULL"]),
        ("some_keys", json!({"s3": "s3://lake/wide.ndjson", "columns": two}), vec!["1|a|NULL|NULL"]),
        ("spark", json!({"s3": "s3://lake/dt={{ ds }}/*", "match": "glob"}), vec!["1|a|NULL|NULL", "2|b|NULL|NULL"]),
        ("mac", json!({"s3": "s3://lake/mac.csv"}), vec!["1|old|NULL|NULL", "2|mac|NULL|NULL"]),
    ];
    let dags = Vec::from_iter(cases.iter().map(|(dag, from, _)| (*dag, from.clone())));
    let fixture = start(&database, &objects, &dags).await;

    for (dag, _, rows) in cases {
        let run = fixture.pitot.run_once(dag).await;
        assert_succeeded(&run);
        assert_eq!(database.query(CONTENT).await, rows, "{dag}");
        assert_eq!(run["tasks"]["copy"]["output"]["rows"], rows.len(), "{dag}");
    }
}

async fn a_bad_file_is_named_and_changes_nothing(database: Database) {
    let long = String::from_iter((1..=3000).chain([7]).map(|id| format!("{{\"id\": {id}}}\n")));
    let objects: [(&str, &[u8]); 10] = [
        ("parts/0.csv", b"id,name\n1,a\n"),
        ("parts/1.csv", b"id,name\n2,b\n3,c,d\n"),
        ("repeat.jsonl", long.as_bytes()),
        ("cut.jsonl", b"{\"id\": 1}\n{\"id\": 2, \"na"),
        ("array.json", b"[\n  {\"id\": 1}\n]\n"),
        ("latin1.csv", b"id,name\n1,Zo\xEB\n"),
        ("utf16.csv", b"\xFF\xFEi\0d\0\n\x001\0\n\0"),
        ("german.csv", b"id;name\n1;a\n"),
        ("typo.csv", b"id,nmae\n1,a\n"),
        ("words.csv", b"id,name\n1,a\ntwo,b\n"),
    ];
    let cases: [(&str, &str, &[&str]); 11] = [
        ("ragged", "parts/*.csv", &["parts/1.csv", "line 3"]),
        ("repeat", "repeat.jsonl", &["repeat.jsonl", "3001"]),
        ("cut", "cut.jsonl", &["cut.jsonl", "line 2"]),
        ("array", "array.json", &["array.json", "line 1"]),
        ("latin1", "latin1.csv", &["latin1.csv", "line 2", "UTF-8"]),
        ("utf16", "utf16.csv", &["utf16.csv", "UTF-8"]),
        ("semicolons", "german.csv", &["german.csv", "id;name", "delimiter: \";\""]),
        ("typo", "typo.csv", &["nmae", "name"]),
        ("words", "words.csv", &["words.csv", "line 3", "\"id\"", "two"]),
        ("absent", "absent.csv", &["s3://lake/absent.csv"]),
        ("unmatched", "absent/*.csv", &["absent/*.csv"]),
    ];
    let dags = cases.map(|(dag, key, _)| (dag, json!({"s3": format!("s3://lake/{key}"), "match": "glob"})));
    let fixture = start(&database, &objects, &dags).await;
    database.query("insert into people (id, name) values (99, 'kept')").await;

    for (dag, _, causes) in cases {
        assert_failed(&fixture.pitot.run_once(dag).await, "copy", causes);
        assert_eq!(database.query(CONTENT).await, ["99|kept|NULL|NULL"], "{dag}");
    }
}
