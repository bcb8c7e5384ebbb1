//! Applies the `.airflowignore` files of a folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::Regex;

pub const FILE_NAME: &str = ".airflowignore";

/// How the lines of an `.airflowignore` are read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum IgnoreSyntax {
    /// As in a `.gitignore`. This is Airflow 3's default.
    #[default]
    Glob,
    /// As regular expressions that may match any part of a path below the DAG folder. This is Airflow 2's default.
    Regexp,
}

enum Rules {
    Globs(Gitignore),
    Regexps(Vec<Regex>),
}

/// The rules of each folder below `root`, which are read when they are first needed.
pub struct AirflowIgnore {
    root: PathBuf,
    syntax: IgnoreSyntax,
    by_folder: HashMap<PathBuf, Option<Rules>>,
}

impl AirflowIgnore {
    pub fn new(root: &Path, syntax: IgnoreSyntax) -> Self {
        Self { root: root.to_owned(), syntax, by_folder: HashMap::new() }
    }

    /// The nearest file that has a matching line decides.
    pub fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        let relative = path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy();
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root)) {
            let rules = self.by_folder.entry(folder.to_owned()).or_insert_with(|| Rules::read(folder, self.syntax));
            if let Some(is_ignored) = rules.as_ref().and_then(|rules| rules.decide(path, &relative, is_folder)) {
                return is_ignored;
            }
        }
        false
    }
}

impl Rules {
    /// As in Airflow, a comment may follow a pattern, and a pattern that is not valid is left out.
    fn read(folder: &Path, syntax: IgnoreSyntax) -> Option<Self> {
        let path = Some(folder.join(FILE_NAME)).filter(|path| path.is_file())?;
        let bytes = std::fs::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{FEFF}').lines();
        let patterns = lines.map(|line| line.split_once('#').map_or(line, |(pattern, _)| pattern.trim_end()));
        let patterns = patterns.filter(|pattern| !pattern.is_empty());
        match syntax {
            IgnoreSyntax::Regexp => Some(Self::Regexps(patterns.filter_map(|line| Regex::new(line).ok()).collect())),
            IgnoreSyntax::Glob => {
                let mut globs = GitignoreBuilder::new(folder);
                for pattern in patterns {
                    _ = globs.add_line(None, pattern);
                }
                // Pitot's own file has the last word, so that it can bring back what is hidden from Airflow.
                _ = globs.add(folder.join(".pitotignore"));
                globs.build().ok().map(Self::Globs)
            }
        }
    }

    /// Returns whether the path is ignored, or `None` if no line matches it.
    fn decide(&self, path: &Path, relative: &str, is_folder: bool) -> Option<bool> {
        match self {
            Self::Regexps(patterns) => patterns.iter().any(|pattern| pattern.is_match(relative)).then_some(true),
            Self::Globs(globs) => {
                let found = globs.matched(path, is_folder);
                (!found.is_none()).then_some(found.is_ignore())
            }
        }
    }
}
