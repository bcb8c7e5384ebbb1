//! Joins the scans of several projects. DAG ids and dataset names are shared by all of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pitot_model::definition::{Dataset, Problem, ProjectFile, Severity};
use pitot_model::scheduling::{DefinedDag, Definitions};
use pitot_model::{DagId, DatasetName, Name};

use crate::Scan;
use crate::assets::AssetNames;
use crate::assets::references::replace_uris;
use crate::cross_file::{NameKind, UnknownName};
use crate::report::quote;

/// Returns the definitions of all `scans` in the form that the engine takes, with their problems. While
/// `more_may_come`, a name that no file defines is not worth a warning.
pub fn combine(scans: &[&Scan], more_may_come: bool) -> (Definitions, Vec<Problem>) {
    let mut definitions = Definitions::default();
    for scan in scans {
        add(&mut definitions, scan, &asset_names_beside(scan, scans));
    }
    let mut clashes = Vec::new();
    if scans.len() > 1 {
        clashes.extend(shared_dag_ids(&definitions.dags));
        clashes.extend(merge_datasets(&mut definitions.datasets));
    }
    let unknown = Vec::from_iter(scans.iter().flat_map(|scan| &scan.unknown_names));
    let mut needless = HashSet::new();
    if !unknown.is_empty() && (more_may_come || scans.len() > 1) {
        let known = known_names(&definitions, scans);
        let is_needless = |one: &&UnknownName| more_may_come || known.contains(&(one.kind, &*one.name));
        needless.extend(unknown.into_iter().filter(is_needless).map(|one| &one.warning));
    }
    let own = scans.iter().flat_map(|scan| &scan.problems).filter(|problem| !needless.contains(problem));
    let problems = own.cloned().chain(clashes).collect();
    (definitions, problems)
}

/// Returns the names that the other projects give to URIs, and that `scan` has not given a name itself.
fn asset_names_beside(scan: &Scan, scans: &[&Scan]) -> AssetNames {
    let all = scans.iter().flat_map(|other| &other.folder.asset_names);
    let new = all.filter(|(uri, _)| !scan.folder.asset_names.contains_key(*uri));
    new.map(|(uri, name)| (uri.clone(), name.clone())).collect()
}

fn add(definitions: &mut Definitions, scan: &Scan, asset_names: &AssetNames) {
    let mut files = scan.files.clone();
    replace_uris(&mut files, asset_names);
    for file in &files {
        let path = Name::from(file.path.as_str());
        let dags = file.dags.iter().cloned().map(|(version, dag)| DefinedDag { file: path.clone(), version, dag });
        definitions.dags.extend(dags);
        definitions.datasets.extend(file.datasets.iter().map(|dataset| (path.clone(), dataset.clone())));
        definitions.broken_files.extend(file.broken.then(|| ProjectFile::new(&scan.project, &path)));
    }
}

fn known_names<'a>(definitions: &'a Definitions, scans: &[&'a Scan]) -> HashSet<(NameKind, &'a str)> {
    let dags = || definitions.dags.iter().map(|defined| &*defined.dag);
    let declared = definitions.datasets.iter().map(|(_, dataset)| &dataset.name);
    let mut datasets: HashSet<&str> =
        declared.chain(dags().flat_map(|dag| dag.outlet_datasets())).map(|it| &**it).collect();
    for (uri, name) in scans.iter().flat_map(|scan| &scan.folder.asset_names) {
        if datasets.contains(&**name) {
            datasets.insert(uri);
        }
    }
    let datasets = datasets.into_iter().map(|name| (NameKind::Dataset, name));
    dags().map(|dag| (NameKind::Dag, &*dag.id)).chain(datasets).collect()
}

/// Reports each DAG whose id another project has too. The engine keeps the one that was in force first.
fn shared_dag_ids(dags: &[DefinedDag]) -> Vec<Problem> {
    let mut firsts = HashMap::<&DagId, &DefinedDag>::new();
    let mut problems = Vec::new();
    for defined in dags {
        let first = *firsts.entry(&defined.dag.id).or_insert(defined);
        if first.dag.project != defined.dag.project {
            problems.extend(clash(NameKind::Dag, &defined.dag.id, &first.source(), &defined.source()));
        }
    }
    problems
}

/// Keeps one declaration of a dataset that several projects declare, unless more than one has Pitot act on it.
fn merge_datasets(datasets: &mut Vec<(Name, Arc<Dataset>)>) -> Vec<Problem> {
    let acts = |dataset: &Dataset| dataset.watch.is_some() || dataset.freshness.is_some();
    let source = |(file, dataset): &(Name, Arc<Dataset>)| ProjectFile::new(&dataset.project, file);
    let mut declarations = std::mem::take(datasets);
    declarations.sort_by_key(|(_, dataset)| !acts(dataset));
    let mut places = HashMap::<DatasetName, usize>::new();
    let mut problems = Vec::new();
    for declared in declarations {
        let dataset = &declared.1;
        let place = *places.entry(dataset.name.clone()).or_insert(datasets.len());
        match datasets.get_mut(place).filter(|(_, first)| first.project != dataset.project) {
            Some((_, first)) if !acts(dataset) => {
                if first.asset.is_none() && dataset.asset.is_some() {
                    Arc::make_mut(first).asset.clone_from(&dataset.asset);
                }
                continue;
            }
            Some(first) => problems.extend(clash(NameKind::Dataset, &dataset.name, &source(first), &source(&declared))),
            None => {}
        }
        datasets.push(declared);
    }
    problems
}

/// Returns an error for each of the two files.
fn clash(kind: NameKind, name: &str, one: &ProjectFile, other: &ProjectFile) -> [Problem; 2] {
    [(one, other), (other, one)].map(|(here, there)| {
        let message =
            format!("the {kind} {} is also defined in {} of the project {}", quote(name), there.path, there.project);
        let suggestion = Some("rename or remove one of them; the one that came first stays in force".to_owned());
        Problem { suggestion, ..Problem::new(Severity::Error, &here.project, &here.path, message) }
    })
}
