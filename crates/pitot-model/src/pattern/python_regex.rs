//! Python's `re.match`, on top of fancy-regex.

use std::borrow::Cow;
use std::str::Chars;

use fancy_regex::{Error, Expr, Regex, RegexBuilder};

use super::{Head, PatternError};

/// Steps back that one key may take. Only look-around and back-references take any.
const BACKTRACK_LIMIT: usize = 1_000_000;
/// Enough for `\w{255}`, a file name's worth of Unicode classes.
const COMPILED_BYTES: usize = 32 * 1024 * 1024;

pub(super) struct PythonRegex {
    regex: Regex,
    prefix: Box<str>,
}

impl PythonRegex {
    pub fn new(source: &str) -> Result<Self, PatternError> {
        let refuse = |error: Error| {
            // A position would count in the translation, which the author never saw.
            let problem = match error {
                Error::ParseError(_, problem) => problem.to_string(),
                other => other.to_string(),
            };
            PatternError::Regex { pattern: source.chars().take(200).collect(), problem }
        };
        let translated = translate(source);
        let prefix = head(&Expr::parse_tree(&translated).map_err(refuse)?.expr).text.into();
        let mut builder = RegexBuilder::new(&format!(r"\A(?:{translated})"));
        let regex = builder.backtrack_limit(BACKTRACK_LIMIT).delegate_size_limit(COMPILED_BYTES).build();
        Ok(Self { regex: regex.map_err(refuse)?, prefix })
    }

    /// A key that exhausts the backtracking limit does not match.
    pub fn matches(&self, key: &str) -> bool {
        self.regex.is_match(key).unwrap_or(false)
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }
}

fn head(expr: &Expr) -> Head<'_> {
    let caseless = |text: &str| text.chars().all(|letter| letter.is_ascii() && !letter.is_ascii_alphabetic());
    match expr {
        Expr::Empty | Expr::Assertion(_) | Expr::LookAround(..) => Head { text: Cow::Borrowed(""), whole: true },
        Expr::Literal { val, casei } if !casei || caseless(val) => Head { text: Cow::Borrowed(val), whole: true },
        Expr::Group(inner) => head(inner),
        Expr::Repeat { child, lo: 1.., .. } => Head { whole: false, ..head(child) },
        Expr::Alt(choices) => Head::shared(choices.iter().map(head)),
        Expr::Concat(pieces) => {
            let mut text = String::new();
            let whole = pieces.iter().map(head).all(|piece| {
                text.push_str(&piece.text);
                piece.whole
            });
            Head { text: text.into(), whole }
        }
        _ => Head::OPEN,
    }
}

/// Respells what the two syntaxes read differently.
fn translate(source: &str) -> String {
    let flags = source.strip_prefix("(?").and_then(|rest| rest.split_once(')')).map_or("", |(flags, _)| flags);
    let verbose = flags.contains('x') && flags.chars().all(|flag| flag.is_ascii_alphabetic());
    let mut out = String::new();
    let mut rest = source.chars();
    while let Some(letter) = rest.next() {
        match letter {
            '\\' => translate_escape(&mut rest, &mut out),
            '[' => translate_class(&mut rest, &mut out),
            // Python's `$` also holds before a final newline. At the very end that needs no look-ahead, which
            // keeps the common case on the engine that never backtracks.
            '$' if rest.as_str().is_empty() => out.push_str(r"(?:$|\n\z)"),
            '$' => out.push_str(r"(?:$|(?=\n\z))"),
            '#' if verbose => rest = rest.as_str().split_once('\n').map_or("", |(_, after)| after).chars(),
            '(' if rest.as_str().starts_with("?#") => match rest.as_str().split_once(')') {
                Some((_, after)) => rest = after.chars(),
                None => out.push(letter),
            },
            _ => out.push(letter),
        }
    }
    out
}

fn translate_escape(rest: &mut Chars<'_>, out: &mut String) {
    let text = rest.as_str();
    let digits = text.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
    if (digits == 3 || text.starts_with('0'))
        && let Some(letter) = u32::from_str_radix(&text[..digits], 8).ok().and_then(char::from_u32)
    {
        *rest = text[digits..].chars();
        return push_literal(letter, out);
    }
    match rest.next() {
        Some('Z') => out.push_str(r"\z"),
        // Combining marks are no word characters in Python.
        Some('w') => out.push_str(r"[\p{L}\p{N}_]"),
        Some('W') => out.push_str(r"[^\p{L}\p{N}_]"),
        Some(letter) if letter.is_ascii_alphanumeric() => out.extend(['\\', letter]),
        Some(letter) => push_literal(letter, out),
        None => out.push('\\'),
    }
}

/// Python's classes do not nest, and have no `&&`, `--` or `~~`.
fn translate_class(rest: &mut Chars<'_>, out: &mut String) {
    out.push('[');
    if rest.as_str().starts_with('^') {
        out.extend(rest.next());
    }
    let mut first = true;
    let mut in_range = false;
    while let Some(letter) = rest.next() {
        match letter {
            ']' if !first => return out.push(']'),
            '\\' => translate_escape(rest, out),
            _ if letter.is_alphanumeric() => out.push(letter),
            _ => push_literal(letter, out),
        }
        first = false;
        in_range = !in_range && rest.as_str().starts_with('-') && !rest.as_str().starts_with("-]");
        if in_range {
            out.extend(rest.next());
        }
    }
}

fn push_literal(letter: char, out: &mut String) {
    out.push_str(&format!(r"\x{{{:x}}}", u32::from(letter)));
}
