//! Collects the problems of one file.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use pitot_model::definition::{Problem, Severity, default_project};

use crate::limits;

/// A place in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };
}

/// What is wrong, and perhaps what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub message: String,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Suggests `nearest` as the word that was meant, in place of any other help.
    pub fn suggest(self, nearest: Option<&str>) -> Self {
        Self { help: nearest.map(|word| format!("did you mean {}?", quote(word))).or(self.help), ..self }
    }

    pub fn into_problem(self, severity: Severity, file: &str, at: Position) -> Problem {
        let Position { line, column } = at;
        // The scan fills in the project.
        Problem {
            line,
            column,
            suggestion: self.help,
            ..Problem::new(severity, &default_project(), file, self.message)
        }
    }
}

impl From<pitot_model::text::InvalidValue> for Diagnostic {
    fn from(error: pitot_model::text::InvalidValue) -> Self {
        Self::new(error.to_string())
    }
}

impl From<String> for Diagnostic {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

/// Returns the author's text as messages show it: in backticks, short, and on one line.
pub fn quote(text: &str) -> String {
    let end = text.floor_char_boundary(120);
    let ellipsis = if end < text.len() { "…" } else { "" };
    format!("`{}{ellipsis}`", text[..end].replace(char::is_control, " "))
}

/// Joins the words for a message, as in "`a`, `b` or `c`".
pub fn alternatives(words: &[&str]) -> String {
    let quoted: Vec<String> = words.iter().map(|word| quote(word)).collect();
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}

/// The problems of one file, and how large the file has grown through aliases and other repetition.
#[derive(Default)]
pub struct Report {
    file: String,
    /// The problems are a set, because generated documents and aliases repeat theirs.
    problems: RefCell<HashSet<Problem>>,
    errors: Cell<usize>,
    expanded_bytes: Cell<usize>,
}

impl Report {
    pub fn new(file: &str) -> Self {
        Self { file: file.to_owned(), ..Self::default() }
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn error(&self, at: Position, diagnostic: impl Into<Diagnostic>) {
        self.errors.set(self.errors.get() + 1);
        self.add(diagnostic.into().into_problem(Severity::Error, &self.file, at));
    }

    pub fn warning(&self, at: Position, diagnostic: Diagnostic) {
        self.add(diagnostic.into_problem(Severity::Warning, &self.file, at));
    }

    fn add(&self, problem: Problem) {
        let mut problems = self.problems.borrow_mut();
        // Warnings take half of the room at most, so that they never hide why a file is broken.
        let room = limits::PROBLEMS_PER_FILE / if problem.severity == Severity::Error { 1 } else { 2 };
        if problems.len() < room {
            problems.insert(problem);
        }
    }

    /// How many errors there have been, repeats included.
    pub fn errors(&self) -> usize {
        self.errors.get()
    }

    /// Counts `bytes` towards the file's expanded size. Returns `None` once the file is past the limit.
    pub fn count_size(&self, bytes: usize, at: Position) -> Option<()> {
        let was_too_large = self.is_too_large();
        self.expanded_bytes.set(self.expanded_bytes.get().saturating_add(bytes));
        if was_too_large {
            self.errors.set(self.errors.get() + 1);
        } else if self.is_too_large() {
            let message = format!("the file expands to more than {} MiB", limits::EXPANDED_BYTES >> 20);
            let help = "aliases, `for_each`, `default_args` and SQL files count at each use; split the file";
            self.error(at, Diagnostic::new(message).help(help));
        }
        (!self.is_too_large()).then_some(())
    }

    pub fn is_too_large(&self) -> bool {
        self.expanded_bytes.get() > limits::EXPANDED_BYTES
    }

    pub fn into_problems(self) -> Vec<Problem> {
        let mut problems: Vec<Problem> = self.problems.into_inner().into_iter().collect();
        sort(&mut problems);
        problems
    }
}

pub fn sort(problems: &mut [Problem]) {
    fn place(problem: &Problem) -> impl Ord {
        (&problem.file, problem.line, problem.column, &problem.message, &problem.suggestion)
    }
    problems.sort_by(|left, right| place(left).cmp(&place(right)));
}
