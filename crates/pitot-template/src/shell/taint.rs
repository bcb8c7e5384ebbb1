//! What a word, a variable, a stream or a file may hold of outside text.

use std::ops::{BitOr, BitOrAssign};

use super::tree::{Refusal, Result};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    #[default]
    None,
    /// A plain word, which means nothing to a shell or a database.
    Plain,
    Syntax,
    /// Text with syntax that a program has changed, so that it may start with anything.
    Reshaped,
    /// Text that starts as an option does.
    Option,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Taint {
    pub risk: Risk,
    /// The index of the piece of outside text that has this risk.
    pub piece: usize,
    /// Whether outside text would name a command, if a shell ran the whole.
    pub leads: bool,
    /// Whether bash splits text with syntax into several words here.
    pub splits: bool,
    /// Whether the text has a wildcard, which finds files if a variable that holds it is used without quotes.
    pub globs: bool,
    /// A piece with syntax in a variable whose name the text holds. Arithmetic and `eval` follow such names.
    pub named: Option<usize>,
}

/// Whether the character may be part of a plain word.
pub fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || "_./:=@%+,-".contains(character)
}

impl Taint {
    pub fn of(piece: usize, text: &str) -> Self {
        let is_number = |digits: &str| digits.parse::<f64>().is_ok_and(f64::is_finite);
        let is_option = text.strip_prefix('-').is_some_and(|rest| !is_number(rest));
        let risk = if text.chars().all(is_plain) { Risk::Plain } else { Risk::Syntax };
        Self { risk: if is_option { Risk::Option } else { risk }, piece, leads: true, ..Self::default() }
    }

    pub fn has_syntax(self) -> bool {
        self.risk > Risk::Plain
    }

    /// Returns the taint of the same text placed after some of the author's, where it names no command.
    pub fn trailing(self) -> Self {
        Self { leads: false, ..self }
    }

    pub fn reshaped(self) -> Self {
        if self.risk == Risk::Syntax { Self { risk: Risk::Reshaped, ..self } } else { self }
    }

    /// Returns a piece with syntax that the text holds, or that a variable which it names holds.
    pub fn reachable(self) -> Option<usize> {
        self.has_syntax().then_some(self.piece).or(self.named)
    }

    pub fn refuse_if(self, is_refused: bool, place: &str) -> Result<()> {
        let piece = self.reachable().unwrap_or(self.piece);
        if is_refused { Err(Refusal::Misplaced(piece, place.to_owned())) } else { Ok(()) }
    }

    pub fn need_plain(self, place: &str) -> Result<()> {
        self.refuse_if(self.has_syntax(), place)
    }

    /// Refuses text that a shell runs unchecked, if outside text could name a command or add syntax to it.
    pub fn need_inert(self, place: &str) -> Result<()> {
        self.refuse_if(self.leads || self.reachable().is_some(), place)
    }
}

/// `a | b` is the taint of text that may hold either.
impl BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        let worse = if other.risk > self.risk { other } else { self };
        let named = self.named.or(other.named);
        let globs = self.globs | other.globs;
        Self { leads: self.leads | other.leads, splits: self.splits | other.splits, globs, named, ..worse }
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
