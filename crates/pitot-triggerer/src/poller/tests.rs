//! Criteria of the index of waits, on a simulated clock.

use std::sync::Arc;
use std::time::Duration;

use pitot_connect::Fault;
use pitot_model::record::{Attempt, Outcome};
use pitot_model::time::{Time, later};
use serde_json::json;

use super::index::{Index, NewWait, Pace};
use super::{Key, Keyed, Observation, Style, topic};
use crate::Metrics;
use crate::endpoint::Endpoint;

const SECOND: Duration = Duration::from_secs(1);

/// An index on a clock that jumps from deadline to deadline.
struct Harness {
    index: Index<String>,
    endpoint: Arc<Endpoint>,
    start: Time,
    now: Time,
    /// The size of each round.
    rounds: Vec<usize>,
    ended: Vec<(u32, Duration, Outcome)>,
}

impl Harness {
    fn new(style: Style) -> Self {
        let endpoint = Arc::new(Endpoint::new("test", String::new(), 4, Metrics::register(&mut Default::default())));
        let index = Index::new(Pace { style, topics: |key| vec![topic(key)], keyed: None });
        let start = Time::from_timestamp_secs(1 << 30).unwrap();
        Self { index, endpoint, start, now: start, rounds: Vec::new(), ended: Vec::new() }
    }

    fn add(&mut self, instance_index: u32, target: &str, interval: u32, timeout: u32) {
        let attempt = Attempt { run: 1, instance_index, serial: 1 };
        let deadline = later(self.now, SECOND * timeout);
        let wait =
            NewWait { attempt, deadline, interval: SECOND * interval, last_check: None, has_templated_outlets: false };
        self.index.add(wait, target.to_owned(), |_| self.endpoint.clone(), self.now);
    }

    /// Runs the checks that are due until `seconds`. `world` answers each, given the target and the seconds since the
    /// start.
    fn run_until(&mut self, seconds: u32, world: impl Fn(&str, f64) -> Observation) {
        let end = later(self.start, SECOND * seconds);
        while let Some(next) = self.index.next_deadline().filter(|next| *next <= end) {
            self.now = self.now.max(next);
            let elapsed = (self.now - self.start).to_std().unwrap();
            for round in self.index.take_due(self.now) {
                self.rounds.push(round.checks.len());
                for (id, target) in round.checks {
                    self.index.settle(id, &target, world(&target, elapsed.as_secs_f64()), self.now);
                }
            }
            self.ended.extend(
                self.index.take_resolutions().into_iter().map(|end| (end.attempt.instance_index, elapsed, end.outcome)),
            );
        }
        self.now = end;
    }
}

fn absent(_: &str, _: f64) -> Observation {
    Observation::unmet("absent")
}

#[test]
fn equal_waits_share_one_check_and_all_end_with_it() {
    let mut harness = Harness::new(Style::Polled);
    for instance_index in 0..5_000 {
        harness.add(instance_index, "query", 10, 1_000);
    }
    harness.run_until(100, |key, at| if at < 25.0 { absent(key, at) } else { Observation::Met(json!(7)) });
    assert_eq!(harness.rounds, [1, 1, 1, 1]);
    assert_eq!(harness.ended.len(), 5_000);
    assert_eq!((harness.index.waits(), harness.index.checks(), harness.index.next_deadline()), (0, 0, None));
}

#[test]
fn waits_that_began_apart_fall_into_step() {
    let mut harness = Harness::new(Style::PolledTogether);
    for instance_index in 0..7 {
        harness.add(instance_index, &format!("key{instance_index}"), 10, 1_000);
        harness.run_until(instance_index + 1, absent);
    }
    harness.run_until(20, absent);
    harness.rounds.clear();
    harness.run_until(50, absent);
    assert_eq!(harness.rounds, [7, 7, 7]);
}

#[test]
fn what_lands_between_the_last_round_and_the_deadline_counts() {
    let mut harness = Harness::new(Style::Polled);
    harness.add(0, "late", 60, 10);
    harness.add(1, "never", 60, 10);
    harness
        .run_until(100, |key, at| if key == "late" && at > 5.0 { Observation::Met(json!(1)) } else { absent(key, at) });
    harness.ended.sort_by_key(|(instance_index, ..)| *instance_index);
    assert!(matches!(harness.ended[0], (0, at, Outcome::Success(_)) if at == SECOND * 10));
    let timed_out = Outcome::TimedOut { last_seen: "it sought never; absent".to_owned(), unsure: false };
    assert_eq!(harness.ended[1], (1, SECOND * 10, timed_out));
}

#[test]
fn a_transient_fault_backs_off_and_is_not_taken_for_absence() {
    let mut harness = Harness::new(Style::Polled);
    harness.add(0, "down", 1, 100);
    harness.run_until(200, |_, _| Fault::transient("refused").into());
    assert!(harness.rounds.len() <= 12, "{} checks", harness.rounds.len());
    assert!(
        matches!(&harness.ended[..], [(0, _, Outcome::TimedOut { unsure: true, last_seen })] if last_seen.ends_with("refused"))
    );
}

#[test]
fn a_permanent_fault_fails_at_once() {
    let mut harness = Harness::new(Style::Polled);
    harness.add(0, "bad", 1, 100);
    harness.run_until(200, |_, _| Fault::permanent("syntax error").into());
    assert_eq!(harness.ended, [(0, Duration::ZERO, Outcome::failed("syntax error"))]);
}

#[test]
fn quiet_counts_from_the_last_change() {
    let mut harness = Harness::new(Style::Polled);
    harness.add(0, "parts", 100, 1_000);
    let world = |_: &str, at: f64| Observation::Settling {
        fingerprint: u64::from(at >= 5.0),
        quiet_for: SECOND * 10,
        output: json!(at),
        seen: "3".into(),
    };
    harness.run_until(5, world);
    harness.index.prompt(&[topic("parts".to_owned())], |_| true, harness.now);
    harness.run_until(100, world);
    assert!(matches!(harness.ended[..], [(0, at, Outcome::Success(_))] if at == SECOND * 15));
}

#[test]
fn an_answer_does_not_count_for_a_wait_that_came_after_the_question() {
    let mut harness = Harness::new(Style::Polled);
    harness.add(0, "flag", 60, 1_000);
    let (id, target) = harness.index.take_due(harness.now).remove(0).checks.remove(0);
    harness.now = later(harness.now, SECOND);
    harness.add(1, "flag", 60, 1_000);
    assert!(harness.index.take_due(harness.now).is_empty());
    harness.index.settle(id, &target, Observation::Met(json!(1)), harness.now);
    harness.run_until(2, absent);
    assert_eq!(Vec::from_iter(harness.ended.iter().map(|(instance_index, ..)| *instance_index)), [0]);
    assert_eq!(harness.rounds, [1]);
}

#[test]
fn a_check_that_hangs_does_not_outlast_the_deadline() {
    let mut harness = Harness::new(Style::Polled);
    harness.add(0, "stalled", 1, 30);
    harness.index.take_due(harness.now);
    harness.run_until(100, absent);
    assert!(matches!(harness.ended[..], [(0, at, Outcome::TimedOut { unsure: true, .. })] if at == SECOND * 31));
}

#[test]
fn every_wait_ends_once_whatever_is_added_and_removed() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut harness = Harness::new([Style::Polled, Style::PolledTogether, Style::Pushed][seed as usize % 3]);
        let mut removed = Vec::new();
        for instance_index in 0..40 {
            harness.add(instance_index, &format!("{}", random.u8(..12)), random.u32(1..9), random.u32(..30));
            let gone = Attempt { run: 1, instance_index: random.u32(..=instance_index), serial: 1 };
            if random.bool() && harness.index.remove(gone).is_some() {
                removed.push(gone.instance_index);
            }
            harness.run_until(instance_index, |key, at| match (key.parse::<f64>().unwrap() * 4.0 - at) as i32 {
                -3..0 => Observation::Met(json!(1)),
                0..3 => Fault::transient("down").into(),
                _ => absent(key, at),
            });
        }
        harness.run_until(100, absent);
        let mut accounted =
            Vec::from_iter(harness.ended.iter().map(|(instance_index, ..)| *instance_index).chain(removed));
        accounted.sort_unstable();
        assert_eq!(accounted, Vec::from_iter(0..40), "seed {seed}");
        assert_eq!(harness.index.next_deadline(), None, "seed {seed}");
    }
}

#[test]
fn a_wait_may_forgo_its_last_check() {
    let mut harness = Harness::new(Style::Polled);
    let wait = NewWait {
        attempt: Attempt { run: 1, instance_index: 0, serial: 1 },
        deadline: later(harness.now, SECOND * 10),
        interval: SECOND * 60,
        last_check: Some(Duration::ZERO),
        has_templated_outlets: false,
    };
    harness.index.add(wait, "a".to_owned(), |_| harness.endpoint.clone(), harness.now);

    harness
        .run_until(20, |_, seconds| if seconds < 5.0 { Observation::unmet("no") } else { Observation::Met(1.into()) });

    assert_eq!(harness.rounds.len(), 1);
    assert!(matches!(harness.ended[..], [(0, _, Outcome::TimedOut { .. })]));
}

#[test]
fn refused_credentials_fail_a_wait_after_ten_seconds_whatever_its_interval() {
    for interval in [1, 600] {
        let mut harness = Harness::new(Style::Polled);
        harness.add(0, "rotated", interval, 10_000);
        harness.add(1, "wrong", interval, 10_000);
        harness.run_until(60, |target, seconds| match target == "rotated" && seconds > 9.0 {
            true => Observation::Met(json!(null)),
            false => Observation::Refusal(Fault::denied("wrong password")),
        });
        harness.ended.sort_by_key(|(instance_index, ..)| *instance_index);
        let [(_, _, rotated), (_, failed_after, wrong)] = &harness.ended[..] else { panic!("both must end") };
        assert!(matches!(rotated, Outcome::Success(_)) && matches!(wrong, Outcome::Failed { .. }));
        assert_eq!(*failed_after, SECOND * 10);
    }
}

/// Adds waits and lets each check that finds nothing become dormant. `a*` stands for any name that starts with `a`.
fn dormant_harness(keys: impl IntoIterator<Item = String>) -> Harness {
    fn key_of(text: &String) -> Option<Key<'_>> {
        let start = text.trim_end_matches('*');
        Some(Key { text, start_bytes: start.len() as u16, is_exact: start == text })
    }
    let keyed = || Keyed { key_of, with_key: |_, key| key.to_owned() };
    let mut harness = Harness::new(Style::PolledTogether);
    harness.index = Index::new(Pace { style: Style::PolledTogether, topics: |_| Vec::new(), keyed: Some(keyed()) });
    for (number, key) in (0..).zip(keys) {
        harness.add(number, &key, 5, 100 + number);
        // A clear removes a wait and adds it again.
        harness.index.remove(Attempt { run: 1, instance_index: number, serial: 1 });
        harness.add(number, &key, 5, 100 + number);
    }
    let waits = harness.index.waits();
    harness.now += SECOND;
    for check in harness.index.take_due(harness.now).into_iter().flat_map(|round| round.checks) {
        let kind = keyed().kind_of(&check.1).unwrap();
        harness.index.settle_absent(&check, absent("", 0.0), &kind, true, harness.now);
    }
    assert_eq!(harness.index.dormant().waits(), waits);
    harness
}

#[test]
fn dormant_waits_are_found_by_key_and_by_attempt_while_others_leave() {
    let mut rng = fastrand::Rng::with_seed(1);
    let keys = Vec::from_iter((0..5_000).map(|_| format!("in/{}{}", rng.u32(..4_000), ["", "", "*"][rng.usize(..3)])));
    let Harness { mut index, now, .. } = dormant_harness(keys.clone());
    let attempt = |number: usize| Attempt { run: 1, instance_index: number as u32, serial: 1 };
    let mut left = Vec::from_iter(0..keys.len());
    rng.shuffle(&mut left);
    for number in left.split_off(300) {
        index.remove(attempt(number));
    }
    left.sort_unstable();
    assert!(index.attempts_of(0..=1).eq(left.iter().copied().map(attempt)));
    assert_eq!(index.checks(), std::collections::HashSet::<_>::from_iter(left.iter().map(|&at| &keys[at])).len());
    assert!(index.dormant().chunks().places().iter().flatten().count() <= 4, "mostly empty chunks are given up");
    for &number in &left {
        assert_eq!(index.status("test", attempt(number)).unwrap().check.seeks, keys[number]);
    }

    let matches = |key: &String, name: &str| key.strip_suffix('*').map_or(key == name, |start| name.starts_with(start));
    let names = Vec::from_iter((0..4_000).step_by(3).map(|number| format!("in/{number}")));
    for family in Vec::from_iter(index.dormant().families().keys().copied()) {
        for name in &names {
            index.wake_matches(family, name, |key| matches(key, name), now);
        }
    }
    for &number in &left {
        let is_matched = names.iter().any(|name| matches(&keys[number], name));
        assert_eq!(index.dormant().find(attempt(number)).is_none(), is_matched, "{}", keys[number]);
    }
    assert_eq!(index.waits(), left.len());
}

#[test]
fn a_dormant_wait_gets_its_last_check_at_its_deadline() {
    let mut harness = dormant_harness(["late", "never"].map(String::from));
    let overdue = |harness: &mut Harness, seconds: u32| {
        harness.now = later(harness.start, SECOND * seconds);
        for (id, target) in harness.index.take_due(harness.now).into_iter().flat_map(|round| round.checks) {
            let seen = if *target == "late" { Observation::Met(json!(1)) } else { absent("", 0.0) };
            harness.index.settle(id, &target, seen, harness.now);
        }
        Vec::from_iter(harness.index.take_resolutions().into_iter().map(|end| end.outcome))
    };
    assert_eq!(overdue(&mut harness, 99), []);
    assert!(matches!(overdue(&mut harness, 100)[..], [Outcome::Success(_)]));
    assert!(matches!(overdue(&mut harness, 101)[..], [Outcome::TimedOut { unsure: false, .. }]));
    assert_eq!(harness.index.waits(), 0);
}
