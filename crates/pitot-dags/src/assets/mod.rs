//! Joins what the Python files say about assets, since any file may refer to an asset that another defines.
//!
//! An asset is the dataset that has its name. It becomes a declared dataset if it has more than a name.

pub(crate) mod references;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pitot_model::definition::{
    AirflowFile, Asset, Dataset, Existing, Problem, Severity, Watch, WatchSource, WatchTrigger,
};
use pitot_model::{DagId, DatasetName, Name};

use crate::file::File;
use crate::python::PythonFile;
use crate::report::{Diagnostic, Position, quote};

/// The name of each asset whose URI differs from its name, by that URI.
pub(crate) type AssetNames = BTreeMap<String, DatasetName>;

/// An asset in the schedule, the inlets or the outlets of one DAG.
#[derive(Clone, PartialEq)]
pub struct UsedAsset {
    /// The DAG that uses the asset.
    pub dag: DagId,
    /// The line of that DAG.
    pub line: u32,
    /// The file of that DAG, without its text.
    pub file: AirflowFile,
    /// The asset's name.
    pub name: DatasetName,
    /// The asset's details, as this DAG gives them.
    pub asset: Asset,
    /// The triggers of the asset's watchers. Their `datasets` are filled in once all files are known.
    pub triggers: Vec<WatchTrigger>,
}

/// The folder's files, with the assets declared in them and with names in place of URIs.
pub(crate) struct Linked {
    project: Name,
    /// Sorted by path.
    pub files: Vec<Arc<File>>,
    pub names: AssetNames,
    pub problems: Vec<Problem>,
}

/// Links `files`, which must be sorted by path and include those of `python`. `earlier` is the previous result's names.
pub(crate) fn link(project: &Name, files: Vec<Arc<File>>, python: &[Arc<PythonFile>], earlier: &AssetNames) -> Linked {
    let mut linked = Linked { project: project.clone(), files, names: AssetNames::new(), problems: Vec::new() };
    let mut uses = Vec::from_iter(python.iter().flat_map(|file| &file.assets));
    // Of two assets that clash, the one that was there before wins.
    uses.sort_by_key(|used| earlier.get(&used.asset.uri) != Some(&used.name));
    let aliases: HashSet<&str> = python.iter().flat_map(|file| &file.aliases).map(|alias| &**alias).collect();
    let assets = merge(linked.refuse_clashes(uses, &aliases));

    if python.iter().any(|file| file.file.broken) {
        // What a broken file has defined stays in force, and so must the URIs of its assets.
        let is_superseded = |uri: &str, name: &str| assets.contains_key(uri) || assets.contains_key(name);
        let kept = earlier.iter().filter(|(uri, name)| !is_superseded(uri, name));
        linked.names.extend(kept.map(|(uri, name)| (uri.clone(), name.clone())));
    }
    for used in assets.into_values() {
        if used.asset.uri != *used.name {
            linked.names.insert(used.asset.uri.clone(), used.name.clone());
        }
        if used.asset != Asset::plain(&used.name) || !used.triggers.is_empty() {
            linked.declare(used);
        }
    }
    references::replace_uris(&mut linked.files, &linked.names);
    linked
}

impl Linked {
    /// Takes out each DAG that has an asset whose name or URI means something else. Returns the other uses.
    fn refuse_clashes<'a>(&mut self, uses: Vec<&'a UsedAsset>, aliases: &HashSet<&str>) -> Vec<&'a UsedAsset> {
        let declared = self.files.iter().flat_map(|file| &file.datasets);
        let declared: HashSet<DatasetName> = declared.map(|dataset| dataset.name.clone()).collect();
        let mut owners = HashMap::<&str, &UsedAsset>::new();
        let mut accepted = Vec::new();
        for used in uses {
            let name: &str = &used.name;
            let uri = used.asset.uri.as_str();
            let mut earlier = [name, uri].into_iter().filter_map(|text| owners.get(text).copied());
            let rival = earlier.find(|other| other.name != used.name || other.asset.uri != uri);
            let clash = match rival {
                Some(other) => format!("{} in {}", describe(other), other.file.path),
                None if aliases.contains(name) || aliases.contains(uri) => "an alias of the same name".to_owned(),
                None if uri != name && declared.contains(uri) => format!("the dataset {} in YAML", quote(uri)),
                None => {
                    owners.entry(name).or_insert(used);
                    owners.entry(uri).or_insert(used);
                    accepted.push(used);
                    continue;
                }
            };
            let diagnostic = Diagnostic::new(format!("{} clashes with {clash}", describe(used)));
            self.report(used, diagnostic.help("give an asset one name and one URI everywhere, or use `Asset.ref`"));
            if let Some(file) = self.file_mut(&used.file.path) {
                file.dags.retain(|(_, dag)| dag.id != used.dag);
                file.broken = true;
            }
        }
        accepted
    }

    /// Adds the asset to the YAML document of its dataset, or else declares the dataset in the asset's own file.
    fn declare(&mut self, used: UsedAsset) {
        let watch = (!used.triggers.is_empty()).then(|| Watch {
            source: WatchSource::Trigger { file: used.file.clone(), triggers: used.triggers.clone() },
            // A trigger keeps its own time, so nothing goes by this interval.
            poke_interval: Duration::from_secs(60),
            partition: None,
            existing: Existing::Emit,
        });
        let project = self.project.clone();
        let is_it = |dataset: &Arc<Dataset>| dataset.name == used.name;
        let in_yaml = self.files.iter_mut().find(|file| file.datasets.iter().any(is_it));
        let in_yaml = in_yaml.and_then(|file| Arc::make_mut(file).datasets.iter_mut().find(|one| is_it(one)));
        if let Some(dataset) = in_yaml.map(Arc::make_mut) {
            let is_watched_twice = watch.is_some() && dataset.watch.is_some();
            dataset.asset = Some(used.asset.clone());
            dataset.watch = dataset.watch.take().or(watch);
            if is_watched_twice {
                let message = format!("the watchers of {} do not run, since it has a `watch` in YAML", describe(&used));
                self.report(&used, Diagnostic::new(message).help("remove the one or the other"));
            }
        } else if let Some(file) = self.file_mut(&used.file.path) {
            file.datasets.push(Arc::new(Dataset {
                name: used.name,
                project,
                folder: PathBuf::new(),
                description: None,
                watch,
                freshness: None,
                on_late: Vec::new(),
                asset: Some(used.asset),
            }));
        }
    }

    fn file_mut(&mut self, path: &str) -> Option<&mut File> {
        let index = self.files.binary_search_by(|file| file.path.as_str().cmp(path)).ok()?;
        Some(Arc::make_mut(&mut self.files[index]))
    }

    fn report(&mut self, used: &UsedAsset, diagnostic: Diagnostic) {
        let diagnostic = Diagnostic { message: format!("DAG {}: {}", used.dag, diagnostic.message), ..diagnostic };
        let at = Position { line: used.line, column: 1 };
        self.problems.push(diagnostic.into_problem(Severity::Error, &used.file.path, at));
    }
}

fn describe(used: &UsedAsset) -> String {
    format!("the asset {} with the URI {}", quote(&used.name), quote(&used.asset.uri))
}

/// Returns each asset once, with all its watchers, and with the first group and the first `extra` that any DAG gives.
fn merge(mut uses: Vec<&UsedAsset>) -> BTreeMap<DatasetName, UsedAsset> {
    // An asset belongs to a file that gives its watchers, so that they keep running while that file is broken.
    uses.sort_by_key(|used| used.triggers.is_empty());
    let mut assets = BTreeMap::<DatasetName, UsedAsset>::new();
    let mut datasets_of = HashMap::<(&str, &str), Vec<DatasetName>>::new();
    for used in uses {
        let merged =
            assets.entry(used.name.clone()).or_insert_with(|| UsedAsset { triggers: Vec::new(), ..used.clone() });
        if merged.asset.group == Asset::DEFAULT_GROUP {
            merged.asset.group.clone_from(&used.asset.group);
        }
        if merged.asset.extra.is_empty() {
            merged.asset.extra.clone_from(&used.asset.extra);
        }
        for trigger in &used.triggers {
            if !merged.triggers.iter().any(|known| known.is_same_as(trigger)) {
                merged.triggers.push(trigger.clone());
                let key = (trigger.class.as_str(), trigger.arguments.as_str());
                datasets_of.entry(key).or_default().push(used.name.clone());
            }
        }
    }
    for trigger in assets.values_mut().flat_map(|merged| &mut merged.triggers) {
        let mut datasets = datasets_of[&(trigger.class.as_str(), trigger.arguments.as_str())].clone();
        datasets.sort();
        trigger.datasets = datasets;
    }
    assets
}
