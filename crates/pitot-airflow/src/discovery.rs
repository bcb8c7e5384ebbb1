//! Decides which Python files may define DAGs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use regex::bytes::Regex as BytesRegex;

fn pattern(source: &str) -> BytesRegex {
    BytesRegex::new(source).expect("a fixed pattern")
}

/// Applies Airflow's own test for a DAG file, so that other scripts in the folder are never run.
pub fn may_define_dags(path: &Path, content: &[u8]) -> bool {
    static WORDS: LazyLock<[BytesRegex; 3]> =
        LazyLock::new(|| ["(?i-u)airflow|dagfactory", "(?i-u)dag|asset", r"\.pyc?"].map(pattern));
    let [airflow, dag, python_file] = &*WORDS;
    if is_zip(path) { python_file.is_match(content) } else { airflow.is_match(content) && dag.is_match(content) }
}

/// Returns whether a file imports Airflow, and does not just mention it.
pub fn imports_airflow(content: &[u8]) -> bool {
    static IMPORT: LazyLock<BytesRegex> = LazyLock::new(|| pattern(r"(?m)^\W*(from|import)\s+(airflow|dagfactory)\b"));
    IMPORT.is_match(content)
}

pub fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "zip")
}

/// The lines of `.airflowignore` files as regular expressions, which is how Airflow 2 read them. The walk of the
/// folder has applied them as globs already.
pub struct RegexIgnores<'a> {
    root: &'a Path,
    /// Whether every line counts as a regular expression. Otherwise only those do that cannot be a glob.
    every_line: bool,
    by_folder: HashMap<PathBuf, Vec<Regex>>,
}

impl<'a> RegexIgnores<'a> {
    pub fn new(root: &'a Path, every_line: bool) -> Self {
        Self { root, every_line, by_folder: HashMap::new() }
    }

    pub fn matches(&mut self, file: &Path) -> bool {
        let relative = file.strip_prefix(self.root).unwrap_or(file).to_string_lossy();
        file.ancestors().skip(1).take_while(|folder| folder.starts_with(self.root)).any(|folder| {
            let patterns = self.by_folder.entry(folder.to_owned()).or_insert_with(|| read(folder, self.every_line));
            patterns.iter().any(|pattern| pattern.is_match(&relative))
        })
    }
}

fn read(folder: &Path, every_line: bool) -> Vec<Regex> {
    let text = std::fs::read_to_string(folder.join(".airflowignore")).unwrap_or_default();
    let lines = text.trim_start_matches('\u{FEFF}').lines().filter_map(|line| line.split('#').next()).map(str::trim);
    // A lone `.*` is also the glob for hidden files.
    let is_no_glob =
        |line: &str| line.contains(['\\', '^', '$', '|', '(', '+']) || (line.contains(".*") && line != ".*");
    lines
        .filter(|line| !line.is_empty() && (every_line || is_no_glob(line)))
        .filter_map(|line| Regex::new(line).ok())
        .collect()
}
