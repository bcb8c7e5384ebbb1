//! `wait_hdfs`, against a stub that answers as the WebHDFS REST documentation describes.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use pitot_integration_tests::{Pitot, Reply, Request, StubHttp};
use serde_json::{Value, json};

use crate::sources::support::*;

const FILE_BYTES: u64 = 24_930;

fn exception(status: u16, class: &str, message: &str) -> Reply {
    let name = class.rsplit('.').next();
    Reply::status(status)
        .json(json!({"RemoteException": {"exception": name, "javaClassName": class, "message": message}}))
}

fn file_status(name: &str, is_file: bool) -> Value {
    json!({
        "accessTime": 0, "blockSize": 33_554_432, "group": "supergroup", "length": if is_file { FILE_BYTES } else { 0 },
        "modificationTime": 1_709_251_200_000_u64, "owner": "etl", "pathSuffix": name, "permission": "644",
        "replication": 1, "type": if is_file { "FILE" } else { "DIRECTORY" },
    })
}

/// Returns the reply of a name node that holds `files`.
fn name_node(files: &[&str], request: &Request) -> Option<Reply> {
    let path = percent_decode_str(request.path.strip_prefix("/webhdfs/v1")?).decode_utf8_lossy();
    let path = path.trim_end_matches('/');
    if path.starts_with("/private") || request.param("user.name").as_deref() != Some("etl") {
        return Some(exception(
            403,
            "org.apache.hadoop.security.AccessControlException",
            "Permission denied: user=etl",
        ));
    }
    let below = files.iter().filter_map(|file| file.strip_prefix(path)?.strip_prefix('/'));
    let children =
        BTreeSet::from_iter(below.map(|rest| rest.split_once('/').map_or((rest, true), |(name, _)| (name, false))));
    let is_file = files.contains(&path);
    if !is_file && children.is_empty() {
        return Some(exception(404, "java.io.FileNotFoundException", &format!("File does not exist: {path}")));
    }
    let listed =
        children.into_iter().chain(is_file.then_some(("", true))).map(|(name, is_file)| file_status(name, is_file));
    Some(match request.param("op")?.as_str() {
        "GETFILESTATUS" => Reply::ok().json(json!({"FileStatus": file_status("", is_file)})),
        "LISTSTATUS" => Reply::ok().json(json!({"FileStatuses": {"FileStatus": Value::from_iter(listed)}})),
        _ => exception(400, "java.lang.IllegalArgumentException", "Invalid value for webhdfs parameter \"op\""),
    })
}

#[tokio::test]
async fn paths_and_globs_are_awaited_through_a_failover() {
    let yaml = r#"
dag: hadoop
default_args: {poke_interval: 50ms, soft_fail: true}
tasks:
  marker: {wait_hdfs: {conn: namenode, path: "/data/dt={{ ds }}/_SUCCESS"}}
  folder: {wait_hdfs: {conn: namenode, path: "/data/dt={{ ds }}"}}
  parts: {wait_hdfs: {conn: namenode, path: "/data/*/part-*", min_objects: 2, exclude: "**/*._COPYING_"}}
  odd: {wait_hdfs: {conn: namenode, path: "/data/{{ dag_run.conf.name }}"}}
  large: {wait_hdfs: {conn: namenode, path: "/data/**/part-0", min_size: 1MB}}
  private: {wait_hdfs: {conn: namenode, path: /private/flag}}
"#;
    const ODD: &str = "/data/a b?op=DELETE&x#%41";
    let stub = StubHttp::start();
    let holds = |files: &'static [&str]| stub.answer_with(move |request| name_node(files, request));
    holds(&[]);
    let conn = stub.url().replace("http://", "webhdfs://etl@");
    let pitot = Pitot::builder().conn("namenode", &conn).dags(yaml).start().await;
    let body = json!({"logical_date": "2024-03-01", "conf": {"name": ODD.strip_prefix("/data/")}});
    let run = Run::start_with(&pitot, "hadoop", body).await;
    assert_mentions(&run.failure("private").await, &["Permission denied"]);
    run.unmet("folder").await;

    holds(&["/data/dt=2024-03-01/part-0", "/data/dt=2024-03-01/part-1._COPYING_", ODD]);
    run.output("folder").await;
    assert_eq!(run.output("odd").await["path"], ODD);
    run.sees("parts", "1 of 2").await;
    run.sees("large", "24930 bytes").await;
    run.still_unmet("marker").await;

    stub.answer_all(exception(403, "org.apache.hadoop.ipc.StandbyException", "READ is not supported in state standby"));
    run.troubled("marker", "standby").await;
    holds(&["/data/dt=2024-03-01/part-0", "/data/dt=2024-03-01/part-1", "/data/dt=2024-03-01/_SUCCESS"]);
    let marker = run.output("marker").await;
    assert_eq!(
        (&marker["size"], time(&marker["modified"])),
        (&json!(FILE_BYTES), time(&json!("2024-03-01T00:00:00Z")))
    );
    assert_eq!(run.output("parts").await["keys"], json!(["/data/dt=2024-03-01/part-0", "/data/dt=2024-03-01/part-1"]));
}
