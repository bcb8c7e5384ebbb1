//! The line that Airflow's `BashOperator` returns: the very last one, even if it is blank.

use pitot_model::limits::XCOM_BYTES;

#[derive(Debug, Default)]
pub struct FinalLine {
    /// The line with its line break, if it has one yet. A line that is too long is kept only far enough to show that.
    bytes: Vec<u8>,
    has_ended: bool,
}

impl FinalLine {
    pub fn push(&mut self, bytes: &[u8]) {
        let Some((last, others)) = bytes.split_last() else { return };
        let start = others.iter().rposition(|byte| *byte == b'\n').map(|line_break| line_break + 1);
        if self.has_ended || start.is_some() {
            self.bytes.clear();
        }
        let line = &bytes[start.unwrap_or(0)..];
        self.bytes.extend_from_slice(&line[..line.len().min(XCOM_BYTES + 1 - self.bytes.len())]);
        self.has_ended = *last == b'\n';
    }

    /// Returns the line as Python decodes and strips it, or `None` if it is too long for an XCom.
    pub fn text(&self) -> Option<String> {
        if self.bytes.len() > XCOM_BYTES {
            return None;
        }
        let mut text = String::new();
        for chunk in self.bytes.utf8_chunks() {
            text += chunk.valid();
            text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
        }
        let is_space = |character: char| character.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&character);
        Some(text.trim_end_matches(is_space).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_does_not_matter_where_the_reads_end() {
        let cases: [(&[u8], &str); 5] =
            [(b"a\nb\n", "b"), (b"a\n\n", ""), (b"a\n b \r\n", " b"), (b"a\nb\xff", "b\\xff"), (b"", "")];
        for (bytes, expected) in cases {
            for cut in 0..=bytes.len() {
                let mut line = FinalLine::default();
                line.push(&bytes[..cut]);
                line.push(&bytes[cut..]);
                assert_eq!(line.text().as_deref(), Some(expected), "{bytes:?} cut at {cut}");
            }
        }
    }
}
