//! What a test reads from the store, mostly as text that an assertion can spell out.

use super::World;
use pitot_model::record::*;

fn spaced(words: impl Iterator<Item = String>) -> String {
    Vec::from_iter(words).join(" ")
}

impl World {
    pub fn run(&self, key: RunKey) -> &Run {
        &self.store.runs[&key]
    }

    /// The states of a DAG's runs, in the order in which they were made.
    pub fn runs(&self, dag: &str) -> String {
        spaced(self.store.runs_of(dag).map(|run| run.state.to_string()))
    }

    /// The logical dates of a DAG's runs, in `format`.
    pub fn dates(&self, dag: &str, format: &str) -> String {
        spaced(self.store.runs_of(dag).map(|run| run.logical_date.format(format).to_string()))
    }

    /// `label:state` for each instance of a run.
    pub fn tasks(&self, run: RunKey) -> String {
        spaced(self.store.instances(run).iter().map(|one| format!("{}:{}", self.store.label(run, one), one.state)))
    }

    #[track_caller]
    pub fn attempt(&self, run: RunKey, label: &str) -> Attempt {
        let found = self.store.rows(run).find(|(_, instance)| *self.store.label(run, instance) == *label);
        let (instance_index, instance) = found.expect("the task has begun");
        Attempt { run, instance_index, serial: instance.serial }
    }

    #[track_caller]
    pub fn task(&self, run: RunKey, label: &str) -> &TaskInstance {
        &self.store.tasks[&(run, self.attempt(run, label).instance_index)]
    }

    #[track_caller]
    pub fn note(&self, run: RunKey, label: &str) -> &str {
        self.task(run, label).note.as_deref().unwrap_or_default()
    }

    /// The events that each of a DAG's runs has claimed. Events count from 1.
    pub fn claims(&self, dag: &str) -> Vec<Vec<EventSeq>> {
        let claimed = |run: &Run| self.with_fate(dag, |fate| *fate == Fate::Claimed(run.key));
        self.store.runs_of(dag).map(claimed).collect()
    }

    pub fn pending(&self, dag: &str) -> Vec<EventSeq> {
        self.with_fate(dag, |fate| *fate == Fate::Pending)
    }

    /// The events that were dropped for a reason that holds `cause`.
    pub fn dropped(&self, dag: &str, cause: &str) -> Vec<EventSeq> {
        self.with_fate(dag, |fate| matches!(fate, Fate::Dropped { reason } if reason.contains(cause)))
    }

    fn with_fate(&self, dag: &str, wanted: impl Fn(&Fate) -> bool) -> Vec<EventSeq> {
        self.store
            .fates
            .iter()
            .filter(|((_, id), fate)| **id == *dag && wanted(fate))
            .map(|((seq, _), _)| *seq)
            .collect()
    }

    /// The titles of the alerts that are to be sent.
    pub fn alerts(&self) -> Vec<&str> {
        self.store.deliveries.iter().map(|delivery| &*delivery.alert.title).collect()
    }
}
