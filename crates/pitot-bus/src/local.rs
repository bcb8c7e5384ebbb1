//! The bus within one process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use futures::Stream;
use pitot_core::Name;
use pitot_core::engine::{Assignment, Command};
use tokio::sync::{Mutex as AsyncMutex, mpsc, oneshot};

use crate::{ANSWER_TIMEOUT, Answerer, CommandReply, Error, Findings, ForScheduler, Inquiry, Request, Submission};

const CAPACITY: usize = 16_384;

/// A queue that outlives its readers, of whom there is one at a time.
struct Channel<T> {
    sender: mpsc::Sender<T>,
    receiver: Arc<AsyncMutex<mpsc::Receiver<T>>>,
}

impl<T> Default for Channel<T> {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        Self { sender, receiver: Arc::new(AsyncMutex::new(receiver)) }
    }
}

impl<T: Send + 'static> Channel<T> {
    fn read(&self) -> impl Future<Output = impl Stream<Item = T> + use<T>> + use<T> {
        let receiver = self.receiver.clone();
        async move {
            let mut receiver = receiver.lock_owned().await;
            futures::stream::poll_fn(move |context| receiver.poll_recv(context))
        }
    }

    /// `None` if the request was dropped unanswered.
    async fn ask<Body, Answer: Send + 'static>(
        &self,
        body: Body,
        wrap: fn(Request<Body, Answer>) -> T,
    ) -> Option<Answer> {
        let (sender, receiver) = oneshot::channel();
        let answer = Answerer(Box::new(move |answer| _ = sender.send(answer)));
        self.sender.send(wrap(Request { body, answer })).await.ok()?;
        receiver.await.ok()
    }
}

#[derive(Default)]
pub struct Local {
    scheduler: Channel<ForScheduler>,
    triggerer: Channel<Request<Inquiry, Findings>>,
    queues: Mutex<HashMap<Name, Channel<Assignment>>>,
}

impl Local {
    pub async fn submit(&self, submissions: Vec<Submission>) {
        while self.scheduler.ask(submissions.clone(), ForScheduler::Submissions).await.is_none() {}
    }

    pub async fn command(&self, command: Command) -> Result<CommandReply, Error> {
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, self.scheduler.ask(command, ForScheduler::Command)).await;
        answer.ok().flatten().ok_or(Error::Unanswered("scheduler"))
    }

    pub async fn for_scheduler(&self) -> impl Stream<Item = ForScheduler> + use<> {
        self.scheduler.read().await
    }

    fn with_queue<T>(&self, name: &str, act: impl FnOnce(&Channel<Assignment>) -> T) -> T {
        act(self.queues.lock().unwrap_or_else(PoisonError::into_inner).entry(name.into()).or_default())
    }

    pub fn assign(&self, assignment: Assignment) {
        self.with_queue(&assignment.queue.clone(), |queue| _ = queue.sender.try_send(assignment));
    }

    pub fn assignments(&self, queue: &str) -> impl Stream<Item = Assignment> + use<> {
        futures::FutureExt::flatten_stream(self.with_queue(queue, Channel::read))
    }

    pub async fn inquire(&self, inquiry: Inquiry) -> Result<Findings, Error> {
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, self.triggerer.ask(inquiry, std::convert::identity)).await;
        answer.ok().flatten().ok_or(Error::Unanswered("triggerer"))
    }

    pub async fn inquiries(&self) -> impl Stream<Item = Request<Inquiry, Findings>> + use<> {
        self.triggerer.read().await
    }
}
