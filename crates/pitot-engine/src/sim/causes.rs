//! Injects one cause into a seeded pipeline. "Why" must name that cause first, and must blame nothing else.
//!
//! A pipeline has one or two branches. Each is a chain of stages, and the DAG `report` joins their ends by partition.
//! Around the cause there are things that look like one: an old failure that was made good, a failed task that no
//! outlet needs, late datasets, and other days that go well.

use fastrand::Rng;
use pitot_why::Diagnosis;

use super::generate::pick;
use super::properties::for_each_seed;
use crate::tests::*;

/// The day that the cause holds up.
const DAY: &str = "2026-02-04";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    FailedOutlet,
    FailedBeforeOutlet,
    FailedInstance,
    Retry,
    Skip,
    Cancelled,
    Paused,
    Missing,
    FullPool,
    NoWorker,
    Wait,
    SlowTask,
    UnmetRequirement,
}

const CAUSES: [Cause; 13] = [
    Cause::FailedOutlet,
    Cause::FailedBeforeOutlet,
    Cause::FailedInstance,
    Cause::Retry,
    Cause::Skip,
    Cause::Cancelled,
    Cause::Paused,
    Cause::Missing,
    Cause::FullPool,
    Cause::NoWorker,
    Cause::Wait,
    Cause::SlowTask,
    Cause::UnmetRequirement,
];

impl Cause {
    /// Returns the trouble that "why" must name, the task that has it, and a part of its detail.
    fn expected(self) -> (Trouble, Option<&'static str>, &'static str) {
        match self {
            Self::FailedOutlet => (Trouble::Failed, Some("store"), "failed: exit code 1"),
            Self::FailedBeforeOutlet => (Trouble::Failed, Some("fetch"), "failed: exit code 1"),
            Self::FailedInstance => (Trouble::Failed, Some("parts[1]"), "failed: exit code 1"),
            Self::Retry => (Trouble::UpForRetry, Some("fetch"), "tries again"),
            Self::Skip => (Trouble::Skipped, Some("fetch"), "skipped: no rows"),
            Self::Cancelled => (Trouble::Failed, None, "cancelled"),
            Self::Paused => (Trouble::Paused, None, ""),
            Self::Missing => (Trouble::Missing, None, ""),
            Self::FullPool => (Trouble::Scheduled, Some("store"), "pool db is full (size 1), held by hog/hold"),
            Self::NoWorker => (Trouble::Scheduled, Some("store"), "no worker serves queue gpu"),
            Self::Wait => (Trouble::Deferred, Some("ready"), "deferred since"),
            Self::SlowTask => (Trouble::Running, Some("store"), "running since"),
            Self::UnmetRequirement => (Trouble::Queued, None, "requires an event of fx"),
        }
    }

    /// Whether the task that it strikes stays unfinished, and so keeps its run from ending.
    fn holds(self, label: &str) -> bool {
        matches!((self, label), (Self::Wait, "ready") | (Self::SlowTask, "store"))
    }

    /// Returns how the task that it strikes ends.
    fn outcome(self, label: &str) -> Option<Outcome> {
        match (self, label) {
            (Self::FailedOutlet, "store")
            | (Self::FailedBeforeOutlet | Self::Retry, "fetch")
            | (Self::FailedInstance, "parts[1]") => Some(Outcome::failed("exit code 1")),
            (Self::Skip, "fetch") => Some(Outcome::Skipped { reason: "no rows".into() }),
            _ => None,
        }
    }
}

struct Pipeline {
    world: World,
    dags: Vec<Dag>,
    /// The input of each branch's first stage.
    sources: Vec<String>,
    /// The output of each branch's last stage.
    ends: Vec<String>,
    /// The stage that the cause strikes.
    struck: String,
    cause: Cause,
    /// Whether the struck run's task `side`, which no outlet needs, goes on waiting.
    has_waiting_sibling: bool,
}

fn stage(id: &str, input: &str, output: &str, has_cleanup: bool) -> Dag {
    let mut steps = vec![
        sensor("ready", days(300)),
        job("fetch").after("ready"),
        job("parts").mapped().after("fetch"),
        job("store").after("parts").outlet(output),
        sensor("side", days(300)),
        job("lint"),
    ];
    steps.extend(has_cleanup.then(|| job("cleanup").after("store lint").rule(TriggerRule::AllDone)));
    Dag { triggered_by: on(input), max_active_runs: None, ..dag(id, steps) }
}

impl Pipeline {
    fn new(rng: &mut Rng, cause: Cause) -> Self {
        let mut dags = Vec::new();
        let mut sources = Vec::new();
        let mut ends = Vec::new();
        for branch in &["a", "b"][..rng.usize(1..=2)] {
            let mut input = format!("{branch}.raw");
            sources.push(input.clone());
            for number in 0..rng.usize(1..=3) {
                let output = format!("{branch}.{number}");
                dags.push(stage(&format!("{branch}{number}"), &input, &output, rng.bool()));
                input = output;
            }
            ends.push(input);
        }
        let struck = dags[rng.usize(..dags.len())].id.to_string();
        dags.push(Dag { triggered_by: on(&ends.join(" & ")), ..dag("report", [empty("send")]) });
        dags.push(dag("hog", [job("hold").pool("db", 1)]));
        let mut world = World::without_workers([]);
        world.add_worker("main", 100, &["default"]);
        world.set_pool("db", Some(1));
        let mut pipeline = Self { world, dags, sources, ends, struck, cause, has_waiting_sibling: rng.bool() };
        pipeline.load();
        pipeline
    }

    /// Loads the DAGs. Each input of `report` is late a minute after its latest event.
    fn load(&mut self) {
        let mut definitions = folder(self.dags.clone());
        let declare = |name: &String| (Name::from("datasets.yaml"), fresh_within(name, minutes(1)));
        definitions.datasets = self.ends.iter().map(declare).collect();
        self.world.load(definitions);
    }

    /// Publishes a day for each branch, and lets it go as far as it can.
    fn deliver(&mut self, day: &str, cause: Option<Cause>) {
        self.world.advance(minutes(5));
        self.world.publish(&String::from_iter(self.sources.iter().map(|source| format!("{source}@{day} "))));
        self.work(day, cause);
    }

    /// Ends the tasks of a day's runs. Those of the struck stage end as `cause` has it.
    fn work(&mut self, day: &str, cause: Option<Cause>) {
        loop {
            let held = self.world.runners.held_attempts();
            let endings = Vec::from_iter(held.into_iter().filter_map(|one| Some((one, self.ending(one, day, cause)?))));
            if endings.is_empty() {
                return;
            }
            for (attempt, outcome) in endings {
                self.world.runners.end(attempt, outcome);
            }
            self.world.settle();
        }
    }

    /// Returns how an attempt ends, or `None` if it goes on.
    fn ending(&self, attempt: Attempt, day: &str, cause: Option<Cause>) -> Option<Outcome> {
        let run = self.world.run(attempt.run);
        let label = self.world.store.label(attempt.run, self.world.store.current(attempt)?);
        let cause = cause.filter(|_| *run.dag == *self.struck);
        let is_held = |cause: Cause| cause.holds(&label) || (&*label == "side" && self.has_waiting_sibling);
        if run.partition.as_deref() != Some(day) || cause.is_some_and(is_held) {
            return None;
        }
        if &*label == "lint" && attempt.run.is_multiple_of(3) {
            return Some(Outcome::failed("nothing needs this task"));
        }
        Some(cause.and_then(|cause| cause.outcome(&label)).unwrap_or_else(|| self.world.good_outcome(attempt, 2)))
    }

    fn struck_run(&self, day: &str) -> Option<RunKey> {
        self.world.store.runs_of(&self.struck).find(|run| run.partition.as_deref() == Some(day)).map(|run| run.key)
    }

    /// Lets an earlier day fail, and makes it good in one of the ways that people do.
    fn fail_and_make_good(&mut self, rng: &mut Rng) {
        let day = "2026-02-02";
        self.deliver(day, Some(Cause::FailedOutlet));
        self.work(day, None);
        self.world.advance(minutes(5));
        let run = self.struck_run(day).unwrap();
        let stage = self.world.store.in_force(&self.struck);
        let input = stage.inputs().pop_first().unwrap();
        let output = stage.outlet_datasets().next().unwrap().clone();
        match rng.u8(..4) {
            0 => _ = self.world.clear(run, "store"),
            1 => _ = self.world.mark(run, "store", RunState::Success),
            2 => self.world.publish(&format!("{input}@{day}")),
            _ => self.world.publish(&format!("{output}@{day}")),
        }
        self.work(day, None);
    }

    fn inject(&mut self) {
        let place = self.dags.iter().position(|dag| *dag.id == *self.struck).unwrap();
        let stage = &mut self.dags[place];
        let fetch = stage.task_index("fetch").unwrap() as usize;
        let store = stage.task_index("store").unwrap() as usize;
        match self.cause {
            Cause::Retry => stage.tasks[fetch].retry = Retry { retries: 1, delay: days(100), ..Retry::default() },
            Cause::FullPool => stage.tasks[store].pool = "db".into(),
            Cause::NoWorker => stage.tasks[store].queue = "gpu".into(),
            Cause::UnmetRequirement => {
                stage.requires.push(Requirement {
                    dataset: "fx".into(),
                    matching: RequirementMatch::Partition,
                    cutoff: None,
                });
            }
            Cause::Missing => _ = self.dags.remove(place),
            Cause::Paused => self.world.pause(&self.struck),
            _ => {}
        }
        self.load();
        self.world.trigger("hog");
        self.deliver(DAY, Some(if self.cause == Cause::Cancelled { Cause::SlowTask } else { self.cause }));
        if self.cause == Cause::Cancelled {
            let run = self.struck_run(DAY).unwrap();
            self.world.cancel(run);
        }
    }

    #[track_caller]
    fn assert_names_the_cause(&mut self) {
        let Diagnosis { headline, suspects, .. } = self.world.diagnose("report", None);
        let context = format!("{:?} in {}: {headline:?}, {suspects:#?}", self.cause, self.struck);
        let (trouble, task, detail) = self.cause.expected();
        let first = suspects.first().expect(&context);
        assert_eq!(headline.text, format!("Upstream, {}", first.text), "{context}");
        assert_eq!((first.trouble, first.dag.as_deref()), (trouble, Some(&*self.struck)), "{context}");
        assert_eq!(first.task.as_deref(), task, "{context}");
        assert!(first.detail.as_deref().unwrap_or_default().contains(detail), "{context}");
        let run_id = self.struck_run(DAY).map(|run| self.world.run(run).run_id.clone());
        assert_eq!(first.run_id, run_id, "{context}");
        assert_eq!(first.partition.as_deref(), run_id.as_ref().map(|_| DAY), "{context}");
        assert!(suspects[1..].iter().all(|other| other.trouble == Trouble::Late), "{context}");
    }
}

fn names_an_injected_cause(rng: &mut Rng, cause: Cause) {
    let mut pipeline = Pipeline::new(rng, cause);
    pipeline.deliver("2026-02-01", None);
    if rng.bool() {
        pipeline.fail_and_make_good(rng);
    }
    let suspects = pipeline.world.diagnose("report", None).suspects;
    assert!(suspects.iter().all(|suspect| suspect.trouble == Trouble::Late), "{suspects:#?}");
    pipeline.inject();
    pipeline.assert_names_the_cause();

    pipeline.world.advance(pick(rng, &[minutes(5), days(3)]));
    pipeline.assert_names_the_cause();

    // These causes strike one run only, so the next day goes through.
    let (trouble, ..) = cause.expected();
    if matches!(trouble, Trouble::Failed | Trouble::UpForRetry | Trouble::Deferred | Trouble::Running) {
        let reports = pipeline.world.store.runs_of("report").count();
        pipeline.deliver("2026-02-05", None);
        assert_eq!(pipeline.world.store.runs_of("report").count(), reports + 1);
        pipeline.assert_names_the_cause();
    }
}

#[test]
fn why_names_the_one_cause_that_was_injected() {
    for_each_seed(8, |mut rng| {
        for cause in CAUSES {
            names_an_injected_cause(&mut rng, cause);
        }
    });
}

#[test]
fn why_gives_an_answer_in_any_state_of_the_world() {
    for_each_seed(6, |rng| {
        let mut chaos = super::chaos::Chaos::new(rng);
        for _ in 0..30 {
            for _ in 0..10 {
                chaos.step();
            }
            let world = &mut chaos.world;
            for dag in Vec::from_iter(world.store.dags.keys().cloned()) {
                let has_a_run = world.store.unfinished().any(|run| run.dag == dag);
                let headline = world.diagnose_from_the_store(&dag).headline;
                assert!(headline.trouble.is_some() || !has_a_run, "{dag} has an unfinished run: {headline:?}");
            }
        }
    });
}
