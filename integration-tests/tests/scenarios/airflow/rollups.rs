//! Airflow's `RollupMapper`.

use serde_json::{Value, json};

use super::support::*;

#[tokio::test]
async fn a_rollup_mapper_gives_its_run_the_key_and_the_date_that_airflow_gives() {
    let code = "
from airflow.sdk import PartitionedAssetTimetable, RollupMapper, StartOfWeekMapper, WeekWindow
mapper = RollupMapper(upstream_mapper=StartOfWeekMapper(input_format='%Y-%m-%d'), window=WeekWindow())
with DAG('weekly', schedule=PartitionedAssetTimetable(assets=Asset('days'), default_partition_mapper=mapper)):
    @task
    def show(dag_run=None):
        note(dag_run.partition_key, dag_run.partition_date.isoformat(), len(dag_run.consumed_asset_events))
    show()
";
    let pitot = project(code).start().await;

    let days = (2..=8).map(|day| json!({"dataset": "days", "partition": format!("2026-02-0{day}")}));
    pitot.publish(Value::from_iter(days)).await;

    assert_eq!(pitot.wait_for_lines("out", 1).await, ["2026-02-02 (W06) 2026-02-02T00:00:00+00:00 7"]);
}
