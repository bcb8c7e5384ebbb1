//! What follows from a DAG's definition, worked out once per version and shared by its runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pitot_model::Name;
use pitot_model::definition::{Dag, Role, WeightRule};

/// One version of a DAG, with its lookup tables. A task is named by its position in `dag.tasks`.
pub(crate) struct Plan {
    pub version: Name,
    pub dag: Arc<Dag>,
    /// For each task, its direct children.
    pub downstream: Vec<Vec<u32>>,
    /// For each setup, the tasks that depend on it.
    pub set_up_by: HashMap<u32, Vec<u32>>,
    /// For each task, its priority under its `weight_rule`.
    pub priority: Vec<i64>,
    /// The position of each task, by id.
    pub index: HashMap<Name, u32>,
    /// Each SLA with its task, or `None` for the whole run's, shortest first.
    pub slas: Vec<(Duration, Option<u32>)>,
    /// Whether any task has `depends_on_past` or `wait_for_downstream`.
    pub uses_past: bool,
    /// Whether any task has a `start_date` or an `end_date`.
    pub has_dated_tasks: bool,
}

impl Plan {
    pub fn new(version: Name, dag: Arc<Dag>) -> Arc<Self> {
        let numbered = || (0u32..).zip(&dag.tasks);
        let mut downstream = vec![Vec::new(); dag.tasks.len()];
        let mut set_up_by = HashMap::<_, Vec<_>>::new();
        for (index, task) in numbered() {
            for &parent in &task.upstream {
                downstream[parent as usize].push(index);
            }
            for &setup in &task.setups {
                set_up_by.entry(setup).or_default().push(index);
            }
        }
        let task_slas = numbered().filter_map(|(index, task)| Some((task.sla?, Some(index))));
        let mut slas: Vec<_> = task_slas.chain(dag.sla.map(|sla| (sla, None))).collect();
        slas.sort();
        Arc::new(Self {
            version,
            priority: priorities(&dag, &downstream),
            index: numbered().map(|(index, task)| (task.id.clone(), index)).collect(),
            uses_past: dag.tasks.iter().any(|task| task.depends_on_past || task.wait_for_downstream),
            has_dated_tasks: dag.tasks.iter().any(|task| task.rules.start_date.or(task.rules.end_date).is_some()),
            downstream,
            set_up_by,
            slas,
            dag,
        })
    }

    /// Whether two tasks are in one mapped group.
    pub fn share_mapped_group(&self, one: u32, other: u32) -> bool {
        let group = |task: u32| self.dag.tasks[task as usize].mapped_group.as_ref();
        group(one).is_some() && group(one) == group(other)
    }

    pub fn parents_in_mapped_group(&self, task: u32) -> impl Iterator<Item = u32> {
        self.dag.tasks[task as usize]
            .upstream
            .iter()
            .copied()
            .filter(move |&parent| self.share_mapped_group(parent, task))
    }

    /// Returns the setups of `task`, and their teardowns.
    pub fn setups_and_teardowns(&self, task: u32) -> impl Iterator<Item = u32> {
        let is_teardown =
            |task: &u32| matches!(self.dag.tasks[*task as usize].role, Role::Teardown | Role::VitalTeardown);
        let setups = self.dag.tasks[task as usize].setups.iter().copied();
        setups.flat_map(move |setup| self.downstream[setup as usize].iter().copied().filter(is_teardown).chain([setup]))
    }

    /// Returns the task with this id or, if there is none, the members of the group with this id.
    pub fn tasks_named(&self, name: &str) -> Vec<u32> {
        self.index.get(name).map_or_else(|| self.dag.tasks_named(name), |&task| vec![task])
    }

    /// Returns the tasks that lie downstream of any of `tasks`.
    pub fn descendants(&self, tasks: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
        indices(self.with_descendants(tasks.flat_map(|task| self.downstream[task as usize].iter().copied())))
    }

    /// Returns the tasks that lie upstream of any of `tasks`.
    pub fn ancestors(&self, tasks: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
        let parents = tasks.flat_map(|task| self.dag.tasks[task as usize].upstream.iter().copied());
        indices(self.reach(parents, |task| &self.dag.tasks[task].upstream))
    }

    /// Returns a flag for each task, which is set for `tasks` and all that lie downstream of them.
    pub fn with_descendants(&self, tasks: impl IntoIterator<Item = u32>) -> Vec<bool> {
        self.with_descendants_through(tasks, u32::MAX)
    }

    /// Like [`Self::with_descendants`], but only the flags up to `last` are right, which spares a walk
    /// through the rest.
    pub fn with_descendants_through(&self, tasks: impl IntoIterator<Item = u32>, last: u32) -> Vec<bool> {
        self.reach(tasks, |task| if task < last as usize { &self.downstream[task] } else { &[] })
    }

    /// Returns the position in this plan of the task that has position `task` in `other`. Tasks are matched by id.
    /// A task that has become mapped, or has ceased to be, counts as another task.
    pub fn counterpart(&self, other: &Plan, task: u32) -> Option<u32> {
        let task = &other.dag.tasks[task as usize];
        let index = *self.index.get(&task.id)?;
        (self.dag.tasks[index as usize].expand.is_some() == task.expand.is_some()).then_some(index)
    }

    /// Returns the tasks that have no counterpart in `older`, and so start afresh in a run that moves to this plan.
    pub fn tasks_added_since(&self, older: &Plan) -> impl Iterator<Item = Name> {
        let added = (0..).zip(&self.dag.tasks).filter(move |(index, _)| older.counterpart(self, *index).is_none());
        added.map(|(_, task)| task.id.clone())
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

/// Returns, for each task, its own weight plus that of the distinct tasks that it reaches. `order` must visit a task
/// after its `next` ones. Reach is traced for 64 tasks at a time, one bit each, so that memory stays linear.
fn reach_weights<'a>(
    weights: &[i64],
    order: impl Iterator<Item = usize> + Clone,
    next: impl Fn(usize) -> &'a [u32],
) -> Vec<i64> {
    let mut sums = vec![0; weights.len()];
    let mut reach = vec![0u64; weights.len()];
    for (block, block_weights) in weights.chunks(64).enumerate() {
        let mut bits_by_weight = HashMap::<i64, u64>::new();
        for (bit, &weight) in block_weights.iter().enumerate() {
            *bits_by_weight.entry(weight).or_default() |= 1 << bit;
        }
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
