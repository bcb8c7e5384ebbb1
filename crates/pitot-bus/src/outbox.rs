//! Sends a role's submissions in order and in batches, without making each sender wait for the commit.

use tokio::sync::{mpsc, oneshot};

use crate::{Bus, Submission};

const BATCH: usize = 2_048;

enum Item {
    Submission(Submission),
    Flush(oneshot::Sender<()>),
}

/// A queue of submissions for the scheduler, which a background task sends. Clones share the queue.
#[derive(Clone)]
pub struct Outbox(mpsc::Sender<Item>);

impl Outbox {
    /// Starts the background task, which stops once every clone is dropped and all is committed. Senders wait while
    /// `capacity` submissions are unsent.
    pub fn new(bus: Bus, capacity: usize) -> Self {
        let (sender, mut receiver) = mpsc::channel(capacity);
        tokio::spawn(async move {
            let mut items = Vec::new();
            while receiver.recv_many(&mut items, BATCH).await > 0 {
                let mut submissions = Vec::new();
                let mut flushes = Vec::new();
                for item in items.drain(..) {
                    match item {
                        Item::Submission(submission) => submissions.push(submission),
                        Item::Flush(done) => flushes.push(done),
                    }
                }
                if !submissions.is_empty() {
                    bus.submit(submissions).await;
                }
                for done in flushes {
                    _ = done.send(());
                }
            }
        });
        Self(sender)
    }

    /// Queues a submission. This waits only for room in the queue, not for the commit.
    pub async fn send(&self, submission: Submission) {
        _ = self.0.send(Item::Submission(submission)).await;
    }

    /// Waits until all that was sent before has been committed.
    pub async fn flush(&self) {
        let (done, committed) = oneshot::channel();
        _ = self.0.send(Item::Flush(done)).await;
        _ = committed.await;
    }
}
