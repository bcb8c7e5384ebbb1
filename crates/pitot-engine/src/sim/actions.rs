//! What a test does to the world. Runs are named by their keys, which count from 1 in order of creation.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::World;
use super::build::{folder, names};
use super::runners::Worker;
use pitot_model::definition::Dag;
use pitot_model::record::*;
use pitot_model::scheduling::*;

impl World {
    pub fn define(&mut self, dags: impl IntoIterator<Item = Dag>) {
        self.load(folder(dags));
    }

    pub fn load(&mut self, folder: Definitions) {
        self.save_folder(folder);
        self.settle();
    }

    pub fn add_worker(&mut self, node: &str, slots: u32, queues: &[&str]) {
        self.runners.workers.push(Worker::boot(node, slots, queues, self.now));
        self.runners.beat();
        self.settle();
    }

    /// Stores an event for each word, which is `dataset` or `dataset@partition`. The scheduler has not read them yet.
    pub fn store_events(&mut self, words: &str) {
        for word in words.split_whitespace() {
            self.begin_publishing(word);
        }
        self.store.finish_publishing();
        self.has_event_notice = true;
    }

    /// Begins to store the event for one word. The scheduler will get no notice of it.
    pub fn begin_publishing(&mut self, word: &str) {
        let (dataset, partition) = match word.split_once('@') {
            Some((dataset, partition)) => (dataset, Some(partition.into())),
            None => (word, None),
        };
        self.store.finish_publishing();
        let id = self.store.events.len().to_string();
        let event = NewEvent { dataset: dataset.into(), id, partition, ..NewEvent::default() };
        self.store.begin_publishing(event, self.now);
    }

    pub fn publish(&mut self, words: &str) {
        self.store_events(words);
        self.settle();
    }

    #[track_caller]
    pub fn end(&mut self, run: RunKey, label: &str, outcome: Outcome) {
        self.runners.end(self.attempt(run, label), outcome);
        self.settle();
    }

    #[track_caller]
    pub fn succeed(&mut self, run: RunKey, label: &str) {
        self.succeed_with(run, label, Value::Null);
    }

    #[track_caller]
    pub fn succeed_with(&mut self, run: RunKey, label: &str, output: Value) {
        self.end(run, label, Outcome::Success(Success::of(output)));
    }

    #[track_caller]
    pub fn fail(&mut self, run: RunKey, label: &str) {
        self.end(run, label, Outcome::failed("exit code 1"));
    }

    #[track_caller]
    pub fn expand(&mut self, run: RunKey, label: &str, items: usize) {
        self.end(
            run,
            label,
            Outcome::Expanded { items: (0..items).map(|item| json!(format!("item {item}"))).collect() },
        );
    }

    /// Lets every task and wait succeed, until none is left. Returns their labels in the order in which they ended.
    pub fn work(&mut self) -> Vec<String> {
        let mut labels = Vec::new();
        while let held_attempts @ [_, ..] = &*self.runners.held_attempts() {
            assert!(labels.len() < 5_000, "the work never ends");
            for &attempt in held_attempts {
                labels.extend(self.store.current(attempt).map(|one| self.store.label(attempt.run, one).to_string()));
                self.runners.end(attempt, self.good_outcome(attempt, 2));
            }
            self.settle();
        }
        labels
    }

    /// Returns a success or, for a mapped task that has yet to expand, an expansion into `items` items.
    pub fn good_outcome(&self, attempt: Attempt, items: usize) -> Outcome {
        match self.store.current(attempt) {
            Some(one) if one.is_mapping(self.store.task(attempt.run, one)) => {
                Outcome::Expanded { items: vec![json!(0); items] }
            }
            _ => Outcome::Success(Success::default()),
        }
    }

    pub fn trigger(&mut self, dag: &str) -> RunKey {
        self.trigger_with(dag, Trigger::default()).unwrap()
    }

    pub fn trigger_with(&mut self, dag: &str, run: Trigger) -> Result<RunKey, Refusal> {
        let Reply::Run(run) = self.command(Command::Trigger { dag: dag.into(), run })? else { panic!("no run") };
        Ok(run.key)
    }

    /// Sends a command that the engine must accept, and returns what it affected.
    #[track_caller]
    pub fn must_accept(&mut self, command: Command) -> Affected {
        match self.command(command) {
            Ok(Reply::Affected(affected)) => affected,
            other => panic!("the reply was {other:?}"),
        }
    }

    pub fn pause(&mut self, dag: &str) {
        self.must_accept(Command::Pause { dag: dag.into(), paused: true });
    }

    pub fn unpause(&mut self, dag: &str) -> Affected {
        self.must_accept(Command::Pause { dag: dag.into(), paused: false })
    }

    pub fn set_pool(&mut self, name: &str, slots: Option<u32>) {
        self.must_accept(Command::SetPool(Pool { name: name.into(), slots, description: None }));
    }

    #[track_caller]
    pub fn cancel(&mut self, run: RunKey) -> Affected {
        let Run { dag, run_id, .. } = self.run(run).clone();
        self.must_accept(Command::Cancel { dag, run_id: Some(run_id), dry_run: false })
    }

    #[track_caller]
    pub fn clear(&mut self, run: RunKey, tasks: &str) -> Affected {
        self.clear_with(run, Clear { tasks: names(tasks), ..Clear::default() })
    }

    #[track_caller]
    pub fn clear_with(&mut self, run: RunKey, clear: Clear) -> Affected {
        let Run { dag, run_id, .. } = self.run(run).clone();
        self.must_accept(Command::Clear { dag, run_id, clear })
    }

    #[track_caller]
    pub fn mark(&mut self, run: RunKey, tasks: &str, state: RunState) -> Affected {
        let Run { dag, run_id, .. } = self.run(run).clone();
        let mark = Mark { state, tasks: names(tasks), dry_run: false };
        self.must_accept(Command::Mark { dag, run_id, mark, outlets: BTreeMap::new() })
    }

    pub fn delete(&mut self, run: RunKey) -> Result<Reply, Refusal> {
        let Run { dag, run_id, .. } = self.run(run).clone();
        self.command(Command::DeleteRun { dag, run_id, dry_run: false })
    }
}
