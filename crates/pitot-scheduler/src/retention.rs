//! Prunes old history in short steps, and frees its space. The pruning task outlives each term, so that it makes
//! progress even while the scheduler's own commits fail because the disk is full.

use std::time::{Duration, Instant};

use pitot_bus::Outage;
use pitot_model::time;
use pitot_store::{Error, Retention, Store, Sweep, Term};
use tokio::sync::watch;

use crate::clock::CautiousClock;

const TICK: Duration = Duration::from_secs(1);
const LONGEST_PASS_INTERVAL: Duration = Duration::from_secs(3600);
/// The pause between two steps, which lets others use the store.
const STEP_PAUSE: Duration = Duration::from_millis(5);
/// How often the cautious clock's time is saved in the store, so that the next start can count on from it.
const CLOCK_SAVE_INTERVAL: Duration = Duration::from_secs(5 * 60);
const PRUNING: &str = "prune old history";

/// Prunes while `terms` holds a term, that is, while this scheduler leads. Never returns: a step that fails is tried
/// again.
pub async fn sweep_regularly(store: Store, retention: Retention, mut terms: watch::Receiver<Option<Term>>) {
    let remembered = Outage::retry_forever(PRUNING, || store.sweep_time()).await;
    let clock = CautiousClock::start(remembered, time::now());
    let mut sweeper = Sweeper {
        store,
        retention,
        clock,
        term: None,
        step: None,
        next_pass: Duration::ZERO,
        next_clock_save: Duration::ZERO,
    };
    let mut outage = Outage::of(PRUNING);
    let mut last_reading = Instant::now();
    loop {
        let elapsed = last_reading.elapsed();
        last_reading = Instant::now();
        sweeper.clock.advance(time::now(), elapsed);
        let term = *terms.borrow_and_update();
        let outcome = match term {
            Some(term) => sweeper.work(term).await,
            None => Ok(false),
        };
        match outcome {
            Ok(true) => tokio::time::sleep(STEP_PAUSE).await,
            Ok(false) => {
                outage.end();
                _ = tokio::time::timeout(TICK, terms.changed()).await;
            }
            Err(Error::Deposed) => tokio::time::sleep(TICK / 10).await,
            Err(error) => outage.pause(error).await,
        }
    }
}

struct Sweeper {
    store: Store,
    retention: Retention,
    clock: CautiousClock,
    /// The term of the last step.
    term: Option<Term>,
    /// The next step of the pass that is under way.
    step: Option<Sweep>,
    /// The clock's uptime at which the next pass is due.
    next_pass: Duration,
    /// The clock's uptime at which its time is next saved in the store.
    next_clock_save: Duration,
}

impl Sweeper {
    /// Takes one step of pruning and one of freeing space, and returns whether there is more to do at once. Space is
    /// freed even if pruning fails, since pruning may have failed for lack of that space.
    async fn work(&mut self, term: Term) -> Result<bool, Error> {
        if self.clock.uptime() >= self.next_clock_save {
            self.next_clock_save = self.clock.uptime() + CLOCK_SAVE_INTERVAL;
            // A time that is not stored only makes the next start more cautious.
            _ = self.store.set_sweep_time(self.clock.now()).await;
        }
        let swept = self.sweep(term).await;
        let has_more_to_free = self.store.tidy(term).await?;
        if has_more_to_free { Ok(true) } else { swept.map(|()| self.step.is_some()) }
    }

    async fn sweep(&mut self, term: Term) -> Result<(), Error> {
        let is_new_term = self.term.replace(term) != Some(term);
        if is_new_term && matches!(self.step, Some(Sweep::VersionsOfRuns { .. } | Sweep::UnusedVersions)) {
            // Another scheduler may have led meanwhile, and put one of those versions in force.
            self.step = Some(Sweep::SupersededVersions);
        }
        if self.step.is_none() && self.clock.uptime() >= self.next_pass {
            self.step = Some(Sweep::START);
        }
        if let Some(step) = self.step {
            self.step = self.store.sweep(term, step, self.retention, self.clock.now()).await?;
            self.next_pass = self.clock.uptime() + (self.retention.runs / 10).clamp(TICK, LONGEST_PASS_INTERVAL);
        }
        Ok(())
    }
}
