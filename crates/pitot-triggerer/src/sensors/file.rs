//! `wait_file` waits for files on the triggerer's file system.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use pitot_connect::Fault;
use pitot_dags::{DefinitionFolders, stays_in_its_data_folder};
use pitot_model::Name;
use pitot_model::definition::{Dag, DagFolder, Match, ObjectWait};
use pitot_model::pattern::KeyPattern;
use pitot_projects::Projects;
use serde_json::Value;

use super::Rendering;
use super::rendering::write_all;
use crate::objects::files::{self, Found};
use crate::objects::home::Home;
use crate::objects::python_glob::Glob;
use crate::objects::tally::{Criteria, Seen, Tally, skips_staging};
use crate::objects::{folder_of, is_staged_file};
use crate::permanent;
use crate::poller::{Observation, Round, Source, Style};

/// With at least this many waits in one folder, its names are listed once instead of being asked for one by one.
const WAITS_PER_LISTING: usize = 32;
/// The listing is given up in a folder with more than this many names for each wait.
const NAMES_PER_WAIT: usize = 8;
/// How many waits one blocking call checks.
const CHUNK: usize = 16_384;

pub struct Files;

pub struct Target {
    /// The DAG is held for its folder, so that all its waits share one copy of the path.
    dag: Arc<Dag>,
    home: Home,
    paths: Box<[KeyPattern]>,
    criteria: Arc<Criteria>,
    /// How the path is read, if the wait is Airflow's `FileSensor`.
    python_glob: Option<Glob>,
    /// Whether the paths are known to lie outside the folders from which definitions are read.
    is_vetted: AtomicBool,
}

impl Target {
    pub fn new(wait: &ObjectWait, rendering: &Rendering, projects: &Projects) -> Result<Self, Fault> {
        let dag = rendering.context.run.dag.clone();
        let criteria = Criteria::render(wait, rendering)?;
        if rendering.context.is_from_airflow() {
            let path = |template| KeyPattern::new(&rendering.text(template)?, Match::Wildcard).map_err(permanent);
            let paths: Box<[KeyPattern]> = wait.paths.iter().map(path).collect::<Result<_, Fault>>()?;
            let home = Home::of(projects, &dag.project, paths.iter().map(KeyPattern::source))?;
            let glob = if wait.matching == Match::Glob { Glob::Recursive } else { Glob::Flat };
            // Airflow lets a sensor look anywhere, even among the definitions.
            return Ok(Self { dag, home, paths, criteria, python_glob: Some(glob), is_vetted: AtomicBool::new(true) });
        }
        let paths = rendering.patterns(&wait.paths, wait.matching)?;
        let home = Home::of(projects, &dag.project, paths.iter().map(KeyPattern::source))?;
        let base = home.path_of(&dag.folder);
        let mut pairs = wait.paths.iter().zip(paths.iter());
        let is_vetted =
            home.project().is_none() || pairs.all(|(template, path)| stays_in_its_data_folder(&base, template, path));
        Ok(Self { dag, home, paths, criteria, python_glob: None, is_vetted: AtomicBool::new(is_vetted) })
    }

    /// Returns the absolute path of the folder that the paths start from.
    fn base(&self) -> PathBuf {
        self.home.path_of(&self.dag.folder)
    }

    /// Returns what tells that folder from others, without making its path.
    fn place(&self) -> (&str, &Path) {
        (&self.dag.project, &self.dag.folder)
    }

    fn is_vetted(&self) -> bool {
        self.is_vetted.load(Ordering::Relaxed)
    }

    /// Fails if a file that matches one of the paths would be loaded as a definition.
    fn vet(&self, places: &mut DefinitionFolders) -> Result<(), Fault> {
        if !self.is_vetted()
            && let Some(path) = self.paths.iter().find(|path| places.is_reached_by(&self.base(), path))
        {
            return Err(Fault::permanent(format!(
                "{} lies where definitions are read, so a file that lands there could be loaded as a DAG; \
                 begin the path with a folder that holds only data, such as inbox/",
                self.base().join(path.source()).display()
            )));
        }
        self.is_vetted.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn identity(&self) -> impl Eq + std::hash::Hash {
        (self.place(), &self.paths, &self.criteria, self.python_glob)
    }

    /// Returns the folder and the file name, if the wait is for one plain path.
    fn plain(&self) -> Option<(&str, &str)> {
        let [path] = &*self.paths else { return None };
        let key = path.literal().is_some_and(|literal| literal == path.source()).then(|| path.source())?;
        Some(key.split_at(folder_of(key).len())).filter(|(_, name)| !["", ".", ".."].contains(name))
    }

    fn look(&self) -> Result<Observation, Fault> {
        let base = &self.base();
        if let Some(glob) = self.python_glob {
            let is_met = self.paths.iter().all(|path| glob.finds_a_file(base, path.source()));
            return Ok(if is_met {
                Observation::Met(Value::Null)
            } else {
                Tally::judge(None, &self.criteria, &self.paths)
            });
        }
        let mut tally = None::<Tally>;
        let mut counted = HashSet::new();
        for (number, pattern) in self.paths.iter().enumerate() {
            // As in Airflow, a folder stands for the files below it.
            let found: Box<dyn Iterator<Item = Result<Found, Fault>>> =
                match pattern.literal().filter(|key| base.join(&**key).is_dir()) {
                    Some(folder) => Box::new(files::below(base, format!("{}/", folder.trim_end_matches('/')))),
                    None => files::matching(base, pattern),
                };
            let is_staged = |key: &str| skips_staging(pattern) && is_staged_file(pattern, key);
            for entry in found {
                let file = match entry? {
                    Found::File(file) => file,
                    Found::Unreadable(unreadable) => {
                        let sample = unreadable.sample_key();
                        if !is_staged(&sample) && !self.criteria.excludes(&sample) {
                            tally.get_or_insert_default().note_unreadable(unreadable.fault);
                        }
                        continue;
                    }
                };
                let seen = Seen {
                    key: &file.key,
                    size: file.size,
                    modified: file.modified,
                    version: &file.version(),
                    is_staged: is_staged(&file.key),
                };
                let is_new = self.paths.len() == 1 || counted.insert(file.key.clone());
                tally.get_or_insert_default().add(&self.criteria, number, is_new, &seen, || file.describe());
            }
        }
        Ok(Tally::judge(tally, &self.criteria, &self.paths))
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Target {}

impl std::hash::Hash for Target {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = Vec::from_iter(self.paths.iter().map(|path| self.base().join(path.source()).display().to_string()));
        write_all(out, &paths).and_then(|()| self.criteria.fmt(out))
    }
}

impl Source for Files {
    const STYLE: Style = Style::PolledTogether;
    type Target = Target;

    fn name(&self) -> &'static str {
        "file"
    }

    /// Returns the top two levels of the path, which usually tell one mounted file system from another.
    fn endpoint(&self, target: &Target) -> String {
        let path = target.base().join(target.paths.first().map(crate::objects::fixed_folder).unwrap_or_default());
        PathBuf::from_iter(path.components().take(3)).display().to_string()
    }

    async fn check(&self, round: &Round<Self>) {
        let one_chunk = async |start: usize| {
            let places = start..round.len().min(start + CHUNK);
            let targets = Vec::from_iter(places.clone().map(|at| round.shared_target(at)));
            let folders = match folders_to_vet_in(&targets).await {
                Ok(folders) => folders,
                Err(error) => {
                    let fault = Fault::transient(error.to_string());
                    round.report(places.map(|at| (at, Observation::Fault(fault.clone()))));
                    return;
                }
            };
            let looking = async { Ok(crate::off_runtime(move || vet_and_look(&targets, &folders)).await) };
            round.report(places.zip(round.endpoint().request(looking).await.unwrap_or_default()));
        };
        futures::stream::iter((0..round.len()).step_by(CHUNK)).for_each_concurrent(2, one_chunk).await;
    }
}

/// Reads what is known of the DAG folders of the targets that have not been vetted, by project.
async fn folders_to_vet_in(targets: &[Arc<Target>]) -> pitot_store::Result<HashMap<Name, DagFolder>> {
    let mut projects = HashMap::new();
    for project in targets.iter().filter(|target| !target.is_vetted()).filter_map(|target| target.home.project()) {
        projects.insert(project.name(), project);
    }
    let mut folders = HashMap::new();
    for (name, project) in projects {
        folders.extend(project.described_folder().await?.map(|folder| (name.clone(), folder)));
    }
    Ok(folders)
}

fn vet_and_look(targets: &[Arc<Target>], folders: &HashMap<Name, DagFolder>) -> Vec<Observation> {
    let mut places =
        HashMap::<_, _>::from_iter(folders.iter().map(|(name, folder)| (name, DefinitionFolders::of(folder))));
    let vet = |(target, seen): (&Arc<Target>, Observation)| match places.get_mut(&target.dag.project) {
        Some(places) => target.vet(places).map_or_else(Observation::Fault, |()| seen),
        None => seen,
    };
    targets.iter().zip(look_at_all(targets)).map(vet).collect()
}

fn look_at_all(targets: &[Arc<Target>]) -> Vec<Observation> {
    let mut homes = HashMap::new();
    let mut observations = look_in_folders(targets);
    for (target, seen) in targets.iter().zip(&mut observations) {
        let missing = homes.entry(target.place()).or_insert_with(|| files::missing_dag_folder(&target.base()));
        let may_be_the_cause = target.python_glob.is_none() && matches!(seen, Observation::Unmet(_));
        if let Some(fault) = missing.as_ref().filter(|_| may_be_the_cause) {
            *seen = Observation::Fault(fault.clone());
        }
    }
    observations
}

fn look_in_folders(targets: &[Arc<Target>]) -> Vec<Observation> {
    let mut by_folder = HashMap::<_, Vec<_>>::new();
    for (at, target) in targets.iter().enumerate() {
        if let Some((folder, name)) = target.plain() {
            by_folder.entry((target.place(), folder)).or_default().push((at, name));
        }
    }
    let mut absent = vec![false; targets.len()];
    for ((_, folder), waits) in by_folder.into_iter().filter(|(_, waits)| waits.len() >= WAITS_PER_LISTING) {
        if let Some(names) = names_in(&targets[waits[0].0].base().join(folder), waits.len() * NAMES_PER_WAIT) {
            for (at, name) in waits {
                absent[at] = !names.contains(std::ffi::OsStr::new(name));
            }
        }
    }
    let look = |(target, absent): (&Arc<Target>, bool)| match absent {
        true => Tally::judge(None, &target.criteria, &target.paths),
        false => target.look().unwrap_or_else(Observation::Fault),
    };
    targets.iter().zip(absent).map(look).collect()
}

/// Returns the names in a folder, or `None` if it cannot be read or has more than `limit` names.
fn names_in(folder: &Path, limit: usize) -> Option<HashSet<OsString>> {
    let entries = files::unless_absent(folder, std::fs::read_dir(folder)).ok()?.into_iter().flatten();
    let names: HashSet<_> =
        entries.take(limit + 1).map(|entry| Some(entry.ok()?.file_name())).collect::<Option<_>>()?;
    (names.len() <= limit).then_some(names)
}
