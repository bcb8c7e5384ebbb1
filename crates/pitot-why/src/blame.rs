//! Goes back within one run, from the tasks that should have succeeded to the instances that are to blame.

use std::collections::HashMap;

use pitot_model::definition::Dag;
use pitot_model::record::{InstanceIndex, TaskInstance, TaskState, Trouble};

/// The troubles that an instance can have, with the most telling one first.
const ORDER: [Trouble; 7] = [
    Trouble::Failed,
    Trouble::Skipped,
    Trouble::UpForRetry,
    Trouble::Running,
    Trouble::Scheduled,
    Trouble::Deferred,
    Trouble::Queued,
];

/// Returns the instances that keep `targets` from succeeding, with the most telling one first.
///
/// A task that does not lead to a target is never named. Nor is a task that was only cut short by the stop of its run.
/// [`Trouble::Queued`] stands for an instance that has not begun, though its upstream tasks have ended.
pub fn blame(dag: &Dag, instances: &[TaskInstance], targets: &[u32]) -> Vec<(Trouble, InstanceIndex)> {
    let mut mapped = HashMap::<u32, Vec<InstanceIndex>>::new();
    for (index, instance) in (0..).zip(instances).filter(|(_, instance)| instance.map_index.is_some()) {
        mapped.entry(instance.task).or_default().push(index);
    }
    let mut blamed = Vec::new();
    let mut is_seen = vec![false; instances.len()];
    let mut to_visit = targets.to_vec();
    let mut was_cut_short = false;
    while let Some(index) = to_visit.pop() {
        if std::mem::replace(&mut is_seen[index as usize], true) {
            continue;
        }
        let instance = &instances[index as usize];
        if instance.was_cut_short() {
            was_cut_short = true;
            continue;
        }
        let task = &dag.tasks[instance.task as usize];
        let parents = task.upstream.iter().chain(&task.setups).chain(&task.rules.expands_over).copied();
        let own_instances = mapped.get(&index).into_iter().flatten().copied();
        let state_of = |other: &InstanceIndex| instances[*other as usize].outcome_for_others();
        // The instance is to blame itself, unless others explain its state.
        let (trouble, others) = match instance.state {
            TaskState::Success => continue,
            TaskState::Failed => {
                (Trouble::Failed, Vec::from_iter(own_instances.filter(|other| state_of(other).is_failure())))
            }
            TaskState::UpstreamFailed => {
                (Trouble::Failed, parents.filter(|other| state_of(other).is_failure()).collect())
            }
            // Only a skip that a trigger rule has passed on has no note.
            TaskState::Skipped if instance.note.is_none() => {
                let skipped = parents.chain(own_instances).filter(|other| state_of(other) == TaskState::Skipped);
                (Trouble::Skipped, skipped.collect())
            }
            TaskState::Skipped | TaskState::Removed => (Trouble::Skipped, Vec::new()),
            TaskState::None => (Trouble::Queued, parents.filter(|other| !state_of(other).is_finished()).collect()),
            TaskState::Running | TaskState::Queued => {
                let is_open = |other: &InstanceIndex| state_of(other).is_failure() || !state_of(other).is_finished();
                (Trouble::Running, own_instances.filter(is_open).collect())
            }
            TaskState::Scheduled => (Trouble::Scheduled, Vec::new()),
            TaskState::UpForRetry => (Trouble::UpForRetry, Vec::new()),
            TaskState::Deferred | TaskState::UpForReschedule => (Trouble::Deferred, Vec::new()),
        };
        if others.is_empty() {
            blamed.push((trouble, index));
        }
        to_visit.extend(others);
    }
    if was_cut_short && dag.rules.fail_fast {
        let failed = (0..).zip(instances).filter(|(index, instance): &(InstanceIndex, &TaskInstance)| {
            instance.state == TaskState::Failed && !instance.was_cut_short() && !mapped.contains_key(index)
        });
        blamed.extend(failed.map(|(index, _)| (Trouble::Failed, index)));
    }
    blamed.sort_by_key(|(trouble, index)| (ORDER.iter().position(|listed| listed == trouble), *index));
    blamed.dedup();
    blamed
}
