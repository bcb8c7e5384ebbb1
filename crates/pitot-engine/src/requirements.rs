//! `requires`: data that a run waits for before it starts, outside `max_active_runs`.

use std::collections::{BTreeSet, HashMap};

use chrono::TimeDelta;

use super::inbox::Pending;
use super::{Engine, Need, Question};
use pitot_model::definition::{AtCutoff, Cutoff, Dag, Requirement, RequirementMatch};
use pitot_model::record::{EventSeq, NeedMet, Run, RunKey, TaskState};
use pitot_model::time::{Time, earlier, later};
use pitot_model::{DatasetName, partition};

/// The runs that wait for each dataset, under a canonical partition or under none.
pub(super) type Awaited = HashMap<(DatasetName, Option<String>), BTreeSet<RunKey>>;

pub(super) struct Unmet {
    pub need: Need,
    cutoff: Option<Cutoff>,
    /// Whether the store has said that it has no such event. Until then the cut-off does not count.
    confirmed: bool,
}

fn need_of(requirement: &Requirement, run: &Run, dag: &Dag) -> Need {
    let (partitions, since) = match requirement.matching {
        RequirementMatch::Partition => {
            let mut covering = partition::covering(run.partition.as_deref(), run.logical_date);
            // A run that spans a day is not served by the day's first hour.
            if run.partition.is_none() && run.interval.end - run.interval.start > TimeDelta::hours(22) {
                covering.remove(0);
            }
            (covering, None)
        }
        RequirementMatch::Latest { max_age } => (Vec::new(), max_age.map(|age| earlier(run.created_at, age))),
        RequirementMatch::New => {
            let due = run.interval.end.min(run.created_at);
            (Vec::new(), dag.timetable.as_ref().and_then(|timetable| timetable.before(due)))
        }
    };
    Need { dataset: requirement.dataset.clone(), partitions, since }
}

fn index_keys(need: &Need) -> Vec<(DatasetName, Option<String>)> {
    match need.partitions.as_slice() {
        [] => vec![(need.dataset.clone(), None)],
        partitions => partitions.iter().map(|name| (need.dataset.clone(), Some(name.clone()))).collect(),
    }
}

impl Engine {
    /// Makes a run that has not started wait for its DAG's requirements, and asks the store which are met already.
    pub(super) fn await_requirements(&mut self, key: RunKey) {
        self.retain_needs(key, |_| false);
        let run = self.run(key);
        let dag = &run.plan.dag;
        let unmet = Vec::from_iter(dag.requires.iter().map(|wanted| Unmet {
            need: need_of(wanted, &run.record, dag),
            cutoff: wanted.cutoff,
            confirmed: false,
        }));
        for Unmet { need, .. } in &unmet {
            index_keys(need).into_iter().for_each(|index| _ = self.awaited.entry(index).or_default().insert(key));
            self.batch.effects.questions.push(Question::HasEvent { run: key, need: need.clone() });
        }
        self.run_mut(key).unmet = unmet;
    }

    pub(super) fn on_event_found(&mut self, key: RunKey, need: &Need, found: Option<EventSeq>) {
        let Some(run) = self.runs.get_mut(&key) else { return };
        run.unmet.iter_mut().filter(|unmet| unmet.need == *need).for_each(|unmet| unmet.confirmed = true);
        if let Some(seq) = found {
            self.meet_needs(key, seq, |other| other == need);
        }
        self.review_queued(key);
    }

    /// Lets the event `seq` meet those of a run's needs that `is_met` accepts, and records that it did.
    fn meet_needs(&mut self, key: RunKey, seq: EventSeq, is_met: impl Fn(&Need) -> bool) {
        if self.run(key).unmet.iter().any(|unmet| is_met(&unmet.need)) {
            self.batch.changes.needs_met.insert(NeedMet { run: key, task: None, seq });
            self.retain_needs(key, |need| !is_met(need));
        }
    }

    pub(super) fn meet_requirements(&mut self, event: &Pending) {
        if self.awaited.is_empty() {
            return;
        }
        let partition = event.join_key();
        let waiting = [None, partition.clone()].map(|name| self.awaited.get(&(event.dataset.clone(), name)));
        for key in BTreeSet::from_iter(waiting.into_iter().flatten().flatten().copied()) {
            self.meet_needs(key, event.seq, |need| need.is_met_by(&event.dataset, partition.as_ref(), event.stored_at));
            self.review_queued(key);
        }
    }

    pub(super) fn retain_needs(&mut self, key: RunKey, keep: impl Fn(&Need) -> bool) {
        let unmet = std::mem::take(&mut self.run_mut(key).unmet);
        let (kept, gone): (Vec<_>, Vec<_>) = unmet.into_iter().partition(|unmet| keep(&unmet.need));
        let still_indexed = Vec::from_iter(kept.iter().flat_map(|unmet| index_keys(&unmet.need)));
        for index in
            gone.iter().flat_map(|unmet| index_keys(&unmet.need)).filter(|index| !still_indexed.contains(index))
        {
            if self.awaited.get_mut(&index).is_some_and(|runs| runs.remove(&key) && runs.is_empty()) {
                self.awaited.remove(&index);
            }
        }
        self.run_mut(key).unmet = kept;
    }

    /// The unmet requirement whose cut-off comes first.
    pub(super) fn next_cutoff(&self, key: RunKey) -> Option<(Time, &Need, AtCutoff)> {
        let run = self.run(key);
        let cutoffs = run.unmet.iter().filter(|unmet| unmet.confirmed).filter_map(|Unmet { need, cutoff, .. }| {
            cutoff.map(|cutoff| (later(run.record.created_at, cutoff.after), need, cutoff.then))
        });
        cutoffs.min_by_key(|(at, ..)| *at)
    }

    pub(super) fn apply_cutoffs(&mut self, key: RunKey, through: Time) {
        while let Some((_, need, then)) = self.next_cutoff(key).filter(|(at, ..)| *at <= through) {
            let need = need.clone();
            let note = format!("the cut-off passed without {need}");
            match then {
                AtCutoff::Run => {
                    self.run_to_change(key).record.detail.note = Some(pitot_model::text::note(&note));
                    self.retain_needs(key, |other| *other != need);
                }
                AtCutoff::Fail => {
                    self.fail_run_early(key, &note, TaskState::Skipped);
                    self.alert_run_end(key);
                }
                AtCutoff::Skip => self.skip_run(key, &format!("skipped: {note}")),
            }
        }
    }
}
