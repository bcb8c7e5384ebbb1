//! Reads typed values from the YAML tree, and reports those that do not fit.

mod hints;
mod mapping;
mod scalar;
mod template;
mod time;

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use chrono_tz::Tz;
pub use mapping::Fields;
use pitot_model::Name;
pub use scalar::{check_dataset_name, parse_flag};
pub use template::REPLY_NAMES;

use crate::cross_file::{self, Mention, NameKind};
use crate::input::{self, Input};
use crate::report::{Diagnostic, Position, Report, quote};
use crate::schema::Shape;
use crate::spelling::Speller;
use crate::yaml::{Kind, Node};

type SideFile = (Input, Result<Rc<str>, Diagnostic>);

/// What reading one file gathers beside its definitions.
pub struct Reader {
    pub project: Name,
    /// The DAG folder.
    pub root: PathBuf,
    /// The folder of the file that is being read.
    pub folder: PathBuf,
    pub report: Report,
    pub speller: Speller,
    /// Set by any template that reads a task's output.
    pub reads_outputs: Cell<bool>,
    mentions: RefCell<Vec<(Position, Mention)>>,
    defined: RefCell<HashMap<(NameKind, Name), Position>>,
    side_files: RefCell<HashMap<PathBuf, SideFile>>,
    compiled: RefCell<HashSet<(Language, String)>>,
}

/// What a text was compiled as, for [`Reader::compile_once`].
#[derive(PartialEq, Eq, Hash)]
pub enum Language {
    /// A template, with the names that it sees beyond those of a run.
    Template(&'static [&'static str]),
    Regex,
}

impl Reader {
    pub fn new(project: &Name, root: &Path, folder: &Path, report: Report) -> Self {
        Self {
            project: project.clone(),
            root: root.to_owned(),
            folder: folder.to_owned(),
            report,
            speller: Speller::default(),
            reads_outputs: Cell::new(false),
            mentions: RefCell::default(),
            defined: RefCell::default(),
            side_files: RefCell::default(),
            compiled: RefCell::default(),
        }
    }

    /// Returns the folder of the file that is being read, relative to the DAG folder.
    pub fn relative_folder(&self) -> PathBuf {
        self.folder.strip_prefix(&self.root).unwrap_or(&self.folder).to_owned()
    }

    /// Runs `compile` unless this source has passed already, since generated documents repeat theirs.
    pub fn compile_once<E>(
        &self,
        language: Language,
        source: &str,
        compile: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let key = (language, source.to_owned());
        if !self.compiled.borrow().contains(&key) {
            compile()?;
            self.compiled.borrow_mut().insert(key);
        }
        Ok(())
    }

    pub fn finish(self) -> (Report, Vec<(Position, Mention)>, impl Iterator<Item = Input>) {
        (self.report, self.mentions.into_inner(), self.side_files.into_inner().into_values().map(|(input, _)| input))
    }
}

/// A YAML value, with the key that holds it. A method that returns `None` has reported why.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    pub key_at: Position,
    pub node: &'a Node,
    pub reader: &'a Reader,
    /// The zone of dates without an offset.
    zone: Tz,
    /// The names that templates see here beyond those of a run.
    extra_names: &'static [&'static str],
    /// The key table of the mapping that holds this key, if it has one.
    neighbours: Option<&'static Shape>,
}

impl<'a> Field<'a> {
    pub fn document(node: &'a Node, reader: &'a Reader) -> Self {
        Self { key: "", key_at: node.at, node, reader, zone: Tz::UTC, extra_names: &[], neighbours: None }
    }

    pub fn in_zone(self, zone: Tz) -> Self {
        Self { zone, ..self }
    }

    /// Lets the templates in this value see `extra_names` beyond the names of a run.
    pub fn with_template_names(self, extra_names: &'static [&'static str]) -> Self {
        Self { extra_names, ..self }
    }

    pub fn at(self) -> Position {
        if self.node.is_null() { self.key_at } else { self.node.at }
    }

    /// Returns the field, unless its value is null.
    pub fn given(self) -> Option<Self> {
        (!self.node.is_null()).then_some(self)
    }

    pub fn is_mapping(self) -> bool {
        matches!(self.node.kind, Kind::Map(_))
    }

    pub fn is_list(self) -> bool {
        matches!(self.node.kind, Kind::List(_))
    }

    /// Returns the entries of a mapping, or none for any other value.
    pub fn entries(self) -> impl Iterator<Item = Self> {
        self.node.entries().iter().map(move |(key, node)| Self {
            key: key.text().unwrap_or_default(),
            key_at: key.at,
            node,
            neighbours: None,
            ..self
        })
    }

    /// Returns an entry of a mapping without checking the mapping against a key table.
    pub fn peek(self, key: &str) -> Option<Self> {
        self.entries().find(|entry| entry.key == key)
    }

    /// Returns the items of a list, or else the value as the only item.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = if self.is_list() { self.node.items() } else { std::slice::from_ref(self.node) };
        // An item has no key of its own to point at.
        let key_at = move |node: &Node| if self.is_list() { node.at } else { self.key_at };
        items.iter().map(move |node| Self { node, key_at: key_at(node), ..self })
    }

    pub fn each<T>(self, read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        // Every item is read first, so that a bad item does not hide the problems of those after it.
        self.items().map(read).collect::<Vec<_>>().into_iter().collect()
    }

    pub fn at_least_one<T>(self, read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        match self.each(read)? {
            items if items.is_empty() => self.fail(format!("{} is an empty list", self.name())),
            items => Some(items),
        }
    }

    /// Returns the key as messages show it.
    pub fn name(self) -> String {
        quote(self.key)
    }

    pub fn error(self, diagnostic: impl Into<Diagnostic>) {
        self.reader.report.error(self.at(), diagnostic);
    }

    pub fn key_error(self, diagnostic: impl Into<Diagnostic>) {
        self.reader.report.error(self.key_at, diagnostic);
    }

    pub fn warning(self, diagnostic: Diagnostic) {
        self.reader.report.warning(self.at(), diagnostic);
    }

    pub fn fail<T>(self, diagnostic: impl Into<Diagnostic>) -> Option<T> {
        self.error(diagnostic);
        None
    }

    pub fn check<T>(self, result: Result<T, impl Into<Diagnostic>>) -> Option<T> {
        result.map_or_else(|diagnostic| self.fail(diagnostic), Some)
    }

    pub fn expected<T>(self, what: &str) -> Option<T> {
        match self.node.kind {
            Kind::Invalid => None,
            _ => self.fail(self.mismatch(what)),
        }
    }

    pub fn mismatch(self, what: &str) -> Diagnostic {
        Diagnostic::new(format!("{} must be {what}, not {}", self.name(), self.node.describe()))
    }

    pub fn mention(self, mention: Mention) {
        self.reader.mentions.borrow_mut().push((self.at(), mention));
    }

    /// Records that the file defines `name`. Reports an error and returns `None` if it has done so before.
    pub fn define(self, kind: NameKind, name: Name) -> Option<Name> {
        let file = self.reader.report.file();
        match self.reader.defined.borrow_mut().entry((kind, name.clone())) {
            Entry::Occupied(first) => {
                self.fail(cross_file::defined_twice(kind, &name, (file, *first.get()), (file, self.at())))
            }
            Entry::Vacant(vacant) => {
                vacant.insert(self.at());
                self.mention(Mention::Defines(kind, name.clone()));
                Some(name)
            }
        }
    }

    /// Returns the name and text of the side file that this value names, such as a SQL file.
    pub fn side_file(self) -> Option<(String, Rc<str>)> {
        let name = self.text()?;
        let mut side_files = self.reader.side_files.borrow_mut();
        let path = self.reader.folder.join(&name);
        let (_, content) = side_files.entry(path.clone()).or_insert_with(|| read_side_file(path, &name));
        let text = self.check(content.clone())?;
        self.reader.report.count_size(text.len(), self.at())?;
        Some((name, text))
    }
}

fn read_side_file(path: PathBuf, name: &str) -> SideFile {
    let (input, bytes) = Input::read(path);
    let text = match bytes {
        Ok(bytes) => input::decode(&bytes).map(|text| text.replace("\r\n", "\n").into()).map_err(|(at, diagnostic)| {
            Diagnostic { message: format!("{name}:{}: {}", at.line, diagnostic.message), ..diagnostic }
        }),
        Err(error) => Err(Diagnostic::new(format!("the file {} cannot be read: {error}", quote(name)))
            .help("its path is relative to this file's folder, and is not a template")),
    };
    (input, text)
}
