//! Tasks whose output decides which others run.

use serde_json::Value;

use super::Engine;
use super::plan::Plan;
use pitot_model::definition::Decision;
use pitot_model::record::{InstanceIndex, RunKey};
use pitot_model::text::is_truthy;

impl Engine {
    /// Applies a deciding task's output, or says why it makes no sense.
    pub(super) fn decide(&mut self, key: RunKey, instance_index: InstanceIndex, output: &Value) -> Result<(), String> {
        let run = self.run(key);
        let Some(decision) = run.task(instance_index).decides else { return Ok(()) };
        let plan = run.plan.clone();
        let task = run.instance(instance_index).task;
        let children = plan.downstream[task as usize].iter().copied();
        let skipped: Vec<u32> = match decision {
            Decision::Branch => {
                let last_child = children.clone().max().unwrap_or(task);
                let followed = plan.with_descendants_through(chosen(&plan, task, output)?, last_child);
                children.filter(|&child| !followed[child as usize]).collect()
            }
            Decision::ShortCircuit { .. } if goes_on(output) => return Ok(()),
            Decision::ShortCircuit { ignore_downstream_trigger_rules: false } => children.collect(),
            Decision::ShortCircuit { ignore_downstream_trigger_rules: true } => {
                (0..).zip(plan.with_descendants(children)).filter_map(|(index, below)| below.then_some(index)).collect()
            }
        };
        self.skip(key, instance_index, skipped);
        Ok(())
    }

    /// Within a mapped group, an instance decides for those of its own index only.
    pub(super) fn skip(&mut self, key: RunKey, decider: InstanceIndex, tasks: Vec<u32>) {
        if tasks.is_empty() {
            return;
        }
        let run = self.run_to_change(key);
        let slots = Vec::from_iter(tasks.into_iter().map(|task| run.twin(decider, task).unwrap_or(task)));
        let label = run.label(decider);
        let labels = slots.iter().map(|&instance_index| run.label(instance_index)).collect();
        run.record.detail.skips.insert(label, labels);
        slots.iter().for_each(|&instance_index| run.instances[instance_index as usize].skipped_by = Some(decider));
        self.to_evaluate.extend(slots.into_iter().map(|instance_index| (key, instance_index)));
    }
}

/// A command can only print text, so the usual spellings of no count as false.
fn goes_on(output: &Value) -> bool {
    let says_no = |text: &str| ["", "0", "false", "no", "none", "null", "[]"].contains(&&*text.trim().to_lowercase());
    is_truthy(output) && !output.as_str().is_some_and(says_no)
}

fn chosen(plan: &Plan, branch: u32, output: &Value) -> Result<Vec<u32>, String> {
    let names: Vec<&str> = match output {
        Value::Null => Vec::new(),
        Value::String(text) if text.trim() == "None" => Vec::new(),
        Value::String(text) => text.split(|c: char| c.is_whitespace() || ",[]'\"".contains(c)).collect(),
        Value::Array(items) if items.iter().all(Value::is_string) => items.iter().filter_map(Value::as_str).collect(),
        other => return Err(format!("a branch must give task ids, but it gave {other}")),
    };
    let mut tasks = Vec::new();
    for name in names.into_iter().filter(|name| !name.is_empty()) {
        tasks.extend(resolve(plan, branch, name).ok_or_else(|| {
            let children = plan.downstream[branch as usize].iter().map(|&child| &*plan.dag.tasks[child as usize].id);
            format!(
                "the branch chose {name:?}, which is no task or group; next are {}",
                Vec::from_iter(children).join(", ")
            )
        })?);
    }
    Ok(tasks)
}

/// The task or the group's members that `name` means, looking from the branch's own group outwards.
fn resolve(plan: &Plan, branch: u32, name: &str) -> Option<Vec<u32>> {
    let group = plan.dag.tasks[branch as usize].group.as_deref();
    let scopes = std::iter::successors(group, |group| group.rsplit_once('.').map(|(outer, _)| outer));
    let candidates = scopes.map(|scope| format!("{scope}.{name}")).chain([name.to_owned()]);
    candidates.map(|id| plan.tasks_named(&id)).find(|tasks| !tasks.is_empty())
}
