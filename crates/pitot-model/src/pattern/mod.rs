//! Patterns for object keys and file paths.

mod braces;
mod exclusions;
mod glob;
mod python_regex;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::ObjectStore;
use crate::definition::Match;
pub use exclusions::{Exclusions, is_staging};
use glob::Dialect;
use python_regex::PythonRegex;

const SOURCE_BYTES: usize = 16 * 1024;

/// Why a key pattern, an exclusion or the address of an object is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    /// The pattern has this many bytes, which is past the limit.
    #[error("a key pattern may have at most {SOURCE_BYTES} bytes, but this has {0}")]
    TooLong(usize),
    /// A glob's braces stand for too many globs, or too much text.
    #[error(
        "the braces expand to more than {} alternatives or {} bytes; use * or [..] in place of some",
        braces::ALTERNATIVES,
        braces::EXPANDED_BYTES
    )]
    TooManyAlternatives,
    /// A regular expression does not compile.
    #[error("{pattern:?} is not a valid regular expression: {problem}")]
    Regex {
        /// The start of the expression.
        pattern: String,
        /// The parser's complaint.
        problem: String,
    },
    /// An exclusion is the empty string.
    #[error("an exclusion is empty; remove it, or write a glob such as *.tmp")]
    EmptyExclusion,
    /// The address of an object is not valid. It is not repeated, since it may hold credentials.
    #[error("the {store} address {defect}; write it as {}", .store.example_url())]
    Address {
        /// The store whose address it should be.
        store: ObjectStore,
        /// What is wrong with it, as the rest of a sentence.
        defect: String,
    },
    /// No object can have the key, for this reason.
    #[error("{0}")]
    Key(String),
}

/// A test of whole keys. Only a regular expression is compiled: the other modes match straight from their text.
#[derive(Clone)]
pub struct KeyPattern {
    source: Box<str>,
    matcher: Matcher,
}

#[derive(Clone)]
enum Matcher {
    Exact,
    Plain(Dialect),
    /// A glob with braces, as the globs without any that it stands for.
    Alternatives(Arc<[Box<str>]>),
    Regex(Arc<PythonRegex>),
}

/// The part of a glob between two slashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    /// Empty before a leading slash and after a trailing one.
    Literal(String),
    /// A test of the names within one folder.
    Pattern(KeyPattern),
    /// A `**`, and always the last: list everything below, and test it with the whole pattern.
    Rest,
}

impl KeyPattern {
    /// Prepares `source` for matching in the given mode.
    pub fn new(source: &str, mode: Match) -> Result<Self, PatternError> {
        if source.len() > SOURCE_BYTES {
            return Err(PatternError::TooLong(source.len()));
        }
        let matcher = match mode {
            Match::Exact => Matcher::Exact,
            Match::Wildcard => Matcher::Plain(Dialect::Wildcard),
            Match::Glob => braces::expand(source)?.map_or(Matcher::Plain(Dialect::Glob), Matcher::Alternatives),
            Match::Regex => Matcher::Regex(Arc::new(PythonRegex::new(source)?)),
        };
        Ok(Self { source: source.into(), matcher })
    }

    /// Returns the pattern as it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Returns the mode that was given to [`Self::new`].
    pub fn mode(&self) -> Match {
        match self.matcher {
            Matcher::Exact => Match::Exact,
            Matcher::Plain(Dialect::Wildcard) => Match::Wildcard,
            Matcher::Plain(Dialect::Glob) | Matcher::Alternatives(_) => Match::Glob,
            Matcher::Regex(_) => Match::Regex,
        }
    }

    /// Tests a key. A regular expression need only match at the key's start, as with Python's `re.match`.
    pub fn matches(&self, key: &str) -> bool {
        match &self.matcher {
            Matcher::Exact => *self.source == *key,
            Matcher::Plain(dialect) => dialect.matches(&self.source, key),
            Matcher::Alternatives(globs) => globs.iter().any(|glob| Dialect::Glob.matches(glob, key)),
            Matcher::Regex(regex) => regex.matches(key),
        }
    }

    /// The literal text that every matching key starts with.
    pub fn prefix(&self) -> Cow<'_, str> {
        match &self.matcher {
            Matcher::Exact => Cow::Borrowed(&self.source),
            Matcher::Plain(dialect) => dialect.head(&self.source).text,
            Matcher::Alternatives(globs) => Head::shared(globs.iter().map(|glob| Dialect::Glob.head(glob))).text,
            Matcher::Regex(regex) => Cow::Borrowed(regex.prefix()),
        }
    }

    /// The only key that can match, if there is just one. Never for a regular expression.
    pub fn literal(&self) -> Option<Cow<'_, str>> {
        let head = match &self.matcher {
            Matcher::Exact => return Some(Cow::Borrowed(&self.source)),
            Matcher::Plain(dialect) => dialect.head(&self.source),
            Matcher::Alternatives(globs) => Head::shared(globs.iter().map(|glob| Dialect::Glob.head(glob))),
            Matcher::Regex(_) => return None,
        };
        head.whole.then_some(head.text)
    }

    /// A glob as steps from folder to folder. `None` in other modes, and when braces hold a slash.
    pub fn segments(&self) -> Option<Vec<Segment>> {
        if self.mode() != Match::Glob || braces::hold_a_slash(&self.source) {
            return None;
        }
        let mut segments = Vec::new();
        for text in self.source.split('/') {
            if glob::crosses_segments(text) {
                segments.push(Segment::Rest);
                break;
            }
            let pattern = Self::new(text, Match::Glob).ok()?;
            let literal = pattern.literal().map(Cow::into_owned);
            segments.push(literal.map_or(Segment::Pattern(pattern), Segment::Literal));
        }
        Some(segments)
    }

    /// Returns the globs that a glob's braces expand to. Any other pattern is its own only alternative.
    pub fn alternatives(&self) -> Vec<Self> {
        let Matcher::Alternatives(globs) = &self.matcher else { return vec![self.clone()] };
        globs.iter().map(|glob| Self { source: glob.clone(), matcher: Matcher::Plain(Dialect::Glob) }).collect()
    }
}

impl PartialEq for KeyPattern {
    fn eq(&self, other: &Self) -> bool {
        self.mode() == other.mode() && self.source == other.source
    }
}

impl Eq for KeyPattern {}

impl Hash for KeyPattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.mode(), &self.source).hash(state);
    }
}

impl fmt::Debug for KeyPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("KeyPattern").field(&self.mode()).field(&self.source).finish()
    }
}

impl fmt::Display for KeyPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.source)
    }
}

/// `text` as a pattern, or part of one, in which no character is special. Like any regular expression, the result
/// in that mode leaves the end of the key open unless `\Z` follows it.
pub fn escape(text: &str, mode: Match) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match (mode, letter) {
            (Match::Glob | Match::Wildcard, '*' | '?' | '[') | (Match::Glob, '{' | ',' | '}') => {
                escaped.extend(['[', letter, ']']);
            }
            (Match::Regex, _) if letter.is_whitespace() || r"\.+*?()|[]{}^$#&-~".contains(letter) => {
                escaped.extend(['\\', letter]);
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// The literal text with which every match of a pattern, or of a piece of one, starts.
struct Head<'a> {
    text: Cow<'a, str>,
    /// Whether the piece matches nothing but `text`.
    whole: bool,
}

impl Head<'_> {
    const OPEN: Self = Self { text: Cow::Borrowed(""), whole: false };

    /// The head of a choice between `heads`.
    fn shared(heads: impl Iterator<Item = Self>) -> Self {
        let common = |a: Self, b: Self| {
            let same = a.text.chars().zip(b.text.chars()).take_while(|(a, b)| a == b);
            Self { text: same.map(|(letter, _)| letter).collect(), whole: a.whole && b.whole && a.text == b.text }
        };
        heads.reduce(common).unwrap_or(Self::OPEN)
    }
}
