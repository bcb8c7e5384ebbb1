//! Subject and stream names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Error;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// Makes any name one token of a subject.
pub fn token(name: &str) -> String {
    utf8_percent_encode(name, ENCODED).to_string()
}

pub struct Subjects {
    prefix: String,
}

impl Subjects {
    pub fn new(prefix: &str) -> Result<Self, Error> {
        match prefix.split('.').all(|part| !part.is_empty() && token(part) == part) {
            true => Ok(Self { prefix: prefix.to_owned() }),
            false => {
                Err(Error::Nats(format!("the NATS prefix {prefix:?} must be letters, digits, _ and -, parted by dots")))
            }
        }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Returns the full subject for `rest`, which is already made of tokens.
    pub fn of(&self, rest: &str) -> String {
        format!("{}.{rest}", self.prefix)
    }

    pub fn stream(&self, name: &str) -> String {
        format!("{}_{name}", self.prefix.replace('.', "_").to_uppercase())
    }

    /// Whether `subject` is Pitot's or the broker's own.
    pub fn is_reserved(&self, subject: &str) -> bool {
        let own = ["in.", "publish", "events.", "work."];
        subject.starts_with('$') || own.iter().any(|start| subject.starts_with(&self.of(start)))
    }

    pub fn notices(&self, rest: &str) -> String {
        self.of(&format!("work.notices.{rest}"))
    }

    pub fn refusals(&self) -> String {
        self.of("work.refusals")
    }

    pub fn tasks(&self, queue: &str) -> String {
        self.of(&format!("work.tasks.{}", token(queue)))
    }

    pub fn events(&self, topic: &[&str]) -> String {
        topic.iter().fold(self.of("events"), |subject, name| format!("{subject}.{}", token(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_one_token() {
        let subjects = Subjects::new("team.pitot").unwrap();
        assert_eq!(
            subjects.events(&["dataset", "s3://a b/*.é>"]),
            "team.pitot.events.dataset.s3%3A%2F%2Fa%20b%2F%2A%2E%C3%A9%3E"
        );
        assert_eq!(subjects.events(&["run", "my-dag_1", "success"]), "team.pitot.events.run.my-dag_1.success");
        assert_eq!(subjects.stream("IN"), "TEAM_PITOT_IN");
    }

    #[test]
    fn a_prefix_cannot_hold_wildcards() {
        for prefix in ["", "a.", "*", "a.>", "a b"] {
            assert!(Subjects::new(prefix).is_err(), "{prefix}");
        }
    }
}
