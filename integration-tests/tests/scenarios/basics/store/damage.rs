//! Records that are not as they should be, under the real binary.

use pitot_integration_tests::{Pitot, eventually};
use serde_json::json;

use super::place::Place;
use crate::basics::support::{assert_mentions, column, text};

on_each_store!(
    a_task_or_wait_whose_records_cannot_be_read_fails,
    a_start_with_the_clock_a_year_ahead_prunes_only_what_was_old_before,
    a_failed_sweep_is_tried_again_within_the_same_term,
);

const NOOP: &str = "{dag: noop, tasks: {t: {empty: true}}}";

async fn a_task_or_wait_whose_records_cannot_be_read_fails(place: Place) {
    let yaml = "
dag: load
tasks:
  first: {bash: echo value}
  hold: {after: first, bash: $ROOT/gate hold}
  work: {after: hold, bash: 'echo {{ outputs.first }}'}
  wait: {after: hold, wait_file: '{{ outputs.first }}'}
";
    let pitot = Pitot::builder().db(&place.url()).dags(yaml).start().await;
    let run_id = pitot.trigger("load", json!({})).await;
    pitot.gate("hold").wait_for_arrivals(1).await;
    place.execute("UPDATE outputs SET value = '{'").await;
    pitot.gate("hold").open();

    pitot.wait_for_runs("load", 1, "failed").await;
    place.execute("DELETE FROM outputs").await;
    let run = pitot.run("load", &run_id).await;
    for task in ["work", "wait"] {
        assert_mentions(text(&run["tasks"][task]["note"]), &["cannot be read"]);
    }
}

async fn a_start_with_the_clock_a_year_ahead_prunes_only_what_was_old_before(place: Place) {
    let mut pitot = Pitot::builder().db(&place.url()).dags(NOOP).start().await;
    for run_id in ["old", "young", "newest"] {
        pitot.trigger("noop", json!({"run_id": run_id})).await;
        pitot.wait_for_run("noop", run_id, "success").await;
    }
    pitot.terminate().await;
    // Moving the store a year back is the same as moving the clock a year ahead.
    let move_back = "UPDATE counters SET value = value - 31536000000000 WHERE name = 'sweep_time'; \
        UPDATE runs SET created_at = created_at - 31536000000000, ended_at = ended_at - 31536000000000; \
        UPDATE runs SET created_at = 0, ended_at = 0 WHERE run_id = 'old'";
    place.execute(move_back).await;

    pitot.start().await;
    let pruned = async || Some(pitot.runs("noop").await).filter(|runs| runs.len() < 3);
    assert_eq!(column(&eventually("a run to be pruned", pruned).await, "/run_id"), ["young", "newest"]);
}

async fn a_failed_sweep_is_tried_again_within_the_same_term(place: Place) {
    let pitot = Pitot::builder().db(&place.url()).dags(NOOP).arg("--retention=1s").start().await;

    place.execute("ALTER TABLE dead_letters RENAME TO away").await;
    pitot.wait_for_log("cannot prune old history").await;
    place.execute("ALTER TABLE away RENAME TO dead_letters").await;

    pitot.wait_for_log("can prune old history again").await;
    assert_eq!(pitot.metric("pitot_scheduler_terms_total").await, 1.0);
}
