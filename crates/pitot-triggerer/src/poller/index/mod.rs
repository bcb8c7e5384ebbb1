//! Waits, indexed by what they seek. The index does no I/O, and takes the time as an argument. It is laid out for a
//! million waits: times are bare microseconds, and entries that have gone stale in a list are skipped instead of being
//! searched for.

mod dormancy;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::hash::Hash;
use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pitot_model::record::{Attempt, CheckStatus, Outcome, RunKey, WaitStatus};
use pitot_model::time::Time;

use super::check::{Check, Micros, NEVER, instant, micros};
use super::dormant::{Dormant, FamilyId, Keyed};
use super::{Observation, Style, Topic};
use crate::endpoint::Endpoint;
use crate::resolver::Resolution;

pub type CheckId = u32;

/// First checks at one endpoint come in batches at least this far apart.
const BATCH_GAP: Micros = 20_000;
/// A polled check is repeated for a new wait no sooner than this, so that many equal waits share it.
const NEW_WAIT_GAP: Micros = 250_000;
/// A prompted check starts no sooner than this after its previous start.
const PROMPT_GAP: Micros = 10_000;
/// How long past its deadline a wait stays for the answer to its last check.
const LAST_CHECK_GRACE: Micros = 1_000_000;
/// How long after its arrival a wait stays, whatever its deadline, if none of its checks has been answered.
const FIRST_CHECK_GRACE: Micros = 10_000_000;
/// Stands for a `last_check` of `None` among the numbers of seconds.
const USUAL_LAST_CHECK: u16 = u16::MAX;

pub struct NewWait {
    pub attempt: Attempt,
    pub deadline: Time,
    pub interval: Duration,
    /// How long past the deadline the last check may take, if that is not the usual second. With zero, there is no
    /// last check.
    pub last_check: Option<Duration>,
    /// Whether the task's context must be read on success, in order to render its outlets.
    pub has_templated_outlets: bool,
}

/// What makes a check fall due, for one kind of target.
pub struct Pace<T> {
    /// Whether targets are polled one by one, polled in step for each endpoint, or checked only when prompted.
    pub style: Style,
    /// Returns the hashes under which a notification about the target finds its check.
    pub topics: fn(&T) -> Vec<Topic>,
    /// Set if waits for such targets can be dormant.
    pub keyed: Option<Keyed<T>>,
}

struct Wait {
    check: CheckId,
    /// When the wait was added. A check that began earlier says nothing about this wait.
    since: Micros,
    /// The wait's deadline or, once that has passed, the time until which its last check may answer.
    expires: Micros,
    /// The wait's `last_check` in seconds, or [`USUAL_LAST_CHECK`]. So it fits into the room that the other fields leave.
    last_check_seconds: u16,
    overdue: bool,
    has_templated_outlets: bool,
}

/// The checks of one endpoint that have just been started.
pub struct Due<T> {
    pub endpoint: Arc<Endpoint>,
    pub due_at: Time,
    pub started_at: Time,
    pub checks: Vec<(CheckId, Arc<T>)>,
}

pub struct Index<T> {
    pace: Pace<T>,
    waits: BTreeMap<Attempt, Wait>,
    expiries: BTreeSet<(Micros, Attempt)>,
    checks: Vec<Option<Check<T>>>,
    free: Vec<CheckId>,
    by_target: HashMap<Arc<T>, CheckId>,
    by_topic: BTreeSet<(Topic, CheckId)>,
    /// The checks by the time at which they are due. An entry counts only while it agrees with its check's `due`.
    agenda: BTreeMap<Micros, Vec<CheckId>>,
    /// The waits that have no check of their own at present. They are in none of the collections above.
    dormant: Dormant<T>,
    /// The families of those waits, by the time at which they are due. One that has ended since is skipped.
    family_agenda: BTreeSet<(Micros, FamilyId)>,
    resolutions: Vec<Resolution>,
}

impl<T: Hash + Eq + Display> Index<T> {
    pub fn new(pace: Pace<T>) -> Self {
        Self {
            pace,
            waits: BTreeMap::new(),
            expiries: BTreeSet::new(),
            checks: Vec::new(),
            free: Vec::new(),
            by_target: HashMap::new(),
            by_topic: BTreeSet::new(),
            agenda: BTreeMap::new(),
            dormant: Dormant::new(),
            family_agenda: BTreeSet::new(),
            resolutions: Vec::new(),
        }
    }

    pub fn waits(&self) -> usize {
        self.waits.len() + self.dormant.waits()
    }

    pub fn checks(&self) -> usize {
        self.by_target.len() + self.dormant.keys()
    }

    pub fn dormant(&self) -> &Dormant<T> {
        &self.dormant
    }

    pub fn attempts_of(&self, runs: RangeInclusive<RunKey>) -> impl Iterator<Item = Attempt> {
        let with_checks = self.waits.range(crate::attempts_of(runs.clone())).map(|(attempt, _)| *attempt);
        with_checks.chain(self.dormant.attempts_of(runs))
    }

    pub fn take_resolutions(&mut self) -> Vec<Resolution> {
        std::mem::take(&mut self.resolutions)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let next = [
            self.agenda.keys().next().copied(),
            self.expiries.first().map(|(at, _)| *at),
            self.family_agenda.first().map(|(at, _)| *at),
            self.dormant.chunks().next_deadline(),
        ];
        next.into_iter().flatten().min().and_then(Time::from_timestamp_micros)
    }

    fn check(&mut self, id: CheckId) -> &mut Check<T> {
        self.checks[id as usize].as_mut().expect("a check lives as long as it has a wait")
    }

    pub fn add(&mut self, wait: NewWait, target: T, endpoint: impl FnOnce(&T) -> Arc<Endpoint>, now: Time) {
        if self.waits.contains_key(&wait.attempt) || self.dormant.find(wait.attempt).is_some() {
            return;
        }
        let now = now.timestamp_micros();
        let style = self.pace.style;
        let id = self.by_target.get(&target).copied().unwrap_or_else(|| self.open(endpoint(&target), target));
        let check = self.check(id);
        // Removed waits stay in the list, and `live` counts the others. The list is cleaned when most are stale.
        if check.waits.len() > 2 * check.live as usize + 8 {
            let mut waits = std::mem::take(&mut check.waits);
            waits.retain(|attempt| self.waits.contains_key(attempt));
            self.check(id).waits = waits;
        }
        let check = self.check(id);
        check.waits.push(wait.attempt);
        check.live += 1;
        check.interval = check.interval.min(micros(wait.interval));
        let first_check = match style {
            Style::Pushed => now,
            Style::Polled => now.max(check.started + NEW_WAIT_GAP.min(check.interval)),
            Style::PolledTogether => {
                let batch = check.endpoint.first_checks_at.load(Ordering::Relaxed);
                // The wait joins the endpoint's next batch. A new batch stays open for at least a millisecond.
                let batch = if batch >= now { batch } else { (batch + BATCH_GAP).max(now + 1_000) };
                check.endpoint.first_checks_at.store(batch, Ordering::Relaxed);
                batch.max(check.started + NEW_WAIT_GAP.min(check.interval))
            }
        };
        self.bring_forward(id, first_check);
        let expires = wait.deadline.timestamp_micros();
        let has_templated_outlets = wait.has_templated_outlets;
        self.expiries.insert((expires, wait.attempt));
        let seconds = |span: Duration| span.as_secs_f64().ceil().min(f64::from(USUAL_LAST_CHECK - 1)) as u16;
        let last_check_seconds = wait.last_check.map_or(USUAL_LAST_CHECK, seconds);
        let entry = Wait { check: id, since: now, expires, last_check_seconds, overdue: false, has_templated_outlets };
        self.waits.insert(wait.attempt, entry);
    }

    fn open(&mut self, endpoint: Arc<Endpoint>, target: T) -> CheckId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.checks.push(None);
            self.checks.len() as CheckId - 1
        });
        let target = Arc::new(target);
        self.by_topic.extend((self.pace.topics)(&target).into_iter().map(|topic| (topic, id)));
        self.by_target.insert(target.clone(), id);
        self.checks[id as usize] = Some(Check::new(target, endpoint));
        id
    }

    /// Removes a wait. Returns whether its outlets have templates, or `None` if it had no check of its own.
    pub fn remove(&mut self, attempt: Attempt) -> Option<bool> {
        let Some(wait) = self.waits.remove(&attempt) else {
            self.dormant.remove(attempt);
            return None;
        };
        self.expiries.remove(&(wait.expires, attempt));
        self.check(wait.check).live -= 1;
        if let Some(check) = self.checks[wait.check as usize].take_if(|check| check.live == 0) {
            for topic in (self.pace.topics)(&check.target) {
                self.by_topic.remove(&(topic, wait.check));
            }
            self.by_target.remove(&check.target);
            self.free.push(wait.check);
        }
        if self.waits.is_empty() {
            // New collections release the memory that a burst of waits took.
            self.checks = Vec::new();
            self.free = Vec::new();
            self.by_target = HashMap::new();
            self.agenda = BTreeMap::new();
        }
        Some(wait.has_templated_outlets)
    }

    /// Brings a check forward to `at`, though not into a pause that its server asked for.
    fn bring_forward(&mut self, id: CheckId, at: Micros) {
        let check = self.check(id);
        let at = at.max(check.endpoint.held_until().timestamp_micros());
        if at < check.due {
            check.due = at;
            self.agenda.entry(at).or_default().push(id);
        }
    }

    fn prompt_one(&mut self, id: CheckId, now: Micros) {
        let started = self.check(id).started;
        self.bring_forward(id, now.max(started + PROMPT_GAP));
    }

    /// Brings forward the checks that a notification is about. Topics are only hashes, so `concerns` has the last word.
    pub fn prompt(&mut self, topics: &[Topic], concerns: impl Fn(&T) -> bool, now: Time) {
        let under = topics.iter().flat_map(|&topic| self.by_topic.range((topic, 0)..=(topic, CheckId::MAX)));
        let concerned = |id: &CheckId| self.checks[*id as usize].as_ref().is_some_and(|check| concerns(&check.target));
        for id in Vec::from_iter(under.map(|(_, id)| *id).filter(concerned)) {
            self.prompt_one(id, now.timestamp_micros());
        }
    }

    pub fn prompt_all(&mut self, now: Time) {
        for id in Vec::from_iter(self.by_target.values().copied()) {
            self.prompt_one(id, now.timestamp_micros());
        }
    }

    /// Times out the waits that have had their last check, and starts the checks that are due.
    pub fn take_due(&mut self, started_at: Time) -> Vec<Due<T>> {
        let now = started_at.timestamp_micros();
        for attempt in self.dormant.take_overdue(now) {
            self.wake(attempt, started_at);
        }
        self.expire(now);
        let mut rounds = HashMap::new();
        while let Some(entry) = self.agenda.first_entry().filter(|entry| *entry.key() <= now) {
            let (due, ids) = entry.remove_entry();
            for id in ids {
                // A busy check keeps its `due`, and is put on the agenda again when it has its answer.
                let check = self.checks.get_mut(id as usize).and_then(Option::as_mut);
                let Some(check) = check.filter(|check| check.due == due && !check.busy) else { continue };
                check.due = NEVER;
                if check.endpoint.held_until() > started_at {
                    self.bring_forward(id, now);
                    continue;
                }
                check.busy = true;
                check.started = now;
                let round = rounds.entry(Arc::as_ptr(&check.endpoint)).or_insert_with(|| Due {
                    endpoint: check.endpoint.clone(),
                    due_at: instant(due).unwrap_or(started_at),
                    started_at,
                    checks: Vec::new(),
                });
                round.checks.push((id, check.target.clone()));
            }
        }
        rounds.into_values().collect()
    }

    fn expire(&mut self, now: Micros) {
        while let Some(&(_, attempt)) = self.expiries.first().filter(|(at, _)| *at <= now) {
            self.expiries.pop_first();
            let Some(wait) = self.waits.get_mut(&attempt) else { continue };
            let id = wait.check;
            let Some(check) = &self.checks[id as usize] else { continue };
            let is_held = check.endpoint.held_until().timestamp_micros() > now + LAST_CHECK_GRACE;
            if wait.overdue || wait.last_check_seconds == 0 || is_held {
                self.time_out(attempt, id);
                continue;
            }
            // One last check is made, so that what arrived since the latest check, or while Pitot was down, still
            // counts.
            let first_look = if check.answered < wait.since { wait.since + FIRST_CHECK_GRACE } else { 0 };
            wait.overdue = true;
            wait.expires = match wait.last_check_seconds {
                USUAL_LAST_CHECK => first_look.max(now + LAST_CHECK_GRACE),
                seconds => now + micros(Duration::from_secs(seconds.into())),
            };
            self.expiries.insert((wait.expires, attempt));
            self.check(id).has_overdue = true;
            self.bring_forward(id, now);
        }
    }

    fn time_out(&mut self, attempt: Attempt, id: CheckId) {
        let check = self.check(id);
        let seen = check.error.as_deref().or(check.seen.as_deref()).unwrap_or("no check was answered");
        let last_seen = pitot_model::text::note(&format!("it sought {}; {seen}", check.target)).into();
        let unsure = check.error.is_some() || check.seen.is_none();
        self.resolve(attempt, Outcome::TimedOut { last_seen, unsure });
    }

    fn resolve(&mut self, attempt: Attempt, outcome: Outcome) {
        if let Some(has_templated_outlets) = self.remove(attempt) {
            self.resolutions.push(Resolution { attempt, outcome, has_templated_outlets });
        }
    }

    /// Takes in the answer to a check. `target` tells it from a later check that has been given the same id.
    pub fn settle(&mut self, id: CheckId, target: &Arc<T>, observation: Observation, now: Time) {
        let check = self.checks.get_mut(id as usize).and_then(Option::as_mut);
        let Some(check) = check.filter(|check| Arc::ptr_eq(&check.target, target)) else { return };
        let now = now.timestamp_micros();
        // `due` was cleared when the check began, so any time in it was asked for while the check was running.
        let requested_meanwhile = std::mem::replace(&mut check.due, NEVER);
        let (outcome, called_for_by_answer) = check.observe(observation, now);
        let next = check.next_round(self.pace.style, now).min(called_for_by_answer).min(requested_meanwhile);
        let started = check.started;
        self.bring_forward(id, next);
        // The usual answer is "not yet", and it costs nothing for each wait, however many share the check.
        if outcome.is_none() && !self.check(id).has_overdue {
            return;
        }
        let waits = self.check(id).waits.clone();
        let mut has_overdue = false;
        for attempt in waits {
            let Some(wait) = self.waits.get(&attempt) else { continue };
            match (&outcome, wait.since <= started) {
                (Some(outcome), true) => self.resolve(attempt, outcome.clone()),
                (None, true) if wait.overdue && requested_meanwhile == NEVER => self.time_out(attempt, id),
                _ => has_overdue |= wait.overdue,
            }
        }
        if let Some(Some(check)) = self.checks.get_mut(id as usize) {
            check.has_overdue = has_overdue;
        }
    }

    /// Returns the waits after `after`, in order, each with its check.
    pub fn after(&self, after: Attempt) -> impl Iterator<Item = (Attempt, &Check<T>)> {
        let waits = self.waits.range((Bound::Excluded(after), Bound::Unbounded));
        waits.filter_map(|(attempt, wait)| Some((*attempt, self.checks[wait.check as usize].as_ref()?)))
    }

    /// Returns the checks by id. Removed checks leave gaps, so that positions stay valid while a long scan releases the
    /// lock.
    pub fn check_places(&self) -> &[Option<Check<T>>] {
        &self.checks
    }

    pub fn target_of(&self, attempt: Attempt) -> Option<Arc<T>> {
        Some(self.checks[self.waits.get(&attempt)?.check as usize].as_ref()?.target.clone())
    }

    pub fn status(&self, source: &str, attempt: Attempt) -> Option<WaitStatus> {
        let (check, seeks, shared_by) = match self.waits.get(&attempt) {
            Some(wait) => {
                let check = self.checks[wait.check as usize].as_ref()?;
                (check, check.target.to_string(), check.live)
            }
            None => {
                let (id, family) = self.dormant.find(attempt)?;
                let chunks = self.dormant.chunks();
                (&family.check, chunks.seeks(id).to_owned(), family.with_key_of(chunks, id).count() as u32)
            }
        };
        let status = CheckStatus {
            seeks,
            last_seen: check.seen.as_deref().map(str::to_owned),
            error: check.error.as_deref().map(str::to_owned),
            checked_at: instant(check.answered),
            next_check: instant(if check.busy { check.started } else { check.due }),
        };
        let place = check.endpoint.name.to_string();
        Some(WaitStatus { attempt, check: status, shared_by, source: source.to_owned(), place })
    }
}
