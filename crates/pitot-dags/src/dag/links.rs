//! Turns `after` into dependencies between tasks, and orders the tasks by them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use super::outline::Outline;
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

/// Everything is indexed as the outline's entries are.
pub struct Links<'a> {
    outline: &'a Outline<'a>,
    declared: Vec<Declared<'a>>,
    /// Each upstream task, with the index of the declaration that made it one.
    upstream: Vec<Vec<(usize, usize)>>,
    /// Ascending.
    downstream: Vec<Vec<usize>>,
}

/// The first tasks, or the last tasks, of each group.
struct Ends<'a> {
    outline: &'a Outline<'a>,
    /// For each task, the most groups that it shares with a neighbour on this side.
    shared_groups: Vec<usize>,
    known: HashMap<usize, Vec<usize>>,
}

impl<'a> Ends<'a> {
    fn new(outline: &'a Outline<'a>) -> Self {
        Self { outline, shared_groups: vec![0; outline.entries.len()], known: HashMap::new() }
    }

    /// The tasks in `entry` that have no neighbour within it on this side. All links within it must be known.
    fn of(&mut self, entry: usize) -> &[usize] {
        self.known.entry(entry).or_insert_with(|| {
            let entries = &self.outline.entries;
            let groups_around = self.outline.groups_around(entry).count();
            let tasks = entries[entry].span.clone().filter(|&index| !entries[index].is_group);
            tasks.filter(|&task| self.shared_groups[task] <= groups_around).collect()
        })
    }

    fn note(&mut self, task: usize, shared_groups: usize) {
        self.shared_groups[task] = self.shared_groups[task].max(shared_groups);
    }
}

impl<'a> Links<'a> {
    pub fn new(outline: &'a Outline<'a>) -> Option<Self> {
        let mut declared = declarations(outline);
        // Inner links first, since they decide a group's ends.
        declared.sort_by_key(|link| Reverse(link.shared_groups));
        let mut firsts = Ends::new(outline);
        let mut lasts = Ends::new(outline);
        let mut upstream = vec![Vec::new(); outline.entries.len()];
        let mut count = 0;
        for (index, link) in declared.iter().enumerate() {
            let sources = lasts.of(link.from).to_vec();
            let targets = firsts.of(link.to).to_vec();
            count += sources.len() * targets.len();
            if count > limits::DEPENDENCIES {
                let message = format!("the DAG has more than {} dependencies", limits::DEPENDENCIES);
                return link.field.fail(Diagnostic::new(message).help("put an `empty` task between two large groups"));
            }
            link.field.reader.report.spend(sources.len() * targets.len() * size_of::<u32>(), link.field.at())?;
            sources.iter().for_each(|&task| lasts.note(task, link.shared_groups));
            for task in targets {
                firsts.note(task, link.shared_groups);
                upstream[task].extend(sources.iter().map(|&source| (source, index)));
            }
        }
        let mut downstream = vec![Vec::new(); upstream.len()];
        for (task, sources) in upstream.iter_mut().enumerate() {
            sources.sort_unstable();
            sources.dedup_by_key(|(source, _)| *source);
            sources.iter().for_each(|&(source, _)| downstream[source].push(task));
        }
        Some(Self { outline, declared, upstream, downstream })
    }

    pub fn upstream(&self, task: usize) -> impl Iterator<Item = usize> {
        self.upstream[task].iter().map(|&(source, _)| source)
    }

    /// Whether one of `entries` comes directly after `task`.
    pub fn leads_into(&self, task: usize, entries: &Range<usize>) -> bool {
        let next = &self.downstream[task];
        next.get(next.partition_point(|&other| other < entries.start)).is_some_and(|other| entries.contains(other))
    }

    /// The tasks, each after its upstream tasks and otherwise in file order.
    pub fn order(&self) -> Option<Vec<usize>> {
        let mut unplaced_upstream: Vec<usize> = self.upstream.iter().map(Vec::len).collect();
        let is_ready = |&index: &usize| unplaced_upstream[index] == 0 && !self.outline.entries[index].is_group;
        let mut ready: BinaryHeap<_> = (0..self.upstream.len()).filter(is_ready).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(task)) = ready.pop() {
            order.push(task);
            for &next in &self.downstream[task] {
                unplaced_upstream[next] -= 1;
                ready.extend((unplaced_upstream[next] == 0).then_some(Reverse(next)));
            }
        }
        let stuck: Vec<bool> = unplaced_upstream.iter().map(|&count| count > 0).collect();
        self.report_cycles(&stuck);
        (!stuck.contains(&true)).then_some(order)
    }

    /// Every stuck task has a stuck task upstream, so a walk that way ends in a cycle or joins an earlier walk.
    fn report_cycles(&self, stuck: &[bool]) {
        let mut visited = vec![false; stuck.len()];
        for start in (0..stuck.len()).filter(|&task| stuck[task]) {
            let mut task = start;
            let mut walk = Vec::new();
            while !std::mem::replace(&mut visited[task], true)
                && let Some(&(source, link)) = self.upstream[task].iter().find(|(source, _)| stuck[*source])
            {
                walk.push((task, link));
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
        let mut ids: Vec<&str> = path.iter().map(|&task| &*self.outline.entries[task].id).collect();
        if ids.len() > SHOWN {
            ids.splice(SHOWN - 2..ids.len() - 1, ["…"]);
        }
        Diagnostic::new(format!("the tasks form a cycle: {}", ids.join(" → ")))
            .help("remove one of these from an `after`")
    }
}

fn declarations<'a>(outline: &Outline<'a>) -> Vec<Declared<'a>> {
    let entries = &outline.entries;
    let names = entries.iter().enumerate().flat_map(|(to, entry)| {
        entry.field.peek("after").and_then(Field::given).into_iter().flat_map(Field::items).map(move |name| (to, name))
    });
    let declared = names.filter_map(|(to, field)| {
        let from = outline.resolve(to, field)?;
        let relation = match () {
            () if from == to => "itself",
            () if entries[from].span.contains(&to) => "a group that holds it",
            () if entries[to].span.contains(&from) => "its own member",
            () => {
                let shared_groups =
                    outline.groups_around(to).filter(|&group| entries[group].span.contains(&from)).count();
                return Some(Declared { from, to, shared_groups, field });
            }
        };
        field.fail(format!("{} cannot come after {relation}", quote(&entries[to].id)))
    });
    declared.collect()
}
