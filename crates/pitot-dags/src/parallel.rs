//! Spreads work over the cores.

use std::num::NonZero;
use std::{panic, thread};

/// Fewer items than this are not worth a thread.
const ITEMS_PER_THREAD: usize = 64;

/// Maps `items` on every core, keeping their order.
pub fn map<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    if items.len() <= ITEMS_PER_THREAD {
        return items.into_iter().map(work).collect();
    }
    let share = items.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get)).max(ITEMS_PER_THREAD);
    let mut items = items.into_iter();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        while items.len() > 0 {
            let batch: Vec<T> = items.by_ref().take(share).collect();
            threads.push(scope.spawn(|| batch.into_iter().map(&work).collect::<Vec<U>>()));
        }
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}
