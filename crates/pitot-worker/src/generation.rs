//! What a worker needs to know of restarts in place, after which the old worker and the new one run side by side.

use pitot_model::WorkerId;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Ties a worker to those that it follows and to those that follow it. Clones share their state.
#[derive(Clone)]
pub struct Generation {
    /// The worker's id.
    pub id: WorkerId,
    /// Whether no earlier worker of the node is alive, so that whatever those have left may be cleared away.
    pub is_first: bool,
    /// The worker cancels this once it can no longer fail to start.
    pub started: CancellationToken,
    /// Once this is cancelled, the worker takes no more attempts. Those that it has go on with no limit of time.
    pub paused: CancellationToken,
    /// Once this and `paused` are cancelled, the worker leaves alerts to its successor, and ends with its last attempt.
    pub replaced: CancellationToken,
    /// The slots that all the node's workers hold.
    pub slots: HeldSlots,
}

impl Generation {
    /// Describes a worker that is yet to start.
    pub fn new(id: WorkerId, is_first: bool, slots: HeldSlots) -> Self {
        let token = CancellationToken::new;
        Self { id, is_first, started: token(), paused: token(), replaced: token(), slots }
    }
}

/// Counts the attempts of all a node's workers, so that together they stay within the slots of the latest one.
#[derive(Clone, Default)]
pub struct HeldSlots {
    /// The attempts in this process, which its workers count.
    pub here: watch::Sender<u32>,
    /// The attempts in the node's earlier processes, which the caller keeps up to date.
    pub elsewhere: watch::Sender<u32>,
}

impl HeldSlots {
    /// Waits until fewer than `limit` slots are held.
    pub(crate) async fn until_fewer_than(&self, limit: u32) {
        let mut here = self.here.subscribe();
        let mut elsewhere = self.elsewhere.subscribe();
        while *here.borrow_and_update() + *elsewhere.borrow_and_update() >= limit {
            tokio::select! {
                _ = here.changed() => {}
                _ = elsewhere.changed() => {}
            }
        }
    }

    /// Counts a slot as held from now until `attempt` ends or is dropped.
    pub(crate) fn hold_during<F: Future>(&self, attempt: F) -> impl Future<Output = F::Output> + use<F> {
        self.here.send_modify(|held| *held += 1);
        let held = HeldSlot(self.here.clone());
        async move {
            let _held = held;
            attempt.await
        }
    }
}

struct HeldSlot(watch::Sender<u32>);

impl Drop for HeldSlot {
    fn drop(&mut self) {
        self.0.send_modify(|held| *held -= 1);
    }
}
