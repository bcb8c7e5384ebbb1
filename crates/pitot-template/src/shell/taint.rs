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
    /// The piece that has this risk.
    pub piece: usize,
    /// Whether outside text would name a command, if a shell ran the whole.
    pub leads: bool,
    /// Whether bash splits text with syntax into several words here.
    pub splits: bool,
    /// A piece with syntax in a variable whose name the text holds. Arithmetic and `eval` follow such names.
    pub named: Option<usize>,
}

impl Taint {
    pub fn of(piece: usize, text: &str) -> Self {
        let is_number = |digits: &str| digits.parse::<f64>().is_ok_and(f64::is_finite);
        let risk = if text.strip_prefix('-').is_some_and(|rest| !is_number(rest)) {
            Risk::Option
        } else if text.chars().all(|character| character.is_alphanumeric() || "_./:=@%+,-".contains(character)) {
            Risk::Plain
        } else {
            Risk::Syntax
        };
        Self { risk, piece, leads: true, ..Self::default() }
    }

    pub fn has_syntax(self) -> bool {
        self.risk > Risk::Plain
    }

    /// The same text after some of the author's.
    pub fn trailing(self) -> Self {
        Self { leads: false, ..self }
    }

    pub fn reshaped(self) -> Self {
        if self.risk == Risk::Syntax { Self { risk: Risk::Reshaped, ..self } } else { self }
    }

    /// A piece with syntax that the text holds or names.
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

    /// For text that a shell runs, and that Pitot cannot read.
    pub fn need_inert(self, place: &str) -> Result<()> {
        self.refuse_if(self.leads || self.reachable().is_some(), place)
    }
}

/// What either of two may hold.
impl BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        let worse = if other.risk > self.risk { other } else { self };
        let named = self.named.or(other.named);
        Self { leads: self.leads | other.leads, splits: self.splits | other.splits, named, ..worse }
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
