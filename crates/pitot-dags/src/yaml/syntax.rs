//! Explains YAML syntax errors, most of which come from a value that needed quotes.

use std::cell::OnceCell;

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use crate::limits;
use crate::report::{Diagnostic, Position, quote};

pub struct Source<'a> {
    text: &'a str,
    lines: OnceCell<Vec<&'a str>>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, lines: OnceCell::new() }
    }

    pub fn explain(&self, error: &ScanError, at: Position) -> (Position, Diagnostic) {
        if *error.kind() == ErrorKind::RecursionLimitExceeded {
            return (at, too_deep());
        }
        let lines = self.lines.get_or_init(|| self.text.lines().collect());
        let line = lines.get((at.line as usize).saturating_sub(1)).copied().unwrap_or_default();
        let opener = [": {{", "- {{", "[{{", ", {{"].into_iter().find(|opener| is_unquoted(line, opener));
        if let Some(start) = opener.and_then(|opener| Some(line.find(opener)? + opener.len() - "{{".len())) {
            return (Position { column: line[..start].chars().count() as u32 + 1, ..at }, bare_template());
        }
        let message = format!("this is not valid YAML: {}", error.info());
        (at, Diagnostic { message, help: advice(error.kind(), line).map(Into::into) })
    }
}

fn advice(kind: &ErrorKind, line: &str) -> Option<&'static str> {
    Some(match kind {
        _ if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
        _ if line.contains('\u{A0}') => "the line holds a no-break space; type its spaces afresh",
        _ if line.starts_with("```") => "remove Markdown's fences",
        ErrorKind::UnknownAnchor | ErrorKind::MissingAnchorOrAliasName => {
            "quote a value that starts with `*` or `&`; an alias needs its anchor earlier in the same document"
        }
        ErrorKind::UnexpectedCharacter { .. } => "quote the value",
        ErrorKind::UnknownQuotedScalarEscape => "use single quotes, in which a backslash is itself",
        ErrorKind::MappingValueNotAllowed => "quote a value that holds `: `, and check the indentation",
        ErrorKind::InvalidTrailingSingleQuotedScalar | ErrorKind::InvalidTrailingDoubleQuotedScalar => {
            "a value that starts with a quote must end with it; wrap the whole value in the other kind of quotes"
        }
        _ if is_unquoted(line, "{{") => "inside `{…}` and `[…]`, quote a value that holds a template",
        _ if line.contains(": [ ") => "quote a value that starts with `[`",
        ErrorKind::ExpectedBlockMappingKey | ErrorKind::ExpectedBlockSequenceEntry => "check the indentation",
        ErrorKind::SimpleKeyExpected | ErrorKind::InvalidSimpleKey => "a key needs a colon and a space after it",
        _ => return None,
    })
}

fn is_unquoted(line: &str, needle: &str) -> bool {
    line.split(['"', '\'']).step_by(2).any(|outside| outside.contains(needle))
}

pub fn bare_template() -> Diagnostic {
    Diagnostic::new("YAML reads a value that starts with `{{` as a mapping").help("quote it, as in \"{{ ds }}\"")
}

pub fn too_deep() -> Diagnostic {
    Diagnostic::new(format!("values are nested deeper than {} levels", limits::NESTING))
}

pub fn tag(name: &str) -> Diagnostic {
    Diagnostic::new(format!("the YAML tag {} has no meaning here", quote(name)))
        .help("quote a value that starts with `!`")
}

pub fn duplicate_key(key: &str, first_line: u32) -> Diagnostic {
    let help = if matches!(key, "dag" | "dataset") { "put `---` between definitions" } else { "rename or remove one" };
    Diagnostic::new(format!("duplicate key {}; it is also on line {first_line}", quote(key))).help(help)
}
