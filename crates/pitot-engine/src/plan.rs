//! What follows from a DAG's definition, worked out once per version and shared by its runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pitot_model::Name;
use pitot_model::definition::{Dag, Role, WeightRule};

pub(super) struct Plan {
    pub version: Name,
    pub dag: Arc<Dag>,
    pub downstream: Vec<Vec<u32>>,
    /// For each setup, the tasks that depend on it.
    pub set_up_by: HashMap<u32, Vec<u32>>,
    pub priority: Vec<i64>,
    pub index: HashMap<Name, u32>,
    /// Each SLA with its task, or `None` for the whole run's, shortest first.
    pub slas: Vec<(Duration, Option<u32>)>,
    pub uses_past: bool,
}

impl Plan {
    pub fn new(version: Name, dag: Arc<Dag>) -> Arc<Self> {
        let numbered = || (0u32..).zip(&dag.tasks);
        let mut downstream = vec![Vec::new(); dag.tasks.len()];
        let mut set_up_by = HashMap::<_, Vec<_>>::new();
        for (index, task) in numbered() {
            task.upstream.iter().for_each(|&parent| downstream[parent as usize].push(index));
            task.setups.iter().for_each(|&setup| set_up_by.entry(setup).or_default().push(index));
        }
        let task_slas = numbered().filter_map(|(index, task)| Some((task.sla?, Some(index))));
        let mut slas: Vec<_> = task_slas.chain(dag.sla.map(|sla| (sla, None))).collect();
        slas.sort();
        Arc::new(Self {
            version,
            priority: priorities(&dag, &downstream),
            index: numbered().map(|(index, task)| (task.id.clone(), index)).collect(),
            uses_past: dag.tasks.iter().any(|task| task.depends_on_past || task.wait_for_downstream),
            downstream,
            set_up_by,
            slas,
            dag,
        })
    }

    /// Whether two tasks are in one mapped group.
    pub fn in_step(&self, one: u32, other: u32) -> bool {
        let group = |task: u32| self.dag.tasks[task as usize].mapped_group.as_ref();
        group(one).is_some() && group(one) == group(other)
    }

    pub fn parents_in_step(&self, task: u32) -> impl Iterator<Item = u32> {
        self.dag.tasks[task as usize].upstream.iter().copied().filter(move |&parent| self.in_step(parent, task))
    }

    /// The setups of `task`, and their teardowns.
    pub fn scaffolding(&self, task: u32) -> impl Iterator<Item = u32> {
        let is_teardown =
            |task: &u32| matches!(self.dag.tasks[*task as usize].role, Role::Teardown | Role::VitalTeardown);
        let setups = self.dag.tasks[task as usize].setups.iter().copied();
        setups.flat_map(move |setup| self.downstream[setup as usize].iter().copied().filter(is_teardown).chain([setup]))
    }

    /// The task with this id, else the members of this group.
    pub fn tasks_named(&self, name: &str) -> Vec<u32> {
        self.index.get(name).map_or_else(|| self.dag.tasks_named(name), |&task| vec![task])
    }

    /// The tasks that lie downstream of any of `tasks`.
    pub fn descendants(&self, tasks: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
        indices(self.with_descendants(tasks.flat_map(|task| self.downstream[task as usize].iter().copied())))
    }

    /// The tasks that lie upstream of any of `tasks`.
    pub fn ancestors(&self, tasks: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
        let parents = tasks.flat_map(|task| self.dag.tasks[task as usize].upstream.iter().copied());
        indices(self.reach(parents, |task| &self.dag.tasks[task].upstream))
    }

    /// Marks `tasks` and all that lie downstream of them.
    pub fn with_descendants(&self, tasks: impl IntoIterator<Item = u32>) -> Vec<bool> {
        self.with_descendants_through(tasks, u32::MAX)
    }

    /// The same, but right only for the tasks up to `last`, which spares a walk through all the rest.
    pub fn with_descendants_through(&self, tasks: impl IntoIterator<Item = u32>, last: u32) -> Vec<bool> {
        self.reach(tasks, |task| if task < last as usize { &self.downstream[task] } else { &[] })
    }

    fn reach<'a>(&'a self, tasks: impl IntoIterator<Item = u32>, next: impl Fn(usize) -> &'a [u32]) -> Vec<bool> {
        let mut reached = vec![false; self.dag.tasks.len()];
        let mut frontier = Vec::from_iter(tasks);
        while let Some(task) = frontier.pop() {
            if !std::mem::replace(&mut reached[task as usize], true) {
                frontier.extend(next(task as usize));
            }
        }
        reached
    }
}

fn indices(flags: Vec<bool>) -> impl Iterator<Item = u32> {
    (0..).zip(flags).filter_map(|(index, flag)| flag.then_some(index))
}

fn priorities(dag: &Dag, downstream: &[Vec<u32>]) -> Vec<i64> {
    let weights: Vec<i64> = dag.tasks.iter().map(|task| task.priority_weight.into()).collect();
    let in_use = |rule| dag.tasks.iter().any(|task| task.weight_rule == rule);
    let all = 0..weights.len();
    let below =
        in_use(WeightRule::Downstream).then(|| reach_weights(&weights, all.clone().rev(), |at| &downstream[at]));
    let above =
        in_use(WeightRule::Upstream).then(|| reach_weights(&weights, all.clone(), |at| &dag.tasks[at].upstream));
    let priority = |at: usize| match (dag.tasks[at].weight_rule, &below, &above) {
        (WeightRule::Downstream, Some(sums), _) | (WeightRule::Upstream, _, Some(sums)) => sums[at],
        _ => weights[at],
    };
    all.map(priority).collect()
}

/// For each task, the weight of itself and of the distinct tasks that it reaches. `order` must visit a task after its
/// `next` ones. Reach is traced for 64 tasks at a time, one bit each, so that memory stays linear.
fn reach_weights<'a>(
    weights: &[i64],
    order: impl Iterator<Item = usize> + Clone,
    next: impl Fn(usize) -> &'a [u32],
) -> Vec<i64> {
    let mut sums = vec![0; weights.len()];
    let mut reach = vec![0u64; weights.len()];
    for (block, block_weights) in weights.chunks(64).enumerate() {
        let mut bits_by_weight = HashMap::<i64, u64>::new();
        block_weights
            .iter()
            .enumerate()
            .for_each(|(bit, &weight)| *bits_by_weight.entry(weight).or_default() |= 1 << bit);
        let bits_by_weight = Vec::from_iter(bits_by_weight);
        for task in order.clone() {
            let own = if task / 64 == block { 1 << (task % 64) } else { 0 };
            let bits = next(task).iter().fold(own, |bits, &other| bits | reach[other as usize]);
            reach[task] = bits;
            sums[task] +=
                bits_by_weight.iter().map(|(weight, mask)| weight * i64::from((bits & mask).count_ones())).sum::<i64>();
        }
    }
    sums
}
