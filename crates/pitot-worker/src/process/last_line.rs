//! The last line of a stream that is not blank.

use pitot_model::limits::SHORT_OUTPUT_BYTES;

/// Enough of a line to show that it is past the limit of an output.
const KEPT_BYTES: usize = SHORT_OUTPUT_BYTES + 1;

#[derive(Default)]
pub struct LastLine {
    finished: Vec<u8>,
    current: Vec<u8>,
}

impl LastLine {
    pub fn push(&mut self, bytes: &[u8]) {
        let mut lines = bytes.split(|&byte| byte == b'\n');
        self.extend(lines.next().unwrap_or_default());
        let Some(unfinished) = lines.next_back() else { return };
        self.end_line();
        self.extend(lines.rfind(|line| !line.trim_ascii().is_empty()).unwrap_or_default());
        self.end_line();
        self.extend(unfinished);
    }

    /// Returns the line without the space at its end, unless it was cut short.
    pub fn finish(mut self) -> Option<String> {
        self.end_line();
        let line = if self.finished.len() < KEPT_BYTES { self.finished.trim_ascii_end() } else { &self.finished };
        (!line.is_empty()).then(|| String::from_utf8_lossy(line).into_owned())
    }

    fn extend(&mut self, bytes: &[u8]) {
        self.current.extend_from_slice(&bytes[..bytes.len().min(KEPT_BYTES - self.current.len())]);
    }

    fn end_line(&mut self) {
        if !self.current.trim_ascii().is_empty() {
            std::mem::swap(&mut self.finished, &mut self.current);
        }
        self.current.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_does_not_matter_where_the_reads_end() {
        let cases = [("a\nb\n", Some("b")), ("a\n b \r\n\n \n", Some(" b")), ("a\n\nbé", Some("bé")), ("\n \n", None)];
        for (text, expected) in cases {
            for cut in 0..=text.len() {
                let mut last = LastLine::default();
                last.push(&text.as_bytes()[..cut]);
                last.push(&text.as_bytes()[cut..]);
                assert_eq!(last.finish().as_deref(), expected, "{text:?} cut at {cut}");
            }
        }
    }
}
