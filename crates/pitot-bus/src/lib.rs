//! Messages between the roles, in process or over NATS JetStream. The store is the record and the bus is transport:
//! whatever the bus may lose is sent again, or read again from the store. This crate knows nothing of the store, and
//! makes no scheduling decision.

#![warn(missing_docs)]

mod bridge;
mod local;
mod messages;
pub mod nats;
mod outage;
mod outbox;

use std::sync::Arc;
use std::time::Duration;

pub use bridge::Forwarding;
use futures::StreamExt;
use futures::stream::BoxStream;
pub use messages::*;
pub use outage::Outage;
pub use outbox::Outbox;
use pitot_model::cluster::MemberId;
use pitot_model::record::Author;
use pitot_model::scheduling::{Assignment, Command, Terms};
pub use pitot_model::scheduling::{CommandAnswer, CommandFailure, CommandReply, Submission, TimedCommand};
use pitot_model::time;
use tokio::sync::broadcast;

/// How long a request waits for its answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// The end of its sender's wait that is left for a command's commit and answer.
const TIME_TO_COMMIT: Duration = Duration::from_secs(5);
/// A listener that falls this many notices behind gets [`Notice::Resync`] instead.
const NOTICES_BUFFERED: usize = 4096;

/// Why a message could not be delivered, or got no answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The named role, such as `scheduler`, did not answer in time.
    #[error("no {0} is answering")]
    Unanswered(&'static str),
    /// The broker could not be reached or refused something. The text says what to do, where that is known.
    #[error("{0}")]
    Nats(String),
    /// A command got no answer. The failure says whether it may have been carried out.
    #[error(transparent)]
    Command(#[from] CommandFailure),
    /// A command does not fit in one NATS message.
    #[error("the command is larger than the max_payload of NATS allows")]
    TooLarge,
}

impl Error {
    /// Returns whether sending the same message again is of no use.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::TooLarge)
    }
}

/// A message whose sender waits for an answer. Dropping it tells the sender nothing.
pub struct Request<Body, Answer> {
    /// What the sender asks.
    pub body: Body,
    /// Carries the answer back to the sender.
    pub answer: Answerer<Answer>,
}

/// Sends the one answer to a [`Request`].
pub struct Answerer<Answer>(Box<dyn FnOnce(Answer) + Send + Sync>);

impl<Answer> Answerer<Answer> {
    /// Sends the answer without waiting. It is lost if the sender has stopped waiting.
    pub fn send(self, answer: Answer) {
        self.0(answer);
    }
}

/// What the leading scheduler takes from the bus. It answers only after its commit.
pub enum ForScheduler {
    /// Reports from the other roles. Their sender repeats them until it gets the answer.
    Submissions(Request<Vec<Submission>, ()>),
    /// A command, which is sent only once.
    Command(Request<Box<TimedCommand>, CommandAnswer>),
}

/// A process's handle on the bus. Clones share one transport.
#[derive(Clone)]
pub struct Bus {
    transport: Transport,
    notices: broadcast::Sender<Notice>,
}

#[derive(Clone)]
enum Transport {
    Local(Arc<local::Local>),
    Nats(Arc<nats::Nats>),
}

impl Bus {
    /// Makes a bus for roles that all run in this process, without a broker.
    pub fn local() -> Self {
        Self { transport: Transport::Local(Arc::default()), notices: broadcast::Sender::new(NOTICES_BUFFERED) }
    }

    /// Connects, and makes or updates the streams. Fails if the broker's prefix is another installation's.
    pub async fn connect(broker: &nats::Broker, claimant: nats::Claimant) -> Result<Self, Error> {
        let notices = broadcast::Sender::new(NOTICES_BUFFERED);
        let nats = nats::Nats::connect(broker, claimant, notices.clone()).await?;
        Ok(Self { transport: Transport::Nats(nats), notices })
    }

    /// Returns the NATS connection, for the subjects that users publish and subscribe to. A local bus has none.
    pub fn nats(&self) -> Option<&Arc<nats::Nats>> {
        match &self.transport {
            Transport::Local(_) => None,
            Transport::Nats(nats) => Some(nats),
        }
    }

    /// Returns why this process cannot hear the others, if it cannot.
    pub fn trouble(&self) -> Option<&'static str> {
        self.nats().and_then(|nats| nats.trouble())
    }

    /// Sends submissions to the scheduler, again and again, until it has committed them.
    pub async fn submit(&self, submissions: Vec<Submission>) {
        match &self.transport {
            Transport::Local(local) => local.submit(submissions).await,
            Transport::Nats(nats) => nats.submit(submissions).await,
        }
    }

    /// Sends a command once, and waits for the reply. After any error but [`CommandFailure::OutcomeUnknown`], the
    /// command has not been carried out and never will be.
    pub async fn command(&self, command: Command, author: Author) -> Result<CommandReply, Error> {
        self.command_on(Terms::default(), command, author).await
    }

    /// Does what [`Self::command`] does, for a command that is to be carried out only on `terms`.
    pub async fn command_on(&self, terms: Terms, command: Command, author: Author) -> Result<CommandReply, Error> {
        let only_reads = command.only_reads();
        let expires_at = time::later(time::now(), ANSWER_TIMEOUT - TIME_TO_COMMIT);
        let command = Box::new(TimedCommand { command, author, terms, expires_at });
        let answer = match &self.transport {
            Transport::Local(local) => local.command(command).await,
            Transport::Nats(nats) => nats.command(command).await?,
        };
        answer.map_err(|failure| if only_reads { Error::Unanswered("scheduler") } else { failure.into() })
    }

    /// Returns the submissions and commands for the scheduler. Only the leading scheduler may hold this stream.
    pub async fn for_scheduler(&self) -> BoxStream<'static, ForScheduler> {
        match &self.transport {
            Transport::Local(local) => local.for_scheduler().await.boxed(),
            Transport::Nats(nats) => nats.for_scheduler().await,
        }
    }

    /// Queues an assignment for a worker, without waiting. The scheduler sends it again if nobody starts it.
    pub fn assign(&self, assignment: Assignment) {
        match &self.transport {
            Transport::Local(local) => local.assign(assignment),
            Transport::Nats(nats) => nats.assign(&assignment),
        }
    }

    /// Returns the assignments of `queue`. Each is taken from the broker only when the stream is polled for it.
    pub fn assignments(&self, queue: &str) -> BoxStream<'static, Assignment> {
        match &self.transport {
            Transport::Local(local) => local.assignments(queue).boxed(),
            Transport::Nats(nats) => nats.assignments(queue),
        }
    }

    /// Sends a notice to every listener in every process, without waiting.
    pub fn notify(&self, notice: Notice) {
        match &self.transport {
            Transport::Local(local) => local.notify(&notice),
            Transport::Nats(nats) => nats.notify(&notice),
        }
        _ = self.notices.send(notice);
    }

    /// Starts listening for notices. Those sent before this call are not delivered.
    pub fn notices(&self) -> Notices {
        Notices(self.notices.subscribe())
    }

    /// Asks the triggerer `member_id` a question, and waits a limited time for its answer.
    pub async fn inquire(&self, member_id: MemberId, inquiry: &Inquiry) -> Result<Findings, Error> {
        match &self.transport {
            Transport::Local(local) => local.inquire(inquiry.clone()).await,
            Transport::Nats(nats) => nats.inquire(member_id, inquiry).await,
        }
    }

    /// Returns the questions that [`Self::inquire`] puts to the triggerer `member_id`.
    pub async fn inquiries(&self, member_id: MemberId) -> BoxStream<'static, Request<Inquiry, Findings>> {
        match &self.transport {
            Transport::Local(local) => local.inquiries().await.boxed(),
            Transport::Nats(nats) => nats.inquiries(member_id).await,
        }
    }
}

/// Notices in the order of their sending. A listener that may have missed one gets [`Notice::Resync`].
pub struct Notices(broadcast::Receiver<Notice>);

impl Notices {
    /// Waits for the next notice. It is safe to cancel.
    pub async fn next(&mut self) -> Notice {
        match self.0.recv().await {
            Ok(notice) => notice,
            Err(broadcast::error::RecvError::Lagged(_)) => Notice::Resync,
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }

    /// Waits for a notice that `wanted` accepts, or for [`Notice::Resync`]. It is safe to cancel.
    pub async fn until(&mut self, wanted: impl Fn(&Notice) -> bool) {
        loop {
            let notice = self.next().await;
            if notice == Notice::Resync || wanted(&notice) {
                return;
            }
        }
    }

    /// Takes all notices that have arrived, and returns whether [`Self::until`] would have returned for one of them.
    pub fn arrived(&mut self, wanted: impl Fn(&Notice) -> bool) -> bool {
        let mut found = false;
        loop {
            match self.0.try_recv() {
                Ok(notice) => found |= notice == Notice::Resync || wanted(&notice),
                Err(broadcast::error::TryRecvError::Lagged(_)) => found = true,
                Err(_) => return found,
            }
        }
    }

    /// Discards the notices that have arrived, for a listener that is about to read the store anyway.
    pub fn skip_arrived(&mut self) {
        self.0 = self.0.resubscribe();
    }
}
