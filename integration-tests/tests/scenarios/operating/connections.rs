//! Clients that connect and then say little or nothing.

use pitot_integration_tests::{Pitot, in_time};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::basics::support::run_to;

async fn connect_and_send(pitot: &Pitot, text: &str) -> TcpStream {
    let address = pitot.url().trim_start_matches("http://");
    let mut connection = in_time("a connection", TcpStream::connect(address)).await.unwrap();
    connection.write_all(text.as_bytes()).await.unwrap();
    connection
}

/// All that Pitot sends before it closes the connection.
async fn read_until_closed(mut connection: TcpStream) -> String {
    let mut answer = String::new();
    in_time("Pitot to close a connection", connection.read_to_string(&mut answer)).await.unwrap();
    answer
}

#[tokio::test]
async fn more_idle_connections_than_files_stop_no_task_client_or_stream() {
    let pitot = Pitot::builder().dags("{dag: work, tasks: {go: {bash: echo}}}").file_limits(256, 256).start().await;
    let mut stream = pitot.stream(None).await;

    let beginnings = ["", "GET /healthz HTT", "POST /api/v1/session HTTP/1.1\r\ncontent-length: 9\r\n\r\n{"];
    let mut idle = Vec::new();
    for beginning in beginnings.into_iter().cycle().take(300) {
        idle.push(connect_and_send(&pitot, beginning).await);
    }

    run_to(&pitot, "work", "success").await;
    stream.until("the end of the run", |event| event.data["type"] == "pitot.run.success").await;
    assert_eq!(read_until_closed(idle.remove(0)).await, "");
}

#[tokio::test]
async fn silent_connections_time_out_but_a_quiet_stream_goes_on() {
    let pitot = Pitot::builder().start().await;
    let mut stream = pitot.stream(None).await;
    let half_a_body = format!(
        "POST /api/v1/events HTTP/1.1\r\nauthorization: Bearer {}\r\ncontent-length: 9\r\n\r\n{{",
        Pitot::TOKEN
    );

    let silent = connect_and_send(&pitot, "").await;
    let in_the_headers = connect_and_send(&pitot, "GET /healthz HTTP/1.1\r\nhost: pit").await;
    let after_an_answer = connect_and_send(&pitot, "GET /healthz HTTP/1.1\r\n\r\n").await;
    let in_the_body = connect_and_send(&pitot, &half_a_body).await;

    assert_eq!(read_until_closed(silent).await, "");
    assert_eq!(read_until_closed(in_the_headers).await, "");
    assert!(read_until_closed(after_an_answer).await.starts_with("HTTP/1.1 200"));
    assert!(read_until_closed(in_the_body).await.starts_with("HTTP/1.1 408"));
    // The command makes a new connection, where the test's own client might reuse one that is timing out.
    pitot.cli(&["publish", "orders", "--id", "late"]).await.success();
    assert_eq!(stream.next_event().await.data["data"]["id"], "late");
}
