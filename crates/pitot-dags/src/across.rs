//! The checks that need every file.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use pitot_model::definition::{Dag, Problem, Severity, dataset_cycles};
use pitot_model::{DagId, DatasetName, Name};

use crate::file::Loaded;
use crate::report::{Diagnostic, Position, quote};
use crate::spelling::Speller;

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Thing {
    #[strum(to_string = "DAG")]
    Dag,
    #[strum(to_string = "dataset")]
    Dataset,
}

/// What a file says of a name that other files share. Documents with errors count too, so that one error does not
/// raise warnings elsewhere.
pub enum Mention {
    Defines(Thing, Name),
    Produces(DatasetName),
    Needs(Thing, Name),
    NeedsTask {
        dag: DagId,
        name: Name,
        is_group: bool,
    },
    /// It watches or awaits that folder or file.
    ReadsData(PathBuf),
}

type Place<'a> = (&'a str, Position);

#[derive(Default)]
struct Index<'a> {
    defined: HashMap<(Thing, &'a str), Place<'a>>,
    /// In file order, so that suggestions are the same in every scan.
    dag_ids: Vec<&'a str>,
    dataset_names: Vec<&'a str>,
    produced: HashSet<&'a str>,
    dags: HashMap<&'a str, &'a Dag>,
    /// The task and group ids of those DAGs that are waited for.
    members: HashMap<&'a str, HashSet<(bool, &'a str)>>,
    speller: Speller,
}

pub fn check(files: &[&Loaded]) -> Vec<Problem> {
    let mentions = files
        .iter()
        .flat_map(|loaded| loaded.mentions.iter().map(|(at, mention)| ((loaded.file.path.as_str(), *at), mention)));
    let mut index = Index::default();
    for (_, dag) in files.iter().flat_map(|loaded| &loaded.file.dags) {
        index.dags.entry(&dag.id).or_insert(dag);
    }
    let mut problems = Vec::new();
    for (place, mention) in mentions.clone() {
        problems.extend(index.add(place, mention).map(|fault| fault.into_problem(Severity::Error, place.0, place.1)));
    }
    for ((file, at), mention) in mentions {
        problems.extend(index.lacks(mention).map(|fault| fault.into_problem(Severity::Warning, file, at)));
    }
    for cycle in dataset_cycles(index.dags.values().copied()) {
        let place = cycle.first().and_then(|id| index.defined.get(&(Thing::Dag, id)));
        problems.extend(place.map(|(file, at)| endless(&cycle).into_problem(Severity::Error, file, *at)));
    }
    problems
}

impl<'a> Index<'a> {
    /// Records what `mention` provides. The fault is a second definition.
    fn add(&mut self, place: Place<'a>, mention: &'a Mention) -> Option<Diagnostic> {
        match mention {
            Mention::Defines(thing, name) => match self.defined.entry((*thing, name)) {
                Entry::Occupied(first) => return Some(defined_twice(*thing, name, *first.get(), place)),
                Entry::Vacant(vacant) => {
                    vacant.insert(place);
                    if *thing == Thing::Dag { &mut self.dag_ids } else { &mut self.dataset_names }.push(name);
                }
            },
            Mention::Produces(name) if self.produced.insert(name) => self.dataset_names.push(name),
            _ => {}
        }
        None
    }

    fn lacks(&mut self, mention: &'a Mention) -> Option<Diagnostic> {
        match mention {
            Mention::Needs(thing, name) if self.defined.contains_key(&(*thing, name)) => None,
            Mention::Needs(Thing::Dag, id) => {
                let fault = Diagnostic::new(format!("there is no DAG {} here", quote(id)));
                Some(fault.meant(self.speller.nearest(id, self.dag_ids.iter().copied())))
            }
            Mention::Needs(Thing::Dataset, name) if !self.produced.contains(&**name) => {
                let help = "if its events are published from outside, declare it in a `dataset:` document";
                let fault = Diagnostic::new(format!("nothing here produces or watches the dataset {}", quote(name)));
                Some(fault.help(help).meant(self.speller.nearest(name, self.dataset_names.iter().copied())))
            }
            Mention::NeedsTask { dag, name, is_group } => self.lacks_member(self.dags.get(&**dag)?, name, *is_group),
            _ => None,
        }
    }

    fn lacks_member(&mut self, dag: &'a Dag, name: &str, is_group: bool) -> Option<Diagnostic> {
        let members = self.members.entry(&dag.id).or_insert_with(|| members_of(dag).collect());
        if members.contains(&(is_group, name)) {
            return None;
        }
        let (wanted, other) = if is_group { ("group", "task") } else { ("task", "group") };
        let fault = Diagnostic::new(format!("the DAG {} has no {wanted} {}", quote(&dag.id), quote(name)));
        Some(match members.contains(&(!is_group, name)) {
            true => fault.help(format!("it is a {other}; name it with `{other}`")),
            false => fault.meant(self.speller.nearest(name, members_of(dag).map(|(_, id)| id))),
        })
    }
}

/// Task and group ids, each with whether it is a group's.
fn members_of(dag: &Dag) -> impl Iterator<Item = (bool, &str)> {
    dag.tasks.iter().flat_map(|task| {
        let groups = std::iter::successors(task.group.as_deref(), |group| Some(group.rsplit_once('.')?.0));
        std::iter::once((false, &*task.id)).chain(groups.map(|group| (true, group)))
    })
}

pub fn defined_twice(thing: Thing, name: &str, first: Place, second: Place) -> Diagnostic {
    let subject = format!("the {thing} {} is defined twice", quote(name));
    if first == second {
        return Diagnostic::new(format!("{subject} by `for_each`"))
            .help("put a placeholder in it that differs for each entry");
    }
    let show = |(file, at): Place| format!("{file}:{}", at.line);
    Diagnostic::new(format!("{subject}: at {} and at {}", show(first), show(second)))
        .help("rename or remove one of them")
}

fn endless(cycle: &[DagId]) -> Diagnostic {
    const SHOWN: usize = 20;
    let mut names: Vec<String> = cycle.iter().take(SHOWN).map(|id| quote(id)).collect();
    names.extend((cycle.len() > SHOWN).then(|| format!("and {} more", cycle.len() - SHOWN)));
    let message = match &names[..] {
        [name] => format!("the DAG {name} would trigger itself without end"),
        _ => format!("the DAGs {} would trigger each other without end", names.join(", ")),
    };
    Diagnostic::new(message)
        .help("break the cycle: remove an outlet, or move a dataset from `triggered_by` to `requires`")
}
