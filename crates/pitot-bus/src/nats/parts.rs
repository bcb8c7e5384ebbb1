//! A message that is larger than the broker's `max_payload` travels in parts.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;

/// The header of a part. Its value is the part's offset and the whole message's length, as in `4096/10000`.
pub const PART: &str = "Pitot-Part";
/// After this long, a sender has given up on a message, and has sent it anew.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);

/// Splits a message, and returns each part with the value of its header.
pub fn split(message: &Bytes, part_bytes: usize) -> Vec<(String, Bytes)> {
    let part = |start: usize| {
        let end = message.len().min(start + part_bytes);
        (format!("{start}/{}", message.len()), message.slice(start..end))
    };
    (0..message.len()).step_by(part_bytes).map(part).collect()
}

/// The messages whose last part has not come yet, each with the time of its latest part.
#[derive(Default)]
pub struct Unfinished(HashMap<String, (Instant, Vec<u8>)>);

impl Unfinished {
    /// Adds a part, and returns the whole message if that was its last. A message that lacks a part is dropped, since
    /// its sender repeats it.
    pub fn join(&mut self, message_id: &str, header: &str, part: &Bytes) -> Option<Bytes> {
        let (offset, length) = header.split_once('/')?;
        self.0.retain(|_, (latest_at, _)| latest_at.elapsed() < ABANDONED_AFTER);
        let mut message = self.0.remove(message_id).map(|(_, start)| start).unwrap_or_default();
        if offset.parse() != Ok(message.len()) {
            return None;
        }
        message.extend_from_slice(part);
        if length.parse() == Ok(message.len()) {
            return Some(message.into());
        }
        self.0.insert(message_id.to_owned(), (Instant::now(), message));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_message_with_all_its_parts_comes_out() {
        let message = Bytes::from_static(b"0123456789");
        let parts = split(&message, 4);
        let mut unfinished = Unfinished::default();
        let mut join = |id: &str, index: usize| unfinished.join(id, &parts[index].0, &parts[index].1);

        assert_eq!([join("a", 0), join("b", 0), join("a", 1), join("b", 2)], [None, None, None, None]);
        assert_eq!(join("a", 2), Some(message));
    }
}
