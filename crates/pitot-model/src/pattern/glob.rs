//! `*`, `?` and `[..]`, matched straight from the pattern's text in at most pattern length × key length steps.

use std::borrow::Cow;

use super::Head;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// Only `**` matches a slash. Braces are expanded beforehand.
    Glob,
    /// Python's `fnmatch`, to which a slash is like any other character.
    Wildcard,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Letter(char),
    AnyLetter,
    Class {
        members: &'a str,
        negated: bool,
    },
    /// Any text within a segment.
    Star,
    /// Any text at all.
    CrossingStar,
}

/// Where to take up matching again after giving a star more of the key.
#[derive(Clone, Copy)]
struct Retry<'a> {
    pattern: &'a str,
    key: &'a str,
    /// The star is a `**/`, which takes whole folders only.
    by_folder: bool,
}

impl Dialect {
    /// The first token of `pattern`, and the text after it.
    pub fn token(self, pattern: &str) -> Option<(Token<'_>, &str)> {
        let (first, rest) = split_first(pattern)?;
        Some(match first {
            '*' if self == Self::Wildcard || rest.starts_with('*') => {
                (Token::CrossingStar, rest.trim_start_matches('*'))
            }
            '*' => (Token::Star, rest),
            '?' => (Token::AnyLetter, rest),
            '[' => self.class(rest).unwrap_or((Token::Letter('['), rest)),
            _ => (Token::Letter(first), rest),
        })
    }

    /// Reads what follows a `[`. Without its `]`, the bracket is an ordinary character.
    fn class(self, text: &str) -> Option<(Token<'_>, &str)> {
        let negated = text.starts_with('!') || (self == Self::Glob && text.starts_with('^'));
        let text = &text[usize::from(negated)..];
        // The first member may itself be a `]`.
        let first = text.chars().next()?.len_utf8();
        let end = first + text[first..].find(']')?;
        let members = &text[..end];
        (self == Self::Wildcard || !members.contains('/'))
            .then(|| (Token::Class { members, negated }, &text[end + 1..]))
    }

    fn accepts(self, token: Token<'_>, letter: char) -> bool {
        match token {
            Token::Letter(expected) => letter == expected,
            _ if letter == '/' && self == Self::Glob => false,
            Token::Class { members, negated } => has_member(members, letter) != negated,
            _ => true,
        }
    }

    /// Stars take as little as they can. Only the latest of each kind is ever given more: whatever an earlier one
    /// might take, the later one can take in its place.
    pub fn matches<'a>(self, whole_pattern: &'a str, mut key: &'a str) -> bool {
        let mut pattern = whole_pattern;
        let mut star: Option<Retry> = None;
        let mut crossing: Option<Retry> = None;
        loop {
            match (self.token(pattern), split_first(key)) {
                (None, None) | (Some((Token::CrossingStar, "")), _) => return true,
                (Some((Token::Star, rest)), _) => {
                    pattern = rest;
                    star = Some(Retry { pattern, key, by_folder: false });
                }
                (Some((Token::CrossingStar, rest)), _) => {
                    let consumed = &whole_pattern[..whole_pattern.len() - pattern.len()];
                    let starts_segment = self == Self::Glob && (consumed.is_empty() || consumed.ends_with('/'));
                    let after_folders = rest.strip_prefix('/').filter(|_| starts_segment);
                    pattern = after_folders.unwrap_or(rest);
                    star = None;
                    crossing = Some(Retry { pattern, key, by_folder: after_folders.is_some() });
                }
                (Some((token, rest)), Some((letter, rest_of_key))) if self.accepts(token, letter) => {
                    pattern = rest;
                    key = rest_of_key;
                }
                _ => match retry(&mut star, &mut crossing) {
                    Some(retry) => {
                        pattern = retry.pattern;
                        key = retry.key;
                    }
                    None => return false,
                },
            }
        }
    }

    pub fn head(self, pattern: &str) -> Head<'_> {
        let (plain, mut rest) = pattern.split_at(pattern.find(['*', '?', '[']).unwrap_or(pattern.len()));
        let mut text = Cow::Borrowed(plain);
        while let Some((token, after)) = self.token(rest) {
            match token {
                Token::Letter(letter) => text.to_mut().push(letter),
                Token::Class { members, negated: false } if members.chars().count() == 1 => {
                    text.to_mut().push_str(members);
                }
                _ => break,
            }
            rest = after;
        }
        Head { text, whole: rest.is_empty() }
    }
}

/// Extends the match of the latest star that can take more of the key, and returns where to resume.
fn retry<'a>(star: &mut Option<Retry<'a>>, crossing: &mut Option<Retry<'a>>) -> Option<Retry<'a>> {
    if let Some(star) = star
        && let Some((letter, key)) = split_first(star.key)
        && letter != '/'
    {
        star.key = key;
        return Some(*star);
    }
    // A spent `*` has already tried all that a later start in the same segment could reach.
    let spent_star = star.take().is_some();
    let crossing = crossing.as_mut()?;
    crossing.key =
        if spent_star || crossing.by_folder { crossing.key.split_once('/')?.1 } else { split_first(crossing.key)?.1 };
    Some(*crossing)
}

/// Whether the glob has a `**`.
pub(super) fn crosses_segments(glob: &str) -> bool {
    let tokens = std::iter::successors(Dialect::Glob.token(glob), |(_, rest)| Dialect::Glob.token(rest));
    tokens.map(|(token, _)| token).any(|token| token == Token::CrossingStar)
}

fn has_member(mut members: &str, letter: char) -> bool {
    while let Some((low, rest)) = split_first(members) {
        let (high, rest) = rest.strip_prefix('-').and_then(split_first).unwrap_or((low, rest));
        if (low..=high).contains(&letter) {
            return true;
        }
        members = rest;
    }
    false
}

fn split_first(text: &str) -> Option<(char, &str)> {
    let mut letters = text.chars();
    Some((letters.next()?, letters.as_str()))
}
