//! Finds the word that a misspelt one stands for.

use std::cell::Cell;

const LONGEST_WORD_BYTES: usize = 256;
const COMPARED_BYTE_PAIRS: usize = 20_000_000;

/// Suggests spellings. It stops after a fixed amount of work, because many unknown names among many known ones would
/// cost quadratic time.
#[derive(Default)]
pub struct Speller {
    work: Cell<usize>,
}

impl Speller {
    /// Returns the closest word of `known`, if it is close enough. Of equally close words it takes the first in the
    /// alphabet.
    pub fn nearest<'a>(&self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        if word.len() > LONGEST_WORD_BYTES {
            return None;
        }
        let word = word.to_lowercase();
        let tolerance = (word.chars().count() / 3).clamp(1, 3);
        let affordable = known.into_iter().take_while(|other| {
            self.work.set(self.work.get() + (word.len() + 1) * (other.len() + 1));
            self.work.get() < COMPARED_BYTE_PAIRS
        });
        let distances = affordable.map(|other| (strsim::osa_distance(&word, &other.to_lowercase()), other));
        distances.filter(|(distance, _)| *distance <= tolerance).min().map(|(_, other)| other)
    }
}
