//! Branches and short circuits: tasks whose output decides which other tasks are skipped.

use std::fmt;

use pitot_model::definition::Decision;
use pitot_model::record::{InstanceIndex, TaskInstance, task_label};
use pitot_model::text::is_truthy;
use serde_json::Value;

use super::ActiveRun;
use crate::catalog::Plan;
use crate::tasks::EvaluationQueue;

/// Why a branch's output chooses no tasks.
pub(crate) enum BranchError {
    /// The output, shown as JSON, is neither a task id nor a list of them.
    NotTaskIds(String),
    /// `children` lists the branch's direct children, as a hint.
    UnknownTask { name: String, children: String },
}

impl fmt::Display for BranchError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotTaskIds(output) => write!(out, "a branch must give task ids, but it gave {output}"),
            Self::UnknownTask { name, children } => {
                write!(out, "the branch chose {name:?}, which is no task or group; next are {children}")
            }
        }
    }
}

impl ActiveRun {
    /// Returns the tasks that an instance skips by succeeding with `output`. Only a branch or short circuit skips any.
    pub fn tasks_skipped_by(&self, index: InstanceIndex, output: &Value) -> Result<Vec<u32>, BranchError> {
        let Some(decision) = self.task(index).decides else { return Ok(Vec::new()) };
        let plan = &self.plan;
        let task = self.instance(index).task;
        let children = plan.downstream[task as usize].iter().copied();
        Ok(match decision {
            Decision::Branch => {
                let last_child = children.clone().max().unwrap_or(task);
                let followed = plan.with_descendants_through(chosen_tasks(plan, task, output)?, last_child);
                children.filter(|&child| !followed[child as usize]).collect()
            }
            Decision::ShortCircuit { .. } if means_yes(output) => Vec::new(),
            Decision::ShortCircuit { ignore_downstream_trigger_rules: false } => children.collect(),
            Decision::ShortCircuit { ignore_downstream_trigger_rules: true } => {
                plan.descendants(std::iter::once(task)).collect()
            }
        })
    }

    /// Records that `decider` skips `tasks`, and queues them for evaluation.
    pub fn skip(&mut self, decider: InstanceIndex, tasks: Vec<u32>, queue: &mut EvaluationQueue) {
        let mut labels = Vec::with_capacity(tasks.len());
        for index in tasks {
            labels.push(self.label(index));
            self.instances[index as usize].skipped_by = Some(decider);
            queue.push_back((self.record.key, index));
        }
        let label = self.label(decider);
        self.record.detail.skips.insert(label, labels);
    }

    /// Like [`Self::skip`], for an instance of a mapped Python task. As in Airflow, it skips only the instances of its
    /// direct children that have its own map index, also where those are made later.
    pub fn skip_same_map_index(&mut self, decider: InstanceIndex, tasks: &[u32], queue: &mut EvaluationQueue) {
        let TaskInstance { task, map_index, .. } = *self.instance(decider);
        let children = self.plan.downstream[task as usize].iter().filter(|child| tasks.contains(child));
        let labels = Vec::from_iter(children.map(|&child| task_label(&self.task(child).id, map_index)));
        for label in &labels {
            if let Some(index) = self.index_of_label(label) {
                self.instances[index as usize].skipped_by = Some(decider);
                queue.push_back((self.record.key, index));
            }
        }
        let label = self.label(decider);
        self.record.detail.skips.insert(label, labels);
    }

    /// Returns the branch or short circuit that has chosen to skip an instance.
    pub fn skipped_by(&self, index: InstanceIndex) -> Option<InstanceIndex> {
        self.instances[index as usize].skipped_by
    }

    /// Takes out of the record what an instance, or each instance of a mapped task, chose to skip.
    pub fn forget_skips_of(&mut self, index: InstanceIndex) {
        let label = self.label(index);
        let is_own = |decider: &str| decider == &*label || decider.split('[').next() == Some(&label);
        self.record.detail.skips.retain(|decider, _| !is_own(decider));
    }

    /// Sets each instance's `skipped_by` from the run's record.
    pub(super) fn restore_skips(&mut self) {
        for instance in &mut self.instances {
            instance.skipped_by = None;
        }
        for (decider, skipped) in &self.record.detail.skips {
            let decider = self.index_of_label(decider);
            for label in skipped {
                if let Some(index) = self.index_of_label(label) {
                    self.instances[index as usize].skipped_by = decider;
                }
            }
        }
    }
}

/// Whether a short circuit's output lets the run go on. A command can only print text, so the usual spellings of no
/// count as false.
fn means_yes(output: &Value) -> bool {
    let says_no = |text: &str| ["", "0", "false", "no", "none", "null", "[]"].contains(&&*text.trim().to_lowercase());
    is_truthy(output) && !output.as_str().is_some_and(says_no)
}

fn chosen_tasks(plan: &Plan, branch: u32, output: &Value) -> Result<Vec<u32>, BranchError> {
    let names: Vec<&str> = match output {
        Value::Null => Vec::new(),
        Value::String(text) if text.trim() == "None" => Vec::new(),
        Value::String(text) => text.split(|c: char| c.is_whitespace() || ",[]'\"".contains(c)).collect(),
        Value::Array(items) if items.iter().all(Value::is_string) => items.iter().filter_map(Value::as_str).collect(),
        other => return Err(BranchError::NotTaskIds(other.to_string())),
    };
    let mut tasks = Vec::new();
    for name in names.into_iter().filter(|name| !name.is_empty()) {
        let Some(named) = resolve(plan, branch, name) else {
            let children = plan.downstream[branch as usize].iter().map(|&child| &*plan.dag.tasks[child as usize].id);
            let children = Vec::from_iter(children).join(", ");
            return Err(BranchError::UnknownTask { name: name.to_owned(), children });
        };
        tasks.extend(named);
    }
    Ok(tasks)
}

/// Returns the task or the group's members that `name` means, looking from the branch's own group outwards.
fn resolve(plan: &Plan, branch: u32, name: &str) -> Option<Vec<u32>> {
    let group = plan.dag.tasks[branch as usize].group.as_deref();
    let scopes = std::iter::successors(group, |group| group.rsplit_once('.').map(|(outer, _)| outer));
    let candidates = scopes.map(|scope| format!("{scope}.{name}")).chain([name.to_owned()]);
    candidates.map(|id| plan.tasks_named(&id)).find(|tasks| !tasks.is_empty())
}
