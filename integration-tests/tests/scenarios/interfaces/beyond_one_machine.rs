//! The page's requests on a cluster, on Airflow's files, on a watcher of S3, and on connections to services.

use pitot_integration_tests::{Pitot, PitotBuilder, Reply, S3, StubHttp, eventually};
use serde_json::{Value, json};

use super::what_happened::rendered;
use crate::airflow::support::{with_airflow, with_airflow_2};
use crate::basics::support::{wait_for_deaths, wait_for_watcher};
use crate::cluster::support::Cluster;
use crate::scheduling::support::*;

async fn read(pitot: &Pitot, path: &str) -> Value {
    pitot.get(&format!("/api/v1/{path}")).await.success().body
}

#[tokio::test]
async fn a_task_on_another_process_is_followed_and_cancelled() {
    let dags = "
{dag: d, tasks: {t: {bash: 'echo {{ run_id }}; $ROOT/gate first; echo later; $ROOT/gate never'}}}
---
{dag: quick, max_active_runs: unlimited, tasks: {t: {empty: true}}}
";
    let cluster = Cluster::start(dags).await;
    let _worker = cluster.role("worker").start().await;
    let task = cluster.task_path("d", "r", "t");
    let log_from = async |bytes: usize| {
        let added = async || Some(cluster.get(&format!("{task}/logs?from={bytes}")).await.success().text);
        eventually("more of the log", async || added().await.filter(|text| !text.is_empty())).await
    };
    cluster.begin("d", "r").await;
    cluster.gate("first").wait_for_arrivals(1).await;
    assert_eq!(log_from(0).await, "r\n");
    cluster.gate("first").open();
    assert_eq!(log_from(2).await, "later\n");
    assert_mentions(text(&rendered(&cluster, &task, 1).await["bash"]), &["echo later"]);

    let processes = cluster.gate("never").wait_for_arrivals(1).await;
    let position = read(&cluster, "changes").await["position"].as_u64().unwrap();
    cluster.post(&format!("{}/cancel", cluster.run_path("d", "r")), json!({})).await.success();
    assert!(read(&cluster, &format!("changes?after={position}")).await["position"].as_u64() > Some(position));
    wait_for_deaths(&processes).await;
    assert_mentions(&log_from(8).await, &["[pitot] Stopped"]);

    for number in 0..6 {
        cluster.trigger("quick", json!({"run_id": number.to_string()})).await;
    }
    cluster.wait_for_runs("quick", 6, "success").await;
    let lasts_an_hour = "UPDATE tasks SET started_at = ended_at - 3600000000 \
        WHERE run = (SELECT key FROM runs WHERE run_id = '4')";
    cluster.postgres().execute(lasts_an_hour).await;
    let durations = read(&cluster, "dags/quick/tasks/t/durations").await;
    assert_eq!(column(list(&durations["items"]), "unusual"), json!([null, "slow", null, null, null, null]));
    assert_eq!(durations["items"][1]["seconds"], 3600.0);
}

/// It follows the imports of either Airflow.
const AIRFLOW_FILE: &str = r#"
class JobLink(BaseOperatorLink):
    name = "Job"

    def get_link(self, operator, *, ti_key):
        return f"https://example.com/{operator.bucket}/{ti_key.run_id}"

class ScriptLink(JobLink):
    name = "Script"

    def get_link(self, operator, *, ti_key):
        return "javascript:alert(1)"

class BrokenLink(JobLink):
    name = "Broken"

    def get_link(self, operator, *, ti_key):
        raise ValueError("no job id")

class Load(BaseOperator):
    template_fields = ("bucket", "note")
    operator_extra_links = (BrokenLink(), ScriptLink(), JobLink())

    def __init__(self, bucket, note, **named):
        super().__init__(**named)
        self.bucket = bucket
        self.note = note

    def execute(self, context):
        print("loading", self.bucket)

with DAG("d", schedule=None) as dag:
    dag.doc_md = """
        # Orders
        All <b>orders</b>.
    """
    Load.partial(task_id="load", note="{{ var.value.api_token }}", doc_md="*Loads*").expand(bucket=["a", "b"])

    @task.bash
    def made():
        return "echo made in Python"

    made()
    Load(task_id="single", bucket="{{ var.value.bucket }}", note=None)
"#;

async fn an_airflow_file_has_docs_links_and_what_ran(builder: PitotBuilder, imports: &str) {
    let builder = builder.file("dags/main.py", &format!("{imports}\n{AIRFLOW_FILE}"));
    let pitot = builder.env("PITOT_VAR_API_TOKEN", "hunter2-hunter2").start().await;
    pitot.says("variables set bucket monday").await;
    assert_succeeded(&pitot.run_once("d").await);
    pitot.says("variables set bucket tuesday").await;

    let task = |id: &str| pitot.task_path("d", "r", id);
    assert_eq!(rendered(&pitot, &task("single"), 1).await, json!({"bucket": "monday"}));
    assert_eq!(rendered(&pitot, &task("load[1]"), 1).await, json!({"bucket": "b", "note": "***"}));
    assert_eq!(rendered(&pitot, &task("made"), 1).await["bash_command"], "echo made in Python");
    let links = pitot.get(&task("single")).await.body["links"].take();
    assert_eq!(links, json!([{"name": "Job", "url": "https://example.com/monday/r"}]));
    assert_mentions(&pitot.logs("d", "r", "single").await, &["loading monday", "no job id"]);

    assert_eq!(read(&pitot, "dags/d/doc").await["html"], "<h1>Orders</h1>\n<p>All &lt;b&gt;orders&lt;/b&gt;.</p>\n");
    assert_eq!(read(&pitot, "dags/d/doc?task=load").await["html"], "<p><em>Loads</em></p>\n");
    assert_eq!(read(&pitot, "dags/d/grid").await["items"][0]["instances"], json!({"load": {"success": 2}}));
    assert_mentions(text(&read(&pitot, "dags/d/source").await["text"]), &["class JobLink"]);
}

#[tokio::test]
async fn a_file_of_airflow_3_has_docs_links_and_what_ran() {
    let imports = "from airflow.sdk import DAG, BaseOperator, BaseOperatorLink, task";
    an_airflow_file_has_docs_links_and_what_ran(with_airflow(Pitot::builder()), imports).await;
}

#[tokio::test]
async fn a_file_of_airflow_2_has_docs_links_and_what_ran() {
    let imports = "from airflow.decorators import task\nfrom airflow.models import DAG, BaseOperator, BaseOperatorLink";
    an_airflow_file_has_docs_links_and_what_ran(with_airflow_2(Pitot::builder()), imports).await;
}

#[tokio::test]
async fn watchers_of_s3_show_in_the_lineage_and_among_the_broken() {
    let dags = "
{dataset: orders, watch: {s3: {conn: lake, key: 's3://lake/in/'}, poke_interval: 50ms}}
---
{dataset: rates, watch: {s3: {conn: lake, key: 's3://mistyped/in/'}, poke_interval: 50ms}}
---
{dag: report, triggered_by: orders & rates, tasks: {t: {empty: true}}}
";
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    let pitot = Pitot::builder().conn("lake", &s3.conn_uri()).dags(dags).start().await;
    wait_for_watcher(&pitot, "orders").await;
    s3.put("lake", "in/a.csv", "").await;

    let first_of =
        async |path: &str| eventually(path, async || list(&read(&pitot, path).await["items"]).first().cloned()).await;
    let event = first_of("events?pending_for=report").await;
    assert_eq!([&event["dataset"], &event["extra"]["key"]], ["orders", "in/a.csv"]);
    let broken = first_of("datasets?only=broken").await;
    assert_eq!(broken["dataset"], "rates");
    assert_mentions(text(&broken["watch"]["error"]), &["mistyped"]);
    let lineage = read(&pitot, "lineage?dag=report").await;
    let watchers = column(list(&lineage["datasets"]), "watch");
    assert_eq!(column(list(&watchers), "source"), json!(["s3", "s3"]));
    assert_eq!(column(list(&watchers), "state"), json!(["watching", "broken"]));
}

/// Databases, S3, SMTP, HTTP and Airflow are tested beside their real servers.
#[tokio::test]
async fn testing_a_connection_to_a_chat_or_to_hdfs_tells_good_from_bad() {
    let service = StubHttp::start();
    let base = json!({"base_url": service.url()});
    let folder = json!({"FileStatus": {"type": "DIRECTORY", "pathSuffix": "", "length": 0, "modificationTime": 0}});
    let cases = [
        (
            json!({"conn_type": "slack", "password": "xoxb-token", "extra": base}),
            (Reply::ok().json(json!({"ok": true, "user": "pitot"})), "the token of pitot"),
            (Reply::ok().json(json!({"ok": false, "error": "invalid_auth"})), "invalid_auth"),
        ),
        (
            json!({"conn_type": "slackwebhook", "password": format!("{}/services/T/B/X", service.url())}),
            (Reply::status(400).text("no_text"), "the webhook is live"),
            (Reply::status(404).text("no_service"), "404"),
        ),
        (
            json!({"conn_type": "telegram", "password": "1:bot-token", "extra": base}),
            (Reply::ok().json(json!({"ok": true, "result": {"username": "pitot_bot"}})), "the token of pitot_bot"),
            (Reply::status(401).json(json!({"ok": false, "description": "Unauthorized"})), "401"),
        ),
        (
            json!({"conn_type": "webhdfs", "host": service.url(), "login": "etl"}),
            (Reply::ok().json(folder), "the name node answered"),
            (Reply::status(401), "401"),
        ),
    ];
    let pitot = Pitot::builder().start().await;

    for (number, (connection, (good, message), (bad, cause))) in cases.into_iter().enumerate() {
        let path = format!("/api/v1/connections/tried{number}");
        pitot.put(&path, connection).await.success();
        service.answer_all(good);
        assert_mentions(&pitot.post(&format!("{path}/test"), json!({})).await.success().text, &[message]);
        service.answer_all(bad);
        let refusal = pitot.post(&format!("{path}/test"), json!({})).await;
        assert!(!refusal.is_success() && !refusal.text.contains("-token"), "{}", refusal.text);
        assert_mentions(&refusal.text, &[cause]);
    }
}
