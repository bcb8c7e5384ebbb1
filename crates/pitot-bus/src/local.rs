//! The bus within one process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use futures::{Stream, StreamExt};
use pitot_model::Name;
use pitot_model::scheduling::Assignment;
use tokio::sync::{Mutex as AsyncMutex, broadcast, mpsc, oneshot};

use crate::{
    ANSWER_TIMEOUT, Answerer, CommandAnswer, CommandFailure, Error, Findings, ForScheduler, Inquiry, NOTICES_BUFFERED,
    Notice, Notices, Request, Submission, TimedCommand,
};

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
}

/// A request that its sender can take back for as long as nobody has received it.
type Withdrawable<T> = Mutex<Option<T>>;

fn take<T>(request: &Withdrawable<T>) -> Option<T> {
    request.lock().unwrap_or_else(PoisonError::into_inner).take()
}

fn request<Body, Answer: Send + 'static>(body: Body) -> (Request<Body, Answer>, oneshot::Receiver<Answer>) {
    let (sender, receiver) = oneshot::channel();
    let answer = Answerer(Box::new(move |answer: Answer| _ = sender.send(answer)));
    (Request { body, answer }, receiver)
}

impl<T: Send + 'static> Channel<T> {
    /// Sends `message`, and waits for its answer. Returns `None` if it was dropped unanswered.
    async fn ask<Answer>(&self, message: T, answer: oneshot::Receiver<Answer>) -> Option<Answer> {
        self.sender.send(message).await.ok()?;
        answer.await.ok()
    }
}

#[derive(Default)]
pub struct Local {
    scheduler: Channel<Weak<Withdrawable<ForScheduler>>>,
    triggerer: Channel<Request<Inquiry, Findings>>,
    queues: Mutex<HashMap<Name, Channel<Assignment>>>,
    /// The notices that this process sends, without those that came over a bridge. Only a bridge needs them apart.
    own_notices: OnceLock<broadcast::Sender<Notice>>,
}

impl Local {
    pub fn notify(&self, notice: &Notice) {
        if let Some(own_notices) = self.own_notices.get() {
            _ = own_notices.send(notice.clone());
        }
    }

    pub fn own_notices(&self) -> Notices {
        Notices(self.own_notices.get_or_init(|| broadcast::Sender::new(NOTICES_BUFFERED)).subscribe())
    }

    pub async fn submit(&self, submissions: Vec<Submission>) {
        loop {
            let (request, answer) = request(submissions.clone());
            let message = Arc::new(Mutex::new(Some(ForScheduler::Submissions(request))));
            if self.scheduler.ask(Arc::downgrade(&message), answer).await.is_some() {
                return;
            }
        }
    }

    pub async fn command(&self, command: Box<TimedCommand>) -> CommandAnswer {
        let (request, answer) = request(command);
        let message = Arc::new(Mutex::new(Some(ForScheduler::Command(request))));
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, self.scheduler.ask(Arc::downgrade(&message), answer)).await;
        answer.ok().flatten().unwrap_or_else(|| match take(&message) {
            Some(_withdrawn) => Err(CommandFailure::no_scheduler()),
            None => Err(CommandFailure::no_answer()),
        })
    }

    pub async fn for_scheduler(&self) -> impl Stream<Item = ForScheduler> + use<> {
        let messages = self.scheduler.read().await;
        messages.filter_map(|message| std::future::ready(message.upgrade().as_deref().and_then(take)))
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
        let (request, answer) = request(inquiry);
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, self.triggerer.ask(request, answer)).await;
        answer.ok().flatten().ok_or(Error::Unanswered("triggerer"))
    }

    pub async fn inquiries(&self) -> impl Stream<Item = Request<Inquiry, Findings>> + use<> {
        self.triggerer.read().await
    }
}
