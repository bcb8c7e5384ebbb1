//! Lets a command that has read only some Python files read more, once a task names a DAG that it does not know.

use pitot_model::DagId;
use tokio::sync::{mpsc, oneshot};

/// A task is about to use a DAG. The task waits until this is dropped.
pub struct DagRequest {
    /// The DAG that must be in force by then, if any file defines it.
    pub dag: DagId,
    _waiter: oneshot::Sender<()>,
}

/// The way to ask for a DAG whose file may not have been read. By default every file is read, and nobody is asked.
#[derive(Clone, Default)]
pub struct UnreadFiles(Option<mpsc::Sender<DagRequest>>);

impl UnreadFiles {
    /// Returns a handle whose requests come out of the receiver.
    pub fn channel() -> (Self, mpsc::Receiver<DagRequest>) {
        let (sender, receiver) = mpsc::channel(1);
        (Self(Some(sender)), receiver)
    }

    /// Returns once the DAG is in force, or is known to be in no file.
    pub async fn find(&self, dag: &str) {
        let Some(requests) = &self.0 else { return };
        let (waiter, answered) = oneshot::channel();
        _ = requests.send(DagRequest { dag: dag.into(), _waiter: waiter }).await;
        _ = answered.await;
    }
}
