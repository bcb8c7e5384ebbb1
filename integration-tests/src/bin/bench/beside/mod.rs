//! Measures S3 sensors in a real Airflow 3: first on Airflow's own triggers, and then with Pitot's provider.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chrono::NaiveDate;
use pitot_integration_tests::{Airflow, AirflowBuilder, AirflowRelease, CountingProxy, Pitot, S3, Service};

use crate::measure::{S3_WAITS, WAIT_LIMIT, minio, report, seconds, until_metric};

const SENSORS_PER_RUN: usize = 10;
/// The first logical date in `sensors.py`.
const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(2020, 1, 1).expect("a date");
/// The time for which the steady costs are measured. It is Airflow's default `poke_interval`, which the sensors have.
const WINDOW: Duration = Duration::from_secs(60);
/// The pause before that window, in which the first checks end.
const SETTLING: Duration = Duration::from_secs(5);

/// What has been used since the start, or within some time. CPU is in seconds.
struct Usage {
    requests: f64,
    triggerer_cpu: f64,
    pitot_cpu: f64,
}

struct Figures {
    window: Usage,
    /// What was used from the start until every sensor had ended.
    total: Usage,
    /// The most worker slots that were held at once within the window.
    slots: usize,
    seconds_to_defer: f64,
    seconds_to_end: f64,
}

pub async fn run(sensors: usize) {
    let runs = sensors.div_ceil(SENSORS_PER_RUN);
    let work = format!("{} S3KeySensors", runs * SENSORS_PER_RUN);
    let alone = measure(runs, false).await;
    print(&format!("{work}, deferrable, in Airflow alone"), &alone, None);
    let beside = measure(runs, true).await;
    print(&format!("{work} in poke mode, with the provider"), &beside, Some(&alone));
}

async fn measure(runs: usize, has_provider: bool) -> Figures {
    let sensors = runs * SENSORS_PER_RUN;
    let s3 = minio(&[]).await;
    // Airflow and Pitot both reach S3 through this proxy.
    let proxy = CountingProxy::start(s3.url());
    let lake = S3::conn_uri_via(&proxy.url());
    let mut builder = airflow(runs).conn("lake", &lake);
    let mut pitot = None;
    if has_provider {
        let started = pitot.insert(Pitot::builder().conn("lake", &lake).start().await);
        let token = started.cli(&["tokens", "create", "airflow", "--scope", "wait", "--connection", "lake"]).await;
        builder = builder.with_provider(started.url(), token.success().stdout.trim());
    } else {
        builder = builder.setting("OPERATORS__DEFAULT_DEFERRABLE", "True");
    }
    let airflow = builder.start(1).await;
    let usage = || Usage {
        requests: proxy.count(|_| true) as f64,
        triggerer_cpu: airflow.cpu_time(&[Service::Triggerer]).as_secs_f64(),
        pitot_cpu: pitot.as_ref().map_or(0.0, |pitot| pitot.cpu_time().as_secs_f64()),
    };

    let seconds_to_defer = seconds(async {
        airflow.wait_for_rows(sensors, "task_instance WHERE state = 'deferred'", WAIT_LIMIT).await;
        match &pitot {
            Some(pitot) => until_metric(pitot, S3_WAITS, sensors).await,
            None => until_each_trigger_has_checked(&proxy, sensors).await,
        }
    })
    .await;
    tokio::time::sleep(SETTLING).await;
    let before = usage();
    let slots = most_slots_held(&airflow).await;
    let after = usage();
    let window = Usage {
        requests: after.requests - before.requests,
        triggerer_cpu: after.triggerer_cpu - before.triggerer_cpu,
        pitot_cpu: after.pitot_cpu - before.pitot_cpu,
    };

    let days = FIRST_DAY.iter_days().take(runs);
    s3.put_many("lake", days.flat_map(|day| (0..SENSORS_PER_RUN).map(move |part| format!("in/{day}/{part}")))).await;
    let seconds_to_end =
        seconds(airflow.wait_for_rows(sensors, "task_instance WHERE state = 'success'", WAIT_LIMIT)).await;
    Figures { window, total: usage(), slots, seconds_to_defer, seconds_to_end }
}

fn airflow(runs: usize) -> AirflowBuilder {
    let room = (runs * SENSORS_PER_RUN).to_string();
    Airflow::builder(AirflowRelease::Three)
        .file("dags/sensors.py", include_str!("sensors.py"))
        .env("RUNS", &runs.to_string())
        .env("SENSORS_PER_RUN", &SENSORS_PER_RUN.to_string())
        .setting("CORE__PARALLELISM", "8")
        .setting("SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME", "1")
        .setting("TRIGGERER__CAPACITY", &room)
        .setting("WORKERS__EXECUTION_API_TIMEOUT", "30")
}

/// Waits until each key has been asked for twice: by the sensor before it defers, and then by its trigger.
async fn until_each_trigger_has_checked(proxy: &CountingProxy, sensors: usize) {
    let mut checks = HashMap::<String, usize>::new();
    let began = Instant::now();
    while checks.values().filter(|&&count| count >= 2).count() < sensors {
        assert!(began.elapsed() < WAIT_LIMIT, "Airflow's triggers did not all begin");
        tokio::time::sleep(Duration::from_secs(1)).await;
        checks.clear();
        for request in proxy.requests() {
            *checks.entry(request.path).or_default() += 1;
        }
    }
}

/// Looks at Airflow's tasks once a second, until the window has passed.
async fn most_slots_held(airflow: &Airflow) -> usize {
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    let mut most = 0;
    for _ in 0..=WINDOW.as_secs() {
        ticks.tick().await;
        most = most.max(airflow.count("task_instance WHERE state IN ('queued', 'running')").await);
    }
    most
}

/// The targets follow from `baseline`, which only the figures with the provider have.
fn print(work: &str, figures: &Figures, baseline: Option<&Figures>) {
    let row = |what: &str, figure, unit, at_most| report(&format!("{work}: {what}"), figure, unit, at_most);
    let percent = |cpu: f64| 100.0 * cpu / WINDOW.as_secs_f64();
    let Figures { window, total, .. } = figures;

    let hundredth = baseline.map(|alone| alone.window.requests / 100.0);
    let tenth = baseline.map(|alone| percent(alone.window.triggerer_cpu) / 10.0);
    row("S3 requests while they wait", window.requests, "a minute", hundredth);
    row("the triggerer's CPU while they wait", percent(window.triggerer_cpu), "% of a core", tenth);
    row("worker slots held", figures.slots as f64, "", baseline.map(|_| 0.0));
    row("S3 requests in all", total.requests, "", None);
    row("the triggerer's CPU in all", total.triggerer_cpu, "s", None);
    if baseline.is_some() {
        row("Pitot's CPU while they wait", percent(window.pitot_cpu), "% of a core", None);
        row("Pitot's CPU in all", total.pitot_cpu, "s", None);
    }
    row("until all wait", figures.seconds_to_defer, "s", None);
    row("from the landing of their keys until all have succeeded", figures.seconds_to_end, "s", None);
}
