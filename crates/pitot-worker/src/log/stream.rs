//! Turns a process's bytes into masked text. Reads end anywhere, so an unfinished line is held back: that is enough,
//! since the vault masks each line of a secret by itself.

use std::sync::Arc;

use pitot_connect::Vault;

/// An unfinished line that grows to this size is passed on in parts.
const HELD_BYTES: usize = 256 * 1024;
/// How much of such a line is still held back. No secret up to this length can show through a cut.
const OVERLAP_BYTES: usize = 64 * 1024;

pub struct Stream {
    vault: Arc<Vault>,
    held: Vec<u8>,
}

impl Stream {
    pub(super) fn new(vault: Arc<Vault>) -> Self {
        Self { vault, held: Vec::new() }
    }

    /// Returns what can be shown so far.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        // A progress bar ends its lines with a carriage return alone.
        if let Some(end) = bytes.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) {
            let lines = self.finish(&bytes[..=end]);
            self.held.extend_from_slice(&bytes[end + 1..]);
            return lines;
        }
        self.held.extend_from_slice(bytes);
        if self.held.len() < HELD_BYTES {
            return String::new();
        }
        let unfinished = self.held.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let unfinished = self.held.split_off(self.held.len() - unfinished);
        let mut text = self.finish(&[]);
        let overlap = text.split_off(text.floor_char_boundary(text.len().saturating_sub(OVERLAP_BYTES)));
        self.held = [overlap.as_bytes(), &unfinished].concat();
        text
    }

    /// Returns all that was held back and then `bytes`, as masked text.
    pub fn finish(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        let text = super::sanitize(&String::from_utf8_lossy(&self.held), &self.vault);
        self.held.clear();
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::test_vault;

    fn shown<'a>(vault: &Arc<Vault>, reads: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut stream = Stream::new(vault.clone());
        String::from_iter(reads.into_iter().map(|bytes| stream.push(bytes))) + &stream.finish(&[])
    }

    #[test]
    fn secrets_and_characters_survive_any_split() {
        let vault = test_vault(&["pässword", "first line\nsecond line"]);
        let bytes = ["é pässword\nfirst line\nsecond line\n€".as_bytes(), b"\xFF\0"].concat();
        assert_eq!(shown(&vault, bytes.chunks(1)), "é ***\n***\n***\n€\u{FFFD}\u{FFFD}");
        for cut in 0..bytes.len() {
            let text = shown(&vault, [&bytes[..cut], &bytes[cut..]]).replace("***\n***\n***", "***\n***");
            assert_eq!(text, "é ***\n***\n€\u{FFFD}\u{FFFD}", "cut at {cut}");
        }
    }

    #[test]
    fn an_endless_line_is_let_out_without_its_secrets() {
        let vault = test_vault(&["pässword"]);
        for before_the_cut in 0.."pässword".len() {
            let filler = "x".repeat(HELD_BYTES - before_the_cut);
            let line = format!("{filler}pässword!");
            let (first, second) = line.as_bytes().split_at(HELD_BYTES);
            assert!(!Stream::new(vault.clone()).push(first).is_empty());
            assert!(shown(&vault, [first, second]) == format!("{filler}***!"), "{before_the_cut} bytes before the cut");
        }
    }
}
