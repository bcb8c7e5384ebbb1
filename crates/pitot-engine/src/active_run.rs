//! A run in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::TaskRow;
use super::lines::Lines;
use super::past::Past;
use super::plan::Plan;
use super::requirements::Unmet;
use pitot_model::Name;
use pitot_model::definition::{Tally, Task};
use pitot_model::record::{Attempt, InstanceIndex, Run, StateChange, TaskInstance, TaskState, task_label};

pub(super) struct ActiveRun {
    pub record: Run,
    pub plan: Arc<Plan>,
    /// By slot. Empty until the run first starts.
    pub instances: Vec<ActiveInstance>,
    pub unfinished: u32,
    /// Unfinished instances that have left `none`.
    pub under_way: u32,
    /// The instances of each mapped task that has been expanded.
    pub mappings: BTreeMap<u32, Mapping>,
    /// The requirements that it still waits for.
    pub unmet: Vec<Unmet>,
    pub past: Past,
    /// Instances that hold a worker's slot.
    pub active_tasks: u32,
    pub scheduled: Lines,
}

#[derive(Default)]
pub(super) struct ActiveInstance {
    pub record: TaskInstance,
    pub upstream: Tally,
    /// The branch or short circuit that has decided against it.
    pub skipped_by: Option<u32>,
}

#[derive(Default)]
pub(super) struct Mapping {
    /// By map index. Those past `live` are removed ones, kept for their history.
    pub slots: Vec<InstanceIndex>,
    pub live: u32,
    pub unfinished: u32,
}

pub(super) fn is_under_way(state: TaskState) -> bool {
    state != TaskState::None && !state.is_finished()
}

impl ActiveRun {
    pub fn new(record: Run, plan: Arc<Plan>) -> Self {
        Self {
            record,
            plan,
            instances: Vec::new(),
            unfinished: 0,
            under_way: 0,
            mappings: BTreeMap::new(),
            unmet: Vec::new(),
            past: Past::Irrelevant,
            active_tasks: 0,
            scheduled: Lines::default(),
        }
    }

    pub fn has_started(&self) -> bool {
        !self.instances.is_empty()
    }

    /// Gives each task of the plan a fresh instance.
    pub fn lay_out(&mut self) {
        let fresh = |task| ActiveInstance {
            record: TaskInstance { task, ..TaskInstance::default() },
            ..ActiveInstance::default()
        };
        self.instances = (0..self.plan.dag.tasks.len() as u32).map(fresh).collect();
    }

    pub fn all_slots(&self) -> std::ops::Range<InstanceIndex> {
        0..self.instances.len() as InstanceIndex
    }

    pub fn instance(&self, instance_index: InstanceIndex) -> &TaskInstance {
        &self.instances[instance_index as usize].record
    }

    pub fn task(&self, instance_index: InstanceIndex) -> &Task {
        &self.plan.dag.tasks[self.instance(instance_index).task as usize]
    }

    pub fn label(&self, instance_index: InstanceIndex) -> Name {
        task_label(&self.task(instance_index).id, self.instance(instance_index).map_index)
    }

    pub fn attempt(&self, instance_index: InstanceIndex) -> Attempt {
        Attempt { run: self.record.key, instance_index, serial: self.instance(instance_index).serial }
    }

    pub fn row(&self, instance_index: InstanceIndex) -> TaskRow {
        TaskRow {
            run: self.record.key,
            instance_index,
            id: self.task(instance_index).id.clone(),
            instance: self.instance(instance_index).clone(),
        }
    }

    /// The live instances of a mapped task.
    pub fn mapped_slots(&self, task: u32) -> &[InstanceIndex] {
        self.mappings.get(&task).map_or(&[], |mapping| &mapping.slots[..mapping.live as usize])
    }

    pub fn change<State>(&self, state: State, note: Option<Box<str>>) -> StateChange<State> {
        let Run { dag, run_id, logical_date, partition, .. } = &self.record;
        StateChange {
            dag: dag.clone(),
            run_id: run_id.clone(),
            state,
            logical_date: *logical_date,
            partition: partition.clone(),
            task: None,
            map_index: None,
            try_number: None,
            note,
        }
    }

    /// Works out from the instances' states all that is derived from them.
    pub fn recount(&mut self) {
        if !self.has_started() {
            return;
        }
        let plan = self.plan.clone();
        self.mappings.clear();
        for instance_index in plan.dag.tasks.len() as InstanceIndex..self.instances.len() as InstanceIndex {
            let TaskInstance { task, state, .. } = *self.instance(instance_index);
            let mapping = self.mappings.entry(task).or_default();
            mapping.slots.push(instance_index);
            mapping.live += u32::from(state != TaskState::Removed);
            mapping.unfinished += u32::from(!state.is_finished());
        }
        let states = || self.instances.iter().map(|instance| instance.record.state);
        self.unfinished = states().filter(|state| !state.is_finished()).count() as u32;
        self.under_way = states().filter(|&state| is_under_way(state)).count() as u32;

        for (index, task) in plan.dag.tasks.iter().enumerate() {
            let mut upstream = Tally::default();
            for parent in task.upstream.iter().filter(|&&parent| !plan.in_step(parent, index as u32)) {
                let mapped = self.mapped_slots(*parent);
                let slots = if mapped.is_empty() { std::slice::from_ref(parent) } else { mapped };
                upstream.total += slots.len() as u32;
                slots
                    .iter()
                    .for_each(|&instance_index| upstream.count(self.instance(instance_index).outcome_for_others()));
            }
            self.instances[index].upstream = upstream;
        }
        self.instances.iter_mut().for_each(|instance| instance.skipped_by = None);
        for (decider, skipped) in self.record.detail.skips.clone() {
            let decider = self.slot_labelled(&decider);
            for instance_index in Vec::from_iter(skipped.iter().filter_map(|label| self.slot_labelled(label))) {
                self.instances[instance_index as usize].skipped_by = decider;
            }
        }
    }

    /// The reverse of [`Self::label`].
    pub fn slot_labelled(&self, label: &str) -> Option<InstanceIndex> {
        let Some((id, map_index)) = label.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) else {
            return self.plan.index.get(label).copied();
        };
        self.mapped_slots(*self.plan.index.get(id)?).get(map_index.parse::<usize>().ok()?).copied()
    }
}
