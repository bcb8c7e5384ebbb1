//! Whole days from hours, and the calendar of a dataset's partitions.

use pitot_integration_tests::{Shape, on_each_shape};
use serde_json::{Value, json};

use super::support::*;

on_each_shape!(a_short_day_runs_once_it_is_whole_and_again_for_a_repeated_hour);

async fn a_short_day_runs_once_it_is_whole_and_again_for_a_repeated_hour(shape: Shape) {
    let yaml = "
dag: daily
triggered_by: clicks & rates
rollup: day
timezone: Europe/Berlin
tasks: {t: {bash: 'echo {{ partition }} {{ ds }} {{ data_interval_start.isoformat() }} {{ events | length }} >> $ROOT/out'}}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    let hour = |name: &str| json!({"dataset": "clicks", "partition": name});
    let mut events = vec![event_for("eu", "clicks", "junk"), event_for("2025-03-30", "rates", "rates")];
    events.push(hour("2025-03-30T00:00:00+01:00"));
    events.extend((0..22).filter(|number| *number != 5).map(|number| hour(&format!("2025-03-30T{number:02}"))));
    pitot.deliver(Value::from(events)).await;

    assert_mentions(&pitot.says("why daily").await, &["Waiting for 2025-03-30T05 of clicks in partition 2025-03-30"]);
    assert_mentions(text(&pitot.entry("junk").await["fates"][0]["reason"]), &["names no hour or day"]);
    let calendar = pitot.get("/api/v1/partitions?dataset=clicks&timezone=Europe/Berlin").await.success().body;
    let hours = list(&calendar["days"][29]["hours"]);
    let absent = Vec::from_iter(hours.iter().filter(|hour| hour["arrived"] == false).map(|hour| &hour["partition"]));
    assert_eq!(json!([calendar["month"], hours.len(), absent]), json!(["2025-03", 23, ["2025-03-30T05"]]));
    assert_eq!(pitot.get("/api/v1/partitions?dataset=clicks&month=march").await.status, 400);

    pitot.publish(hour("2025-03-30T05")).await;
    pitot.wait_for_runs("daily", 1, "success").await;
    pitot.crash_and_restart().await;
    pitot.publish(hour("2025-03-30T09")).await;
    pitot.wait_for_runs("daily", 2, "success").await;
    let day = "2025-03-30 2025-03-30 2025-03-29T23:00:00+00:00";
    assert_eq!(pitot.lines("out"), [format!("{day} 24"), format!("{day} 1")]);
}
