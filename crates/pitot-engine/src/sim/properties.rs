//! Seeded tests of the engine's promises. `PITOT_TEST_SEEDS=1000..5000` tries other seeds.

use std::panic::{catch_unwind, resume_unwind};

use fastrand::Rng;

use super::chaos::{self, Chaos};
use super::generate::{self, DAGS, one_in, pick};
use crate::tests::*;

pub(super) fn for_each_seed(count: u64, test: fn(Rng)) {
    let chosen = std::env::var("PITOT_TEST_SEEDS").ok().map(|text| {
        let (from, to) = text.split_once("..").expect("PITOT_TEST_SEEDS is a range, such as 0..1000");
        from.parse().unwrap()..to.parse().unwrap()
    });
    for seed in chosen.unwrap_or(0..count) {
        if let Err(panic) = catch_unwind(|| test(Rng::with_seed(seed))) {
            eprintln!("to repeat this failure, set PITOT_TEST_SEEDS={seed}..{}", seed + 1);
            resume_unwind(panic);
        }
    }
}

#[test]
fn promises_hold_through_faults_and_everything_finishes_after_them() {
    for_each_seed(40, |rng| {
        let mut chaos = Chaos::new(rng);
        for _ in 0..400 {
            chaos.step();
        }
        chaos.calm_down().assert_idle();
    });
}

/// Lets all work finish, and returns all that the events led to, without the keys and times that depend on when they
/// were read.
fn runs_and_fates(mut world: World) -> impl PartialEq + std::fmt::Debug {
    world.settle();
    world.advance(seconds(30));
    world.work();
    world.assert_idle();
    DAGS.map(|dag| {
        let runs = world.store.runs_of(dag).map(|run| (run.run_id.clone(), run.logical_date, run.partition.clone()));
        (Vec::from_iter(runs), world.claims(dag), world.pending(dag), world.dropped(dag, ""))
    })
}

#[test]
fn a_window_gathers_every_event_that_was_stored_within_it() {
    for_each_seed(20, |mut rng| {
        let window = Duration::from_millis(700);
        let grouping = Grouping::Window { window, max: 100 };
        let mut world = World::new([Dag { triggered_by: on("a"), grouping, ..dag("d", [empty("t")]) }]);
        let mut expected: Vec<Vec<EventSeq>> = Vec::new();
        let mut window_end = world.now;
        for seq in 1..=30 {
            if world.now >= window_end {
                window_end = world.now + window;
                expected.push(Vec::new());
            }
            expected.last_mut().unwrap().push(seq);
            chaos::publish_unreliably(&mut rng, &mut world, "a");
            for _ in 0..2 {
                world.turn();
                world.now += Duration::from_millis(rng.u64(..400));
            }
            world.turn();
        }
        world.advance(seconds(1));
        assert_eq!(world.claims("d"), expected);
    });
}

#[test]
fn an_unpause_in_slices_gives_the_runs_that_one_commit_gives() {
    for_each_seed(30, |mut rng| {
        let dags = DAGS.map(|id| generate::listener(&mut rng, id));
        let mut worlds = [World::new(dags.clone()), World::new(dags)];
        for world in &mut worlds {
            DAGS.into_iter().for_each(|dag| world.pause(dag));
        }
        for _ in 0..30 {
            let gap = Duration::from_millis(pick(&mut rng, &[0, 0, 500, 5_000, 15_000]));
            let event = generate::event(&mut rng);
            for world in &mut worlds {
                world.advance(gap);
                world.publish(&event);
            }
        }
        let [mut at_once, mut sliced] = worlds;
        sliced.slice = Some(rng.usize(1..4));
        for dag in DAGS {
            at_once.unpause(dag);
            sliced.send_command(Command::Pause { dag: dag.into(), paused: false });
        }
        sliced.turn();
        for _ in 0..20 {
            if one_in(&mut rng, 4) {
                chaos::crash(&mut rng, &mut sliced);
            } else {
                sliced.turn();
            }
        }
        assert_eq!(runs_and_fates(at_once), runs_and_fates(sliced));
    });
}

#[test]
fn the_same_events_give_the_same_runs_however_they_are_read() {
    for_each_seed(30, |mut rng| {
        let dags = DAGS.map(|id| generate::listener(&mut rng, id));
        let mut steady = World::new(dags.clone());
        let mut troubled = World::new(dags);
        let rarity = pick(&mut rng, &[2, 2, 6, 100]);
        for _ in 0..30 {
            let gap = Duration::from_millis(pick(&mut rng, &[0, 0, 500, 1_000, 5_000, 15_000]));
            let event = generate::event(&mut rng);
            steady.advance(gap);
            steady.publish(&event);
            troubled.now += gap;
            while one_in(&mut rng, rarity) {
                troubled.events_per_read = rng.usize(1..5);
                if one_in(&mut rng, 3) {
                    chaos::crash(&mut rng, &mut troubled);
                } else {
                    troubled.turn();
                }
            }
            chaos::publish_unreliably(&mut rng, &mut troubled, &event);
        }
        let steady = runs_and_fates(steady);
        let troubled = runs_and_fates(troubled);
        assert_eq!(steady, troubled);
    });
}
