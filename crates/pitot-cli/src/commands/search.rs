//! Finds a DAG in the DAG folder, and runs as few Python files as it can to do so.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use pitot_dags::{Folder, Scan};
use pitot_model::definition::Dag;
use regex::Regex;
use tokio::sync::Notify;

use super::folder::{LocalProject, errors_of, find_dag};
use crate::output::printable;
use crate::settings::Context;

/// A DAG folder of which every YAML file has been read, and only those Python files that were needed so far.
pub struct Search {
    folder: Folder,
    /// Notified whenever a Python file has been read.
    finished: Arc<Notify>,
    pub scan: Scan,
}

/// How likely a file is to define the wanted DAG. The most likely comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likelihood {
    /// The file spells out a DAG with that id.
    Declares,
    /// The file is named like the DAG.
    SharesItsName,
    /// The file holds a word of the id, as one does that builds the id from parts.
    SharesAWord,
    Unknown,
}

/// The files to read next.
struct Batch {
    files: Vec<PathBuf>,
    /// Whether all are read even if the DAG is found, since they may hold its twin, or claim a data folder.
    must_finish: bool,
}

impl Search {
    pub async fn open(context: &Context, project: &LocalProject) -> Result<Self> {
        let finished = Arc::new(Notify::new());
        let folder = project.folder(context, finished.clone()).await?.reading_no_python();
        let mut search = Self { folder, finished, scan: Scan::default() };
        search.rescan();
        Ok(search)
    }

    /// Returns a DAG that loaded without errors. Otherwise the error lists the folder's errors.
    pub async fn find(&mut self, id: &str) -> Result<Arc<Dag>> {
        let clues = Clues::of(id)?;
        let mut has_shown_errors = false;
        while let Some(batch) = clues.next_batch(self.folder.unread_python(), self.has(id)) {
            let errors = printable(&errors_of(&self.scan));
            if !batch.must_finish && !has_shown_errors && !errors.is_empty() {
                crate::stderr::say(&format!("DAG {id} is not found yet, so more files are read. So far:{errors}"));
                has_shown_errors = true;
            }
            self.folder.read_python(&batch.files);
            self.rescan();
            while !self.folder.loading().is_empty() && (batch.must_finish || !self.has(id)) {
                self.finished.notified().await;
                self.rescan();
            }
            self.folder.stop_loading(&batch.files);
            self.rescan();
        }
        find_dag(&self.scan, id)
    }

    fn has(&self, id: &str) -> bool {
        self.scan.files.iter().flat_map(|file| &file.dags).any(|(_, dag)| *dag.id == *id)
    }

    fn rescan(&mut self) {
        self.scan = tokio::task::block_in_place(|| self.folder.scan());
    }
}

/// What to look for in a file's text.
struct Clues<'a> {
    id: &'a str,
    declaration: Regex,
}

impl<'a> Clues<'a> {
    fn of(id: &'a str) -> Result<Self> {
        let name = regex::escape(id);
        let declaration = format!(r#"(?i:\bdag\(|\bdag_id\s*=|\bdag_name\s*=)\s*["']{name}["']|\bdef {name}\("#);
        Ok(Self { id, declaration: Regex::new(&declaration).context("the DAG's id is too long")? })
    }

    fn likelihood(&self, path: &Path, text: &str) -> Likelihood {
        let mut words = self.id.split(|letter: char| !letter.is_alphanumeric()).filter(|word| word.len() > 2);
        let is_namesake = path.file_stem().is_some_and(|stem| stem == self.id);
        if self.declaration.is_match(text) {
            Likelihood::Declares
        } else if is_namesake {
            Likelihood::SharesItsName
        } else if words.any(|word| text.contains(word) || path.file_stem().is_some_and(|stem| stem == word)) {
            Likelihood::SharesAWord
        } else {
            Likelihood::Unknown
        }
    }

    /// Returns `None` once no unread file is worth reading.
    fn next_batch(&self, unread: &BTreeSet<PathBuf>, is_found: bool) -> Option<Batch> {
        let judge = |path: &PathBuf| {
            let text = text_of(path);
            (path.clone(), self.likelihood(path, &text), text.contains("FileSensor"))
        };
        let judged = Vec::from_iter(unread.iter().map(judge));
        let best = judged.iter().map(|(_, likelihood, _)| *likelihood).min()?;
        if is_found && best != Likelihood::Declares {
            return None;
        }
        let likely = judged.iter().filter(|(_, likelihood, _)| *likelihood == best);
        let files = Vec::from_iter(likely.map(|(path, ..)| path.clone()));
        // What lies in an awaited folder is data and must not be run, so the files above that may await one go first.
        let deepest = files.iter().map(|path| depth(path)).max()?;
        let awaiting = || judged.iter().filter(|(.., may_await)| *may_await).map(|(path, ..)| path);
        Some(match awaiting().map(|path| depth(path)).min().filter(|level| *level < deepest) {
            Some(level) => {
                Batch { files: awaiting().filter(|path| depth(path) == level).cloned().collect(), must_finish: true }
            }
            None => Batch { files, must_finish: best == Likelihood::Declares },
        })
    }
}

fn depth(path: &Path) -> usize {
    path.components().count()
}

/// A file that cannot be read gives no clue. Its problem is reported if it comes to be loaded.
fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&pitot_dags::Input::read(path.to_owned()).1.unwrap_or_default()).into_owned()
}
