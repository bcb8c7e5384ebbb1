//! Judges the objects that a wait's paths match.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use chrono::SubsecRound;
use pitot_connect::Fault;
use pitot_model::JsonMap;
use pitot_model::definition::{Match, ObjectWait};
use pitot_model::limits::XCOM_BYTES;
use pitot_model::pattern::{Exclusions, KeyPattern};
use pitot_model::time::{self, Time};
use serde_json::{Value, json};

use super::threshold::{OldObjects, Threshold, Version};
use crate::permanent;
use crate::poller::{Observation, topic};
use crate::sensors::Rendering;

/// An output whose keys take more bytes than this lists none, so that no later task works on a part of them unawares.
const KEYS_BYTES: usize = 200 * 1024;
const IS_A_FOLDER: &str = "is a folder, not an object";

/// What objects must be like, beyond matching a path.
#[derive(PartialEq, Eq, Hash)]
pub struct Criteria {
    exclude: Exclusions,
    min_size: u64,
    min_objects: u32,
    quiet_for: Option<Duration>,
    newer_than: Option<Threshold>,
}

/// The criteria that accept every object. Most waits have these, and share this one value.
static NONE: LazyLock<Arc<Criteria>> = LazyLock::new(|| {
    Arc::new(Criteria {
        exclude: Exclusions::default(),
        min_size: 0,
        min_objects: 1,
        quiet_for: None,
        newer_than: None,
    })
});

impl Criteria {
    pub fn render(wait: &ObjectWait, rendering: &Rendering) -> Result<Arc<Self>, Fault> {
        let glob = |template| rendering.pattern_source(template, Match::Glob);
        let exclude = wait.exclude.iter().map(glob).collect::<Result<Vec<_>, _>>()?;
        let criteria = Self {
            exclude: Exclusions::new(&exclude).map_err(permanent)?,
            min_size: wait.min_size,
            min_objects: wait.min_objects,
            quiet_for: wait.quiet_for,
            // S3 gives whole seconds, and an object of the same second must not be missed for that.
            newer_than: wait
                .newer_than
                .as_ref()
                .map(|at| rendering.threshold(at))
                .transpose()?
                .map(|at| Threshold::new(at.trunc_subsecs(0))),
        };
        Ok(if criteria == **NONE { NONE.clone() } else { Arc::new(criteria) })
    }

    /// Whether a check depends on what earlier checks have seen.
    pub fn remembers_checks(&self) -> bool {
        self.newer_than.is_some()
    }

    pub fn excludes(&self, key: &str) -> bool {
        self.exclude.excludes(key)
    }

    fn objection(&self, object: &Seen, old: &mut OldObjects) -> Option<String> {
        match &self.newer_than {
            _ if object.is_staged && object.key.ends_with('/') => Some(IS_A_FOLDER.to_owned()),
            _ if object.is_staged => Some("is not a finished write".to_owned()),
            _ if self.exclude.excludes(object.key) => Some("is excluded".to_owned()),
            _ if object.size < self.min_size => Some(format!("has only {} bytes", object.size)),
            Some(threshold) if object.modified < threshold.at => {
                let version = Version::new(object.modified, object.key, object.version);
                let date = || format!("dates from {}", time::show(object.modified.trunc_subsecs(0)));
                (!threshold.has_appeared(version, old)).then(date)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Criteria {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.min_objects > 1).then(|| format!(", at least {} of them", self.min_objects)),
            (self.min_size > 0).then(|| format!(", of {} bytes or more", self.min_size)),
            self.newer_than.as_ref().map(|threshold| format!(", newer than {}", time::show(threshold.at))),
            self.quiet_for.map(|span| format!(", unchanged for {}", time::show_duration(span))),
        ];
        parts.iter().flatten().try_for_each(|part| out.write_str(part))
    }
}

/// Returns whether staging names are left out. Airflow's own modes, wildcard and regex, match them as Airflow does.
pub fn skips_staging(pattern: &KeyPattern) -> bool {
    matches!(pattern.mode(), Match::Exact | Match::Glob)
}

/// An object or a file.
pub struct Seen<'a> {
    pub key: &'a str,
    pub size: u64,
    pub modified: Time,
    /// A text that changes when the object is written again.
    pub version: &'a str,
    pub is_staged: bool,
}

/// What one wait's paths have matched in one round.
#[derive(Default)]
pub struct Tally {
    matched_paths: Vec<bool>,
    count: u64,
    total_size: u64,
    fingerprint: u64,
    /// The matching keys, or `None` once there are too many.
    keys: Option<Vec<String>>,
    keys_bytes: usize,
    /// Whether the keys become an XCom, which may be longer than an output.
    is_for_xcom: bool,
    /// The lowest key, with its description, so that the output does not depend on the order of finding.
    first: Option<(String, JsonMap)>,
    objection: Option<String>,
    old: OldObjects,
    fault: Option<Fault>,
    /// Why a part of the search was left out. It is shown unless the other parts meet the wait.
    unreadable: Option<Fault>,
}

impl Tally {
    pub fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }

    pub fn keep_keys_for_xcom(&mut self) {
        self.is_for_xcom = true;
    }

    pub fn note_unreadable(&mut self, fault: Fault) {
        self.unreadable.get_or_insert(fault);
    }

    /// Notes that `key` matches, but does not count because it is a folder.
    pub fn note_folder(&mut self, key: &str) {
        self.objection.get_or_insert_with(|| format!("{key} {IS_A_FOLDER}"));
    }

    /// Adds an object that matches path number `path`. `counted` must be false if an earlier path matches it too.
    pub fn add(
        &mut self,
        criteria: &Criteria,
        path: usize,
        counted: bool,
        object: &Seen,
        describe: impl FnOnce() -> JsonMap,
    ) {
        if let Some(objection) = criteria.objection(object, &mut self.old) {
            self.objection.get_or_insert_with(|| format!("{} {objection}", object.key));
            return;
        }
        self.matched_paths.resize(self.matched_paths.len().max(path + 1), false);
        self.matched_paths[path] = true;
        if !counted {
            return;
        }
        self.count += 1;
        self.total_size += object.size;
        self.fingerprint ^= topic((object.key, object.version));
        self.keys_bytes += Value::from(object.key).to_string().len() + 1;
        let limit = if self.is_for_xcom { XCOM_BYTES } else { KEYS_BYTES };
        match self.keys_bytes <= limit {
            true => self.keys.get_or_insert_default().push(object.key.to_owned()),
            false => self.keys = None,
        }
        if self.first.as_ref().is_none_or(|(key, _)| object.key < key.as_str()) {
            self.first = Some((object.key.to_owned(), describe()));
        }
    }

    /// Decides whether the wait is met. `tally` is `None` if nothing matched at all.
    pub fn judge<P: fmt::Display>(mut tally: Option<Self>, criteria: &Criteria, paths: &[P]) -> Observation {
        let is_whole = tally.as_ref().is_none_or(|tally| tally.fault.is_none() && tally.unreadable.is_none());
        let Some(threshold) = criteria.newer_than.as_ref().filter(|_| is_whole) else {
            return Self::observation(tally, criteria, paths);
        };
        let now = time::now();
        threshold.end_look(tally.as_mut().map(|tally| std::mem::take(&mut tally.old)).unwrap_or_default(), now);
        match Self::observation(tally, criteria, paths) {
            // A check at the threshold itself separates what was there before it from what comes after.
            Observation::Unmet(_) if now < threshold.at => Observation::NotBefore(threshold.at),
            observation => observation,
        }
    }

    /// Returns the observation that nothing matches at all.
    pub fn absent() -> Observation {
        static ABSENT: LazyLock<Arc<str>> = LazyLock::new(|| "not there yet".into());
        Observation::Unmet(ABSENT.clone())
    }

    fn observation<P: fmt::Display>(tally: Option<Self>, criteria: &Criteria, paths: &[P]) -> Observation {
        let Some(tally) = tally else { return Self::absent() };
        if let Some(fault) = tally.fault {
            return fault.into();
        }
        let objection = tally.objection.as_ref().map(|objection| format!("; {objection}")).unwrap_or_default();
        let lacking = paths.iter().enumerate().find(|(at, _)| tally.matched_paths.get(*at) != Some(&true));
        let unmet =
            |seen: String| tally.unreadable.clone().map_or_else(|| Observation::unmet(seen), Observation::Fault);
        if let Some((_, path)) = lacking {
            return unmet(format!("nothing yet for {path}{objection}"));
        }
        if tally.count < criteria.min_objects.into() {
            return unmet(format!("{} of {} objects{objection}", tally.count, criteria.min_objects));
        }
        let mut output = tally.first.map(|(_, first)| first).unwrap_or_default();
        output.extend([("count".to_owned(), json!(tally.count)), ("total_size".to_owned(), json!(tally.total_size))]);
        if let Some(mut keys) = tally.keys {
            keys.sort_unstable();
            output.insert("keys".to_owned(), json!(keys));
        }
        match criteria.quiet_for {
            None => Observation::Met(output.into()),
            Some(quiet_for) => {
                let seen = format!("{} objects of {} bytes", tally.count, tally.total_size).into();
                Observation::Settling { fingerprint: tally.fingerprint, quiet_for, output: output.into(), seen }
            }
        }
    }
}
