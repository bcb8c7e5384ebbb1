//! Replies that come with a `Content-Encoding`.

use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use pitot_integration_tests::{Pitot, Reply, StubHttp};
use serde_json::json;

use crate::sources::support::*;

fn gzipped(body: &[u8]) -> Reply {
    let mut packed = Vec::new();
    GzEncoder::new(body, Compression::fast()).read_to_end(&mut packed).unwrap();
    Reply::ok().header("content-encoding", "gzip").bytes(packed)
}

#[tokio::test]
async fn a_gzip_reply_is_read_up_to_the_limit_of_its_unpacked_size() {
    let yaml = "
dag: d
tasks:
  ready: {wait_http: {conn: api, url: /ready, condition: json.done}}
  huge: {wait_http: {conn: api, url: /huge}}
";
    let api = StubHttp::start();
    let ready = gzipped(br#"{"done": true}"#);
    let huge = gzipped(&vec![b' '; 5 << 20]);
    api.answer_with(move |request| Some(if request.path == "/ready" { ready.clone() } else { huge.clone() }));
    let pitot = Pitot::builder().conn("api", &api.url()).dags(yaml).start().await;
    let run = Run::start(&pitot, "d").await;

    assert_eq!(run.output("ready").await, json!({"done": true}));
    assert_mentions(&run.failure("huge").await, &["4 MiB"]);
}
