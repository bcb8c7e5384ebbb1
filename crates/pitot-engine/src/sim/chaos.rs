//! A world in which everything happens in any order, and anything can fail.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::json;

use super::environment::Disorder;
use super::generate::{self, DAGS, LAST_TICK, POOL, REQUIRED, one_in, pick};
use crate::tests::*;

pub struct Chaos {
    pub world: World,
    rng: Rng,
    dags: Vec<Dag>,
}

fn take_any<T>(rng: &mut Rng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.remove(rng.usize(..items.len())))
}

/// Stops the scheduler between two turns, before a commit, or between a commit and its effects.
pub fn crash(rng: &mut Rng, world: &mut World) {
    world.commit_fault = pick(rng, &[None, Some(CommitFault::Refused), Some(CommitFault::AnswerLost)]);
    match world.commit_fault {
        Some(_) => {
            world.turn();
        }
        None => world.crash(),
    }
}

/// Publishes an event. Its notice may be lost, and its commit may take a while.
pub fn publish_unreliably(rng: &mut Rng, world: &mut World, word: &str) {
    world.begin_publishing(word);
    if rng.bool() {
        world.store.finish_publishing();
        world.has_event_notice |= rng.bool();
    }
}

impl Chaos {
    pub fn new(mut rng: Rng) -> Self {
        let dags = Vec::from(DAGS.map(|id| generate::any_dag(&mut rng, id)));
        let mut world = World::without_workers(dags.clone());
        world.set_pool(POOL, Some(2));
        for (node, slots, queue) in [("one", 2, "*"), ("two", 2, "*"), ("three", 1, "gpu")] {
            world.add_worker(node, slots, &[queue]);
        }
        world.slice = pick(&mut rng, &[None, Some(1), Some(1), Some(3)]);
        world.disorder = Some(Disorder::new(rng.fork()));
        Self { world, rng, dags }
    }

    /// Makes one random thing happen.
    pub fn step(&mut self) {
        let Self { world, rng, .. } = self;
        match rng.u32(..100) {
            0 => world.store_events(REQUIRED),
            1..7 => {
                let word = generate::event(rng);
                publish_unreliably(rng, world, &word);
            }
            7 => (0..8).for_each(|_| world.store_events(&generate::event(rng))),
            8..11 => world.events_per_read = pick(rng, &[1, 2, 3, usize::MAX]),
            11 => self.disturb_clock(),
            12..30 => (0..rng.u8(1..6)).for_each(|_| self.deliver_report()),
            30..42 => self.deliver_to_workers(),
            42..58 => self.end_attempt(),
            58..75 => _ = world.turn(),
            75..80 => {
                let longest = pick(rng, &[2_000, 2_000, 2_000, 15_000, 40_000]);
                world.now += Duration::from_millis(rng.u64(..longest));
                world.runners.beat();
            }
            80..84 => world.settle(),
            84..94 => self.command(),
            94..96 => crash(rng, world),
            96..98 => self.freeze_or_reboot_worker(),
            _ => self.edit_folder(),
        }
    }

    /// Delivers any one of the reports that are on their way, and sometimes keeps a copy to deliver again.
    fn deliver_report(&mut self) {
        let Some(report) = take_any(&mut self.rng, &mut self.world.runners.reports) else { return };
        if one_in(&mut self.rng, 6) {
            self.world.runners.reports.push(report.clone());
        }
        self.world.send_report(report);
    }

    /// Delivers one kill and one assignment. Either may be lost, and the assignment may reach two workers.
    fn deliver_to_workers(&mut self) {
        let World { runners, store, .. } = &mut self.world;
        let rng = &mut self.rng;
        if let Some(kill) = take_any(rng, &mut runners.kills).filter(|_| !one_in(rng, 4)) {
            runners.kill(kill);
        }
        let Some(assignment) = take_any(rng, &mut runners.assignments) else { return };
        for _ in 0..pick(rng, &[0, 1, 1, 1, 1, 2]) {
            rng.shuffle(&mut runners.workers);
            runners.offer(assignment.clone(), store);
        }
    }

    /// Ends one attempt with a random outcome, whether or not that outcome makes sense for its task.
    fn end_attempt(&mut self) {
        let Self { world, rng, .. } = self;
        let Some(attempt) = take_any(rng, &mut world.runners.held_attempts()) else { return };
        let outcome = match rng.u32(..30) {
            0..4 => Outcome::failed("exit code 1"),
            4 => Outcome::FailedWithAdvice { reason: "refused".into(), retry_after: rng.bool().then(|| seconds(1)) },
            5 => Outcome::Skipped { reason: "exit code 99".into() },
            6 | 7 => Outcome::NotYet { seen: "nothing".into() },
            8 => Outcome::TimedOut { last_seen: "nothing".into(), unsure: rng.bool() },
            9 => Outcome::Deferred { output: json!("elsewhere") },
            10 => Outcome::Expanded { items: vec![json!(0)] },
            11..14 => Outcome::Success(Success::of(json!(format!("t{}", rng.u8(..5))))),
            14 => Outcome::Rescheduled { until: world.now + seconds(rng.u64(..5)) },
            15 => Outcome::Resumed,
            16 => Outcome::Postponed { reason: "its folder is gone".into() },
            _ => world.good_outcome(attempt, rng.usize(..4)),
        };
        world.runners.end(attempt, outcome);
    }

    fn command(&mut self) {
        let Self { world, rng, .. } = self;
        let command = generate::command(rng, world);
        world.send_command(command);
        match rng.u32(..8) {
            0 => crash(rng, world),
            1 | 2 => {}
            // The scheduler stands still until the sender has given up.
            3 if one_in(rng, 4) => {
                world.now += seconds(30);
                world.runners.beat();
            }
            _ => _ = world.turn(),
        }
    }

    /// Makes the wall clock jump for a few seconds, or sets it back for good.
    fn disturb_clock(&mut self) {
        let Self { world, rng, .. } = self;
        match rng.u32(..4) {
            0 => {
                world.latest_time = world.latest_time.max(world.now);
                world.now = (world.now - seconds(rng.u64(6..30))).max(START);
            }
            _ => world.clock.jump(TimeDelta::days(pick(rng, &[365, 1, -365])), world.now + seconds(4)),
        }
    }

    fn freeze_or_reboot_worker(&mut self) {
        self.world.now += Duration::from_millis(1);
        let worker = &mut self.world.runners.workers[self.rng.usize(..3)];
        match self.rng.bool() {
            true => worker.frozen = !worker.frozen,
            false => worker.reboot(self.world.now),
        }
    }

    fn edit_folder(&mut self) {
        let Self { world, rng, dags } = self;
        let edited = rng.usize(..DAGS.len());
        dags[edited] = generate::any_dag(rng, DAGS[edited]);
        let mut folder = folder(dags.clone());
        if one_in(rng, 3) {
            let gone = folder.dags.remove(rng.usize(..DAGS.len()));
            folder.broken_files.extend(rng.bool().then_some(gone.source()));
        }
        folder.datasets.extend(rng.bool().then(|| ("a.yaml".into(), fresh_within("a", seconds(rng.u64(5..30))))));
        world.save_folder(folder);
    }

    /// Ends the faults, and does what an operator would: all that is left must then finish by itself.
    pub fn calm_down(self) -> World {
        let Self { mut world, dags, .. } = self;
        world.disorder = None;
        world.settle();
        world.store.audit();
        for worker in &mut world.runners.workers {
            worker.frozen = false;
        }
        world.define(dags);
        world.set_pool(POOL, Some(2));
        for dag in DAGS {
            world.unpause(dag);
        }
        for _ in 0..100 {
            world.advance(seconds(20));
            if !world.work().is_empty() {
                continue;
            }
            if world.store.unfinished().next().is_none() && world.now > START + LAST_TICK + minutes(1) {
                return world;
            }
            unblock(&mut world);
            world.work();
        }
        let stuck = world.store.unfinished().map(|run| (run.key, &run.dag, run.state, world.tasks(run.key)));
        panic!("these runs never finish: {:?}", Vec::from_iter(stuck));
    }
}

/// Sends the data that runs require, and clears the failures that later runs depend on.
fn unblock(world: &mut World) {
    world.publish(REQUIRED);
    let is_stalled = |run: &&Run| {
        let is_expanded = |task: &TaskInstance| task.state == TaskState::Running && task.worker.is_none();
        let is_idle =
            |task: &TaskInstance| task.state == TaskState::None || task.state.is_finished() || is_expanded(task);
        run.state == RunState::Running && world.store.rows(run.key).all(|(_, task)| is_idle(task))
    };
    let stalled = Vec::from_iter(world.store.unfinished().filter(is_stalled).map(|run| run.dag.clone()));
    let has_failures = |run: &&Run| world.store.rows(run.key).any(|(_, instance)| instance.state.is_failure());
    let failed = world.store.runs.values().filter(|run| stalled.contains(&run.dag)).filter(has_failures);
    for key in Vec::from_iter(failed.map(|run| run.key)) {
        world.clear_with(key, Clear { only_failed: true, ..Clear::default() });
    }
}
