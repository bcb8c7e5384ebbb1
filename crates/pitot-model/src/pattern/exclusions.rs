//! Keys to pass over: those that the author excludes, and those that a writer has not finished.

use super::glob::Dialect;
use super::{KeyPattern, PatternError};
use crate::definition::Match;

/// The working folders and files of Spark, Hadoop, Hive, Flink and copy tools.
const STAGING: [&str; 11] = [
    "_temporary",
    ".spark-staging*",
    ".hive-staging*",
    "_tmp.*",
    "__magic*",
    "_spark_metadata",
    "*._COPYING_",
    "*_$folder$",
    ".*.crc",
    ".distcp.tmp*",
    "*.inprogress*",
];

/// Globs in the manner of `.gitignore`. One without a slash is tested against every segment of a key. One with a
/// slash is tested against the key and each trailing run of its segments, or only the whole key if the slash leads.
/// A trailing slash takes in everything below.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Exclusions(Box<[Exclusion]>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Exclusion {
    Segment(KeyPattern),
    Path(KeyPattern),
}

impl Exclusions {
    /// Compiles the globs. An empty one is refused.
    pub fn new(globs: &[String]) -> Result<Self, PatternError> {
        globs.iter().map(|glob| Exclusion::new(glob)).collect::<Result<_, _>>().map(Self)
    }

    /// Whether any of the globs leaves `key` out.
    pub fn excludes(&self, key: &str) -> bool {
        self.0.iter().any(|exclusion| match exclusion {
            Exclusion::Segment(pattern) => key.split('/').any(|segment| pattern.matches(segment)),
            Exclusion::Path(pattern) => pattern.matches(key.strip_prefix('/').unwrap_or(key)),
        })
    }
}

impl Exclusion {
    fn new(glob: &str) -> Result<Self, PatternError> {
        if glob.is_empty() {
            return Err(PatternError::EmptyExclusion);
        }
        if !glob.contains('/') {
            return KeyPattern::new(glob, Match::Glob).map(Self::Segment);
        }
        let (above, path) = glob.strip_prefix('/').map_or(("**/", glob), |path| ("", path));
        let below = if glob.ends_with('/') { "**" } else { "" };
        KeyPattern::new(&format!("{above}{path}{below}"), Match::Glob).map(Self::Path)
    }
}

/// Whether any segment is a tool's working folder or file. `_SUCCESS` is not one.
pub fn is_staging(relative_key: &str) -> bool {
    relative_key.split('/').any(|segment| STAGING.iter().any(|name| is_named(segment, name)))
}

/// Every key of a listing comes through here, so a leading star is not tried letter by letter.
fn is_named(segment: &str, name: &str) -> bool {
    match (name.strip_prefix('*'), name.ends_with('*')) {
        (Some(ending), false) => segment.ends_with(ending),
        (Some(middle), true) => segment.contains(middle.trim_end_matches('*')),
        (None, _) => Dialect::Glob.matches(name, segment),
    }
}
