//! The Kubernetes executor, against the real API server and under the Helm chart's own role.

use pitot_integration_tests::{Kubernetes, Pitot, PitotBuilder, Port, Shape, StubHttp, eventually_ok};
use serde_json::{Value, json};

use crate::scheduling::support::*;

/// Makes `builder` run `pitot up --executor kubernetes`, on a port that pods can rely on.
pub async fn with_executor(cluster: &Kubernetes, builder: PitotBuilder) -> PitotBuilder {
    let port = Port::reserve();
    cluster.executor(builder, &port.url()).await.port(port)
}

/// Returns the first pod that was created for a task.
pub fn created_pod(cluster: &Kubernetes, task: &str) -> Value {
    let pod = cluster.created_pods().into_iter().find(|pod| pod["metadata"]["labels"]["task_id"] == task);
    pod.unwrap_or_else(|| panic!("{task} has had no pod"))
}

fn tasks_with_pods(cluster: &Kubernetes) -> Vec<String> {
    sorted(cluster.created_pods().iter().map(|pod| text(&pod["metadata"]["labels"]["task_id"]).to_owned()))
}

async fn wait_for_task_log(pitot: &Pitot, dag: &str, task: &str, wanted: &str) -> String {
    eventually_ok(&format!("{wanted:?} in the log of {task}"), async || {
        let log = pitot.get(&format!("{}/logs", pitot.task_path(dag, "r", task))).await.text;
        if log.contains(wanted) { Ok(log) } else { Err(log) }
    })
    .await
}

#[tokio::test]
async fn each_task_that_needs_a_pod_gets_one_which_is_then_deleted() {
    let Some(cluster) = Kubernetes::start().await else { return };
    let hook = StubHttp::start();
    let yaml = r#"
dag: sales
params: {regions: [eu, us]}
default_args:
  pod: {image: "acme/etl:3"}
on_success: {webhook: {conn: hook}}
tasks:
  start: {empty: true}
  go: {after: start, short_circuit: "{{ true }}"}
  export: {after: go, expand: "{{ params.regions }}", bash: "echo {{ item }}"}
  load:
    after: export
    bash: echo "$TEAM has {{ ti.xcom_pull(task_ids='export') | join(' and ') }}"; $ROOT/gate load
    pod:
      resources: {limits: {cpu: 2}}
      template:
        spec:
          containers:
            - env: [{name: TEAM, value: finance}]
            - {name: proxy, image: proxy}
---
dag: endless
tasks:
  hold: {bash: $ROOT/gate hold}
"#;
    let pitot = with_executor(&cluster, Pitot::builder().dags(yaml).conn("hook", &hook.url())).await.start().await;

    pitot.begin("sales", "r").await;
    let log = wait_for_task_log(&pitot, "sales", "load", "finance has eu and us").await;
    assert!(log.starts_with("[pitot] Runs in the pod sales-load-"), "{log}");
    pitot.says("restart").await;
    pitot.gate("load").open();

    assert_succeeded(&pitot.ended("sales", "r").await);
    hook.wait_for_requests(1).await;
    cluster.wait_until_no_pod_is_left().await;
    assert_eq!(tasks_with_pods(&cluster), ["export", "export", "load"]);
    assert!(!pitot.logs("sales", "r", "load").await.contains("Stopped"));
    let spec = &created_pod(&cluster, "load")["spec"];
    let container = &spec["containers"][0];
    assert_eq!(container["image"], "acme/etl:3");
    assert_eq!(container["resources"]["limits"], json!({"cpu": "2"}));
    assert_eq!(column(list(&container["env"]), "name"), json!(["TEAM", "PITOT_TASK_URL", "PITOT_TASK_TOKEN"]));
    assert_eq!(spec["serviceAccountName"], "pitot-task");
    assert_eq!(spec["volumes"], Value::Null, "a task gets no token for Kubernetes");

    pitot.begin("endless", "r").await;
    pitot.gate("hold").wait_for_arrivals(1).await;
    pitot.post(&format!("{}/cancel", pitot.run_path("endless", "r")), json!({})).await.success();
    cluster.wait_until_no_pod_is_left().await;
    assert_eq!(pitot.gate("hold").waiting(), 0);
}

#[tokio::test]
async fn a_pod_reaps_orphans_as_its_containers_first_process() {
    const AS_FIRST_PROCESS: [&str; 5] = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    let trial = std::process::Command::new(AS_FIRST_PROCESS[0]).args(&AS_FIRST_PROCESS[1..]).arg("true").output();
    if !trial.is_ok_and(|trial| trial.status.success()) {
        eprintln!("SKIPPED: this system lets no user make a namespace of processes");
        return;
    }
    let Some(cluster) = Kubernetes::start().await else { return };
    let script = "(sleep 0.1 & echo $! > $ROOT/orphan); while kill -0 $(cat $ROOT/orphan); do sleep 0.05; done";
    let pod = json!({"template": {"spec": {"containers": [{"command": AS_FIRST_PROCESS}]}}});
    let yaml = json!({"dag": "d", "tasks": {"t": {"bash": script, "pod": pod}}}).to_string();
    let pitot = with_executor(&cluster, Pitot::builder().dags(&yaml)).await.start().await;

    assert_succeeded(&pitot.run_once("d").await);
}

#[tokio::test]
async fn a_pod_that_fails_says_why() {
    let Some(cluster) = Kubernetes::start().await else { return };
    let yaml = r#"
dag: ends
tasks:
  unpullable: {bash: "true", pod: {image: missing}}
  without_pitot: {bash: "true", pod: {image: empty}}
  misspelt: {bash: "true", pod: {template: {spec: {nodeSelecter: {pool: large}}}}}
  privileged: {bash: "true", pod: {template: {spec: {hostNetwork: true}}}}
  elsewhere: {bash: "true", pod: {template: {metadata: {namespace: pitot}}}}
  crashes: {bash: "true", pod: {template: {spec: {containers: [{command: [sh, -c, "echo no certificate; exit 3"]}]}}}}
  hungry:
    exec: [python3, -c, "import time; held = b'x' * (300 << 20); time.sleep(60)"]
    pod: {resources: {limits: {memory: 256Mi}}}
  evicted: {bash: $ROOT/gate hold}
  deleted: {bash: $ROOT/gate hold}
---
dag: late
tasks:
  unplaced: {bash: "true", pod: {template: {spec: {nodeSelector: {pool: large}}}}}
  cut_off: {bash: "true", pod: {template: {spec: {containers: [{command: [sh, -c, "echo; touch $ROOT/began; exec sleep 600"]}]}}}}
---
dag: quota
tasks:
  fits: {bash: "true"}
  too_large: {bash: "true", pod: {resources: {requests: {memory: 2Gi}}}}
"#;
    let mut pitot = with_executor(&cluster, Pitot::builder().dags(yaml).flag("--grace", "1ms")).await.start().await;

    pitot.begin("ends", "r").await;
    pitot.gate("hold").wait_for_arrivals(2).await;
    let evicted = cluster.pod_of("evicted").await;
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted.rsplit('/').next()}});
    cluster.admin.post(&format!("{evicted}/eviction"), eviction).await.success();
    cluster.admin.delete(&cluster.pod_of("deleted").await).await.success();

    let run = pitot.ended("ends", "r").await;
    assert_failed(&run, "unpullable", &["cannot pull the image missing", "not found"]);
    assert_failed(&run, "without_pitot", &["could not start `pitot`"]);
    assert_failed(&run, "misspelt", &["Kubernetes refused its pod", "nodeSelecter"]);
    assert_failed(&run, "privileged", &["Kubernetes refused its pod", "hostNetwork"]);
    assert_failed(&run, "elsewhere", &["creates pods only in pitot-tasks"]);
    assert_failed(&run, "crashes", &["exit code 3 before it reported a result: no certificate"]);
    assert_failed(&run, "hungry", &["ran out of memory", "its limit is 256Mi"]);
    assert_failed(&run, "evicted", &["its pod ends-evicted-", "was evicted"]);
    assert_failed(&run, "deleted", &["was deleted"]);
    assert_mentions(&pitot.logs("ends", "r", "crashes").await, &["own output ends with:\nno certificate\n", "Failed:"]);
    cluster.wait_until_no_pod_is_left().await;

    let limit = json!({"requests.memory": "1Gi"});
    cluster.fill_quota(&limit).await;
    pitot.begin("quota", "r").await;
    let is_told =
        |run: &Value| run["tasks"]["fits"]["note"].as_str().is_some_and(|note| note.contains("room in a quota"));
    pitot.wait_until_run("quota", "r", "a wait for the quota", is_told).await;
    cluster.set_quota(&limit, &json!({"requests.memory": "0"})).await;
    let run = pitot.ended("quota", "r").await;
    assert_failed(&run, "too_large", &["exceeded quota: team", "requests.memory=2Gi"]);
    assert_eq!(of_tasks(&run, "state")["fits"], "success");

    // The limit is made short only once both pods have come as far as they will.
    pitot.begin("late", "r").await;
    wait_for_task_log(&pitot, "late", "unplaced", "no node can take it").await;
    eventually_ok("the container to run", async || pitot.path("began").exists().then_some(()).ok_or_else(String::new))
        .await;
    pitot.set_env("PITOT_POD_START_TIMEOUT", "1s");
    pitot.restart().await;
    let run = pitot.ended("late", "r").await;
    assert_failed(&run, "unplaced", &["did not start within 1s", "didn't match Pod's node affinity"]);
    assert_failed(&run, "cut_off", &["did not reach Pitot at http://127.0.0.1"]);
    cluster.wait_until_no_pod_is_left().await;
}

#[tokio::test]
async fn a_killed_executor_finds_its_pods_again_and_runs_no_task_twice() {
    let (cluster, shape) = tokio::join!(Kubernetes::start(), Shape::cluster());
    let Some(cluster) = cluster else { return };
    let yaml = "
for_each: [{dag: goes_on}, {dag: finishes}, {dag: lost}, {dag: cancelled}, {dag: uncreated}, {dag: unseen}]
dag: ${{ dag }}
tasks:
  ${{ dag }}: {bash: 'echo ${{ dag }} >> $ROOT/began; $ROOT/gate ${{ dag }}'}
";
    let home = shape.pitot().dags(yaml).flag("--heartbeat", "200ms").flag("--lease", "1s").build();
    let (_scheduler, server) = tokio::join!(home.role("scheduler").start(), home.role("server").start());
    let executor = async || cluster.executor(home.role("worker"), server.url()).await;
    let mut first = executor().await.start().await;
    server.wait_for_runs("unseen", 0, "success").await;
    for dag in ["goes_on", "finishes", "lost", "cancelled", "unseen"] {
        server.begin(dag, "r").await;
        home.gate(dag).wait_for_arrivals(1).await;
    }

    // What happens while the watch is broken is found afterwards.
    cluster.link.cut();
    cluster.lose_pod_of("unseen").await;
    eventually_ok("the executor to be unhealthy", async || match first.get("/healthz").await {
        answer if answer.text.contains("Kubernetes API is not available") => Ok(()),
        answer => Err(answer.text),
    })
    .await;
    cluster.link.mend();
    assert_failed(&server.ended("unseen", "r").await, "unseen", &["was deleted"]);

    cluster.link.cut();
    server.begin("uncreated", "r").await;
    wait_for_task_log(&server, "uncreated", "uncreated", "The pod cannot be created yet").await;
    first.kill9().await;
    cluster.link.mend();
    home.gate("finishes").open();
    assert_succeeded(&server.ended("finishes", "r").await);
    cluster.lose_pod_of("lost").await;
    server.post(&format!("{}/cancel", server.run_path("cancelled", "r")), json!({})).await.success();
    // The scheduler takes the executor's slots away once its lease has ended.
    eventually_ok("the executor's lease to end", async || {
        let workers = server.try_get("/api/v1/status").await?["workers"].take();
        if workers[0]["slots"] == 0 { Ok(()) } else { Err(workers.to_string()) }
    })
    .await;

    // The next executor has nothing of the first but its name.
    std::fs::remove_dir_all(home.path("state/worker-1")).unwrap();
    let _second = executor().await.start().await;
    assert_failed(&server.ended("lost", "r").await, "lost", &["was deleted"]);
    for dag in ["goes_on", "uncreated"] {
        home.gate(dag).open();
        assert_succeeded(&server.ended(dag, "r").await);
    }
    cluster.wait_until_no_pod_is_left().await;
    let once_each = ["cancelled", "finishes", "goes_on", "lost", "uncreated", "unseen"];
    assert_eq!(sorted(home.lines("began")), once_each);
    assert_eq!(tasks_with_pods(&cluster), once_each);

    let without_rights = cluster.kubeconfig("pitot-roles").await;
    let mut refused = executor().await.flag("--kubeconfig", &without_rights.to_string_lossy()).build();
    refused.launch();
    assert_eq!(refused.wait_for_exit().await.code(), Some(1));
    assert_mentions(&refused.log(), &["Kubernetes refuses the executor", "cannot list resource \"pods\""]);
}

#[tokio::test]
async fn an_ordinary_worker_says_that_it_ignores_pod_settings() {
    let pitot = Pitot::builder().dags("{dag: d, tasks: {t: {bash: echo ran, pod: {image: etl}}}}").start().await;

    assert_succeeded(&pitot.run_once("d").await);

    assert_mentions(&pitot.logs("d", "r", "t").await, &["pod settings have no effect", "ran\n"]);
}
