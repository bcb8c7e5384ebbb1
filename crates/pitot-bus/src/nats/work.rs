//! The messages between Pitot's own roles: submissions, commands, inquiries and assignments.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::Message;
use async_nats::{HeaderMap, RequestErrorKind};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use pitot_model::cluster::MemberId;
use pitot_model::record::DeadLetter;
use pitot_model::scheduling::Assignment;
use pitot_model::time;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::{self, PART, Unfinished};
use super::pulling::Reader;
use super::streams::{SUBMISSIONS, TASKS};
use super::{Nats, encode, failure};
use crate::{
    ANSWER_TIMEOUT, Answerer, CommandAnswer, CommandFailure, Error, Findings, ForScheduler, Inquiry, Outage, Request,
    Submission, TimedCommand,
};

/// The subject on which a submission's sender hears of its commit.
const CONFIRM_TO: &str = "Pitot-Confirm-To";
/// Names the store that a submission is meant for, since the stream may hold some of an earlier one's.
const INSTALLATION: &str = "Pitot-Installation";
const RESEND_AFTER: Duration = Duration::from_secs(5);
/// How long a command waits for a scheduler to listen, which covers a clean hand-over.
const HAND_OVER: Duration = Duration::from_secs(2);
/// A triggerer that is frozen must not hold up a listing for long.
const INQUIRY_TIMEOUT: Duration = Duration::from_secs(3);
/// The size up to which submissions are joined in one message, which is half of a broker's default limit.
const MESSAGE_BYTES: usize = 512 * 1024;

impl Nats {
    pub(crate) async fn submit(&self, submissions: Vec<Submission>) {
        let mut messages: Vec<Vec<u8>> = Vec::new();
        for line in submissions.iter().map(encode) {
            match messages.last_mut() {
                Some(message) if message.len() + line.len() < MESSAGE_BYTES => {
                    message.push(b'\n');
                    message.extend_from_slice(&line);
                }
                _ => messages.push(line),
            }
        }
        for message in messages.into_iter().map(bytes::Bytes::from) {
            while !Outage::retry_forever("reach the scheduler", || self.submit_once(message.clone())).await {}
        }
    }

    /// Sends a message, and returns true once the scheduler confirms it. Returns false if there is reason to send it
    /// again at once.
    async fn submit_once(&self, message: bytes::Bytes) -> Result<bool, Error> {
        let inbox = self.client.new_inbox();
        let resynced = self.resynced.notified();
        let mut confirmations = self.client.subscribe(inbox.clone()).await.map_err(failure)?;
        let confirmed = async {
            for (place, part) in parts::split(&message, self.client.max_payload() / 2) {
                let mut headers = HeaderMap::new();
                headers.insert(CONFIRM_TO, inbox.as_str());
                headers.insert(INSTALLATION, self.claimant.owner.as_str());
                if part.len() < message.len() {
                    headers.insert(PART, place);
                }
                let stored = self.jetstream.publish_with_headers(self.subjects.of("work.submissions"), headers, part);
                stored.await.map_err(failure)?.await.map_err(|error| self.report(error))?;
            }
            let confirmation = tokio::time::timeout(RESEND_AFTER, confirmations.next()).await;
            confirmation.ok().flatten().map(|_| true).ok_or(Error::Unanswered("scheduler"))
        };
        // After a resync, wait a moment more for a confirmation that is on its way.
        let doubted = async {
            resynced.await;
            tokio::time::sleep(RESEND_AFTER / 20).await;
        };
        tokio::select! {
            outcome = confirmed => outcome,
            _ = doubted => Ok(false),
        }
    }

    pub(crate) async fn for_scheduler(self: &Arc<Self>) -> BoxStream<'static, ForScheduler> {
        let nats = self.clone();
        let reader = Reader { stream: SUBMISSIONS, name: "scheduler".to_owned(), filter: String::new(), ahead: 256 };
        let mut unfinished = Unfinished::default();
        let submissions = self
            .pull(reader)
            .filter_map(move |message| std::future::ready(nats.read_submissions(&message, &mut unfinished)));
        futures::stream::select(submissions, self.serve("work.commands").await.map(ForScheduler::Command)).boxed()
    }

    /// Decodes a message of submissions. Returns `None` if it is meant for another store, or is a part other than the
    /// last.
    fn read_submissions(self: &Arc<Self>, message: &Message, unfinished: &mut Unfinished) -> Option<ForScheduler> {
        // The message is acknowledged at once, since its sender repeats it if need be. The broker would repeat it out
        // of order, after later ones.
        if let Some(acknowledge_to) = &message.reply {
            self.post(acknowledge_to.to_string(), Vec::new());
        }
        let header = |name| message.headers.as_ref().and_then(|headers| headers.get(name)).map(ToString::to_string);
        if header(INSTALLATION).is_some_and(|meant_for| meant_for != self.claimant.owner) {
            return None;
        }
        let confirm_to = header(CONFIRM_TO);
        let payload = match header(PART) {
            Some(place) => unfinished.join(confirm_to.as_deref()?, &place, &message.payload)?,
            None => message.payload.clone(),
        };
        let lines = serde_json::Deserializer::from_slice(&payload).into_iter::<Submission>();
        let body = lines.collect::<Result<Vec<_>, _>>().unwrap_or_else(|error| {
            let letter = DeadLetter::new(time::now(), &message.subject, &error.to_string(), &payload);
            vec![Submission::DeadLetter(letter)]
        });
        let nats = self.clone();
        let answer = move |()| {
            if let Some(subject) = confirm_to {
                nats.post(subject, Vec::new());
            }
        };
        Some(ForScheduler::Submissions(Request { body, answer: Answerer(Box::new(answer)) }))
    }

    pub(crate) async fn command(&self, command: Box<TimedCommand>) -> Result<CommandAnswer, Error> {
        let began = Instant::now();
        loop {
            match self.ask("work.commands", &command, ANSWER_TIMEOUT).await? {
                Ok(reply) => return Ok(reply),
                Err(RequestErrorKind::NoResponders) if began.elapsed() < HAND_OVER => {
                    tokio::time::sleep(HAND_OVER / 40).await
                }
                Err(RequestErrorKind::MaxPayloadExceeded) => return Err(Error::TooLarge),
                Err(RequestErrorKind::NoResponders) => return Ok(Err(CommandFailure::no_scheduler())),
                Err(_) => return Ok(Err(CommandFailure::no_answer())),
            }
        }
    }

    pub(crate) async fn inquire(&self, member_id: MemberId, inquiry: &Inquiry) -> Result<Findings, Error> {
        let findings = self.ask(&format!("work.inquiries.{member_id}"), inquiry, INQUIRY_TIMEOUT).await?;
        findings.map_err(|_| Error::Unanswered("triggerer"))
    }

    pub(crate) async fn inquiries(
        self: &Arc<Self>,
        member_id: MemberId,
    ) -> BoxStream<'static, Request<Inquiry, Findings>> {
        self.serve(&format!("work.inquiries.{member_id}")).await.boxed()
    }

    async fn ask<Answer: DeserializeOwned>(
        &self,
        subject: &str,
        body: &impl Serialize,
        timeout: Duration,
    ) -> Result<Result<Answer, RequestErrorKind>, Error> {
        if !self.is_connected() {
            return Err(failure("the connection is down"));
        }
        let request = async_nats::Request::new().payload(encode(body).into()).timeout(Some(timeout));
        match self.client.send_request(self.subjects.of(subject), request).await {
            Ok(answer) => serde_json::from_slice(&answer.payload).map(Ok).map_err(failure),
            Err(error) => Ok(Err(error.kind())),
        }
    }

    pub(super) async fn serve<Body, Answer>(
        self: &Arc<Self>,
        subject: &str,
    ) -> impl Stream<Item = Request<Body, Answer>> + use<Body, Answer>
    where
        Body: DeserializeOwned,
        Answer: Serialize,
    {
        let nats = self.clone();
        let requests =
            Outage::retry_forever("subscribe on NATS", || self.client.subscribe(self.subjects.of(subject))).await;
        self.while_owner(requests).filter_map(move |message| {
            let nats = nats.clone();
            let request =
                serde_json::from_slice(&message.payload).ok().zip(message.reply).map(|(body, reply)| Request {
                    body,
                    answer: Answerer(Box::new(move |answer| nats.post(reply.to_string(), encode(&answer)))),
                });
            std::future::ready(request)
        })
    }

    pub(crate) fn assign(&self, assignment: &Assignment) {
        self.post(self.subjects.tasks(&assignment.queue), encode(assignment));
    }

    pub(crate) fn assignments(self: &Arc<Self>, queue: &str) -> BoxStream<'static, Assignment> {
        let name = format!("queue_{}", pitot_model::digest([queue]));
        let messages = self.pull(Reader { stream: TASKS, name, filter: self.subjects.tasks(queue), ahead: 1 });
        let taken = messages.filter_map(|message| async move {
            _ = message.ack().await;
            serde_json::from_slice(&message.payload).ok()
        });
        taken.boxed()
    }
}
