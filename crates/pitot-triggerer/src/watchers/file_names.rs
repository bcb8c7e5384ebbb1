//! The names under which a watcher remembers files. They stay the same when the pattern is respelled, when its YAML
//! file moves within the DAG folder, and when the whole DAG folder moves.

use std::path::{Component, Path, PathBuf};

use pitot_model::pattern::KeyPattern;

use crate::objects::fixed_folder;

pub struct Names {
    /// The pattern's fixed folder, as it is spelled and as it is remembered. Each is empty or ends in a slash.
    spelled: String,
    remembered: String,
}

impl Names {
    /// `folder` holds the defining `file`, which is named relative to the DAG folder.
    pub fn new(folder: &Path, file: &str, pattern: &KeyPattern) -> Self {
        let dags = plain(folder.ancestors().nth(file.matches('/').count()).unwrap_or(folder));
        let spelled = fixed_folder(pattern);
        let watched = plain(&folder.join(&spelled));
        let remembered = watched.strip_prefix(dags).unwrap_or(&watched).join("").to_string_lossy().into_owned();
        Self { spelled, remembered }
    }

    pub fn remembered(&self, key: &str) -> String {
        format!("{}{}", self.remembered, key.strip_prefix(&self.spelled).unwrap_or(key))
    }

    /// Returns the key of a remembered name, or `None` for a file outside the pattern's folder.
    pub fn key(&self, remembered: &str) -> Option<String> {
        remembered.strip_prefix(&self.remembered).map(|below| format!("{}{below}", self.spelled))
    }
}

/// Returns `path` without `.` and `..`. Links are not followed, since what they lead to may be swapped.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use pitot_model::definition::Match;

    use super::*;

    #[test]
    fn every_way_to_name_a_file_is_remembered_alike() {
        let ways = [
            ("/dags", "a.yaml", "drop/*", "drop/x"),
            ("/dags", "a.yaml", "./drop/*", "./drop/x"),
            ("/dags", "a.yaml", "/dags/drop/*", "/dags/drop/x"),
            ("/dags", "a.yaml", "*/*", "drop/x"),
            ("/dags/sub", "sub/a.yaml", "../drop/*", "../drop/x"),
            ("/moved/dags", "a.yaml", "drop/*", "drop/x"),
        ];
        for (folder, file, pattern, key) in ways {
            let names = Names::new(Path::new(folder), file, &KeyPattern::new(pattern, Match::Glob).unwrap());
            assert_eq!((&*names.remembered(key), names.key("drop/x").as_deref()), ("drop/x", Some(key)));
        }
    }
}
