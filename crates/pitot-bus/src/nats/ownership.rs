//! One installation owns a prefix. Two would take each other's events and tasks.
//!
//! Each stream names its owner in a subject that nobody publishes to. NATS 2.9 has no metadata for streams, and their
//! description is the operator's to write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::stream::Info;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::sync::broadcast;

use super::streams::{EVENTS, IN, STREAMS, SUBMISSIONS, TASKS};
use super::{Broker, Nats, encode, failure};
use crate::{Error, Request};

/// How often a running process makes sure that the prefix is still its installation's.
pub(super) const OWNER_CHECK: Duration = Duration::from_secs(1);
const OWNER_SUBJECTS: &str = "work.owner";
/// Every running process answers on this subject with its owner's id, which reveals the owner even when the broker has
/// lost the streams.
const OWNER_QUERY: &str = "work.roll_call";
const ANSWER_WAIT: Duration = Duration::from_secs(1);
/// How long a take-over waits for the former owner's processes to notice.
const FORMER_OWNER_WAIT: Duration = Duration::from_secs(10);

/// The installation on whose behalf a process uses a prefix.
pub struct Claimant {
    /// The `source` of its events. Copies of a store share it.
    pub installation: String,
    /// The id that the streams record as their owner. No two copies of a store share it.
    pub owner: String,
    /// Whether the store dates from before streams recorded their owner, and so may claim used ones that record none.
    pub may_adopt: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    /// The claim of a normal start, which is refused if the streams are another installation's.
    Ordinary,
    TakeOver,
}

fn recorded_owner(stream: &Info) -> Option<&str> {
    // Prefixes such as `a.b` and `a_b` share their streams, so the subject may start with another prefix.
    let infix = format!(".{OWNER_SUBJECTS}.");
    stream.config.subjects.iter().find(|subject| subject.contains(&infix))?.rsplit('.').next()
}

impl Nats {
    pub(super) fn owner_subject(&self, stream: &str) -> String {
        self.subjects.of(&format!("{OWNER_SUBJECTS}.{stream}.{}", self.claimant.owner))
    }

    /// Sets up the streams, unless the prefix is another installation's.
    pub(super) async fn claim_prefix(self: &Arc<Self>) -> Result<(), Error> {
        if self.another_owner_answers().await {
            return Err(self.prefix_is_taken());
        }
        self.set_up_streams(Claim::Ordinary).await?;
        let calls = self.serve::<(), String>(OWNER_QUERY).await;
        let owner = self.claimant.owner.clone();
        tokio::spawn(calls.map(move |call| call.answer.send(owner.clone())).count());
        tokio::spawn(self.clone().watch_owner());
        Ok(())
    }

    async fn another_owner_answers(&self) -> bool {
        self.ask_anyone(OWNER_QUERY).await.is_some_and(|owner| owner != self.claimant.owner)
    }

    async fn ask_anyone(&self, subject: &str) -> Option<String> {
        let request = async_nats::Request::new().payload(encode(&()).into()).timeout(Some(ANSWER_WAIT));
        let answer = self.client.send_request(self.subjects.of(subject), request).await.ok()?;
        serde_json::from_slice(&answer.payload).ok()
    }

    /// Checks that no stream is another installation's. It looks at all of them first, so that a process without the
    /// right changes none.
    pub(super) async fn check_right_to_streams(&self) -> Result<(), Error> {
        let mut was_used = false;
        let mut last_event = 0;
        let mut has_owner = false;
        for stream in STREAMS {
            let found = self.find_stream(stream).await.map_err(|error| self.cannot_set_up(stream, error))?;
            let Some(found) = found else { continue };
            self.check_owner_of(&found)?;
            has_owner |= recorded_owner(&found).is_some();
            match stream {
                EVENTS => last_event = found.state.last_sequence,
                _ => was_used |= found.state.consumer_count > 0,
            }
        }
        // An operator may have made the streams ahead of their first use.
        if has_owner || !was_used {
            return Ok(());
        }
        // The streams were used before owners were recorded. The last feed entry that was relayed to `EVENTS` may
        // say by which installation.
        let sender = self.relayed_at(last_event).await?.and_then(|relayed| relayed.installation);
        if self.claimant.may_adopt && sender.is_none_or(|sender| sender == self.claimant.installation) {
            return Ok(());
        }
        Err(self.give_up_prefix())
    }

    pub(super) async fn check_owner(&self, stream: &str) -> Result<(), Error> {
        let found = self.find_stream(stream).await.map_err(failure)?;
        found.map_or(Ok(()), |found| self.check_owner_of(&found))
    }

    pub(super) fn check_owner_of(&self, stream: &Info) -> Result<(), Error> {
        match recorded_owner(stream) {
            Some(owner) if owner != self.claimant.owner => Err(self.give_up_prefix()),
            _ => Ok(()),
        }
    }

    async fn watch_owner(self: Arc<Self>) {
        while !self.has_lost_prefix() {
            tokio::time::sleep(OWNER_CHECK).await;
            if self.is_connected() {
                // One stream is enough, since a take-over rewrites `IN` first. Another owner marks the prefix as lost.
                _ = self.check_owner(IN).await;
            }
        }
    }

    /// Marks the prefix as lost. From here on this process takes nothing from the broker, and posts nothing.
    fn give_up_prefix(&self) -> Error {
        self.prefix_is_lost.send_replace(true);
        self.prefix_is_taken()
    }

    pub(super) fn has_lost_prefix(&self) -> bool {
        *self.prefix_is_lost.borrow()
    }

    /// Resolves once another installation has taken the prefix over.
    pub fn prefix_lost(&self) -> impl Future<Output = Error> + use<> {
        let mut prefix_is_lost = self.prefix_is_lost.subscribe();
        let error = self.prefix_is_taken();
        async move {
            _ = prefix_is_lost.wait_for(|is_lost| *is_lost).await;
            error
        }
    }

    /// Drops `source` once the prefix is lost, and then yields nothing more, without ending.
    pub(super) fn while_owner<S: Stream>(&self, source: S) -> impl Stream<Item = S::Item> + use<S> {
        source.take_until(self.prefix_lost()).chain(futures::stream::pending())
    }

    /// Returns the error that says another installation uses the prefix, and what to do about it.
    pub fn prefix_is_taken(&self) -> Error {
        Error::Nats(format!(
            "a Pitot with another store is using the NATS prefix {}, whether or not it is running. Check --db, or give \
             this one its own --nats-prefix. If this store replaces that one, as a restored copy does after a loss, \
             run `pitot take-over` once, with the same settings",
            self.subjects.prefix()
        ))
    }

    /// Returns which database server the running processes of `owner` are using, if any is running. A copy of a
    /// whole disk has the id of its original, and only this tells the two apart.
    pub async fn database_server_of(&self, owner: &str) -> Option<String> {
        self.ask_anyone(&database_server_subject(owner)).await
    }

    /// Returns the questions that other processes put with [`Self::database_server_of`].
    pub async fn database_server_questions(self: &Arc<Self>) -> BoxStream<'static, Request<(), String>> {
        self.serve(&database_server_subject(&self.claimant.owner)).await.boxed()
    }

    /// Connects without a claim to the prefix, in order to [take it over](Self::take_over).
    pub async fn visit(broker: &Broker, claimant: Claimant) -> Result<Arc<Self>, Error> {
        Self::open(broker, claimant, broadcast::Sender::new(1)).await
    }

    /// Records the claimant as the owner. Users' events and subscribers' consumers stay; the former owner's work goes.
    pub async fn take_over(&self) -> Result<(), Error> {
        self.set_up_streams(Claim::TakeOver).await?;
        for stream in [SUBMISSIONS, TASKS] {
            self.purge_stream(stream).await.map_err(|error| self.cannot_set_up(stream, error))?;
        }
        Ok(())
    }

    /// Returns once no process of another installation answers under the prefix.
    pub async fn wait_for_former_owner(&self) -> Result<(), Error> {
        let began = Instant::now();
        while self.another_owner_answers().await {
            if began.elapsed() > FORMER_OWNER_WAIT {
                return Err(failure("the prefix is taken over, but its former owner is still running; stop it"));
            }
            tokio::time::sleep(OWNER_CHECK / 10).await;
        }
        Ok(())
    }
}

fn database_server_subject(owner: &str) -> String {
    format!("work.database_server.{owner}")
}
