//! Tests of the HTTP, Airflow and WebHDFS clients against mock servers.

use serde_json::json;

use super::*;
use crate::testing::{Server, clients};

const VERSION: &str = "200 OK\n\n{\"version\": \"any\"}";

#[tokio::test]
async fn credentials_stay_with_their_origin() {
    let other = Server::start(|_| "200 OK\n\n{\"done\": true}".into()).await;
    let away = format!("307 Moved\nlocation: http://{}/away", other.address);
    let answer =
        move |request: &str| if request.contains("/next") { away.clone() } else { "302 Found\nlocation: /next".into() };
    let home = Server::start(answer).await;
    let http =
        clients(&format!("http://:MARKER@{}/v1?X-Key=MARKER&timeout=30", home.address)).http(Some("c")).await.unwrap();
    let request = Request { headers: vec![("x-own".into(), "MARKER".into())], ..Request::get("//status?a=1") };
    assert_eq!(http.send(&request).await.unwrap().names()["json"], json!({"done": true}));
    http.send(&Request::get(format!("http://{}/direct", other.address))).await.unwrap();
    assert!(home.requests()[0].starts_with("GET /v1/status?a=1 "));
    assert!(home.requests().iter().all(|seen| seen.matches("MARKER").count() == 3 && !seen.contains("timeout")));
    assert_eq!(other.requests().iter().filter(|seen| !seen.contains("MARKER")).count(), 2);
}

#[tokio::test]
async fn an_unwanted_status_is_classified_and_shows_no_secret() {
    let server = Server::start(|request| format!("429 Slow\nretry-after: 7\n\n{request}")).await;
    let http = clients(&format!("http://u:MARKER@{}?X-Key=MARKER", server.address)).http(Some("c")).await.unwrap();
    let fault = http.send(&Request::get("x?sig=QUERY")).await.unwrap().fault();
    assert_eq!(fault.retry_after(), Some(Duration::from_secs(7)));
    assert!(fault.message.contains("/x answered 429") && fault.message.contains("Basic ***"), "{fault}");
    assert!(!fault.message.contains("MARKER") && !fault.message.contains("QUERY"), "{fault}");
    assert_eq!(Request::get("https://u:p@host/a@b?c#d").to_string(), "GET https://host/a@b");
}

#[test]
fn retry_after_may_be_a_date_and_is_bounded() {
    assert_eq!(parse_retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
    assert_eq!(parse_retry_after("99999999"), Some(Duration::from_secs(3_600)));
    assert_eq!(parse_retry_after("soon"), None);
}

#[tokio::test]
async fn bad_requests_and_long_replies_are_refused() {
    let server = Server::start(|_| format!("200 OK\n\n{}", "x".repeat(BODY_BYTES + 1))).await;
    let http = clients("").http(None).await.unwrap();
    let url = format!("http://{}", server.address);
    let split = Request { headers: vec![("x-a".into(), "1\r\nx-b: 2".into())], ..Request::get(&url) };
    for (request, cause) in [(split, "line break"), (Request::get("status"), "http://"), (Request::get(url), "4 MiB")] {
        let fault = http.send(&request).await.unwrap_err();
        assert!(!fault.is_transient() && fault.message.contains(cause), "{fault}");
    }
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn airflow_renews_its_token_and_follows_short_pages() {
    let tokens = std::sync::atomic::AtomicU8::new(0);
    let server = Server::start(move |request| match request {
        _ if request.starts_with("GET /api/v2/version") => VERSION.into(),
        _ if request.starts_with("POST /auth/token") => {
            let number = tokens.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            format!("201 Created\n\n{}", json!({"access_token": format!("t{number}")}))
        }
        _ if request.contains("Bearer t0") => "403 Forbidden".into(),
        _ => {
            let task = json!({"task_id": if request.contains("offset=0") { "a" } else { "b" }, "map_index": -1});
            format!("200 OK\n\n{}", json!({"task_instances": [task], "total_entries": 2}))
        }
    });
    let server = server.await;
    let airflow = clients(&format!("airflow://u:p@{}/api/v2", server.address)).airflow("c").await.unwrap();
    let tasks = airflow.task_instances("etl", "manual+1").await.unwrap();
    assert_eq!(tasks.iter().map(|task| &task.task_id).collect::<Vec<_>>(), ["a", "b"]);
    assert!(server.requests()[5].starts_with("GET /api/v2/dags/etl/dagRuns/manual%2B1/taskInstances?"));
}

#[tokio::test]
async fn a_conflict_in_airflow_is_success_only_if_the_run_is_ours() {
    let server = Server::start(|request| match request {
        _ if request.starts_with("GET /api/v2/version") => VERSION.into(),
        _ if request.starts_with("POST") => "409 Conflict".into(),
        _ if request.contains("/ours ") => format!("200 OK\n\n{}", json!({"dag_run_id": "ours", "state": "queued"})),
        _ => format!("404 Not Found\n\n{}", json!({"detail": "not found"})),
    });
    let server = server.await;
    let airflow = clients(&format!("airflow://:token@{}", server.address)).airflow("c").await.unwrap();
    let date = pitot_model::time::now();
    assert_eq!(airflow.trigger("etl", "ours", date, None, None).await.unwrap().state, "queued");
    assert!(airflow.trigger("etl", "new", date, None, None).await.unwrap_err().message.contains("another run"));
    assert!(airflow.dag_tasks("gone").await.unwrap_err().message.contains("no such DAG"));
}

#[tokio::test]
async fn an_upgrade_of_airflow_is_followed_and_no_web_page_is_quoted() {
    let is_upgraded = std::sync::atomic::AtomicBool::new(false);
    let server = Server::start(move |request| {
        let api = if is_upgraded.load(std::sync::atomic::Ordering::Relaxed) { "v2" } else { "v1" };
        match request.strip_prefix(&format!("GET /af/api/{api}/")) {
            Some(rest) if rest.starts_with("version") => VERSION.into(),
            Some(_) => {
                is_upgraded.store(true, std::sync::atomic::Ordering::Relaxed);
                format!("200 OK\n\n{}", json!({"dags": [], "total_entries": 0}))
            }
            None => "404 Not Found\n\n<html>Nothing here</html>".into(),
        }
    });
    let server = server.await;
    let airflow = clients(&format!("airflow://:token@{}/af/api/v1", server.address)).airflow("c").await.unwrap();
    assert!(airflow.test().await.unwrap().starts_with("Airflow 2"));
    assert!(airflow.test().await.unwrap_err().is_transient());
    assert!(airflow.test().await.unwrap().starts_with("Airflow 3"));

    let astray = clients(&format!("airflow://:token@{}", server.address)).airflow("c").await.unwrap();
    let fault = astray.test().await.unwrap_err();
    assert!(!fault.is_transient() && fault.message.contains("base_url") && !fault.message.contains('<'), "{fault}");
}

#[tokio::test]
async fn hdfs_moves_on_from_a_standby_and_stays() {
    let refusal = |status, name| format!("{status} No\n\n{}", json!({"RemoteException": {"exception": name}}));
    let standby = Server::start(move |_| refusal(403, "StandbyException")).await;
    let active = Server::start(move |request| match request.contains("LISTSTATUS") {
        true => {
            let file = json!({"pathSuffix": "x", "type": "FILE", "length": 3, "modificationTime": 1});
            format!("200 OK\n\n{}", json!({"FileStatuses": {"FileStatus": [file]}}))
        }
        false => refusal(404, "FileNotFoundException"),
    });
    let active = active.await;
    let hdfs = clients(&format!("webhdfs://etl@{},{}", standby.address, active.address)).hdfs("c").await.unwrap();
    assert_eq!(hdfs.list("/a b?/").await.unwrap()[0].size, 3);
    assert_eq!(hdfs.status("/missing").await, Ok(None));
    assert!(active.requests()[0].starts_with("GET /webhdfs/v1/a%20b%3F?op=LISTSTATUS&user.name=etl "));
    assert_eq!(standby.requests().len(), 1);
    assert!(hdfs.status("/a/../../b").await.is_err());
}
