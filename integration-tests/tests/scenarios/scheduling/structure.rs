//! Groups, mapped tasks and generated DAGs.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(a_task_maps_over_an_earlier_output_and_resumes_after_a_crash);
on_each_shape!(mapped_tasks_read_large_outputs_afresh_after_a_clear);

#[tokio::test]
async fn groups_nest_pass_on_defaults_and_clear_as_one() {
    let yaml = "
x-note: &note echo $PITOT_TASK $LEVEL >> $ROOT/out
dag: d
owner: data-team
tags: [finance, daily]
default_args: {env: {LEVEL: dag}}
tasks:
  end: {after: stage, bash: *note}
  stage:
    after: start
    default_args: {env: {LEVEL: group}}
    tasks:
      fetch: {bash: *note}
      clean:
        after: fetch
        tasks:
          trim: {bash: *note}
          dedupe: {after: trim, bash: *note, env: {LEVEL: task}}
  start: {bash: *note}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    assert_succeeded(&pitot.run_once("d").await);
    let in_order = ["start dag", "stage.fetch group", "stage.clean.trim group", "stage.clean.dedupe task", "end dag"];
    assert_eq!(pitot.lines("out"), in_order);

    pitot.says("tasks clear d r stage.clean").await;
    pitot.ended("d", "r").await;
    assert_eq!(pitot.lines("out")[5..], in_order[2..4]);

    let dag = pitot.get("/api/v1/dags/d").await.success().body;
    assert_eq!((&dag["owner"], &dag["tags"]), (&json!("data-team"), &json!(["finance", "daily"])));
    assert_eq!(dag["tasks"][4]["after"], json!(["stage.clean.dedupe"]));
    assert_mentions(&pitot.says("dags").await, &["data-team", "finance, daily"]);
}

async fn a_task_maps_over_an_earlier_output_and_resumes_after_a_crash(shape: Shape) {
    let yaml = r#"
dag: d
tasks:
  list:
    bash: |
      echo '[{"name": "a b", "n": 1}, {"name": "$(c)", "n": 2}, {"name": "d", "n": 3}]'
  arrive:
    after: list
    expand: "{{ outputs.list }}"
    wait_dataset: {dataset: parts, partition: "{{ item.n }}"}
  load:
    after: arrive
    expand: "{{ outputs.list }}"
    bash: test ! -e $ROOT/broken-{{ item.n }} && echo {{ item.name }}:{{ ti.map_index }}
  gather:
    after: load
    exec: [echo, "{{ outputs.load | join(', ') }}"]
"#;
    let mut pitot = shape.pitot().dags(yaml).file("broken-2", "").start().await;
    pitot.begin("d", "r").await;
    pitot.publish(event_for("2", "parts", "p2")).await;
    pitot.wait_for_task("d", "r", "arrive[1]", "success").await;

    pitot.crash_and_restart().await;
    pitot.publish(json!([event_for("1", "parts", "p1"), event_for("3", "parts", "p3")])).await;
    let run = pitot.ended("d", "r").await;
    assert_failed(&run, "load[1]", &["exit code 1"]);
    assert_eq!(tasks_in(&run, "upstream_failed"), ["gather"]);

    pitot.remove("broken-2");
    pitot.says("tasks clear d r load[1] --downstream").await;
    let run = pitot.ended("d", "r").await;
    assert_eq!(run["tasks"]["gather"]["output"], "a b:0, $(c):1, d:2");
    assert_eq!(["load[0]", "load[1]", "load[2]"].map(|task| run["tasks"][task]["try"].clone()), [1, 2, 1]);
    assert_mentions(&pitot.says("logs d r load[2]").await, &["d:2"]);
}

/// The list is larger than a rendered text may be, and than a message of NATS.
async fn mapped_tasks_read_large_outputs_afresh_after_a_clear(shape: Shape) {
    let yaml = r#"
dag: d
tasks:
  list:
    bash: printf '["%0600000d", "%0600000d"]' $PITOT_TRY 7 > $PITOT_OUTPUT
  first:
    after: list
    expand: "{{ outputs.list }}"
    bash: echo {{ item[-1] }}{{ outputs.list[0][-1] }}{{ ti.try_number }}
  second:
    after: first
    expand: [0, 1]
    bash: echo {{ outputs.first[item] }}
  gather:
    after: second
    exec: [echo, "{{ outputs['sec' ~ 'ond'] | join(' ') }}"]
"#;
    let pitot = shape.pitot().dags(yaml).start().await;
    assert_eq!(pitot.run_once("d").await["tasks"]["gather"]["output"], "111 711");

    pitot.says("tasks clear d r first[1] --downstream").await;
    assert_eq!(pitot.ended("d", "r").await["tasks"]["gather"]["output"], "111 712");

    pitot.says("tasks clear d r list --downstream").await;
    assert_eq!(pitot.ended("d", "r").await["tasks"]["gather"]["output"], "222 723");
}

#[tokio::test]
async fn mapping_takes_a_list_skips_an_empty_one_and_refuses_the_rest() {
    let yaml = "
dag: d
params: {regions: [], word: oops}
tasks:
  listed: {expand: [eu, 'us-{{ ds_nodash }}'], bash: 'echo {{ item }}', outlets: {dataset: out, partition: '{{ item }}'}}
  none: {expand: '{{ params.regions }}', bash: exit 1}
  after_none: {after: none, empty: true}
  no_list: {expand: '{{ params.word }}', empty: true}
  too_many: {expand: '{{ [0] * 100001 }}', empty: true}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    let run = pitot.run_once("d").await;
    assert_eq!(["listed[0]", "listed[1]"].map(|task| run["tasks"][task]["output"].clone()), ["eu", "us-20260301"]);
    let events = pitot.json("events --dataset out").await;
    assert_eq!(sorted(list(&events).iter().map(|event| text(&event["partition"]))), ["eu", "us-20260301"]);
    assert_eq!(tasks_in(&run, "skipped"), ["after_none", "none"]);
    assert_failed(&run, "no_list", &["needs a list", "oops"]);
    assert_failed(&run, "too_many", &["100001", "limit"]);
}

#[tokio::test]
async fn generated_dags_follow_the_file_that_lists_them() {
    let yaml = "
for_each: {file: tables.json}
dag: load_${{ table }}
triggered_by: raw.${{ table }}
tags: ${{ tags }}
tasks:
  load:
    bash: echo ${{ table }} {{ ds }} >> $ROOT/out
";
    let orders = json!({"table": "orders", "tags": ["big", "daily"]});
    let pitot = Pitot::builder().dags(yaml).file("dags/tables.json", &json!([orders]).to_string()).start().await;
    assert_eq!(column(list(&pitot.json("dags").await), "tags"), json!([["big", "daily"]]));

    pitot.write("dags/tables.json", &json!([orders, {"table": "refunds", "tags": []}]).to_string());
    pitot.wait_until_says("dags", "load_refunds").await;
    pitot.deliver(event_for("2026-03-01", "raw.refunds", "r1")).await;

    assert_eq!(pitot.wait_for_lines("out", 1).await, ["refunds 2026-03-01"]);
    assert_eq!(pitot.runs("load_orders").await.len(), 0);
}
