//! Runs the engine's loop for one term: connects it to the store, the bus and the projects, and sleeps between turns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use pitot_bus::{Answerer, Bus, ForScheduler, Notice, Notices, Request};
use pitot_engine::{Effects, Environment, EventPage, Leader, Message, TermEnd, Writes};
use pitot_model::cluster::Membership;
use pitot_model::definition::{Problem, ProjectFile};
use pitot_model::record::{Event, EventSeq, FeedItem, RunKey};
use pitot_model::scheduling::{
    Answer, CommandAnswer, Definitions, Question, Recall, Resting, StoredRun, TimetableAnswer, TimetableQuestion,
};
use pitot_model::time::{self, Time};
use pitot_store::{Bounded, Commit, Committed, Error, Result, Term, read_bounded};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::projects::{Board, Loaded};
use crate::timetables::Timetables;
use crate::{Scheduler, SchedulerState, decision_log};

/// Leads until `stop` or the first failure. `last_turn` is set after each turn, to show that the loop is not stuck.
pub async fn drive(
    scheduler: &Scheduler,
    term: Term,
    board: &Board,
    from_link: &Bus,
    others_must_resync: bool,
    last_turn: watch::Sender<Instant>,
    stop: &CancellationToken,
) -> Result<()> {
    let mut driver = Driver {
        scheduler,
        term,
        began: Instant::now(),
        notices: scheduler.bus.notices(),
        inbox: futures::stream::select(scheduler.bus.for_scheduler().await, from_link.for_scheduler().await).boxed(),
        board,
        loaded: board.loaded(),
        board_updates: board.updates(),
        timetables: Timetables::new(scheduler.projects.clone(), scheduler.task_api.clone()),
        woken_by: None,
        has_event_notice: false,
        has_new_definitions: true,
    };
    let mut snapshot = scheduler.store.snapshot().await?;
    snapshot.is_linked = scheduler.airflow.is_some();
    board.begin_term(&snapshot.projects);
    let mut leader = Leader::new(snapshot, time::now());
    if others_must_resync {
        scheduler.bus.notify(Notice::Resync);
    }
    let mut end = None;
    while end.is_none() && !stop.is_cancelled() {
        match leader.turn(&mut driver).await {
            Ok(sleep) => {
                last_turn.send_replace(Instant::now());
                scheduler.set_state(SchedulerState::Leading);
                scheduler.metrics.workers.set(leader.worker_count() as i64);
                stop.run_until_cancelled(driver.sleep(sleep)).await;
            }
            Err(error) => end = Some(error),
        }
    }
    leader.resign(&mut driver, end.as_ref());
    match end {
        None => Ok(()),
        Some(TermEnd::Store(error)) => Err(error),
        Some(set_back @ TermEnd::ClockSetBack) => Err(Error::Refused(set_back.to_string())),
    }
}

/// The real world as the engine's loop sees it, for the length of one term.
struct Driver<'a> {
    scheduler: &'a Scheduler,
    term: Term,
    /// When this term began. The engine's loop measures its uptime from this instant.
    began: Instant,
    notices: Notices,
    inbox: BoxStream<'static, ForScheduler>,
    board: &'a Board,
    loaded: watch::Receiver<Arc<Loaded>>,
    board_updates: watch::Receiver<()>,
    timetables: Timetables,
    /// The message that ended the last sleep, until the loop takes it.
    woken_by: Option<ForScheduler>,
    has_event_notice: bool,
    has_new_definitions: bool,
}

impl Driver<'_> {
    /// Sleeps for `longest`, or until something arrives.
    async fn sleep(&mut self, longest: Duration) {
        if longest.is_zero() {
            // The other roles of this process must get to run even while a backlog keeps the loop busy.
            return tokio::task::yield_now().await;
        }
        tokio::select! {
            message = self.inbox.next() => self.woken_by = message,
            () = self.notices.until(|notice| *notice == Notice::EventsStored) => self.has_event_notice = true,
            Ok(()) = self.loaded.changed() => self.has_new_definitions = true,
            Ok(()) = self.board_updates.changed() => {}
            () = self.timetables.until_answered() => {}
            () = tokio::time::sleep(longest) => {}
        }
    }
}

impl Environment for Driver<'_> {
    type Error = Error;
    type Submitter = Answerer<()>;
    type Commander = Answerer<CommandAnswer>;
    type Committed = Committed;

    fn now(&self) -> Time {
        time::now()
    }

    fn uptime(&self) -> Duration {
        self.began.elapsed()
    }

    fn node(&self) -> &str {
        &self.scheduler.node
    }

    fn can_hear_workers(&self) -> bool {
        let bus = &self.scheduler.bus;
        bus.trouble().is_none() && bus.nats().is_none_or(|nats| nats.refusal().is_none())
    }

    fn next_message(&mut self) -> Option<Message<Self>> {
        let message = self.woken_by.take().or_else(|| self.inbox.next().now_or_never().flatten())?;
        Some(match message {
            ForScheduler::Submissions(Request { body, answer }) => Message::Submissions(body, answer),
            ForScheduler::Command(Request { body, answer }) => Message::Command(body, answer),
        })
    }

    fn take_event_notice(&mut self) -> bool {
        let has_arrived = self.notices.arrived(|notice| *notice == Notice::EventsStored);
        std::mem::take(&mut self.has_event_notice) || has_arrived
    }

    fn release(&mut self, effects: Effects, committed: Committed) {
        let bus = &self.scheduler.bus;
        for kill in effects.kills {
            bus.notify(Notice::Kill(kill));
        }
        for assignment in effects.assignments {
            bus.assign(assignment);
        }
        for waits in effects.waits_ended.chunks(Notice::WAITS) {
            bus.notify(Notice::WaitsEnded(waits.into()));
        }
        for waits in effects.waits_begun.chunks(Notice::WAITS) {
            bus.notify(Notice::WaitsBegun(waits.into()));
        }
        let notices = [
            (effects.watches_changed, Notice::WatchesChanged),
            (committed.new_deliveries, Notice::AlertsRaised),
            (committed.new_feed, Notice::FeedGrew),
            (committed.new_catalog && !committed.new_feed, Notice::CatalogChanged),
        ];
        for (applies, notice) in notices {
            if applies {
                bus.notify(notice);
            }
        }
    }

    fn confirm(&mut self, sender: Answerer<()>) {
        sender.send(());
    }

    fn answer_command(&mut self, sender: Answerer<CommandAnswer>, answer: CommandAnswer) {
        sender.send(answer);
    }

    fn take_definitions(&mut self) -> Option<(Definitions, Vec<Problem>)> {
        let loaded = self.loaded.borrow_and_update();
        let is_new = std::mem::take(&mut self.has_new_definitions) || loaded.has_changed();
        is_new.then(|| (loaded.definitions.clone(), loaded.problems.clone()))
    }

    fn request_scan(&mut self, project: &str) {
        self.board.request_scan(project);
    }

    fn has_read_file(&self, file: &ProjectFile, since: Duration) -> bool {
        self.board.has_read(file, self.began + since)
    }

    fn ask_timetable(&mut self, question: TimetableQuestion) {
        self.timetables.ask(question);
    }

    fn next_timetable_answer(&mut self) -> Option<TimetableAnswer> {
        self.timetables.take_answer()
    }

    fn is_store_shared(&self) -> bool {
        self.scheduler.store.is_shared()
    }

    async fn last_event(&mut self) -> Result<EventSeq> {
        self.scheduler.store.last_event().await
    }

    async fn last_event_once_committed(&mut self) -> Result<EventSeq> {
        self.scheduler.store.last_event_once_committed().await
    }

    async fn read_events(&mut self, after: EventSeq, limit: usize) -> Result<EventPage> {
        let store = &self.scheduler.store;
        let read_piece = |last: Option<&Event>, count| store.events_after(last.map_or(after, |last| last.seq), count);
        let Bounded { rows, is_cut } =
            read_bounded(limit, |event: &Event| event.body.extra.bytes(), read_piece).await?;
        Ok(EventPage { events: rows, has_more: is_cut })
    }

    async fn membership(&mut self) -> Result<Membership> {
        self.scheduler.store.membership().await
    }

    async fn recall(&mut self, recall: Recall<'_>) -> Result<Vec<StoredRun>> {
        self.scheduler.store.recall(recall).await
    }

    async fn resting_runs(&mut self, which: Resting<'_>) -> Result<Vec<StoredRun>> {
        self.scheduler.store.resting_runs(which).await
    }

    async fn first_ends_of_rest(&mut self, limit: usize) -> Result<Vec<(Time, RunKey)>> {
        self.scheduler.store.first_ends_of_rest(limit).await
    }

    async fn kept_reply(&mut self, request: &pitot_model::Name) -> Result<Option<pitot_model::scheduling::Reply>> {
        self.scheduler.store.kept_reply(request).await
    }

    async fn answer_question(&mut self, question: Question) -> Result<Answer> {
        self.scheduler.store.answer(question).await
    }

    async fn commit(&mut self, Writes { changes, watch_updates, problems }: Writes, now: Time) -> Result<Committed> {
        let dead_letters = changes.feed.iter().filter(|item| matches!(item, FeedItem::DeadLetter(_))).count();
        self.scheduler.metrics.dead_letters.inc_by(dead_letters as u64);
        decision_log::log(&changes, now);
        self.scheduler.store.commit(self.term, Commit { changes, watch_updates, problems }, now).await
    }

    fn may_have_committed(error: &Error) -> bool {
        matches!(error, Error::Undecided(_))
    }
}
