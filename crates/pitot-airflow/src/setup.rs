//! What Python is started with for one project.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pitot_model::Name;

use crate::UnreadFiles;

/// In the value of a project's variable, this stands for the absolute path of the DAG folder.
const DAG_FOLDER: &str = "${PITOT_DAG_FOLDER}";

/// In a stored text, this stands for the top of whichever checkout the text is used in.
const CHECKOUT: &str = "${PITOT_CHECKOUT}";

/// A project's DAG folder, Python and environment variables.
#[derive(Clone)]
pub struct Setup {
    /// The project's name.
    pub project: Name,
    /// The absolute path of the DAG folder.
    pub root: PathBuf,
    /// The top of the files of a commit, if the DAG folder lies in a checkout from git.
    pub checkout: Option<PathBuf>,
    /// A path, or a name on the `PATH`.
    pub python: PathBuf,
    /// The variables that the project's processes get on top of Pitot's own, as the settings spell them.
    pub env: BTreeMap<String, String>,
    /// Whether `AIRFLOW_HOME` and the like, in Pitot's own environment, are meant for this project.
    pub inherits_airflow_home: bool,
    /// Whether a file counts as Airflow 2's where its text does not tell.
    pub assume_airflow_2: bool,
    /// The soft limit of open files for Python, if it is not this process's own.
    pub file_limit: Option<u64>,
    /// Whoever is about to trigger a DAG asks here first.
    pub unread_files: UnreadFiles,
}

impl Setup {
    /// Returns the setup of a project in a folder, with no variables of its own.
    pub fn new(project: Name, root: PathBuf, python: PathBuf) -> Self {
        Self {
            project,
            root,
            checkout: None,
            python,
            env: BTreeMap::new(),
            inherits_airflow_home: false,
            assume_airflow_2: false,
            file_limit: None,
            unread_files: UnreadFiles::default(),
        }
    }

    /// Returns the project's variables, with the DAG folder filled in.
    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let root = self.root.to_string_lossy();
        self.env.iter().map(move |(name, value)| (name.as_str(), value.replace(DAG_FOLDER, &root)))
    }

    /// Returns `text` in a form that holds for every checkout of the project. [`Self::with_checkout`] undoes that.
    pub(crate) fn without_checkout(&self, text: &str) -> String {
        self.checkout.as_ref().map_or_else(|| text.to_owned(), |top| text.replace(&*top.to_string_lossy(), CHECKOUT))
    }

    pub(crate) fn with_checkout(&self, text: &str) -> String {
        self.checkout.as_ref().map_or_else(|| text.to_owned(), |top| text.replace(CHECKOUT, &top.to_string_lossy()))
    }

    /// Returns the value of one of the project's variables.
    pub fn variable(&self, wanted: &str) -> Option<String> {
        self.variables().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }
}
