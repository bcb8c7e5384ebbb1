//! What the engine asks of history.

use pitot_model::partition;
use pitot_model::record::{NewEvent, Run, RunKind, TaskState};
use pitot_model::scheduling::{Answer, Changes, Need, Question};
use pitot_model::time::{Interval, later};
use pitot_model::timetable::Tick;

use super::place::Place;
use super::samples::{at, bash, dag, defining, event, row, run};

on_each_store!(is_there_an_event, is_there_a_scheduled_run, which_run_came_before);

async fn is_there_an_event(place: Place) {
    let store = place.open().await;
    let of = |id, partition: &str| NewEvent { partition: Some(partition.into()), ..event("rates", id) };
    store
        .publish(&[of("day", "2026-01-31"), of("eu", "eu"), of("eu again", "eu"), event("rates", "whole")])
        .await
        .unwrap();
    let stored_at = store.event(1).await.unwrap().unwrap().stored_at;
    let need = |dataset: &str, partitions: &[&str], since| Need {
        dataset: dataset.into(),
        partitions: partitions.iter().map(|name| partition::canonical(name).to_string()).collect(),
        since,
    };

    let needs = [
        (need("rates", &[], None), Some("whole")),
        (need("other", &[], None), None),
        (need("rates", &["20260131"], None), Some("day")),
        (need("rates", &["us", "2026-01-31", "eu"], None), Some("eu again")),
        (need("rates", &["us"], None), None),
        (need("rates", &["eu"], Some(stored_at)), Some("eu again")),
        (need("rates", &[], Some(later(stored_at, std::time::Duration::from_micros(1)))), None),
    ];
    for (need, expected) in needs {
        assert_eq!(
            store.event_meeting(&need).await.unwrap().map(|event| event.body.id).as_deref(),
            expected,
            "{need:?}"
        );
        let answer = store.answer(Question::HasEvent { run: 7, need }).await.unwrap();
        assert!(
            matches!(answer, Answer::HasEvent { run: 7, found, .. } if found.is_some() == expected.is_some()),
            "{answer:?}"
        );
    }
}

async fn is_there_a_scheduled_run(place: Place) {
    let store = place.open().await;
    let load = dag("load", Vec::new());
    let tick = |hour| Tick { logical_date: at(hour), interval: Interval::at(at(hour)), run_after: at(hour) };
    let run_id = |hour| format!("scheduled__{}", pitot_model::time::isoformat(tick(hour).run_after)).into();
    let runs = vec![
        Run { kind: RunKind::Scheduled, ..run(&load, 1, 1) },
        Run { kind: RunKind::Backfill, ..run(&load, 2, 2) },
        run(&load, 3, 3),
        Run { run_id: run_id(4), ..run(&load, 4, 99) },
    ];
    store.change(Changes { runs, ..defining(&[&load]) }).await;

    for (dag, hour, expected) in
        [("load", 1, true), ("load", 2, true), ("load", 3, false), ("load", 4, true), ("other", 1, false)]
    {
        let answer =
            store.answer(Question::HasRun { dag: dag.into(), tick: tick(hour), run_id: run_id(hour) }).await.unwrap();
        assert!(matches!(answer, Answer::HasRun { found, .. } if found == expected), "{answer:?}");
    }
}

async fn which_run_came_before(place: Place) {
    let store = place.open().await;
    let load = dag("load", vec![bash("work")]);
    let runs = vec![
        run(&load, 1, 2),
        run(&load, 2, 2),
        Run { kind: RunKind::Scheduled, ..run(&load, 3, 1) },
        run(&load, 4, 3),
    ];
    store.change(Changes { runs, tasks: vec![row(&load, 2, 0, TaskState::Failed)], ..defining(&[&load]) }).await;
    let before = async |run, hour, skip_manual| {
        let question = Question::PreviousRun { run, dag: "load".into(), logical_date: at(hour), skip_manual };
        let Answer::PreviousRun { previous, .. } = store.answer(question).await.unwrap() else {
            panic!("another answer")
        };
        previous
    };

    for (run, hour, skip_manual, expected) in
        [(3, 1, false, None), (1, 2, false, Some(3)), (2, 2, false, Some(1)), (4, 3, true, Some(3))]
    {
        assert_eq!(before(run, hour, skip_manual).await.map(|previous| previous.key), expected, "run {run}");
    }
    let previous = before(4, 3, false).await.unwrap();
    assert_eq!((&*previous.run_id, previous.tasks["work"]), ("run-2", TaskState::Failed));
}
