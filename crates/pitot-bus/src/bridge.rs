//! Joins the local buses of two processes over a socket, in lines of JSON.
//!
//! After a restart in place, the old process still runs tasks while the new one has the scheduler and the triggerer.
//! The old end reads its bus in their stead, and the new end repeats each request on its own bus. Notices go both ways.
//! Assignments do not cross, since the old process takes no more.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::local::Local;
use crate::{
    Bus, CommandAnswer, Findings, ForScheduler, Inquiry, Notice, Notices, Submission, TimedCommand, Transport,
};

/// The requests that are passed on and not yet answered. Further ones wait on the old process's bus.
const MAX_UNANSWERED: usize = 256;

/// One line. The old process sends a [`Question`] as its body, and the new one an [`Answer`] under the same number.
#[derive(Serialize, Deserialize)]
enum Message<Body> {
    Notice(Notice),
    Numbered(u64, Body),
}

#[derive(Serialize, Deserialize)]
enum Question {
    Submissions(Vec<Submission>),
    Command(Box<TimedCommand>),
    Inquiry(Box<Inquiry>),
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Committed,
    Command(Box<CommandAnswer>),
    Findings(Box<Findings>),
    NoTriggerer,
}

/// Hands an answer to the one who asked.
type Delivery = Box<dyn FnOnce(Answer) + Send>;

/// Keeps a bus's requests going over a bridge. Once it is dropped, only the answers that are owed still come back.
pub struct Forwarding {
    _stop_on_drop: oneshot::Sender<()>,
}

impl Bus {
    /// Sends this process's submissions, commands and inquiries to the process that calls [`Self::serve_bridge`] on the
    /// socket's other end. This process must run no scheduler or triggerer meanwhile. On NATS it does nothing.
    pub fn forward_over(&self, socket: UnixStream) -> Forwarding {
        let (_stop_on_drop, stopped) = oneshot::channel();
        if let Transport::Local(local) = &self.transport {
            tokio::spawn(forward(self.clone(), local.clone(), local.own_notices(), socket, stopped));
        }
        Forwarding { _stop_on_drop }
    }

    /// Serves the process that calls [`Self::forward_over`] on the socket's other end, until it closes the socket.
    pub fn serve_bridge(&self, socket: UnixStream) {
        if let Transport::Local(local) = &self.transport {
            tokio::spawn(serve(self.clone(), local.clone(), self.notices(), socket));
        }
    }
}

async fn forward(
    bus: Bus,
    local: Arc<Local>,
    mut own_notices: Notices,
    socket: UnixStream,
    mut stopped: oneshot::Receiver<()>,
) {
    let (reader, writer) = socket.into_split();
    let mut lines = BufReader::new(reader).lines();
    // Lines are written by a task of their own, so that answers are read while the other end is slow to read.
    let (outgoing, queued) = mpsc::channel(MAX_UNANSWERED);
    tokio::spawn(write_all_queued(writer, queued));
    // Either process may have missed the other's notices while there was no bridge.
    _ = bus.notices.send(Notice::Resync);
    for notice in [Notice::EventsStored, Notice::SecretsChanged, Notice::TokenRevoked] {
        _ = outgoing.send(Message::Notice(notice)).await;
    }
    let mut questions = questions_on(local);
    let mut unanswered = HashMap::<u64, Delivery>::new();
    let mut is_stopped = false;
    for number in 0..u64::MAX {
        let has_room = outgoing.capacity() > 0;
        tokio::select! {
            _ = &mut stopped, if !is_stopped => {
                is_stopped = true;
                // The bus's next reader can begin once this one has let go.
                questions = futures::stream::pending().boxed();
            }
            _ = outgoing.reserve(), if !has_room && !outgoing.is_closed() => {}
            notice = own_notices.next(), if has_room && !is_stopped => {
                _ = outgoing.try_send(Message::Notice(notice));
            }
            Some((question, delivery)) = questions.next(), if has_room && unanswered.len() < MAX_UNANSWERED => {
                unanswered.insert(number, delivery);
                _ = outgoing.try_send(Message::Numbered(number, question));
            }
            message = read_line::<Answer>(&mut lines) => match message {
                Some(Message::Notice(notice)) => _ = bus.notices.send(notice),
                Some(Message::Numbered(answered, answer)) => {
                    if let Some(delivery) = unanswered.remove(&answered) {
                        delivery(answer);
                    }
                }
                // The senders of what is unanswered learn of it, and submissions are then sent again.
                None => return,
            },
        }
        if is_stopped && unanswered.is_empty() {
            return;
        }
    }
}

/// Reads the bus as its scheduler and its triggerer would.
fn questions_on(local: Arc<Local>) -> BoxStream<'static, (Question, Delivery)> {
    let own = local.clone();
    let for_scheduler = futures::stream::once(async move { own.for_scheduler().await.boxed() }).flatten();
    let for_scheduler = for_scheduler.map(|request| -> (Question, Delivery) {
        match request {
            ForScheduler::Submissions(request) => {
                let sender = request.answer;
                (Question::Submissions(request.body), Box::new(move |_| sender.send(())))
            }
            ForScheduler::Command(request) => {
                let sender = request.answer;
                let delivery = move |answer: Answer| {
                    if let Answer::Command(answer) = answer {
                        sender.send(*answer);
                    }
                };
                (Question::Command(request.body), Box::new(delivery))
            }
        }
    });
    let inquiries = futures::stream::once(async move { local.inquiries().await.boxed() }).flatten();
    let inquiries = inquiries.map(|request| -> (Question, Delivery) {
        let sender = request.answer;
        let delivery = move |answer: Answer| {
            if let Answer::Findings(findings) = answer {
                sender.send(*findings);
            }
        };
        (Question::Inquiry(Box::new(request.body)), Box::new(delivery))
    });
    futures::stream::select(for_scheduler, inquiries).boxed()
}

async fn serve(bus: Bus, local: Arc<Local>, mut notices: Notices, socket: UnixStream) {
    let (reader, mut writer) = socket.into_split();
    let mut lines = BufReader::new(reader).lines();
    let mut answers = JoinSet::<Message<Answer>>::new();
    loop {
        let message = tokio::select! {
            notice = notices.next() => match notice {
                // These can be large, and only a triggerer reads them.
                Notice::WaitsBegun(_) | Notice::WaitsEnded(_) | Notice::Landed(_) => continue,
                notice => Message::Notice(notice),
            },
            Some(Ok(answer)) = answers.join_next() => answer,
            message = read_line::<Question>(&mut lines) => {
                match message {
                    Some(Message::Notice(notice)) => bus.notify(notice),
                    Some(Message::Numbered(number, question)) => {
                        let local = local.clone();
                        answers.spawn(async move { Message::Numbered(number, ask(&local, question).await) });
                    }
                    None => return,
                }
                continue;
            }
        };
        if write_line(&mut writer, message).await.is_err() {
            return;
        }
    }
}

async fn ask(local: &Local, question: Question) -> Answer {
    match question {
        Question::Submissions(submissions) => {
            local.submit(submissions).await;
            Answer::Committed
        }
        Question::Command(command) => Answer::Command(Box::new(local.command(command).await)),
        Question::Inquiry(inquiry) => {
            local.inquire(*inquiry).await.map_or(Answer::NoTriggerer, |findings| Answer::Findings(Box::new(findings)))
        }
    }
}

/// Returns `None` once the other process has gone. It is safe to cancel.
async fn read_line<Body: DeserializeOwned>(lines: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<Message<Body>> {
    let line = lines.next_line().await.ok()??;
    serde_json::from_str(&line).inspect_err(|error| tracing::error!("cannot read a bridged message: {error}")).ok()
}

async fn write_line(writer: &mut OwnedWriteHalf, message: impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(&message)?;
    line.push(b'\n');
    writer.write_all(&line).await
}

async fn write_all_queued(mut writer: OwnedWriteHalf, mut queued: mpsc::Receiver<Message<Question>>) {
    while let Some(message) = queued.recv().await {
        if write_line(&mut writer, message).await.is_err() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use pitot_model::record::DeadLetter;

    use super::*;

    fn bridge(old: &Bus, new: &Bus) -> Forwarding {
        let (old_end, new_end) = UnixStream::pair().unwrap();
        new.serve_bridge(new_end);
        old.forward_over(old_end)
    }

    #[tokio::test]
    async fn a_submission_that_a_bridge_left_unanswered_goes_over_the_next_one() {
        let old = Bus::local();
        let letter = DeadLetter::new(pitot_model::time::now(), "subject", "reason", b"input");
        let submissions = vec![Submission::DeadLetter(letter)];
        let (old_end, dying_end) = UnixStream::pair().unwrap();
        let first = old.forward_over(old_end);
        let new = Bus::local();
        let scheduling = async {
            let mut lines = BufReader::new(dying_end).lines();
            while !lines.next_line().await.unwrap().unwrap().contains("Submissions") {}
            drop(first);
            drop(lines);
            let second = bridge(&old, &new);
            let Some(ForScheduler::Submissions(request)) = new.for_scheduler().await.next().await else { panic!() };
            assert_eq!(request.body.len(), 1);
            request.answer.send(());
            second
        };
        tokio::join!(old.submit(submissions), scheduling);
    }

    #[tokio::test]
    async fn notices_cross_both_ways_and_do_not_circle() {
        let old = Bus::local();
        let new = Bus::local();
        let mut heard_by_old = old.notices();
        let mut heard_by_new = new.notices();
        let _forwarding = bridge(&old, &new);

        new.notify(Notice::FeedGrew);
        while heard_by_old.next().await != Notice::FeedGrew {}
        old.notify(Notice::AlertsRaised);

        let mut heard = Vec::new();
        while heard.last() != Some(&Notice::AlertsRaised) {
            heard.push(heard_by_new.next().await);
        }
        assert_eq!(heard.iter().filter(|notice| **notice == Notice::FeedGrew).count(), 1);
    }
}
