//! Pitot beside a whole running Airflow, on `examples/beside-airflow`.
//!
//! No day's work can begin until the scenario lands that day's key in S3. So every kill comes while all runs wait, and
//! cuts no task short.

use std::time::Duration;

use pitot_integration_tests::{
    Airflow, AirflowRelease, CountingProxy, Pitot, Port, S3, Service, Signal, eventually, eventually_ok, provider_path,
};
use serde_json::Value;

use super::support::*;

const DAILY_DAGS: [&str; 3] = ["orders", "revenue", "report"];
const DAYS: usize = 4;
/// Each day has a run of each daily DAG and two of `notify`. The asset starts one of those, and a task the other.
const RUNS_A_DAY: usize = 5;
/// How long Airflow may take for the work of one day, on a busy machine.
const DAY_LIMIT: Duration = Duration::from_secs(120);

#[tokio::test]
async fn every_interval_runs_once_as_a_dag_leaves_airflow_2_and_returns() {
    every_interval_runs_once(AirflowRelease::Two).await;
}

#[tokio::test]
async fn every_interval_runs_once_as_a_dag_leaves_airflow_3_and_returns() {
    every_interval_runs_once(AirflowRelease::Three).await;
}

async fn every_interval_runs_once(release: AirflowRelease) {
    let mut shop = Shop::start(release).await;

    // Airflow runs all the DAGs, and Pitot does the waiting for S3.
    shop.wait_for_the_morning_of(1).await;
    shop.pitot.says("airflow compare --conn old --dags dags").await;
    shop.pitot.set_env("PITOT_AIRFLOW", "old");
    shop.pitot.crash_and_restart().await;
    shop.wait_for_home("revenue", "airflow").await;

    // The adoption outlives its command and Airflow's services, and waits for the run of the first day.
    let mut interrupted = shop.pitot.spawn(&["airflow", "adopt", "revenue"]);
    shop.wait_for_home("revenue", "adopting").await;
    interrupted.signal(Signal::KILL);
    shop.airflow.crash_and_restart(Service::Server).await;
    shop.airflow.crash_and_restart(Service::Triggerer).await;
    let adopt = shop.pitot.spawn(&["airflow", "adopt", "revenue"]);
    shop.wait_until_airflow_is_asked_to_stop().await;
    assert_eq!(shop.home("revenue").await, "adopting");
    shop.run_day(1).await;
    adopt.wait().await.success();
    assert_eq!(shop.home("revenue").await, "pitot");

    // Pitot runs `revenue`, between two DAGs of Airflow's, and starts `notify` there.
    shop.wait_for_the_morning_of(2).await;
    shop.pitot.crash_and_restart().await;
    shop.airflow.crash_and_restart(Service::Scheduler).await;
    shop.run_day(2).await;

    // The release outlives Pitot, and waits for the run of the third day.
    shop.wait_for_the_morning_of(3).await;
    shop.pitot.says("airflow release revenue --detach").await;
    shop.wait_for_home("revenue", "releasing").await;
    shop.pitot.crash_and_restart().await;
    let release = shop.pitot.spawn(&["airflow", "release", "revenue"]);
    shop.run_day(3).await;
    release.wait().await.success();
    assert_eq!(shop.home("revenue").await, "airflow");

    // Airflow runs `revenue` again, and now starts `notify` in Pitot.
    shop.pitot.says("airflow adopt notify").await;
    shop.wait_for_the_morning_of(4).await;
    shop.run_day(4).await;

    shop.assert_that_each_task_ran_once_at_its_home();
    shop.assert_that_both_sides_list_each_run_once().await;
    shop.assert_that_pitot_did_the_waiting().await;
    let trail = shop.pitot.get("/api/v1/audit?dag=revenue&actor=root").await.success().body;
    assert_eq!(column(list(&trail["items"]), "action"), serde_json::json!(["release_dag", "adopt_dag"]));
}

/// The example's folder, with an Airflow and a Pitot that both read it.
struct Shop {
    airflow: Airflow,
    pitot: Pitot,
    /// Pitot reaches Airflow through this.
    proxy: CountingProxy,
    s3: S3,
}

impl Shop {
    async fn start(release: AirflowRelease) -> Self {
        let s3 = S3::in_process();
        s3.create_bucket("shop").await;
        // Pitot has Airflow's environment, with the provider and the example's policy.
        let mut pitot = Pitot::builder()
            .copy("examples/beside-airflow", ".")
            .port(Port::reserve())
            .conn("lake", &s3.conn_uri())
            .env("LEDGER", "$ROOT/ledger.txt")
            .env("PITOT_PYTHON", &release.program("python").to_string_lossy())
            .env("PYTHONPATH", &provider_path().to_string_lossy())
            .start()
            .await;
        let token = pitot.says("tokens create airflow --scope wait --connection lake").await;
        let airflow = Airflow::builder(release)
            .dags_folder(&pitot.path("dags"))
            .conn("lake", &s3.conn_uri())
            .env("LEDGER", &pitot.path("ledger.txt").to_string_lossy())
            .with_provider(pitot.url(), token.trim())
            // A new triggerer takes the triggers of a killed one after this time, which is otherwise half a minute.
            // It must outlast a stall of a busy machine, since the provider hands nothing to a triggerer that seems dead.
            .setting("TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD", "15")
            .setting("TRIGGERER__JOB_HEARTBEAT_SEC", "2")
            .start(DAILY_DAGS.len() + 1)
            .await;
        let proxy = CountingProxy::start(airflow.url());
        pitot.set_env("PITOT_CONN_OLD", &Airflow::conn_uri_via(&proxy.url()));
        Self { airflow, pitot, proxy, s3 }
    }

    /// Waits until each daily DAG's sensor for the day is deferred, at that DAG's home.
    async fn wait_for_the_morning_of(&self, day: usize) {
        let run_id = run_id(day);
        for dag in DAILY_DAGS {
            if self.home(dag).await == "pitot" {
                self.pitot.wait_for_task(dag, &run_id, "wait", "deferred").await;
            } else {
                let rows =
                    format!("task_instance WHERE dag_id = '{dag}' AND run_id = '{run_id}' AND state = 'deferred'");
                self.airflow.wait_for_rows(1, &rows, DAY_LIMIT).await;
            }
        }
        let sought = format!("s3://shop/{}", key(day));
        eventually_ok(&format!("Airflow to hand Pitot the wait for {sought}"), async || {
            let waits = self.pitot.try_get("/api/v1/standalone-waits?state=waiting").await?;
            let is_there = list(&waits["items"]).iter().any(|wait| wait["check"]["seeks"] == sought);
            if is_there { Ok(()) } else { Err(waits.to_string()) }
        })
        .await;
    }

    /// Lands the day's key, and waits until both sides know that all of the day's runs have succeeded.
    async fn run_day(&self, day: usize) {
        self.s3.put("shop", &key(day), "").await;
        self.airflow.wait_for_rows(day * RUNS_A_DAY, "dag_run WHERE state = 'success'", DAY_LIMIT).await;
        for dag in DAILY_DAGS {
            self.pitot.wait_for_runs(dag, day, "success").await;
        }
        self.pitot.wait_for_runs("notify", 2 * day, "success").await;
    }

    /// Returns null for a DAG that is not linked.
    async fn home(&self, dag: &str) -> Value {
        self.pitot.get(&self.pitot.dag_path(dag)).await.success().body["home"].clone()
    }

    async fn wait_for_home(&self, dag: &str, home: &str) {
        eventually_ok(&format!("the home of {dag} to be {home}"), async || {
            let found = self.home(dag).await;
            if found == home { Ok(()) } else { Err(found.to_string()) }
        })
        .await;
    }

    /// Waits until Airflow has answered a request to stop a DAG. From then on it holds that DAG's next run back.
    async fn wait_until_airflow_is_asked_to_stop(&self) {
        self.proxy.take_requests();
        let requests = || self.proxy.count(|request| request.path.ends_with("/pitot/v1/stop"));
        eventually("Pitot to repeat its request to stop", async || (requests() >= 2).then_some(())).await;
    }

    fn assert_that_each_task_ran_once_at_its_home(&self) {
        let ledger = self.pitot.lines("ledger.txt");
        let stayed = ["Airflow"; DAYS];
        let revenue = ["Airflow", "Pitot", "Pitot", "Airflow"];
        let notify = ["Airflow", "Airflow", "Airflow", "Pitot"];
        // `revenue` counts its days from the XCom of its previous run, wherever that ran.
        let tasks = [
            ("orders: loaded", " DATE", stayed),
            ("revenue: added", " DATE as day NUMBER", revenue),
            ("report: published", " DATE", stayed),
            ("notify: announced", " DATE", notify),
            ("notify: saw new totals", "", notify),
        ];
        for (start, rest, runners) in tasks {
            let expected = (1..=DAYS).zip(runners).map(|(day, runner)| {
                let rest = rest.replace("DATE", &date(day)).replace("NUMBER", &day.to_string());
                format!("{start}{rest} in {runner}")
            });
            let found = ledger.iter().filter(|line| line.starts_with(start)).cloned();
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{ledger:#?}");
        }
        for date in (1..=DAYS).map(date) {
            let lines = ledger.iter().filter(|line| line.contains(&date) && !line.starts_with("notify"));
            assert!(lines.filter_map(|line| line.split(':').next()).eq(DAILY_DAGS), "{date}: {ledger:#?}");
        }
    }

    async fn assert_that_both_sides_list_each_run_once(&self) {
        for dag in DAILY_DAGS {
            let expected = Vec::from_iter((1..=DAYS).map(|day| format!("{} success", run_id(day))));
            assert_eq!(self.runs_in_airflow(dag).await, expected, "{dag}");
            assert_eq!(self.runs_in_pitot(dag).await, expected, "{dag}");
        }
        let notifications = self.runs_in_airflow("notify").await;
        assert_eq!(notifications.len(), 2 * DAYS, "{notifications:#?}");
        assert_eq!(self.runs_in_pitot("notify").await, notifications);
    }

    async fn assert_that_pitot_did_the_waiting(&self) {
        let waits = self.pitot.get("/api/v1/standalone-waits").await.success().body;
        let on_s3 = list(&waits["items"]).iter().filter(|wait| wait["kind"] == "wait_s3");
        assert_eq!(Vec::from_iter(on_s3.map(|wait| text(&wait["state"]))), ["success"; DAYS], "{waits:#}");
        // On Airflow 2, a deferrable ExternalTaskSensor keeps its own trigger.
        if self.airflow.release() == AirflowRelease::Three {
            let is_met_task_wait = |wait: &Value| wait["kind"] == "wait_task" && wait["state"] == "success";
            assert!(list(&waits["items"]).iter().any(is_met_task_wait), "{waits:#}");
        }
    }

    /// Returns the id and state of each run, sorted.
    async fn runs_in_airflow(&self, dag: &str) -> Vec<String> {
        let query = format!("SELECT run_id, state FROM dag_run WHERE dag_id = '{dag}' ORDER BY run_id");
        self.airflow.database().rows(&query).await.iter().map(|row| row.join(" ")).collect()
    }

    /// Returns the id and state of each run, sorted.
    async fn runs_in_pitot(&self, dag: &str) -> Vec<String> {
        let runs = self.pitot.runs(dag).await;
        sorted(runs.iter().map(|run| format!("{} {}", text(&run["run_id"]), text(&run["state"]))))
    }
}

fn date(day: usize) -> String {
    format!("2026-01-{day:02}")
}

fn key(day: usize) -> String {
    format!("orders/{}", date(day))
}

fn run_id(day: usize) -> String {
    format!("scheduled__{}T00:00:00+00:00", date(day))
}
