//! Turns `after` into dependencies between tasks, and orders the tasks by them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use super::task_tree::TaskTree;
use crate::limits;
use crate::read::Field;
use crate::report::{Diagnostic, quote};

/// One name in an `after`. Either end may be a group.
struct Declared<'a> {
    from: usize,
    to: usize,
    /// How many groups hold both ends.
    shared_groups: usize,
    field: Field<'a>,
}

/// The dependencies between a DAG's tasks. Every index is one of `TaskTree::entries`.
pub struct Dependencies<'a> {
    tree: &'a TaskTree<'a>,
    declared: Vec<Declared<'a>>,
    /// Each task's upstream tasks, each with the index of the declaration that made it one.
    upstream: Vec<Vec<(usize, usize)>>,
    /// Each task's downstream tasks, in ascending order.
    downstream: Vec<Vec<usize>>,
}

/// The first tasks, or the last tasks, of each group.
struct Ends<'a> {
    tree: &'a TaskTree<'a>,
    /// For each task, the most groups that it shares with a neighbour on this side.
    shared_groups: Vec<usize>,
    known: HashMap<usize, Vec<usize>>,
}

impl<'a> Ends<'a> {
    fn new(tree: &'a TaskTree<'a>) -> Self {
        Self { tree, shared_groups: vec![0; tree.entries.len()], known: HashMap::new() }
    }

    /// Returns the tasks in `entry` that have no neighbour within it on this side. Every dependency within `entry` must
    /// have been recorded.
    fn of(&mut self, entry: usize) -> &[usize] {
        self.known.entry(entry).or_insert_with(|| {
            let entries = &self.tree.entries;
            let groups_around = self.tree.groups_around(entry).count();
            let tasks = entries[entry].span.clone().filter(|&index| !entries[index].is_group);
            tasks.filter(|&task| self.shared_groups[task] <= groups_around).collect()
        })
    }

    fn note(&mut self, task: usize, shared_groups: usize) {
        self.shared_groups[task] = self.shared_groups[task].max(shared_groups);
    }
}

impl<'a> Dependencies<'a> {
    pub fn new(tree: &'a TaskTree<'a>) -> Option<Self> {
        let mut declared = declarations(tree);
        // Dependencies within a group come first, because they decide its first and last tasks.
        declared.sort_by_key(|declaration| Reverse(declaration.shared_groups));
        let mut firsts = Ends::new(tree);
        let mut lasts = Ends::new(tree);
        let mut upstream = vec![Vec::new(); tree.entries.len()];
        let mut count = 0;
        for (index, declaration) in declared.iter().enumerate() {
            let sources = lasts.of(declaration.from).to_vec();
            let targets = firsts.of(declaration.to).to_vec();
            let field = declaration.field;
            let added = sources.len() * targets.len();
            count += added;
            if count > limits::DEPENDENCIES {
                let message = format!("the DAG has more than {} dependencies", limits::DEPENDENCIES);
                return field.fail(Diagnostic::new(message).help("put an `empty` task between two large groups"));
            }
            field.reader.report.count_size(added * size_of::<u32>(), field.at())?;
            for &task in &sources {
                lasts.note(task, declaration.shared_groups);
            }
            for task in targets {
                firsts.note(task, declaration.shared_groups);
                upstream[task].extend(sources.iter().map(|&source| (source, index)));
            }
        }
        let mut downstream = vec![Vec::new(); upstream.len()];
        for (task, sources) in upstream.iter_mut().enumerate() {
            sources.sort_unstable();
            sources.dedup_by_key(|(source, _)| *source);
            for &(source, _) in sources.iter() {
                downstream[source].push(task);
            }
        }
        Some(Self { tree, declared, upstream, downstream })
    }

    pub fn upstream(&self, task: usize) -> impl Iterator<Item = usize> {
        self.upstream[task].iter().map(|&(source, _)| source)
    }

    /// Whether one of `entries` comes directly after `task`.
    pub fn leads_into(&self, task: usize, entries: &Range<usize>) -> bool {
        let next = &self.downstream[task];
        next.get(next.partition_point(|&other| other < entries.start)).is_some_and(|other| entries.contains(other))
    }

    /// Returns the tasks, each after its upstream tasks and otherwise in file order. `None` means that they form a
    /// cycle.
    pub fn order(&self) -> Option<Vec<usize>> {
        let mut unplaced_upstream: Vec<usize> = self.upstream.iter().map(Vec::len).collect();
        let is_ready = |&index: &usize| unplaced_upstream[index] == 0 && !self.tree.entries[index].is_group;
        let mut ready: BinaryHeap<_> = (0..self.upstream.len()).filter(is_ready).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(task)) = ready.pop() {
            order.push(task);
            for &next in &self.downstream[task] {
                unplaced_upstream[next] -= 1;
                if unplaced_upstream[next] == 0 {
                    ready.push(Reverse(next));
                }
            }
        }
        let stuck: Vec<bool> = unplaced_upstream.iter().map(|&count| count > 0).collect();
        self.report_cycles(&stuck);
        (!stuck.contains(&true)).then_some(order)
    }

    /// Reports each cycle. A stuck task is one that could not be ordered. Each has a stuck task upstream, so a walk
    /// upstream ends in a cycle or joins an earlier walk.
    fn report_cycles(&self, stuck: &[bool]) {
        let mut visited = vec![false; stuck.len()];
        for start in (0..stuck.len()).filter(|&task| stuck[task]) {
            let mut task = start;
            let mut walk = Vec::new();
            while !std::mem::replace(&mut visited[task], true)
                && let Some(&(source, declaration)) = self.upstream[task].iter().find(|(source, _)| stuck[*source])
            {
                walk.push((task, declaration));
                task = source;
            }
            if let Some(first) = walk.iter().position(|(visited, _)| *visited == task) {
                let path: Vec<usize> =
                    [task].into_iter().chain(walk[first..].iter().rev().map(|step| step.0)).collect();
                self.declared[walk[first].1].field.error(self.cycle(&path));
            }
        }
    }

    fn cycle(&self, path: &[usize]) -> Diagnostic {
        const SHOWN: usize = 20;
        let mut ids: Vec<&str> = path.iter().map(|&task| &*self.tree.entries[task].id).collect();
        if ids.len() > SHOWN {
            ids.splice(SHOWN - 2..ids.len() - 1, ["…"]);
        }
        Diagnostic::new(format!("the tasks form a cycle: {}", ids.join(" → ")))
            .help("remove one of these from an `after`")
    }
}

fn declarations<'a>(tree: &TaskTree<'a>) -> Vec<Declared<'a>> {
    let entries = &tree.entries;
    let names = entries.iter().enumerate().flat_map(|(to, entry)| {
        entry.field.peek("after").and_then(Field::given).into_iter().flat_map(Field::items).map(move |name| (to, name))
    });
    let declared = names.filter_map(|(to, field)| {
        let from = tree.resolve(to, field)?;
        let relation = if from == to {
            "itself"
        } else if entries[from].span.contains(&to) {
            "a group that holds it"
        } else if entries[to].span.contains(&from) {
            "its own member"
        } else {
            let shared_groups = tree.groups_around(to).filter(|&group| entries[group].span.contains(&from)).count();
            return Some(Declared { from, to, shared_groups, field });
        };
        field.fail(format!("{} cannot come after {relation}", quote(&entries[to].id)))
    });
    declared.collect()
}
