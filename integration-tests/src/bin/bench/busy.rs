//! How much a large operation on one DAG delays the tasks of another.

use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use pitot_integration_tests::{Pitot, eventually_ok};
use serde_json::{Value, json};

use crate::measure::{FAILURES, publish_numbered, until_events_are_read, until_metric};
use crate::probe::{self, Probe};
use crate::search;
use crate::work::{self, BACKLOG_LIMIT, EMPTY, SLEEP, Share};

const EVENTS: usize = 300_000;
/// This is also the most runs that one backfill may have.
const BACKFILL_RUNS: usize = 100_000;
/// This is the most instances that one task may have.
const MAPPED_INSTANCES: usize = 100_000;
const SEARCH_WINDOW: Duration = Duration::from_secs(5);
const QUEUED_RUNS: &str = r#"pitot_runs{state="queued"}"#;

pub async fn run(scale: usize) {
    let events = EVENTS * scale;
    let finishing = work::shares("finishing", events, BACKLOG_LIMIT);
    let pending = work::shares("pending", events, BACKLOG_LIMIT);
    let queued = work::shares("queued", events, BACKLOG_LIMIT);
    let backfilled = work::shares("backfilled", BACKFILL_RUNS * scale, BACKFILL_RUNS);

    let mut dags = probe::DAG.to_owned();
    dags.extend(pending.iter().map(|share| share.triggered_dag("unlimited", EMPTY)));
    // The first run sleeps, and the others queue behind it.
    dags.extend(queued.iter().map(|share| share.triggered_dag("1", SLEEP)));
    dags.extend(backfilled.iter().map(dag_of_past_minutes));
    let items = format!("{{{{ range({MAPPED_INSTANCES}) | list }}}}");
    dags += &format!("dag: expanded\ntasks: {{t: {{expand: '{items}', wait_time: {{delta: 1d}}}}}}\n---\n");
    let to_delete = String::from_iter(finishing.iter().map(|share| share.triggered_dag("unlimited", EMPTY)));
    let pitot = Pitot::builder().dags(&dags).file("dags/finishing.yaml", &to_delete).start().await;
    for share in finishing.iter().chain(&pending).chain(&backfilled) {
        command(&pitot, share, "pause", json!({})).await;
    }

    let probe = Probe::calibrate(&pitot).await;
    probe.observe(&format!("{events} events are published"), publish(&pitot, &finishing)).await;
    assert_eq!(pending_events(&pitot, &finishing).await, events);
    probe.judge(&format!("{events} events are searched"), search::repeatedly(&pitot, 1, SEARCH_WINDOW)).await;
    unpause(&pitot, &probe, &finishing).await;
    delete(&pitot, &probe, &finishing).await;
    cancel_pending_events(&pitot, &probe, &pending).await;
    cancel_queued_runs(&pitot, &probe, &queued).await;
    backfill(&pitot, &probe, &backfilled).await;
    let expansion = async {
        pitot.trigger("expanded", json!({})).await;
        until_metric(&pitot, r#"pitot_waits{source="time"}"#, MAPPED_INSTANCES).await;
    };
    probe.observe(&format!("A task is expanded into {MAPPED_INSTANCES} waits"), expansion).await;
    probe.until_other_successes(0).await;
}

async fn unpause(pitot: &Pitot, probe: &Probe<'_>, shares: &[Share]) {
    let events = total(shares);
    let operation = async {
        for share in shares {
            command(pitot, share, "unpause", json!({})).await;
        }
        probe.until_other_successes(events).await;
    };
    probe.judge(&format!("{events} pending events are unpaused and run"), operation).await;
    assert_eq!(pending_events(pitot, shares).await, 0);
    probe.until_other_successes(events).await;
}

async fn delete(pitot: &Pitot, probe: &Probe<'_>, shares: &[Share]) {
    // Only a DAG that no file defines can be deleted.
    pitot.remove("dags/finishing.yaml");
    for share in shares {
        eventually_ok("the DAG to be missing", async || {
            let dag = pitot.try_get(&pitot.dag_path(&share.name)).await?;
            if dag["missing_since"].is_string() { Ok(()) } else { Err(dag.to_string()) }
        })
        .await;
    }
    let operation = async {
        for share in shares {
            pitot.delete(&pitot.dag_path(&share.name)).await.success();
        }
        probe.until_other_successes(0).await;
    };
    probe.judge(&format!("{} runs are deleted with their DAG", total(shares)), operation).await;
    for share in shares {
        assert_eq!(pitot.get(&pitot.dag_path(&share.name)).await.status, 404);
    }
}

async fn cancel_pending_events(pitot: &Pitot, probe: &Probe<'_>, shares: &[Share]) {
    publish(pitot, shares).await;
    let operation = async {
        for share in shares {
            assert_eq!(command(pitot, share, "cancel", json!({})).await["events"], share.count);
        }
    };
    probe.judge(&format!("{} pending events are cancelled", total(shares)), operation).await;
    assert_eq!(pending_events(pitot, shares).await, 0);
}

async fn cancel_queued_runs(pitot: &Pitot, probe: &Probe<'_>, shares: &[Share]) {
    let runs = total(shares);
    publish(pitot, shares).await;
    until_metric(pitot, QUEUED_RUNS, runs - shares.len()).await;
    let operation = async {
        for share in shares {
            assert_eq!(command(pitot, share, "cancel", json!({})).await["runs"], share.count);
        }
        until_metric(pitot, FAILURES, runs).await;
    };
    probe.judge(&format!("{runs} queued runs are cancelled"), operation).await;
    pitot.wait_for_metric(FAILURES, runs).await;
    pitot.wait_for_metric(QUEUED_RUNS, 0).await;
}

/// The DAGs are paused, so the backfill's runs are made, and stay queued.
async fn backfill(pitot: &Pitot, probe: &Probe<'_>, shares: &[Share]) {
    let runs = total(shares);
    let from = DateTime::parse_from_rfc3339("2020-01-01T00:00:00Z").expect("a time");
    let operation = async {
        for share in shares {
            let to = from + TimeDelta::minutes(share.count as i64 - 1);
            let dates = json!({"from": from.to_rfc3339(), "to": to.to_rfc3339()});
            assert_eq!(command(pitot, share, "backfills", dates).await["create"], share.count);
        }
        until_metric(pitot, QUEUED_RUNS, runs).await;
    };
    probe.judge(&format!("{runs} runs of a backfill are made"), operation).await;
    pitot.wait_for_metric(QUEUED_RUNS, runs).await;
}

/// The schedule has ended, so the DAG makes no runs by itself.
fn dag_of_past_minutes(share: &Share) -> String {
    format!("dag: {}\nschedule: '* * * * *'\nend_date: 2021-01-01\ntasks: {{t: {EMPTY}}}\n---\n", share.name)
}

fn total(shares: &[Share]) -> usize {
    shares.iter().map(|share| share.count).sum()
}

async fn publish(pitot: &Pitot, shares: &[Share]) {
    for share in shares {
        publish_numbered(pitot, &share.name, share.count).await;
    }
    until_events_are_read(pitot).await;
}

/// Counts the events that a dry run of a cancel would drop.
async fn pending_events(pitot: &Pitot, shares: &[Share]) -> usize {
    let mut events = 0;
    for share in shares {
        let preview = command(pitot, share, "cancel", json!({"dry_run": true})).await;
        events += preview["events"].as_u64().expect("a count") as usize;
    }
    events
}

async fn command(pitot: &Pitot, share: &Share, name: &str, body: Value) -> Value {
    pitot.post(&format!("{}/{name}", pitot.dag_path(&share.name)), body).await.success().body
}
