//! Branches and short circuits: tasks whose output decides which other tasks are skipped.

use std::fmt;

use pitot_model::Name;
use pitot_model::definition::Decision;
use pitot_model::record::{InstanceIndex, TaskInstance};
use pitot_model::text::is_truthy;
use serde_json::Value;

use super::ActiveRun;
use crate::catalog::Plan;
use crate::tasks::EvaluationQueue;

/// Follows a mapped task's id in the key under which the run's `skips` hold the choices of all its instances.
const EACH_INSTANCE: &str = "[*]";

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
        let TaskInstance { task, map_index: Some(map_index), .. } = *self.instance(decider) else { return };
        let map_index = map_index as usize;
        let plan = self.plan.clone();
        let key = self.key_of_each_instance(task);
        for &child in plan.downstream[task as usize].iter().filter(|child| tasks.contains(child)) {
            if let Some(index) = self.mapped_instances(child).get(map_index).copied() {
                self.instances[index as usize].skipped_by = Some(decider);
                queue.push_back((self.record.key, index));
            }
            let id = &*plan.dag.tasks[child as usize].id;
            let entries = self.record.detail.skips.entry(key.clone()).or_default();
            match entries.iter().position(|entry| SkippedIndexes::read(entry).task == id) {
                Some(place) => entries[place] = SkippedIndexes::read(&entries[place]).written_with(map_index, true),
                None => entries.push(SkippedIndexes { task: id, digits: "" }.written_with(map_index, true)),
            }
        }
    }

    fn key_of_each_instance(&self, task: u32) -> Name {
        format!("{}{EACH_INSTANCE}", self.task(task).id).into()
    }

    /// Whether an instance of a mapped task has chosen to skip anything. No other task skips single instances.
    pub(super) fn has_mapped_deciders(&self) -> bool {
        self.record.detail.skips.keys().any(|decider| decider.ends_with(']'))
    }

    /// Returns the branch or short circuit that has chosen to skip an instance.
    pub fn skipped_by(&self, index: InstanceIndex) -> Option<InstanceIndex> {
        self.instances[index as usize].skipped_by
    }

    /// Takes out of the record what an instance, or each instance of a mapped task, chose to skip.
    pub fn forget_skips_of(&mut self, index: InstanceIndex) {
        if self.record.detail.skips.is_empty() {
            return;
        }
        let label = self.label(index);
        let TaskInstance { task, map_index, .. } = *self.instance(index);
        let key = self.key_of_each_instance(task);
        let skips = &mut self.record.detail.skips;
        skips.remove(&label);
        let Some(map_index) = map_index else {
            let prefix = Name::from(format!("{label}["));
            let later = skips.range(prefix.clone()..).map(|(decider, _)| decider.clone());
            let own = Vec::from_iter(later.take_while(|decider| decider.starts_with(&*prefix)));
            for decider in own {
                skips.remove(&decider);
            }
            return;
        };
        for entry in skips.get_mut(&key).into_iter().flatten() {
            let skipped = SkippedIndexes::read(entry);
            if skipped.contains(map_index as usize) {
                *entry = skipped.written_with(map_index as usize, false);
            }
        }
    }

    /// Sets each instance's `skipped_by` from the run's record.
    pub(super) fn restore_skips(&mut self) {
        let mut choices = Vec::new();
        for (decider, skipped) in &self.record.detail.skips {
            let Some(id) = decider.strip_suffix(EACH_INSTANCE) else {
                let decider = self.index_of_label(decider);
                choices.extend(skipped.iter().filter_map(|label| Some((self.index_of_label(label)?, decider))));
                continue;
            };
            let deciders = self.instances_of_id(id);
            for entry in skipped {
                let indexes = SkippedIndexes::read(entry);
                for (map_index, &index) in self.instances_of_id(indexes.task).iter().enumerate() {
                    if indexes.contains(map_index) {
                        choices.push((index, deciders.get(map_index).copied()));
                    }
                }
            }
        }
        for instance in &mut self.instances {
            instance.skipped_by = None;
        }
        for (index, decider) in choices {
            self.instances[index as usize].skipped_by = decider;
        }
    }

    fn instances_of_id(&self, id: &str) -> &[InstanceIndex] {
        self.plan.index.get(id).map_or(&[], |&task| self.mapped_instances(task))
    }
}

/// The map indexes at which a mapped branch skips one of its children. The run's record is written and read for every
/// instance, so it holds them as bits: `load=a1` means the instances 1, 3 and 4 of `load`.
struct SkippedIndexes<'a> {
    task: &'a str,
    /// One hexadecimal digit for every four map indexes, lowest first.
    digits: &'a str,
}

impl<'a> SkippedIndexes<'a> {
    fn read(entry: &'a str) -> Self {
        let (task, digits) = entry.split_once('=').unwrap_or((entry, ""));
        Self { task, digits }
    }

    fn digit(&self, place: usize) -> u32 {
        self.digits.as_bytes().get(place).and_then(|&digit| char::from(digit).to_digit(16)).unwrap_or(0)
    }

    fn contains(&self, map_index: usize) -> bool {
        self.digit(map_index / 4) & (1 << (map_index % 4)) != 0
    }

    /// Returns the entry for the run's record, with one map index added or taken out.
    fn written_with(&self, map_index: usize, is_skipped: bool) -> Name {
        let place = map_index / 4;
        let bit: u32 = 1 << (map_index % 4);
        let digit = if is_skipped { self.digit(place) | bit } else { self.digit(place) & !bit };
        let before = self.digits.get(..place).unwrap_or(self.digits);
        let zeros = "0".repeat(place.saturating_sub(before.len()));
        let after = self.digits.get(place + 1..).unwrap_or_default();
        format!("{}={before}{zeros}{digit:x}{after}", self.task).into()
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
