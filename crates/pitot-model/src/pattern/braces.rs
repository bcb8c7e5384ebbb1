//! `{a,b}` in globs. As in a shell, braces that are unpaired or hold no comma are ordinary characters.

use std::sync::Arc;

use super::PatternError;
use super::glob::{Dialect, Token};

pub(super) const ALTERNATIVES: usize = 1024;
pub(super) const EXPANDED_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy)]
enum Mark {
    Open { commas: usize },
    Comma,
    Close,
}

/// A pair of braces that is being expanded.
struct Group {
    /// The expansions of all that precedes it.
    stems: Vec<String>,
    finished: Vec<String>,
}

/// The globs without braces that `glob` stands for, or `None` if it has no alternatives.
pub(super) fn expand(glob: &str) -> Result<Option<Arc<[Box<str>]>>, PatternError> {
    let marks = marks(glob);
    if marks.is_empty() {
        return Ok(None);
    }
    let mut current = vec![String::new()];
    let mut groups = Vec::<Group>::new();
    let mut count = 1;
    let mut bytes = 0;
    let mut position = 0;
    // The closing mark past the end takes in the text after the last brace.
    for (at, mark) in marks.into_iter().chain([(glob.len(), Mark::Close)]) {
        let text = &glob[position..at];
        position = at + 1;
        bytes += text.len() * current.len();
        if let Mark::Open { commas } = mark {
            count += commas * current.len();
            bytes += commas * current.iter().map(|stem| stem.len() + text.len()).sum::<usize>();
        }
        if count > ALTERNATIVES || bytes > EXPANDED_BYTES {
            return Err(PatternError::TooManyAlternatives);
        }
        current.iter_mut().for_each(|stem| append(stem, text));
        match (mark, groups.last_mut()) {
            (Mark::Open { .. }, _) => groups.push(Group { stems: current.clone(), finished: Vec::new() }),
            (Mark::Comma, Some(group)) => group.finished.extend(std::mem::replace(&mut current, group.stems.clone())),
            _ => current.extend(groups.pop().into_iter().flat_map(|group| group.finished)),
        }
    }
    Ok(Some(current.into_iter().map(String::into_boxed_str).collect()))
}

pub(super) fn hold_a_slash(glob: &str) -> bool {
    let mut depth = 0;
    marks(glob).windows(2).any(|pair| {
        match pair[0].1 {
            Mark::Open { .. } => depth += 1,
            Mark::Comma => {}
            Mark::Close => depth -= 1,
        }
        depth > 0 && glob[pair[0].0..pair[1].0].contains('/')
    })
}

/// Two single stars that meet across a brace must not become a `**`.
fn append(stem: &mut String, text: &str) {
    let doubled = stem.ends_with('*') && text.starts_with('*') && !text.starts_with("**");
    stem.push_str(&text[usize::from(doubled)..]);
}

/// The braces and commas that form alternatives, by position.
fn marks(glob: &str) -> Vec<(usize, Mark)> {
    let mut marks = Vec::new();
    let mut open = Vec::<(usize, Vec<usize>)>::new();
    let mut rest = glob;
    while let Some((token, after)) = Dialect::Glob.token(rest) {
        let at = glob.len() - rest.len();
        rest = after;
        match (token, open.last_mut()) {
            (Token::Letter('{'), _) => open.push((at, Vec::new())),
            (Token::Letter(','), Some((_, commas))) => commas.push(at),
            (Token::Letter('}'), _) => {
                if let Some((start, commas)) = open.pop().filter(|(_, commas)| !commas.is_empty()) {
                    marks.extend([(start, Mark::Open { commas: commas.len() }), (at, Mark::Close)]);
                    marks.extend(commas.into_iter().map(|comma| (comma, Mark::Comma)));
                }
            }
            _ => {}
        }
    }
    marks.sort_unstable_by_key(|(at, _)| *at);
    marks
}
