//! Commands that confirm a preview, and commands that are sent twice.

use super::*;

impl World {
    /// Returns a dry run's answer, and the terms that confirm it.
    fn preview(&mut self, dry_run: Command) -> (Affected, Terms) {
        let shown = self.must_accept(dry_run);
        let terms = Terms { expected: shown.preview.clone().map(Expected::Tag), request: None };
        self.advance(seconds(1));
        (shown, terms)
    }

    fn clearing(&self, run: RunKey, clear: Clear) -> Command {
        Command::Clear { dag: "d".into(), run_id: self.run(run).run_id.clone(), clear }
    }

    fn marking(&self, run: RunKey, tasks: &str, state: RunState) -> Command {
        let mark = Mark { state, tasks: names(tasks), dry_run: true };
        Command::Mark { dag: "d".into(), run_id: self.run(run).run_id.clone(), mark, outlets: Default::default() }
    }
}

#[test]
fn cancelling_all_spares_what_came_or_was_cleared_after_the_preview() {
    let mut world = World::new([Dag { max_active_runs: None, triggered_by: on("raw"), ..dag("d", [job("a")]) }]);
    world.trigger("d");
    world.work();
    world.trigger("d");
    world.pause("d");
    world.publish("raw");
    let cancel = |dry_run| Command::Cancel { dag: "d".into(), run_id: None, dry_run };
    let (shown, terms) = world.preview(cancel(true));
    assert_eq!((shown.runs, shown.events), (1, 1));

    world.clear(1, "a");
    world.trigger("d");
    world.publish("raw");
    world.restart();
    let done = world.command_on(terms, cancel(false));
    assert_eq!(done, Ok(Reply::Affected(Affected { runs: 1, events: 1, ..Affected::default() })));
    assert_eq!(world.runs("d"), "queued failed queued");
    assert_eq!(world.must_accept(cancel(true)).events, 1);
}

#[test]
fn a_clear_is_refused_if_a_new_version_would_run_more_than_was_shown() {
    let mut world = World::new([dag("d", [job("old")])]);
    world.trigger("d");
    world.work();
    let dry_run = world.clearing(1, Clear { dry_run: true, ..Clear::default() });
    let clear = world.clearing(1, Clear::default());
    let (_, terms) = world.preview(dry_run.clone());
    world.define([dag("d", [job("new")])]);
    assert_eq!(world.command_on(terms, clear.clone()), Err(Refusal::changed_since_preview()));
    assert_eq!(world.runs("d"), "success");

    let (shown, terms) = world.preview(dry_run);
    assert_eq!((shown.tasks, shown.removed), (names("old new"), names("old")));
    world.command_on(terms, clear).unwrap();
    assert_eq!(world.work(), ["new"]);
}

#[test]
fn a_mark_lists_the_tasks_that_it_lets_run() {
    let tidy = job("tidy").after("b").rule(TriggerRule::AllDone);
    let mut world = World::new([dag("d", [job("a"), job("b").after("a"), tidy])]);
    world.trigger("d");
    assert_eq!(world.must_accept(world.marking(1, "a", RunState::Success)).also_run, names("b tidy"));
    assert_eq!(world.must_accept(world.marking(1, "a", RunState::Failed)).also_run, names("tidy"));
    world.fail(1, "a");
    world.work();
    assert_eq!(world.mark(1, "a", RunState::Success).also_run, names("b"));
    assert_eq!(world.work(), ["b"]);
}

#[test]
fn a_repeated_request_gets_the_first_reply_in_the_same_batch_and_after_a_restart() {
    let mut world = World::new([dag("d", [job("a")])]);
    let terms = |request: &str| Terms { expected: None, request: Some(request.into()) };
    let trigger = Command::Trigger { dag: "d".into(), run: Trigger::default() };
    world.send_command_on(terms("first"), trigger.clone());
    let reply = world.command_on(terms("first"), trigger.clone());
    world.work();
    world.restart();
    assert_eq!(world.command_on(terms("first"), trigger), reply);
    assert_eq!(world.runs("d"), "success");

    for expected_work in [1, 0] {
        world.command_on(terms("second"), world.clearing(1, Clear::default())).unwrap();
        assert_eq!(world.work().len(), expected_work);
    }
}
