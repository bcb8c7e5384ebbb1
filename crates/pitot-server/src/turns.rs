//! Makes clients' reads take turns on the processor, so that listings and searches cannot delay the start of a task.

use std::future::poll_fn;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio::time::timeout;

/// A slow statement keeps its turn until it ends. Other work waits this long for a turn, and then goes on without one.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// There is a turn for each core but one, and at least one turn.
pub struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self(Semaphore::new((cores - 1).max(1)))
    }
}

impl Turns {
    /// Runs `work` [off the runtime](off_runtime), a turn at a time. A turn lasts until `work` yields or waits, so a
    /// request that waits for the database, a role or a change holds none.
    pub async fn run<Work: Future>(&self, work: Work) -> Work::Output {
        let mut work = pin!(off_runtime(work));
        loop {
            let turn = timeout(LONGEST_WAIT, self.0.acquire()).await;
            if let Poll::Ready(output) = futures::poll!(work.as_mut()) {
                return output;
            }
            drop(turn);
            // `work` has arranged for this task to be woken once it can go on.
            futures::pending!();
        }
    }
}

/// Runs `work` while the runtime's other tasks move to another thread, so that none of them queues behind it.
pub async fn off_runtime<Work: Future>(work: Work) -> Work::Output {
    let mut work = pin!(work);
    poll_fn(move |context| block_in_place(|| work.as_mut().poll(context))).await
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn work_holds_a_turn_only_while_it_runs() {
        let turns = Turns(Semaphore::new(1));
        let (send, received) = oneshot::channel();
        let waiting = turns.run(async { (received.await.unwrap(), turns.0.available_permits()) });
        let sending = async {
            tokio::task::yield_now().await;
            send.send(turns.0.available_permits()).unwrap();
        };

        let ((free_while_waiting, free_while_running), ()) = tokio::join!(waiting, sending);

        assert_eq!((free_while_waiting, free_while_running), (1, 0));
    }
}
