//! Finds outside text again by its content, where the way that it took cannot be followed: in an XCom, and in a script
//! that Python has rendered.
//!
//! Text with shell syntax is found wherever it stands. A plain word is found only as a whole word, since a short one is
//! part of many others. Text that a task has changed is found only where a part with syntax has survived.

use std::collections::HashSet;

use pitot_model::JsonMap;
use pitot_model::record::RunContext;
use serde_json::Value;

use crate::compile::Chunk;
use crate::error::Result;
use crate::shell::{self, is_plain};

/// The texts that a run was given from outside.
#[derive(Default)]
pub struct OutsideTexts<'a> {
    words: HashSet<&'a str>,
    with_syntax: HashSet<&'a str>,
}

impl<'a> OutsideTexts<'a> {
    /// Gathers the texts of a run's id, partition, `conf` and events. A param's default is the author's.
    pub fn of_run(context: &'a RunContext) -> Self {
        let mut texts = Self::default();
        texts.add(&context.run.run_id);
        texts.add(context.run.partition.as_deref().unwrap_or_default());
        let conf = context.run.detail.conf().into_iter().flatten();
        for (key, value) in conf.filter(|(key, value)| context.dag.params.get(*key) != Some(*value)) {
            texts.add_parts(key);
            texts.add_json(value);
        }
        for event in context.events.iter() {
            texts.add(event.body.partition.as_deref().unwrap_or_default());
            texts.add_map(&event.body.extra);
        }
        texts
    }

    fn add_json(&mut self, value: &'a Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(item)),
            Value::Object(map) => self.add_map(map),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// A key that is a plain word is left out, since the author has chosen it: it is the name by which a value is read.
    fn add_map(&mut self, map: &'a JsonMap) {
        for (key, value) in map {
            self.add_parts(key);
            self.add_json(value);
        }
    }

    fn add(&mut self, text: &'a str) {
        if text.chars().all(is_plain) {
            self.words.insert(text);
        }
        self.add_parts(text);
    }

    /// Adds a text and its parts, where they have syntax. The parts are what is left of a path when its file name is
    /// taken, and of a text that is printed within a list, which escapes some characters.
    fn add_parts(&mut self, text: &'a str) {
        let parts = text.split(|character: char| character.is_control() || "/'\"\\".contains(character));
        self.with_syntax.extend(parts.chain([text]).filter(|part| !part.trim().chars().all(is_plain)));
        // A blank at either end is syntax too, but one that stands alone would be found everywhere.
        self.with_syntax.extend([text].into_iter().filter(|text| text.trim() != *text && !text.trim().is_empty()));
    }

    /// Forgets the texts that the author has written too.
    fn trust(&mut self, own: &str) {
        self.with_syntax.retain(|text| !own.contains(*text));
        for word in own.split(|character| !is_plain(character)) {
            self.words.remove(word);
        }
    }

    /// Adds `text` to `chunks`, with each stretch of outside text in it as a chunk of its own.
    pub fn split(&self, text: &str, line: usize, chunks: &mut Vec<Chunk>) {
        let mut is_outside = vec![false; text.len()];
        for (start, found) in self.with_syntax.iter().flat_map(|sought| text.match_indices(*sought)) {
            is_outside[start..start + found.len()].fill(true);
        }
        let mut start = 0;
        for word_and_end in text.split_inclusive(|character| !is_plain(character)) {
            let word = word_and_end.trim_end_matches(|character| !is_plain(character));
            if self.words.contains(word) {
                is_outside[start..start + word.len()].fill(true);
            }
            start += word_and_end.len();
        }
        let mut rest = text;
        for flags in is_outside.chunk_by(|a, b| a == b) {
            let (stretch, after) = rest.split_at(flags.len());
            match flags[0] {
                true => chunks.push(Chunk::found(stretch, line)),
                false => Chunk::push_own(chunks, stretch),
            }
            rest = after;
        }
    }
}

/// A bash script that Airflow's own Jinja has rendered.
pub struct RenderedScript<'a> {
    /// The text that bash is to run.
    pub source: &'a str,
    /// The variables that the task gives to bash, as names and values.
    pub env: &'a [(String, String)],
    /// JSON whose strings are the texts that the run was given from outside.
    pub outside: &'a Value,
    /// What the author has written or has marked as safe. Outside text that one of these holds is let through.
    pub trusted: &'a [String],
}

impl RenderedScript<'_> {
    /// Fails if outside text might run as code, or if bash would read it as more than text.
    pub fn check(&self) -> Result<()> {
        let mut texts = OutsideTexts::default();
        texts.add_json(self.outside);
        for own in self.trusted {
            texts.trust(own);
        }
        let split = |text: &str| {
            let mut chunks = Vec::new();
            texts.split(text, 1, &mut chunks);
            chunks
        };
        let environment = Vec::from_iter(self.env.iter().map(|(name, value)| (name.as_str(), split(value))));
        shell::spliced_script(split(self.source), &environment).map(drop)
    }
}
