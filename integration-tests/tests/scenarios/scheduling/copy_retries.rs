//! `sql_copy` from an S3 that throttles and drops connections.

use std::collections::HashSet;

use pitot_integration_tests::{CountingProxy, Pitot, Reply, S3};
use tokio::io::{AsyncReadExt, copy};
use tokio::net::{TcpListener, TcpStream};

use super::database::Database;
use super::support::*;

const DAG: &str = "
dag: d
tasks:
  copy: {sql_copy: {from: {s3: 's3://lake/*.csv', match: glob, conn: lake}, to: {conn: db, table: t}}}
";
/// This is less than a third of the file, so the download breaks off at least three times.
const BYTES_PER_CONNECTION: u64 = 15_000;

/// Returns the URL of a proxy that disconnects once it has forwarded `BYTES_PER_CONNECTION` from the server.
async fn dropping_connections(server_url: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let address = server_url.trim_start_matches("http://").to_owned();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let server = TcpStream::connect(address.as_str()).await.expect("reach the server");
            tokio::spawn(forward(client, server));
        }
    });
    url
}

async fn forward(mut client: TcpStream, mut server: TcpStream) {
    let (mut from_client, mut to_client) = client.split();
    let (from_server, mut to_server) = server.split();
    let mut from_server = from_server.take(BYTES_PER_CONNECTION);
    tokio::select! {
        _ = copy(&mut from_client, &mut to_server) => {}
        _ = copy(&mut from_server, &mut to_client) => {}
    }
}

/// Starts Pitot with a file of 10,000 numbers, behind a proxy that the scenario can script.
async fn start(s3: &S3, proxy: &CountingProxy, database: &Database) -> Pitot {
    s3.create_bucket("lake").await;
    s3.put("lake", "ids.csv", format!("id\n{}", String::from_iter((1..=10_000).map(|id| format!("{id}\n"))))).await;
    database.query("create table t (id integer)").await;
    let lake = S3::conn_uri_via(&dropping_connections(&proxy.url()).await);
    Pitot::builder().dags(DAG).conn("lake", &lake).conn("db", &database.url()).start().await
}

#[tokio::test]
async fn throttling_and_broken_downloads_lose_and_double_no_row() {
    let s3 = S3::in_process();
    let proxy = CountingProxy::start(s3.url());
    let database = Database::sqlite();
    let pitot = start(&s3, &proxy, &database).await;
    let mut throttled = HashSet::new();
    proxy.answer_with(move |request| {
        let is_first_of_its_kind = throttled.insert((request.is_listing(), request.header("range").is_some()));
        is_first_of_its_kind.then(|| Reply::s3_error(503, "SlowDown"))
    });

    assert_succeeded(&pitot.run_once("d").await);

    assert_eq!(database.query("select count(*), count(distinct id), sum(id) from t").await, ["10000|10000|50005000"]);
    assert!(proxy.count(|request| request.header("range").is_some()) >= 3);
}

#[tokio::test]
async fn an_object_that_is_replaced_in_the_middle_of_its_download_fails_the_copy() {
    let s3 = S3::in_process();
    let proxy = CountingProxy::start(s3.url());
    let database = Database::sqlite();
    let pitot = start(&s3, &proxy, &database).await;
    proxy.answer_with(|request| {
        request.header("range").map(|_| Reply::status(206).header("etag", "\"another\"").text("7\n"))
    });

    assert_failed(&pitot.run_once("d").await, "copy", &["ids.csv", "replaced"]);

    assert_eq!(database.query("select count(*) from t").await, ["0"]);
}
