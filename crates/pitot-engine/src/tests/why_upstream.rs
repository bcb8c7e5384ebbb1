//! Which cause "why" puts first when there are several, and the waits that it follows from one DAG to another.

use super::*;

impl World {
    fn headline(&mut self, dag: &str) -> String {
        self.diagnose(dag, None).headline.text
    }

    fn suspects(&mut self, dag: &str) -> Vec<String> {
        self.diagnose(dag, None).suspects.into_iter().map(|suspect| suspect.text).collect()
    }

    fn newest_run(&self, dag: &str) -> RunKey {
        self.store.runs_of(dag).last().unwrap().key
    }

    /// Publishes an event a minute from now, and returns the run that it starts.
    fn start(&mut self, event: &str, dag: &str) -> RunKey {
        self.advance(minutes(1));
        self.publish(event);
        self.newest_run(dag)
    }

    /// Starts a backfill of `load` for 20 days, and cancels it.
    fn cancel_a_backfill(&mut self) {
        let backfill = BackfillRequest {
            from: at("2026-02-01"),
            to: at("2026-02-20"),
            reprocess: Reprocess::None,
            max_active_runs: 1,
            backwards: false,
            conf: None,
            dry_run: false,
        };
        let Ok(Reply::Backfill(plan)) = self.command(Command::Backfill { dag: "load".into(), backfill }) else {
            panic!("no plan")
        };
        self.must_accept(Command::CancelBackfill { dag: "load".into(), id: plan.id.unwrap(), dry_run: false });
    }
}

fn stage(id: &str, input: &str, output: &str) -> Dag {
    Dag { triggered_by: on(input), ..dag(id, [job("t").outlet(output)]) }
}

fn waiting(sensor: Sensor) -> Step {
    job("wait").with(|task| task.action = Action::Wait(Box::new(sensor)))
}

#[test]
fn an_old_failure_of_its_own_gives_way_to_what_has_happened_upstream_since() {
    let mut world = World::new([stage("load", "raw", "sales"), stage("report", "sales", "sent")]);
    let report = world.start("sales@2026-02-01", "report");
    world.fail(report, "t");
    assert_eq!(world.headline("report"), "The latest run failed in t");
    world.advance(days(3));
    let load = world.start("raw@2026-02-04", "load");
    assert_eq!(world.headline("report"), "Upstream, load is still running for 2026-02-04");
    world.fail(load, "t");
    assert_eq!(world.headline("report"), "Upstream, load failed for 2026-02-04");
    assert_eq!(world.diagnose("report", Some(report)).headline.text, "Failed in t");
}

#[test]
fn a_failed_day_is_named_behind_any_number_of_good_ones_until_it_is_made_good() {
    let mut world = World::new([stage("load", "raw", "sales"), stage("report", "sales", "sent")]);
    let load = world.start("raw@2025-12-04", "load");
    world.fail(load, "t");
    world.publish(&String::from_iter((0..40).map(|number| format!("raw@shop{number} "))));
    world.work();
    assert_eq!(world.suspects("report"), ["load failed for 2025-12-04"]);
    assert_eq!(world.headline("load"), "The run for 2025-12-04 failed in t");

    world.trigger_with("report", Trigger { partition: Some("2025-12-04".into()), ..Trigger::default() }).unwrap();
    world.work();
    assert_eq!(world.headline("report"), "Idle until its next event");
}

#[test]
fn the_newest_of_many_failures_comes_first_and_the_rest_is_pointed_to() {
    let mut world = World::new([stage("load", "raw", "sales"), stage("report", "sales & rates", "sent")]);
    for day in 1..=25 {
        let load = world.start(&format!("raw@2026-01-{day:02} rates@2026-01-{day:02}"), "load");
        world.fail(load, "t");
    }
    let diagnosis = world.diagnose("report", None);
    assert_eq!(diagnosis.headline.text, "Upstream, load failed for 2026-01-25");
    assert_eq!(diagnosis.suspects.len(), 10);
    assert_eq!(diagnosis.unread, [pitot_model::DagId::from("load")]);
}

#[test]
fn a_scheduled_producer_is_matched_by_the_partition_of_its_outlet() {
    let outlet = job("t").outlet("sales").with(|task| task.outlets[0].partition = Some("{{ ds }}".into()));
    let load = Dag { timetable: timetable("@daily", Some(START), None), ..dag("load", [outlet]) };
    let mut world = World::new([load, stage("report", "sales & rates", "sent")]);
    world.publish("rates@2026-03-01");
    let suspect = world.diagnose("report", None).suspects.remove(0);
    assert_eq!(suspect.text, "load has not produced sales for 2026-03-01");
    assert_eq!(suspect.detail.unwrap(), "its next scheduled run is due at 2026-03-02T00:00:00Z");
    world.advance(days(1));
    world.fail(world.newest_run("load"), "t");
    assert_eq!(world.suspects("report"), ["load failed for 2026-03-01"]);
}

#[test]
fn a_failed_date_without_a_partition_is_named_until_somebody_makes_it_good() {
    let load = Dag { timetable: timetable("@daily", Some(START), None), ..dag("load", [job("t").outlet("sales")]) };
    let mut world = World::new([load, stage("report", "sales", "sent")]);
    world.advance(days(1));
    world.fail(1, "t");
    world.advance(days(1));
    world.work();
    assert_eq!(world.headline("report"), "Upstream, load failed for 2026-03-01");
    world.publish("sales");
    world.work();
    assert_eq!(world.headline("report"), "Idle until its next event");
}

#[test]
fn a_partition_is_traced_to_the_input_that_never_came() {
    let mut world = World::new([stage("load", "raw", "sales"), stage("report", "sales & rates", "sent")]);
    world.publish("rates@2026-02-04");
    assert_eq!(world.headline("report"), "Upstream, load lacks raw for 2026-02-04");
}

#[test]
fn an_event_that_is_used_up_or_dropped_is_not_blamed_on_its_producer() {
    let report = Dag { expire_after: days(1), ..stage("report", "sales & rates", "sent") };
    let mut world = World::new([stage("load", "raw", "sales"), report]);
    world.publish("raw@one rates@one raw@two");
    world.work();
    world.advance(days(2));
    world.publish("rates@one");
    assert_eq!(world.suspects("report"), ["report has used up sales for one"]);
    world.advance(minutes(1));
    world.publish("rates@two");
    let suspect = world.diagnose("report", None).suspects.remove(0);
    assert_eq!(suspect.text, "report dropped sales for two");
    assert!(suspect.detail.unwrap().contains("expire_after"));
}

#[test]
fn a_pause_behind_an_input_that_has_arrived_comes_last_and_a_renamed_dag_is_no_suspect() {
    let others = [stage("price", "quotes", "rates"), stage("report", "sales & rates", "sent")];
    let mut world = World::new([stage("old_load", "raw", "sales")]);
    world.define(others.into_iter().chain([stage("load", "raw", "sales")]));
    world.publish("rates@one raw@one");
    world.pause("price");
    assert_eq!(world.suspects("report"), ["load is still running for one", "price is paused"]);
}

#[test]
fn a_run_is_traced_through_each_kind_of_wait_and_only_in_its_own_partition() {
    let for_dataset = DatasetWait { dataset: "sales".into(), partition: Some("{{ ds }}".into()), newer_than: None };
    let for_task = TaskWait {
        dag: "load".into(),
        tasks: vec!["t".into()],
        group: None,
        run: RunMatch::Partition(None),
        allowed_states: vec![TaskState::Success],
        failed_states: Vec::new(),
        skipped_states: Vec::new(),
        checks_existence: false,
        judges_whole_group: false,
    };
    let requires = vec![Requirement { dataset: "sales".into(), matching: RequirementMatch::Partition, cutoff: None }];
    for report in [
        dag("report", [waiting(Sensor::WaitDataset(for_dataset))]),
        dag("report", [waiting(Sensor::WaitTask(for_task))]),
        Dag { requires, ..dag("report", [job("t")]) },
    ] {
        let mut world = World::new([stage("load", "raw", "sales"), Dag { triggered_by: on("go"), ..report }]);
        for day in ["2026-02-04", "2026-02-05"] {
            let load = world.start(&format!("raw@{day}"), "load");
            world.fail(load, "t");
        }
        let run = world.start("go@2026-02-04", "report");
        let diagnosis = world.diagnose("report", Some(run));
        assert_eq!(diagnosis.headline.text, "Upstream, load failed for 2026-02-04");
        assert_eq!(diagnosis.suspects.len(), 1, "{diagnosis:?}");
        assert_eq!(world.headline("report"), "Upstream, load failed for 2026-02-04");
    }
}

#[test]
fn a_run_that_gave_up_waiting_is_explained_by_what_it_waited_for() {
    let cutoff = Some(Cutoff { after: hours(1), then: AtCutoff::Fail });
    let requires = vec![Requirement { dataset: "sales".into(), matching: RequirementMatch::Partition, cutoff }];
    let mut world = World::new([stage("load", "raw", "sales"), Dag { requires, ..stage("report", "go", "sent") }]);
    let load = world.start("raw@one go@one", "load");
    world.fail(load, "t");
    world.advance(hours(2));
    assert_eq!(world.runs("report"), "failed");
    assert_eq!(world.headline("report"), "Upstream, load failed for one");
}

#[test]
fn a_queued_run_is_traced_to_the_run_ahead_and_a_held_task_to_the_previous_run() {
    let steps = [job("t").depends_on_past().retries(1, hours(1)).outlet("sales")];
    let load = Dag { triggered_by: on("raw"), ..dag("load", steps) };
    let mut world = World::new([load, stage("report", "sales & rates", "sent")]);
    world.publish("raw@2026-02-03 raw@2026-02-04 rates@2026-02-04");
    world.fail(1, "t");
    let lines = ["load is waiting to retry t for 2026-02-03", "load is queued for 2026-02-04"];
    assert_eq!(world.suspects("report"), lines);
    world.advance(hours(1));
    world.fail(1, "t");
    assert_eq!(world.suspects("report"), ["load failed for 2026-02-03", "load has not started t for 2026-02-04"]);
    assert_eq!(world.diagnose("load", Some(2)).headline.text, "In another run, load failed for 2026-02-03");
}

#[test]
fn a_dag_that_another_starts_is_traced_to_the_task_before_the_trigger() {
    let trigger = TriggerDag {
        dag: "child".into(),
        run_id: None,
        logical_date: None,
        conf: None,
        wait: false,
        allowed_states: Vec::new(),
        pushes_logical_date: false,
    };
    let start = job("start").with(|task| task.action = Action::Run(Box::new(Operator::TriggerDag(trigger))));
    let mut world = World::new([dag("parent", [job("prepare"), start.after("prepare")]), dag("child", [job("t")])]);
    let run = world.trigger("parent");
    world.fail(run, "prepare");
    let suspect = world.diagnose("child", None).suspects.remove(0);
    assert_eq!((&*suspect.text, suspect.task.as_deref()), ("parent failed", Some("prepare")));
}

#[test]
fn an_outlet_that_fail_fast_has_stopped_is_traced_to_the_task_that_failed() {
    let mut load = dag("load", [job("t").outlet("sales"), job("other")]);
    load.rules.fail_fast = true;
    let mut world = World::new([load, stage("report", "sales", "sent")]);
    let run = world.trigger("load");
    world.fail(run, "other");
    assert_eq!(world.diagnose("report", None).suspects[0].task.as_deref(), Some("other"));
}

#[test]
fn a_run_that_succeeds_with_a_failed_task_says_so() {
    let mut world = World::new([dag("d", [job("copy"), job("cleanup").after("copy").rule(TriggerRule::AllDone)])]);
    let run = world.trigger("d");
    world.fail(run, "copy");
    assert_eq!(world.diagnose("d", Some(run)).headline.text, "Still running, but copy failed");
    world.work();
    assert_eq!(world.diagnose("d", Some(run)).headline.text, "Succeeded, but copy failed");
    assert_eq!(world.headline("d"), "The latest run succeeded, but copy failed");
}

#[test]
fn the_search_ends_in_a_cycle_and_says_where_it_left_a_long_chain() {
    let mut world = World::new([stage("a", "y", "x"), stage("b", "x", "y")]);
    assert_eq!(world.headline("a"), "Idle until its next event");

    let link = |number: usize| stage(&format!("d{number}"), &format!("s{}", number + 1), &format!("s{number}"));
    let mut world = World::new((0..600).map(link));
    world.pause("d100");
    let diagnosis = world.diagnose("d0", None);
    assert_eq!(diagnosis.headline.text, "Upstream, d100 is paused");
    assert_eq!(diagnosis.unread.len(), 1);
}

fn partitioned_by(template: &str) -> Step {
    job("t").outlet("sales").with(|task| task.outlets[0].partition = Some(template.into()))
}

#[test]
fn a_run_that_was_ended_by_hand_in_the_queue_says_so() {
    let requires = vec![Requirement { dataset: "fx".into(), matching: RequirementMatch::Partition, cutoff: None }];
    let mut world = World::new([Dag { requires, ..stage("load", "raw", "sales") }, stage("report", "sales", "sent")]);
    let run = world.start("raw@one", "load");
    world.cancel(run);
    assert_eq!(world.headline("load"), "The latest run was cancelled");
    assert_eq!(world.headline("report"), "Upstream, load was cancelled for one");
    let run = world.start("raw@two", "load");
    world.mark(run, "", RunState::Failed);
    assert_eq!(world.headline("load"), "The latest run was marked failed");
    assert_eq!(world.headline("report"), "Upstream, load was marked failed for two");
}

#[test]
fn a_cancelled_backfill_does_not_bury_the_day_that_is_pending() {
    let load = Dag { timetable: timetable("@daily", None, None), ..dag("load", [partitioned_by("{{ ds }}")]) };
    let mut world = World::new([load, stage("report", "sales & rates", "sent")]);
    world.cancel_a_backfill();
    assert_eq!(world.suspects("report"), ["load was cancelled for 2026-02-20"]);
    world.publish("rates@2026-03-01");
    assert_eq!(world.headline("report"), "Upstream, load has not produced sales for 2026-03-01");
    world.publish("rates@2026-02-03");
    assert_eq!(world.headline("report"), "Upstream, load was cancelled for 2026-02-03");

    let never = DatasetWait { dataset: "never".into(), partition: None, newer_than: None };
    let mut world = World::new([Dag {
        timetable: timetable("@daily", Some(at("2026-02-01")), None),
        catchup: false,
        ..dag("load", [waiting(Sensor::WaitDataset(never))])
    }]);
    world.advance(minutes(1));
    world.cancel_a_backfill();
    assert_eq!(world.headline("load"), "Waiting in wait");
}

#[test]
fn the_event_of_one_mapped_instance_does_not_stand_for_that_of_another() {
    let cases = [
        (job("t").outlet("sales"), "sales", "Upstream, load failed in t[1]"),
        (partitioned_by("{{ map_index }}"), "sales & rates", "Upstream, load failed in t[1] for 1"),
    ];
    for (step, input, headline) in cases {
        let mut world = World::new([dag("load", [step.mapped()]), stage("report", input, "sent")]);
        let run = world.trigger("load");
        world.expand(run, "t", 2);
        world.advance(minutes(1));
        world.fail(run, "t[1]");
        world.work();
        world.publish("rates@1");
        assert_eq!(world.headline("report"), headline);
        world.clear(run, "t[1]");
        world.work();
        assert!(world.diagnose("report", None).suspects.iter().all(|suspect| suspect.trouble != Trouble::Failed));
    }
}

#[test]
fn a_success_whose_outlet_failed_has_left_its_day_undone() {
    let steps = [job("copy").outlet("sales"), job("cleanup").after("copy").rule(TriggerRule::AllDone)];
    let mut world = World::new([Dag { triggered_by: on("raw"), ..dag("load", steps) }]);
    let run = world.start("raw@2026-02-04", "load");
    world.fail(run, "copy");
    world.work();
    world.start("raw@2026-02-05", "load");
    world.work();
    assert_eq!(world.headline("load"), "The run for 2026-02-04 succeeded, but copy failed");
    world.start("raw@2026-02-04", "load");
    world.work();
    assert_eq!(world.headline("load"), "Idle until its next event");
}

#[test]
fn a_date_that_the_schedule_has_left_behind_needs_a_backfill() {
    let daily = |end| Dag {
        timetable: timetable("@daily", Some(at("2026-02-01")), end),
        catchup: false,
        ..dag("load", [partitioned_by("{{ ds }}")])
    };
    let detail_for = |load: Dag, day: &str| {
        let mut world = World::new([load, stage("report", "sales & rates", "sent")]);
        world.work();
        world.publish(&format!("rates@{day}"));
        world.diagnose("report", None).suspects.remove(0).detail.unwrap()
    };
    let advice = "no run exists for that date, and its schedule will make none; \
        `pitot backfill load --from 2026-02-10T00:00:00Z --to 2026-02-10T00:00:00Z` makes one";
    assert_eq!(detail_for(daily(None), "2026-02-10"), advice);
    assert_eq!(detail_for(daily(None), "2026-01-10"), "no run exists for that date, which is not in its schedule");
    assert_eq!(detail_for(daily(Some(at("2026-02-20"))), "2026-03-05"), "its schedule has ended");

    let mut world = World::new([daily(None), stage("report", "sales & rates", "sent")]);
    world.work();
    world.publish("rates@2026-02-10");
    world.advance(minutes(1));
    world.publish("rates@2026-06-01");
    assert_eq!(world.headline("report"), "Upstream, load has not produced sales for 2026-02-10");
}
