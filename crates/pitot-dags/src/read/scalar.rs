//! Reads text, numbers, flags and names.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::LazyLock;

use bytesize::ByteSize;
use pitot_model::text::check_name;
use pitot_model::{DatasetName, Name, limits};
use regex::Regex;
use strum::VariantNames;

use super::Field;
use crate::report::{Diagnostic, alternatives, quote};
use crate::yaml::{Kind, Style};

impl<'a> Field<'a> {
    /// Reads a scalar as it is written. It may be empty.
    pub fn written(self) -> Option<&'a str> {
        match self.node.text() {
            Some(text) if text.contains('\0') => self.fail(format!("{} holds a NUL character", self.name())),
            Some(text) => {
                self.warn_of_curly_quotes(text);
                Some(text)
            }
            None if self.is_list() => self.fail(self.mismatch("text").help("quote a value that starts with `[`")),
            None if self.is_mapping() => {
                self.fail(self.mismatch("text").help("quote a value that starts with `{` or holds `: `"))
            }
            None => None,
        }
    }

    fn warn_of_curly_quotes(self, text: &str) {
        if self.is_bare()
            && self.key != "description"
            && text.starts_with(['“', '„', '‘'])
            && text.ends_with(['”', '“', '’'])
        {
            let diagnostic = Diagnostic::new(format!("the curly quotes are part of {}", self.name()));
            self.warning(diagnostic.help("YAML quotes only with the straight \" and '"));
        }
    }

    fn is_bare(self) -> bool {
        matches!(self.node.kind, Kind::Scalar { style: Style::Plain, .. })
    }

    pub fn text(self) -> Option<String> {
        match self.written()? {
            text if text.trim().is_empty() => self.fail(format!("{} is empty", self.name())),
            text => Some(text.to_owned()),
        }
    }

    /// Reads text in a place where templates are not rendered, and refuses a template.
    pub fn fixed_text(self) -> Option<String> {
        match self.text()? {
            text if text.contains("{{") => self.fail(no_template(&self.name(), &text)),
            text => Some(text),
        }
    }

    /// Reads a name or a label, and drops the space around it.
    pub fn trimmed_text(self) -> Option<String> {
        self.text().map(|text| text.trim().to_owned())
    }

    /// Reads a name that cannot be a template, such as a connection's, and drops the space around it.
    pub fn fixed_name(self) -> Option<String> {
        self.fixed_text().map(|text| text.trim().to_owned())
    }

    /// Reads a scalar with `parse`. `what` says what it should have been.
    pub fn parsed<T>(self, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.node.text().map(str::trim).and_then(parse).or_else(|| self.expected(what))
    }

    pub fn flag(self) -> Option<bool> {
        self.parsed("`true` or `false`", parse_flag)
    }

    pub fn integer<T: FromStr + PartialOrd + Display>(self, range: RangeInclusive<T>) -> Option<T> {
        let number = self.node.text().and_then(|text| text.trim().parse().ok()).filter(|number| range.contains(number));
        number.or_else(|| self.expected(&format!("a whole number from {} to {}", range.start(), range.end())))
    }

    pub fn size(self) -> Option<u64> {
        let bytes = |text: &str| text.parse().ok().map(|size: ByteSize| size.as_u64());
        self.parsed("a size, such as 1024, 10KB or 5MiB", bytes)
    }

    pub fn choice<T: FromStr + VariantNames>(self) -> Option<T> {
        let chosen = self.node.text().and_then(|text| text.trim().to_lowercase().parse().ok());
        chosen.or_else(|| self.unknown_word(T::VARIANTS))
    }

    pub fn word(self, words: &[&'static str]) -> Option<&'static str> {
        let text = self.node.text().unwrap_or_default().trim();
        words.iter().copied().find(|word| word.eq_ignore_ascii_case(text)).or_else(|| self.unknown_word(words))
    }

    fn unknown_word<T>(self, words: &[&str]) -> Option<T> {
        let Some(text) = self.node.text() else { return self.expected(&alternatives(words)) };
        let diagnostic = Diagnostic::new(format!("{} cannot be {}", self.name(), self.node.describe()));
        let nearest = self.reader.speller.nearest(text, words.iter().copied());
        self.fail(diagnostic.help(format!("use {}", alternatives(words))).suggest(nearest))
    }

    /// Reads the name of a pool or a queue.
    pub fn label(self) -> Option<Name> {
        let text = self.fixed_name()?;
        self.check(check_name(&self.name(), &text, limits::NAME_BYTES)).map(|()| text.into())
    }

    pub fn dataset_name(self) -> Option<DatasetName> {
        let name = self.written()?.trim();
        if self.is_bare() && (name.contains(", ") || name.starts_with(['–', '—', '•'])) {
            let diagnostic = Diagnostic::new(format!("{} is the name of one dataset", quote(name)));
            self.warning(diagnostic.help("write a list as [a, b], or quote the name"));
        }
        self.check(check_dataset_name(name))
    }

    pub fn id(self) -> Option<Name> {
        let id = self.written()?.trim();
        self.check(check_id(id)).map(|()| id.into())
    }

    /// Reports an error if `id`, the full id that ends in this field's key, is not a valid id.
    pub fn check_key_id(self, id: &str) {
        if let Err(diagnostic) = check_id(self.key).and_then(|()| Ok(check_name("the id", id, limits::NAME_BYTES)?)) {
            self.key_error(diagnostic);
        }
    }
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

pub fn check_dataset_name(name: &str) -> Result<DatasetName, Diagnostic> {
    check_name("the dataset name", name, limits::EVENT_FIELD_BYTES)?;
    if let Some(invisible) = name.chars().find(|character| ['\u{200B}', '\u{2060}', '\u{FEFF}'].contains(character)) {
        return Err(Diagnostic::new(format!("the dataset name holds the invisible character {invisible:?}"))
            .help("type it afresh"));
    }
    if name.contains("{{") { Err(no_template("a dataset name", name)) } else { Ok(name.into()) }
}

fn check_id(id: &str) -> Result<(), Diagnostic> {
    // Unlike `char::is_alphanumeric`, `\w` takes in the combining marks that many scripts need.
    static ID: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^[.-]*\w[\w.-]*$").ok());
    check_name("the id", id, limits::NAME_BYTES)?;
    match ID.as_ref().is_some_and(|pattern| pattern.is_match(id)) {
        true => Ok(()),
        false if id.contains("{{") => Err(no_template("an id", id)),
        false => {
            Err(Diagnostic::new(format!("{} is not a valid id", quote(id)))
                .help("use letters, digits, `_`, `-` and `.`"))
        }
    }
}

fn no_template(what: &str, text: &str) -> Diagnostic {
    let help =
        if text.contains("${{") { "`${{ … }}` needs a `for_each` in the document" } else { "write the value out" };
    Diagnostic::new(format!("{what} cannot be a template")).help(help)
}
