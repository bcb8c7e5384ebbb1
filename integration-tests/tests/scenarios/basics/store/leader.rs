//! A real engine on top of the store, driven as the scheduler drives it.

use std::sync::Arc;

use pitot_engine::{Effects, Engine, Input};
use pitot_model::definition::{DEFAULT_QUEUE, Dag};
use pitot_model::record::{Attempt, NewEvent, Outcome};
use pitot_model::scheduling::{Command, DefinedDag, Definitions, Heartbeat, Report, Resting};
use pitot_model::time::now;
use pitot_store::Commit;

use super::place::{Place, Writer};

const WORKER: &str = "node/1";

pub struct Leader {
    pub store: Writer,
    engine: Engine,
}

impl Leader {
    pub async fn start(place: &Place, dags: Vec<Dag>) -> Self {
        let mut leader = Self::restore(place.open().await).await;
        leader.define(dags).await;
        leader
    }

    /// Starts an engine from what the store holds, and from nothing else.
    pub async fn restart(self, place: &Place) -> Self {
        Self::restore(place.reopen(self.store).await).await
    }

    async fn restore(store: Writer) -> Self {
        let mut engine = Engine::restore(store.snapshot().await.unwrap(), now());
        let offer = Heartbeat {
            worker: WORKER.into(),
            slots: 64,
            queues: vec![DEFAULT_QUEUE.into()],
            running: Vec::new(),
            lease: super::place::LEASE,
        };
        engine.handle(Input::Report(Report::Heartbeat(offer)), now());
        Self { store, engine }
    }

    pub async fn define(&mut self, dags: Vec<Dag>) {
        let defined = dags.into_iter().map(|dag| DefinedDag {
            file: "main.yaml".into(),
            version: dag.version(),
            dag: Arc::new(dag),
        });
        self.engine
            .handle(Input::Definitions(Definitions { dags: defined.collect(), ..Definitions::default() }), now());
        self.settle().await;
    }

    pub async fn publish(&mut self, events: &[NewEvent]) -> Effects {
        self.store.publish(events).await.unwrap();
        self.settle().await
    }

    pub async fn command(&mut self, command: Command) -> Effects {
        let recalled = self.store.recall(command.recall()).await.unwrap();
        self.engine.command(command, None, recalled, now()).expect("a command that is carried out");
        self.settle().await
    }

    pub async fn finish_task(&mut self, attempt: Attempt, outcome: Outcome) -> Effects {
        self.engine.handle(Input::Report(Report::Started { attempt, worker: WORKER.into() }), now());
        self.engine.handle(Input::Report(Report::Finished { attempt, worker: Some(WORKER.into()), outcome }), now());
        self.settle().await
    }

    pub async fn finish_wait(&mut self, attempt: Attempt, outcome: Outcome) -> Effects {
        self.engine.wake(self.store.resting_runs(Resting::Among(&[attempt.run])).await.unwrap(), now());
        self.engine.handle(Input::Report(Report::Finished { attempt, worker: None, outcome }), now());
        self.settle().await
    }

    /// Folds and commits until nothing is left to decide. Gives the tasks and waits that were handed out meanwhile.
    pub async fn settle(&mut self) -> Effects {
        let mut handed_out = Effects::default();
        loop {
            for event in self.store.events_after(self.engine.cursor().folded, usize::MAX).await.unwrap() {
                self.engine.handle(Input::Event(event), now());
            }
            let batch = self.engine.take_batch(now());
            let commit = Commit { changes: batch.changes, ..Commit::default() };
            let is_settled = commit == Commit::default() && batch.effects.questions.is_empty();
            self.store.commit(commit, now()).await;
            handed_out.assignments.extend(batch.effects.assignments);
            handed_out.waits_begun.extend(batch.effects.waits_begun);
            for question in batch.effects.questions {
                self.engine.handle(Input::Answer(self.store.answer(question).await.unwrap()), now());
            }
            if is_settled {
                return handed_out;
            }
        }
    }
}
