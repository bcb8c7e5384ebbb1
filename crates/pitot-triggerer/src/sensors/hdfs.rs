//! `wait_hdfs`. A folder is listed at most once a round, for all the waits that look into it.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use pitot_connect::{Entry, Fault};
use pitot_model::definition::ObjectWait;
use pitot_model::pattern::{KeyPattern, Segment};
use serde_json::json;
use tokio::sync::OnceCell;

use super::Rendering;
use super::rendering::write_all;
use crate::endpoint::Endpoint;
use crate::objects::tally::{Criteria, Seen, Tally, skips_staging};
use crate::objects::{fixed_folder, folder_of, is_staged_object};
use crate::poller::{Observation, Round, Source, Style};
use crate::{Services, lock, permanent};

/// With more plain paths than this in one folder, it is listed instead of being asked for each.
const STATUSES_PER_LISTING: usize = 4;

pub struct Hdfs(pub Arc<Services>);

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    conn: String,
    paths: Box<[KeyPattern]>,
    criteria: Arc<Criteria>,
}

impl Target {
    pub fn new(conn: &str, wait: &ObjectWait, rendering: &Rendering) -> Result<Self, Fault> {
        let paths = rendering.patterns(&wait.paths, wait.matching)?;
        if let Some(relative) = paths.iter().find(|path| !path.prefix().starts_with('/')) {
            return Err(permanent(format!("an HDFS path must start with a slash, but {} does not", relative.source())));
        }
        Ok(Self { conn: conn.to_owned(), paths, criteria: Criteria::render(wait, rendering)? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_all(out, &self.paths)?;
        write!(out, " on {}{}", self.conn, self.criteria)
    }
}

impl Source for Hdfs {
    const STYLE: Style = Style::PolledTogether;
    type Target = Target;

    fn name(&self) -> &'static str {
        "hdfs"
    }

    fn endpoint(&self, target: &Target) -> String {
        target.conn.clone()
    }

    async fn check(&self, round: &Round<Self>) {
        let hdfs = match self.0.clients.hdfs(&round.target(0).conn).await {
            Ok(hdfs) => hdfs,
            Err(fault) => return round.report((0..round.len()).map(|at| (at, fault.clone().into()))),
        };
        let mut plain_paths = HashMap::<String, usize>::new();
        for path in (0..round.len()).flat_map(|at| &round.target(at).paths).filter_map(KeyPattern::literal) {
            *plain_paths.entry(folder_of(&path).to_owned()).or_default() += 1;
        }
        let tree = Tree { hdfs, endpoint: round.endpoint(), plain_paths, listings: Mutex::default() };
        round.each(|target| tree.look(target)).await;
    }
}

/// A folder's entries by name.
type Listing = Arc<HashMap<String, Entry>>;
type SharedListing = Arc<OnceCell<Result<Listing, Fault>>>;

struct Tree<'a> {
    hdfs: pitot_connect::Hdfs,
    endpoint: &'a Endpoint,
    /// How many plain paths of this round lie in each folder.
    plain_paths: HashMap<String, usize>,
    listings: Mutex<HashMap<String, SharedListing>>,
}

impl Tree<'_> {
    async fn look(&self, target: &Target) -> Result<Observation, Fault> {
        let mut tally = None::<Tally>;
        let mut counted = HashSet::new();
        for (number, pattern) in target.paths.iter().enumerate() {
            for (path, Entry { size, modified, .. }) in self.matching(pattern).await? {
                let is_staged = skips_staging(pattern) && is_staged_object(pattern, &path);
                let seen = Seen { key: &path, size, modified, version: &format!("{size}/{modified}"), is_staged };
                let describe = || [("path", json!(path)), ("size", json!(size)), ("modified", json!(modified))];
                let describe = || describe().into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
                tally.get_or_insert_default().add(
                    &target.criteria,
                    number,
                    counted.insert(path.clone()),
                    &seen,
                    describe,
                );
            }
        }
        Ok(Tally::judge(tally, &target.criteria, &target.paths))
    }

    /// Lists `folder`, which ends in a slash, unless this round has done so already.
    async fn list(&self, folder: &str) -> Result<Listing, Fault> {
        let cell = lock(&self.listings).entry(folder.to_owned()).or_default().clone();
        let by_name =
            |entries: Vec<Entry>| Arc::new(entries.into_iter().map(|entry| (entry.name.clone(), entry)).collect());
        cell.get_or_init(|| async { self.endpoint.request(self.hdfs.list(folder)).await.map(by_name) }).await.clone()
    }

    async fn entry(&self, path: &str) -> Result<Option<Entry>, Fault> {
        let (folder, name) = path.split_at(folder_of(path).len());
        match self.plain_paths.get(folder).is_some_and(|count| *count > STATUSES_PER_LISTING) && !name.is_empty() {
            true => Ok(self.list(folder).await?.get(name).cloned()),
            false => self.endpoint.request(self.hdfs.status(path)).await,
        }
    }

    /// A plain path is met by a file or a folder, as in Airflow; a pattern by files only.
    async fn matching(&self, pattern: &KeyPattern) -> Result<Vec<(String, Entry)>, Fault> {
        if let Some(path) = pattern.literal() {
            return Ok(Vec::from_iter(self.entry(&path).await?.map(|entry| (path.into_owned(), entry))));
        }
        let segments = pattern.segments();
        let mut files = Vec::new();
        let mut folders = vec![fixed_folder(pattern)];
        while let Some(folder) = folders.pop() {
            let depth = folder.matches('/').count();
            let segment = segments.as_ref().map_or(Some(&Segment::Rest), |all| all.get(depth).or(all.last()));
            let goes_deeper = segments.as_ref().is_none_or(|all| depth + 1 < all.len());
            match segment {
                Some(Segment::Literal(name)) if goes_deeper => folders.push(format!("{folder}{name}/")),
                Some(Segment::Literal(name)) => {
                    files.extend(self.entry(&format!("{folder}{name}")).await?.map(|entry| (folder + name, entry)))
                }
                _ => {
                    for (name, entry) in self.list(&folder).await?.iter() {
                        let enters =
                            !matches!(segment, Some(Segment::Pattern(own)) if !goes_deeper || !own.matches(name));
                        folders.extend((entry.is_folder && enters).then(|| format!("{folder}{name}/")));
                        files.push((format!("{folder}{name}"), entry.clone()));
                    }
                }
            }
        }
        files.retain(|(path, entry)| !entry.is_folder && pattern.matches(path));
        Ok(files)
    }
}
