//! Checks what needs every file: duplicate names, references to missing names, and cycles of triggers.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use pitot_model::definition::{Dag, Problem, Severity, dataset_cycles};
use pitot_model::{DagId, DatasetName, Name};

use crate::assets::Linked;
use crate::file::Loaded;
use crate::report::{Diagnostic, Position, quote};
use crate::spelling::Speller;

/// The kinds of name that are unique across the folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum NameKind {
    #[strum(to_string = "DAG")]
    Dag,
    #[strum(to_string = "dataset")]
    Dataset,
}

/// What a file says about a name or a path that other files share. Documents with errors are counted too, so that one
/// error does not raise warnings in other files.
pub enum Mention {
    Defines(NameKind, Name),
    Produces(DatasetName),
    Needs(NameKind, Name),
    NeedsTask {
        dag: DagId,
        name: Name,
        is_group: bool,
    },
    /// The file watches or awaits this folder or file.
    ReadsData(PathBuf),
}

type Place<'a> = (&'a str, Position);

#[derive(Default)]
struct Index<'a> {
    defined: HashMap<(NameKind, &'a str), Place<'a>>,
    /// The DAG ids in file order, so that suggestions are the same in every scan.
    dag_ids: Vec<&'a str>,
    dataset_names: Vec<&'a str>,
    produced: HashSet<&'a str>,
    dags: HashMap<&'a str, &'a Dag>,
    /// The task and group ids of those DAGs that are waited for.
    members: HashMap<&'a str, HashSet<(bool, &'a str)>>,
    speller: Speller,
}

/// A warning that a file names something that its project lacks. Another project may have it.
#[derive(Clone, Debug)]
pub(crate) struct UnknownName {
    pub kind: NameKind,
    pub name: Name,
    pub warning: Problem,
}

/// `linked` holds the same `files`, in the form in which they are put in force.
pub(crate) fn check(files: &[&Loaded], linked: &Linked) -> (Vec<Problem>, Vec<UnknownName>) {
    let mentions = files
        .iter()
        .flat_map(|loaded| loaded.mentions.iter().map(|(at, mention)| ((loaded.file.path.as_str(), *at), mention)));
    let mut index = Index::default();
    for (_, dag) in linked.files.iter().flat_map(|file| &file.dags) {
        index.dags.entry(&dag.id).or_insert(dag);
    }
    let mut problems = linked.problems.clone();
    for (place, mention) in mentions.clone() {
        problems.extend(
            index.add(place, mention).map(|diagnostic| diagnostic.into_problem(Severity::Error, place.0, place.1)),
        );
    }
    for (uri, name) in &linked.names {
        index.join_spellings(uri, name);
    }
    let mut unknown_names = Vec::new();
    for ((file, at), mention) in mentions {
        let Some(diagnostic) = index.missing(mention) else { continue };
        let warning = diagnostic.into_problem(Severity::Warning, file, at);
        if let Mention::Needs(kind, name) = mention {
            unknown_names.push(UnknownName { kind: *kind, name: name.clone(), warning: warning.clone() });
        }
        problems.push(warning);
    }
    for cycle in dataset_cycles(index.dags.values().copied()) {
        let place = cycle.first().and_then(|id| index.defined.get(&(NameKind::Dag, id)));
        problems.extend(place.map(|(file, at)| trigger_cycle(&cycle).into_problem(Severity::Error, file, *at)));
    }
    (problems, unknown_names)
}

impl<'a> Index<'a> {
    /// Records what `mention` defines or produces. Returns an error if the name is already defined.
    fn add(&mut self, place: Place<'a>, mention: &'a Mention) -> Option<Diagnostic> {
        match mention {
            Mention::Defines(kind, name) => match self.defined.entry((*kind, name)) {
                Entry::Occupied(first) => return Some(defined_twice(*kind, name, *first.get(), place)),
                Entry::Vacant(vacant) => {
                    vacant.insert(place);
                    match kind {
                        NameKind::Dag => self.dag_ids.push(name),
                        NameKind::Dataset => self.dataset_names.push(name),
                    }
                }
            },
            Mention::Produces(name) if self.produced.insert(name) => self.dataset_names.push(name),
            Mention::Produces(_) | Mention::Needs(..) | Mention::NeedsTask { .. } | Mention::ReadsData(_) => {}
        }
        None
    }

    /// Counts both the URI and the name of an asset as produced, if either is produced or declared.
    fn join_spellings(&mut self, uri: &'a str, name: &'a str) {
        let is_declared = self.defined.contains_key(&(NameKind::Dataset, name));
        if is_declared || self.produced.contains(uri) || self.produced.contains(name) {
            self.produced.extend([uri, name]);
        }
    }

    /// Returns a warning if `mention` refers to something that no file defines or produces.
    fn missing(&mut self, mention: &'a Mention) -> Option<Diagnostic> {
        match mention {
            Mention::Needs(kind, name) if self.defined.contains_key(&(*kind, name)) => None,
            Mention::Needs(NameKind::Dag, id) => {
                let diagnostic = Diagnostic::new(format!("there is no DAG {} here", quote(id)));
                Some(diagnostic.suggest(self.speller.nearest(id, self.dag_ids.iter().copied())))
            }
            Mention::Needs(NameKind::Dataset, name) if !self.produced.contains(&**name) => {
                let help = "if its events are published from outside, declare it in a `dataset:` document";
                let diagnostic =
                    Diagnostic::new(format!("nothing here produces or watches the dataset {}", quote(name)));
                Some(diagnostic.help(help).suggest(self.speller.nearest(name, self.dataset_names.iter().copied())))
            }
            Mention::NeedsTask { dag, name, is_group } => self.missing_member(self.dags.get(&**dag)?, name, *is_group),
            Mention::Needs(NameKind::Dataset, _)
            | Mention::Defines(..)
            | Mention::Produces(_)
            | Mention::ReadsData(_) => None,
        }
    }

    fn missing_member(&mut self, dag: &'a Dag, name: &str, is_group: bool) -> Option<Diagnostic> {
        let members = self.members.entry(&dag.id).or_insert_with(|| members_of(dag).collect());
        if members.contains(&(is_group, name)) {
            return None;
        }
        let (wanted, other) = if is_group { ("group", "task") } else { ("task", "group") };
        let diagnostic = Diagnostic::new(format!("the DAG {} has no {wanted} {}", quote(&dag.id), quote(name)));
        Some(match members.contains(&(!is_group, name)) {
            true => diagnostic.help(format!("it is a {other}; name it with `{other}`")),
            false => diagnostic.suggest(self.speller.nearest(name, members_of(dag).map(|(_, id)| id))),
        })
    }
}

/// Returns the DAG's task and group ids, each with whether it is a group's.
fn members_of(dag: &Dag) -> impl Iterator<Item = (bool, &str)> {
    dag.tasks.iter().flat_map(|task| {
        let groups = std::iter::successors(task.group.as_deref(), |group| Some(group.rsplit_once('.')?.0));
        std::iter::once((false, &*task.id)).chain(groups.map(|group| (true, group)))
    })
}

pub fn defined_twice(kind: NameKind, name: &str, first: Place, second: Place) -> Diagnostic {
    let subject = format!("the {kind} {} is defined twice", quote(name));
    if first == second {
        return Diagnostic::new(format!("{subject} by `for_each`"))
            .help("put a placeholder in it that differs for each entry");
    }
    let show = |(file, at): Place| format!("{file}:{}", at.line);
    Diagnostic::new(format!("{subject}: at {} and at {}", show(first), show(second)))
        .help("rename or remove one of them")
}

fn trigger_cycle(cycle: &[DagId]) -> Diagnostic {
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
