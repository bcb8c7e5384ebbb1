//! Works out which events of a dataset one run has not sent. Each task with the outlet sends one, and so does each
//! instance of a mapped task.

use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::record::{InstanceIndex, Run, TaskInstance, TaskState, task_label};
use pitot_model::text::Template;
use pitot_model::time::Time;
use pitot_model::{DatasetName, Name, partition};

use super::{MOST_READS, Search, WHOLE_RUN_READS, stands_for_a_date};
use crate::Records;

/// For how many instances of one mapped task the partition is worked out.
const MOST_INSTANCES: usize = 50;

/// Which part of the data an event stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Covers {
    /// A canonical partition.
    Partition(String),
    /// The event has no partition that is known, but its run stands for a date.
    Date(Time),
    /// The event is as good as any later one.
    Whole,
}

/// A run with the states of those of its tasks that have one dataset as an outlet.
pub struct Producing {
    pub run: Arc<Run>,
    pub definition: Arc<Dag>,
    pub tasks: Vec<(u32, TaskState)>,
}

impl Producing {
    pub fn has_produced(&self) -> bool {
        self.tasks.iter().any(|(_, state)| *state == TaskState::Success)
    }

    /// Whether the run has sent an event, and no other task of it was meant to send one.
    pub fn has_produced_all(&self) -> bool {
        self.has_produced() && self.tasks.iter().all(|(_, state)| is_settled(*state))
    }

    fn partition_template(&self, task: u32, dataset: &DatasetName) -> Option<&Template> {
        let outlets = &self.definition.tasks[task as usize].outlets;
        outlets.iter().find(|outlet| outlet.dataset == *dataset)?.partition.as_ref()
    }
}

/// The events for one part of the data that a run has not sent.
#[derive(Clone)]
pub struct Debt {
    pub covers: Covers,
    /// The labels of the tasks or mapped instances that should have sent them.
    pub tasks: Vec<Name>,
    /// Whether another instance of the same task has sent an event for the same part. That one makes nothing good.
    pub is_partial: bool,
}

fn is_settled(state: TaskState) -> bool {
    matches!(state, TaskState::Success | TaskState::Skipped | TaskState::Removed)
}

/// Returns the instances of a mapped task that owe an event, each with its label. The failed ones come first.
fn owing_instances(dag: &Dag, task: u32, rows: &[(InstanceIndex, TaskInstance)]) -> Vec<(InstanceIndex, Name)> {
    let mut owing = Vec::from_iter(rows.iter().filter(|(_, one)| is_instance_of(one, task) && !is_settled(one.state)));
    owing.sort_by_key(|(_, one)| !one.state.is_failure());
    let id = &dag.tasks[task as usize].id;
    owing.into_iter().take(MOST_INSTANCES).map(|(index, one)| (*index, task_label(id, one.map_index))).collect()
}

fn succeeded_instance(task: u32, rows: &[(InstanceIndex, TaskInstance)]) -> Option<InstanceIndex> {
    rows.iter().find(|(_, one)| is_instance_of(one, task) && one.state == TaskState::Success).map(|(index, _)| *index)
}

fn is_instance_of(instance: &TaskInstance, task: u32) -> bool {
    instance.task == task && instance.map_index.is_some()
}

impl<R: Records> Search<'_, R> {
    /// Returns what a run owes of `dataset`, with one debt for each part of the data.
    pub(super) async fn debts_of(
        &mut self,
        producing: &Producing,
        dataset: &DatasetName,
    ) -> Result<Vec<Debt>, R::Error> {
        let rows = self.mapped_rows(producing).await?;
        let mut debts = Vec::<Debt>::new();
        let mut sent = Vec::new();
        for &(task, state) in &producing.tasks {
            let template = producing.partition_template(task, dataset);
            if state == TaskState::Success {
                sent.push(self.covered_by(&producing.run, task, template).await?);
                continue;
            }
            let sent_by_sibling = match succeeded_instance(task, &rows) {
                Some(index) => Some(self.covered_by(&producing.run, index, template).await?),
                None => None,
            };
            let mut debtors = owing_instances(&producing.definition, task, &rows);
            if template.is_none() || debtors.is_empty() {
                debtors = vec![(task, producing.definition.tasks[task as usize].id.clone())];
            }
            for (index, label) in debtors {
                let covers = self.covered_by(&producing.run, index, template).await?;
                let is_partial = sent_by_sibling.as_ref() == Some(&covers);
                match debts.iter_mut().find(|debt| debt.covers == covers) {
                    Some(debt) => {
                        debt.tasks.push(label);
                        debt.is_partial |= is_partial;
                    }
                    None => debts.push(Debt { covers, tasks: vec![label], is_partial }),
                }
            }
        }
        // Two tasks with the same outlet and partition are alternatives, as on two branches.
        debts.retain(|debt| !sent.contains(&debt.covers));
        Ok(debts)
    }

    /// Reads a run's instances if a mapped task with the outlet has begun and not succeeded. Half of the search's reads
    /// are kept for following what is found.
    async fn mapped_rows(&mut self, producing: &Producing) -> Result<Vec<(InstanceIndex, TaskInstance)>, R::Error> {
        let has_instances = producing.tasks.iter().any(|&(task, state)| {
            producing.definition.tasks[task as usize].expand.is_some() && state != TaskState::None && !is_settled(state)
        });
        if !has_instances {
            return Ok(Vec::new());
        }
        if self.reads >= MOST_READS / 2 {
            self.unread.insert(producing.run.dag.clone());
            return Ok(Vec::new());
        }
        self.read(WHOLE_RUN_READS).instances(&producing.run).await
    }

    /// Works out what the event of an instance would stand for. An outlet's own partition goes before that of the run.
    async fn covered_by(
        &mut self,
        run: &Run,
        instance: InstanceIndex,
        template: Option<&Template>,
    ) -> Result<Covers, R::Error> {
        let name = match template {
            Some(template) => self.render(run, instance, template).await?,
            None => run.partition.as_deref().map(str::to_owned),
        };
        Ok(match name {
            Some(name) => Covers::Partition(partition::canonical(&name)),
            None if stands_for_a_date(run) => Covers::Date(run.logical_date),
            None => Covers::Whole,
        })
    }
}
