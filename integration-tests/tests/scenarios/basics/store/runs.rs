//! Runs, their task instances, and what those leave behind.

use std::collections::BTreeMap;

use pitot_model::partition;
use pitot_model::record::{Attempt, Backfill, LogChunk, Run, RunDetail, RunKind, RunState, TaskInstance, TaskState};
use pitot_model::scheduling::{Changes, OutputKey, TaskRow};
use pitot_model::time::Interval;
use pitot_store::{BackfillProgress, RunFilter, RunSelector};
use pitot_template::OutputsRead;
use serde_json::{Value, json};

use super::place::Place;
use super::samples::{AWKWARD, at, bash, chunk, dag, defining, keys, log_of, object, row, run, sensor};

on_each_store!(
    a_run_and_its_instances_round_trip,
    runs_are_found_by_id_date_partition_and_state,
    outputs_and_past_tries_belong_to_one_instance,
    a_log_is_whole_though_its_chunks_come_twice_and_out_of_order,
    waits_are_paged_and_stale_attempts_have_no_context,
);

async fn a_run_and_its_instances_round_trip(place: Place) {
    let store = place.open().await;
    let dag = dag("load", vec![bash("work"), bash("other")]);
    let queued = Run {
        run_id: AWKWARD.into(),
        kind: RunKind::Backfill,
        state: RunState::Queued,
        interval: Interval { start: at(1), end: at(2) },
        partition: Some(AWKWARD.into()),
        started_at: None,
        ..run(&dag, 1, 1)
    };
    store.change(Changes { runs: vec![queued.clone()], ..defining(&[&dag]) }).await;
    assert_eq!(store.run("load", &RunSelector::Id(AWKWARD.into())).await.unwrap().as_ref(), Some(&queued));

    let detail = RunDetail {
        in_airflow: true,
        clear_number: 2,
        revision: Some(pitot_model::record::Revision { commit: "a".repeat(40).into(), dags: "dags".into() }.into()),
        planned: None,
        conf: Some(Box::new(object(json!({AWKWARD: [1]})).into())),
        extra_bytes: 7,
        last_joined: 7,
        note: Some(AWKWARD.into()),
        events: 2,
        gathers_until: Some(at(3)),
        skips: BTreeMap::from([("work".into(), vec!["other".into()])]),
        ancestor_dags: vec!["load".into()],
        slas_judged: Some(at(4)),
        moved_attempts: Vec::new(),
        owes_requirements: true,
        cancelled: true,
        failed_tasks: 1,
        requeued_at: Some(at(2)),
        reworked_at: Some(at(2)),
    };
    let backfill = Some(Backfill { id: 1, max_active_runs: 3, backwards: true });
    let ended =
        Run { state: RunState::Failed, started_at: Some(at(5)), ended_at: Some(at(6)), backfill, detail, ..queued };
    let instance = TaskInstance {
        task: 0,
        map_index: Some(0),
        state: TaskState::UpForRetry,
        try_number: 3,
        cleared_at_try: 2,
        serial: u32::MAX,
        first_started_at: Some(at(7)),
        started_at: Some(at(8)),
        ended_at: Some(at(9)),
        due_at: Some(at(10)),
        worker: Some("node/1".into()),
        note: Some(AWKWARD.into()),
        ended_by: Some(pitot_model::record::EndedBy::Mark),
    };
    let whole = row(&dag, 1, 1, TaskState::Success);
    let first = row(&dag, 1, 0, TaskState::Queued);
    for mapped in [TaskInstance { map_index: Some(0), ..TaskInstance::default() }, instance.clone()] {
        let tasks = vec![TaskRow { instance_index: 2, instance: mapped, ..first.clone() }, whole.clone()];
        store.change(Changes { runs: vec![ended.clone()], tasks, ..Changes::default() }).await;
    }

    let stored = store.with_tasks(store.runs(&RunFilter::default(), 9).await.unwrap()).await.unwrap().remove(0);
    assert_eq!((stored.run, &*stored.dag), (ended, &dag));
    assert_eq!(stored.tasks, [(1, whole.instance), (2, instance)]);

    store.change(Changes { relaid_runs: vec![1], tasks: vec![first.clone()], ..Changes::default() }).await;
    assert_eq!(Vec::from_iter(store.instances(1, &[0, 1, 2]).await.unwrap()), [(0, first.instance)]);
}

async fn runs_are_found_by_id_date_partition_and_state(place: Place) {
    let store = place.open().await;
    let load = dag("load", Vec::new());
    let other = dag("other", Vec::new());
    let backfill = Some(Backfill { id: 3, max_active_runs: 1, backwards: false });
    let runs = vec![
        Run { partition: Some("2026-01-31".into()), ..run(&load, 1, 20) },
        run(&load, 2, 10),
        Run { backfill, state: RunState::Success, ended_at: Some(at(1)), ..run(&load, 3, 10) },
        Run { backfill, ..run(&load, 4, 0) },
        run(&other, 5, 30),
    ];
    store.change(Changes { runs, ..defining(&[&load, &other]) }).await;

    let selectors = [
        (RunSelector::Id("run-2".into()), Some(2)),
        (RunSelector::Id("run-5".into()), None),
        (RunSelector::Date(at(10)), Some(3)),
        (RunSelector::Partition(partition::canonical("2026-01-31").to_string()), Some(1)),
        (RunSelector::Latest, Some(1)),
    ];
    for (selector, expected) in selectors {
        assert_eq!(store.run("load", &selector).await.unwrap().map(|run| run.key), expected, "{selector:?}");
    }
    assert_eq!(keys(&store.runs_dated("load", at(0), at(10)).await.unwrap()), [4, 2, 3]);
    for (hour, expected) in [(-5, 4), (4, 4), (16, 1), (99, 1)] {
        assert_eq!(store.run_nearest("load", at(hour)).await.unwrap().unwrap().key, expected, "{hour}");
    }

    let all = RunFilter::default;
    let filters = [
        (all(), &[5, 4, 3][..]),
        (RunFilter { before: Some(3), ..all() }, &[2, 1]),
        (RunFilter { dag: Some("load".into()), state: Some(RunState::Running), ..all() }, &[4, 2, 1]),
        (RunFilter { state: Some(RunState::Success), ..all() }, &[3]),
        (RunFilter { backfill: Some(3), ..all() }, &[4, 3]),
    ];
    for (filter, expected) in filters {
        assert_eq!(keys(&store.runs(&filter, 3).await.unwrap()), expected, "{filter:?}");
    }
    let states = BTreeMap::from([(RunState::Running, 1), (RunState::Success, 1)]);
    let progress = BackfillProgress { id: 3, dag: "load".into(), from: at(0), to: at(10), runs: states, cancelled: 0 };
    assert_eq!(store.backfills(None).await.unwrap(), [progress]);
    assert_eq!(store.backfills(Some(4)).await.unwrap(), []);
}

async fn outputs_and_past_tries_belong_to_one_instance(place: Place) {
    let store = place.open().await;
    let expand = Some(pitot_model::text::JsonTemplate(json!([])));
    let dag = dag("load", vec![bash("work"), pitot_model::definition::Task { expand, ..bash("each") }]);
    let key = |task: &str, map_index, is_item| OutputKey { run: 1, task: task.into(), map_index, is_item };
    let tried = |try_number| {
        let row = row(&dag, 1, 0, TaskState::Failed);
        TaskRow { instance: TaskInstance { try_number, note: Some(AWKWARD.into()), ..row.instance }, ..row }
    };
    let mapped = TaskInstance { task: 1, map_index: Some(10), ..TaskInstance::default() };
    let tasks = vec![TaskRow { run: 1, instance_index: 2, id: "each".into(), instance: mapped }];
    let outputs = BTreeMap::from([
        (key("work", None, false), Some(json!("stale"))),
        (key("each", Some(1), false), Some(json!("cleared"))),
        (key("each", Some(2), false), Some(Value::Null)),
        (key("each", Some(10), false), Some(json!(10))),
        (key("each", Some(10), true), Some(json!("item"))),
    ]);
    let runs = vec![run(&dag, 1, 0)];
    store.change(Changes { runs, tasks, outputs, past_tries: vec![tried(10), tried(2)], ..defining(&[&dag]) }).await;
    let outputs = BTreeMap::from([
        (key("work", None, false), Some(json!({"text": AWKWARD}))),
        (key("each", Some(1), false), None),
    ]);
    store.change(Changes { outputs, ..Changes::default() }).await;

    let context = store.run_context(1).await.unwrap().unwrap();
    for (template, expected) in [
        ("{{ outputs }}", json!({"each": [null, 10], "work": {"text": AWKWARD}})),
        ("{{ outputs.work }} {{ outputs.unknown }}", json!({"work": {"text": AWKWARD}})),
        ("{{ ti.xcom_pull('each') }}", json!({"each": [null, 10]})),
    ] {
        let wanted = OutputsRead::in_settings(&json!(template));
        assert_eq!(json!(store.with_outputs(context.clone(), &wanted).await.unwrap().outputs), expected);
    }
    assert_eq!(store.outputs(1).await.unwrap()[&("each".into(), Some(10))], 10);
    assert_eq!(store.task_context(context.clone(), 2).await.unwrap().unwrap().item, Some(json!("item")));
    assert!(store.task_context(context, 3).await.unwrap().is_none());
    assert_eq!(store.past_tries(1, "work", None).await.unwrap(), [tried(2).instance, tried(10).instance]);
    assert_eq!(store.past_tries(1, "work", Some(0)).await.unwrap(), []);
}

async fn a_log_is_whole_though_its_chunks_come_twice_and_out_of_order(place: Place) {
    let store = place.open().await;
    let load = dag("load", vec![bash("work")]);
    store.change(Changes { runs: vec![run(&load, 1, 0), run(&load, 2, 0)], ..defining(&[&load]) }).await;
    let next_attempt = LogChunk { attempt: Attempt { run: 1, instance_index: 0, serial: 2 }, ..chunk(1, 0, "\0end") };
    let batches = [
        vec![next_attempt, chunk(1, 10, "c"), chunk(1, 0, AWKWARD), chunk(1, 0, AWKWARD)],
        vec![chunk(1, 2, "b"), chunk(1, 10, "c"), chunk(2, 0, "another run")],
        vec![
            LogChunk { try_number: 2, ..chunk(1, 0, "retry") },
            LogChunk { map_index: Some(0), ..chunk(1, 0, "mapped") },
        ],
    ];
    for logs in batches {
        store.append_logs(&logs).await.unwrap();
    }

    assert_eq!(log_of(&store, 1, None, 1).await, format!("{AWKWARD}bc\u{FFFD}end"));
    assert_eq!(log_of(&store, 1, None, 2).await, "retry");
    assert_eq!(log_of(&store, 1, Some(0), 1).await, "mapped");
    assert_eq!(log_of(&store, 1, None, 3).await, "");
}

async fn waits_are_paged_and_stale_attempts_have_no_context(place: Place) {
    let store = place.open().await;
    let [load, other] = ["load", "other"].map(|id| dag(id, vec![sensor("a"), sensor("b"), bash("work")]));
    let states = [TaskState::Deferred, TaskState::Deferred, TaskState::Queued];
    let tasks =
        (1..=3).flat_map(|key| (0..).zip(states).map(move |(instance_index, state)| (key, instance_index, state)));
    let tasks = tasks.map(|(key, instance_index, state)| row(&load, key, instance_index, state)).collect();
    let runs = vec![run(&load, 1, 0), run(&other, 2, 0), run(&load, 3, 0)];
    store.change(Changes { runs, tasks, ..defining(&[&load, &other]) }).await;

    let page = async |dag, after| {
        Vec::from_iter(
            store.waiting(dag, after, 3).await.unwrap().iter().map(|wait| (wait.run.key, wait.instance_index)),
        )
    };
    assert_eq!(page(None, (0, 0)).await, [(1, 0), (1, 1), (2, 0)]);
    assert_eq!(page(None, (2, 0)).await, [(2, 1), (3, 0), (3, 1)]);
    assert_eq!(page(Some("load"), (1, 1)).await, [(3, 0), (3, 1)]);
    for (after, expected) in [(0, (4, Some(2))), (2, (2, Some(3))), (3, (0, None))] {
        let (waits, last) = store.deferred(after, 2).await.unwrap();
        assert_eq!((waits.len(), last), expected);
    }

    let [current, stale, queued] =
        [(1, 0, 1), (1, 1, 0), (3, 2, 1)].map(|(run, instance_index, serial)| Attempt { run, instance_index, serial });
    for (state, expected, label) in [(TaskState::Deferred, current, "a"), (TaskState::Queued, queued, "work")] {
        let contexts = store.task_contexts(&[current, stale, queued], state).await.unwrap();
        let found = Vec::from_iter(contexts.iter().map(|(attempt, context)| (*attempt, context.label())));
        assert_eq!(found, [(expected, label.into())]);
    }
    assert_eq!(store.waiting_as(&[current, stale]).await.unwrap().len(), 1);
    assert!(store.task_contexts(&[], TaskState::Queued).await.unwrap().is_empty());
}
