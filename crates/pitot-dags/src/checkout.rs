//! The errors that a file has only in a checkout from git, where nothing is added to the folder later.

use std::path::Path;

use pitot_model::definition::{Action, Operator, Problem, Severity};

use crate::cross_file::Mention;
use crate::file::Loaded;
use crate::report::{Diagnostic, Position, quote};

/// Returns an error for each relative path that the file watches or awaits, and for each Python file that it lacks.
pub fn errors_of(root: &Path, loaded: &Loaded) -> Vec<Problem> {
    let mut found = Vec::new();
    for (at, mention) in &loaded.mentions {
        if matches!(mention, Mention::ReadsData(path) if path.starts_with(root)) {
            let diagnostic = Diagnostic::new("each commit has a folder of its own, so no file can land at this path");
            found.push((diagnostic.help("in a project from git, give an absolute path"), *at));
        }
    }
    for (_, dag) in &loaded.file.dags {
        for task in &dag.tasks {
            if let Action::Run(operator) = &task.action
                && let Operator::Python(call) = &**operator
                && Path::new(&call.file).is_relative()
                && !dag.folder_in(root).join(&call.file).is_file()
            {
                let file = Path::new(&call.file).to_string_lossy();
                let message = format!(
                    "the task {} of {} needs {}, which the repository lacks",
                    quote(&task.id),
                    quote(&dag.id),
                    quote(&file)
                );
                found.push((Diagnostic::new(message), Position::START));
            }
        }
    }
    found.into_iter().map(|(diagnostic, at)| diagnostic.into_problem(Severity::Error, &loaded.file.path, at)).collect()
}
