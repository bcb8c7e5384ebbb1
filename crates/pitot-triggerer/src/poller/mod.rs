//! Runs one source's checks when they are due. There is one of these for each kind of sensor, not for each wait.

mod check;
mod dormant;
mod family_round;
mod index;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use dormant::{Key, Keyed};
pub use family_round::{FamilyRound, Unlisted};
use futures::StreamExt;
pub use index::NewWait;
use index::{Due, Index, Pace};
use pitot_connect::Fault;
use pitot_model::limits;
use pitot_model::record::{Attempt, RunKey, WaitGroup, WaitStatus};
use pitot_model::text::check_json;
use pitot_model::time::{self, Time};
use serde_json::Value;
pub use survey::Query;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::endpoint::Endpoint;
use crate::health::Progress;
use crate::resolver::Resolver;
use crate::{Services, lock};

/// Bounds how long a jump of the clock, or a machine's sleep, can delay a check.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How many observations are recorded under one hold of the lock.
const CHUNK: usize = 1_024;
/// Fewer waits than this do not start a dormant family, since their own checks cost little.
const SMALLEST_FAMILY: usize = 256;

/// A kind of thing that can be waited for.
pub trait Source: Send + Sync + Sized + 'static {
    const STYLE: Style;
    /// Set for a source whose waits can be dormant. It must then implement [`Self::check_family`].
    const KEYED: Option<Keyed<Self::Target>> = None;

    /// What a wait seeks, with its templates rendered. Waits with equal targets share one check.
    type Target: Hash + Eq + Display + Send + Sync + 'static;

    /// Returns the `source` by which metrics and the API name these waits.
    fn name(&self) -> &'static str;

    /// Names the server that is asked about `target`. Targets with the same endpoint share rounds and a cap on
    /// requests.
    fn endpoint(&self, target: &Self::Target) -> String;

    /// Returns the topics under which a notification or a feed item prompts a check of `target`.
    fn topics(_target: &Self::Target) -> Vec<Topic> {
        Vec::new()
    }

    /// Checks the round's targets. It must report an observation of each one, with [`Round::report`] or
    /// [`Round::each`].
    fn check(&self, round: &Round<Self>) -> impl Future<Output = ()> + Send;

    /// Checks a family of dormant waits. It must end with [`FamilyRound::finish`] or [`FamilyRound::wake_all`].
    fn check_family(&self, round: &FamilyRound<Self>) -> impl Future<Output = ()> + Send {
        round.wake_all()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Each target is checked on its own, every interval.
    Polled,
    /// An endpoint's targets are checked in step, so that they can share requests.
    PolledTogether,
    /// A target is checked once, and then only when it is prompted or its own observation calls for it.
    Pushed,
}

/// A hash of what a notification or a feed item is about. A collision costs only a needless check.
pub type Topic = u64;

pub fn topic(about: impl Hash) -> Topic {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(about)
}

#[derive(Clone, Debug)]
pub enum Observation {
    Met(Value),
    /// The wait is met once `fingerprint` has stayed the same for `quiet_for`.
    Settling {
        fingerprint: u64,
        quiet_for: Duration,
        output: Value,
        seen: Arc<str>,
    },
    Unmet(Arc<str>),
    /// The wait cannot be met before this instant.
    NotBefore(Time),
    Skip(String),
    /// A Python task is to go on on a worker.
    Resume,
    /// A transient fault is shown and waited out; a permanent one fails the try.
    Fault(Fault),
    /// A transient fault that is tried again soon, and fails the try if it comes this many times in a row.
    Setback(Fault, u8),
    /// The service has refused credentials that may have been rotated. That fails the try if it goes on for a while.
    Refusal(Fault),
}

impl Observation {
    /// Meets the wait with an optional output: one that is past the limits is left out, and fails nothing.
    pub fn met_with(output: Value) -> Self {
        Self::Met(check_json("the output", &output, limits::SHORT_OUTPUT_BYTES).map_or(Value::Null, |()| output))
    }

    /// Drops the output of a wait that is met, since Airflow's sensors return nothing.
    pub fn without_output(self) -> Self {
        if matches!(self, Self::Met(_)) { Self::Met(Value::Null) } else { self }
    }

    pub fn unmet(seen: impl Into<Arc<str>>) -> Self {
        Self::Unmet(seen.into())
    }
}

impl From<Fault> for Observation {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub struct Poller<S: Source> {
    pub source: S,
    services: Arc<Services>,
    resolver: Resolver,
    index: Mutex<Index<S::Target>>,
    wake: Notify,
    progress: Progress,
}

/// Starts pollers, and lists them. A poller can be made in no other way, so none can be missing from the list by which
/// waits are removed, counted and searched.
pub struct Registry<'a> {
    services: &'a Arc<Services>,
    resolver: &'a Resolver,
    loops: &'a mut JoinSet<()>,
    all: Vec<Arc<dyn Waits>>,
}

impl<'a> Registry<'a> {
    pub fn new(services: &'a Arc<Services>, resolver: &'a Resolver, loops: &'a mut JoinSet<()>) -> Self {
        Self { services, resolver, loops, all: Vec::new() }
    }

    /// Starts the loop that checks the waits of `source`.
    pub fn start<S: Source>(&mut self, source: S) -> Arc<Poller<S>> {
        self.start_with_resolver(source, self.resolver.clone())
    }

    /// Does what [`Self::start`] does, for waits whose ends go to another resolver.
    pub fn start_with_resolver<S: Source>(&mut self, source: S, resolver: Resolver) -> Arc<Poller<S>> {
        let poller = self.register(Poller {
            source,
            services: self.services.clone(),
            resolver,
            index: Mutex::new(Index::new(Pace { style: S::STYLE, topics: S::topics, keyed: S::KEYED })),
            wake: Notify::new(),
            progress: Progress::default(),
        });
        self.loops.spawn(poller.clone().run());
        poller
    }

    /// Lists a holder of waits without starting a loop for it.
    pub fn register<W: Waits + 'static>(&mut self, waits: W) -> Arc<W> {
        let waits = Arc::new(waits);
        self.all.push(waits.clone());
        waits
    }

    pub fn finish(self) -> Vec<Arc<dyn Waits>> {
        self.all
    }
}

impl<S: Source> Poller<S> {
    pub fn add(&self, wait: NewWait, target: S::Target) {
        let endpoint = |target: &S::Target| self.services.endpoint(self.source.name(), self.source.endpoint(target));
        self.change(|index, now| index.add(wait, target, endpoint, now));
    }

    /// Checks, soon, the targets under `topics` that `concerns` accepts.
    pub fn prompt(&self, topics: &[Topic], concerns: impl Fn(&S::Target) -> bool) {
        self.change(|index, now| index.prompt(topics, concerns, now));
    }

    /// Wakes the dormant waits whose key may match `name`, and whose target `concerns` accepts.
    pub fn wake_for(&self, name: &str, concerns: impl Fn(&S::Target) -> bool) {
        self.change(|index, now| {
            for family in Vec::from_iter(index.dormant().families().keys().copied()) {
                index.wake_matches(family, name, &concerns, now);
            }
        });
    }

    pub fn prompt_all(&self) {
        self.change(Index::prompt_all);
    }

    pub fn target_of(&self, attempt: Attempt) -> Option<Arc<S::Target>> {
        lock(&self.index).target_of(attempt)
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.index).waits() == 0
    }

    /// Changes the index, and reports the waits that end. The loop is woken only if its next deadline has come nearer.
    fn change<T>(&self, act: impl FnOnce(&mut Index<S::Target>, Time) -> T) -> T {
        let mut index = lock(&self.index);
        let deadline = index.next_deadline();
        let counts = (index.waits(), index.checks());
        let outcome = act(&mut index, time::now());
        if index.next_deadline().is_some_and(|next| deadline.is_none_or(|earlier| next < earlier)) {
            self.wake.notify_one();
        }
        if counts != (index.waits(), index.checks()) {
            self.services.metrics.set_waits(self.source.name(), index.waits(), index.checks());
        }
        self.resolver.resolve(index.take_resolutions());
        outcome
    }

    async fn run(self: Arc<Self>) {
        let mut rounds = JoinSet::new();
        self.services.metrics.set_waits(self.source.name(), 0, 0);
        loop {
            for due in self.change(Index::take_due) {
                self.services.metrics.observe_lag(self.source.name(), time::between(due.due_at, due.started_at));
                let round = Round { poller: self.clone(), due };
                rounds.spawn(async move { round.poller.source.check(&round).await });
            }
            for family in self.change(Index::take_due_families) {
                let round = FamilyRound { poller: self.clone(), family };
                rounds.spawn(async move { round.poller.source.check_family(&round).await });
            }
            let sleep = lock(&self.index).next_deadline().map(|deadline| time::between(time::now(), deadline));
            self.progress.made();
            tokio::select! {
                () = tokio::time::sleep(sleep.unwrap_or_default().min(LONGEST_SLEEP)), if sleep.is_some() => {}
                () = self.wake.notified() => {}
                Some(ended) = rounds.join_next() => ended.expect("a check that panics would leave its waits unchecked"),
            }
        }
    }
}

/// The operations that apply to the waits of every sensor alike.
pub trait Waits: Send + Sync {
    fn remove(&self, attempts: &[Attempt]);
    fn attempts_of(&self, runs: RangeInclusive<RunKey>) -> Vec<Attempt>;
    fn status(&self, attempt: Attempt) -> Option<WaitStatus>;
    fn groups(&self) -> Vec<WaitGroup>;
    fn search(&self, query: &Query) -> Vec<Attempt>;
    /// Asks the loop to show that it is alive. Returns the sensor's name, and the progress that the loop will update.
    fn ping(&self) -> (&'static str, &Progress);
}

impl<S: Source> Waits for Poller<S> {
    fn remove(&self, attempts: &[Attempt]) {
        self.change(|index, _| {
            for attempt in attempts {
                index.remove(*attempt);
            }
        });
    }

    fn attempts_of(&self, runs: RangeInclusive<RunKey>) -> Vec<Attempt> {
        lock(&self.index).attempts_of(runs).collect()
    }

    fn status(&self, attempt: Attempt) -> Option<WaitStatus> {
        lock(&self.index).status(self.source.name(), attempt)
    }

    fn groups(&self) -> Vec<WaitGroup> {
        survey::groups(self.source.name(), &self.index)
    }

    fn search(&self, query: &Query) -> Vec<Attempt> {
        survey::search(self.source.name(), &self.index, query)
    }

    fn ping(&self) -> (&'static str, &Progress) {
        self.progress.expect();
        self.wake.notify_one();
        (self.source.name(), &self.progress)
    }
}

/// The targets of one endpoint that are due together.
pub struct Round<S: Source> {
    poller: Arc<Poller<S>>,
    due: Due<S::Target>,
}

impl<S: Source> Round<S> {
    pub fn endpoint(&self) -> &Arc<Endpoint> {
        &self.due.endpoint
    }

    pub fn len(&self) -> usize {
        self.due.checks.len()
    }

    pub fn target(&self, at: usize) -> &S::Target {
        &self.due.checks[at].1
    }

    pub fn shared_target(&self, at: usize) -> Arc<S::Target> {
        self.due.checks[at].1.clone()
    }

    /// Records observations, each with the position of its target in this round.
    pub fn report(&self, observations: impl IntoIterator<Item = (usize, Observation)>) {
        let observations = observations.into_iter().map(|(at, observation)| (at, self.allow_for_rotation(observation)));
        let mut observations = observations.peekable();
        let now = time::now();
        while observations.peek().is_some() {
            self.poller.change(|index, _| {
                for (at, observation) in observations.by_ref().take(CHUNK) {
                    let (id, target) = &self.due.checks[at];
                    index.settle(*id, target, observation, now);
                }
            });
        }
    }

    pub fn can_be_dormant(&self, at: usize) -> bool {
        S::KEYED.is_some_and(|keyed| (keyed.key_of)(self.target(at)).is_some())
    }

    /// Records that nothing matches the targets at these positions, which must all be able to be dormant. They join
    /// their families. `listings_pay` says whether many of one kind may start a family.
    pub async fn report_absent(&self, absent: Vec<usize>, observation: &Observation, listings_pay: bool) {
        let mut by_kind = HashMap::<_, Vec<_>>::new();
        for at in absent {
            let kind = S::KEYED.and_then(|keyed| keyed.kind_of(self.target(at)));
            by_kind.entry(kind.expect("the caller has checked it")).or_default().push(at);
        }
        for (kind, members) in by_kind {
            let may_found = listings_pay && members.len() >= SMALLEST_FAMILY;
            for members in members.chunks(CHUNK) {
                self.poller.change(|index, now| {
                    for &at in members {
                        index.settle_absent(&self.due.checks[at], observation.clone(), &kind, may_found, now);
                    }
                });
                tokio::task::yield_now().await;
            }
        }
    }

    /// A service that refuses a wait's credentials may have had them rotated since they were cached. So the outside
    /// source of secrets is asked again, and the wait gets time to try what that has now.
    fn allow_for_rotation(&self, observation: Observation) -> Observation {
        let vault = &self.poller.services.vault;
        match observation {
            Observation::Fault(fault) if fault.is_denied() && vault.source_label().is_some() => {
                vault.expire_answers();
                Observation::Refusal(fault)
            }
            other => other,
        }
    }

    /// Checks each target on its own, several at a time, and reports what `look` returns.
    pub async fn each<'a, F>(&'a self, look: impl Fn(&'a S::Target) -> F + Sync)
    where
        F: Future<Output = Result<Observation, Fault>>,
    {
        let look = &look;
        let one = async |at| self.report([(at, look(self.target(at)).await.unwrap_or_else(Observation::Fault))]);
        let mut turn = Some(self.endpoint().turn.lock().await);
        let places = (0..self.len()).inspect(|at| drop(turn.take_if(|_| at + 1 == self.len())));
        futures::stream::iter(places).for_each_concurrent(self.endpoint().max_requests, one).await;
    }
}
