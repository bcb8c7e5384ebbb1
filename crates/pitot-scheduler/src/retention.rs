//! Prunes old history in short steps.

use std::time::Duration;

use pitot_core::time;
use pitot_store::{Error, Retention, Store, Sweep, Term};

const LONGEST_REST: Duration = Duration::from_secs(3600);
/// Leaves the store to others between two steps.
const BREATH: Duration = Duration::from_millis(5);

/// Returns only when the store fails.
pub async fn sweep_regularly(store: Store, term: Term, retention: Retention) -> Error {
    let rest = (retention.runs / 10).clamp(Duration::from_secs(1), LONGEST_REST);
    // The first pass comes sooner, so that frequent restarts do not put pruning off for ever.
    tokio::time::sleep(rest.min(Duration::from_secs(120))).await;
    loop {
        let mut next = Some(Sweep::START);
        while let Some(step) = next {
            match store.sweep(term, step, retention, time::now()).await {
                Ok(step) => next = step,
                Err(error) => return error,
            }
            tokio::time::sleep(BREATH).await;
        }
        tokio::time::sleep(rest).await;
    }
}
