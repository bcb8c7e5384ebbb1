//! Outside text in a bash script, or in the arguments of a program.
//!
//! In a script, each piece travels in an environment variable, and the script gets a reference to it, quoted to suit
//! its place. So bash never reads the text as syntax. The guard then follows the text, and lets text with syntax reach
//! only the programs that are known to take it as data.
//!
//! The script of an Airflow file keeps the text itself, as it would in Airflow. The same guard follows it there.

mod commands;
mod guard;
mod parser;
mod programs;
mod spliced;
mod taint;
mod tree;
mod words;

use std::collections::HashMap;
use std::fmt;

use crate::compile::Chunk;
use crate::error::{Result, TemplateError};
use crate::limits;
use guard::{EXPORTED, Guard};
use parser::Parser;
use taint::Taint;
pub use taint::is_plain;
use tree::{Command, Part, Refusal, Token, Word};
use words::Quoting;

/// A script, and the environment variables that it must be run with.
#[derive(Clone, PartialEq, Eq)]
pub struct Script {
    /// The text for bash, with a reference to a variable in place of each piece of outside text.
    pub source: String,
    /// `PITOT_DATA_1` and onward, with their values.
    pub data: Vec<(String, String)>,
}

/// `Debug` shows no text, since the source may hold a secret.
impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").finish_non_exhaustive()
    }
}

/// The variables that a process starts with, by their names.
pub type Environment<'a> = [(&'a str, Vec<Chunk>)];

pub fn script(chunks: &[Chunk], environment: &Environment) -> Result<Script> {
    guarded(chunks, environment, write)
}

/// Returns the script with its outside text in it, if that means what a reference to a variable would mean.
pub fn spliced_script(mut chunks: Vec<Chunk>, environment: &Environment) -> Result<Script> {
    // An empty piece makes no word, so the guard must not count one.
    chunks.retain(|chunk| !chunk.text.is_empty());
    guarded(&chunks, environment, spliced::write)
}

fn guarded(
    chunks: &[Chunk],
    environment: &Environment,
    write: fn(&[Chunk], &Parser) -> Result<Script>,
) -> Result<Script> {
    let mut pieces = Pieces::default();
    let tokens = pieces.tokens(chunks);
    let in_script = pieces.texts.len();
    let source_length = pieces.source.len();
    let variables = pieces.variables(environment);
    let mut parser = Parser::new(tokens);
    if !pieces.texts.is_empty() {
        pieces.check_script(&mut parser, in_script, &variables).map_err(|refusal| pieces.explain(refusal))?;
    }
    let script = write(chunks, &parser)?;
    // Pasted text must not make a line that ends a here-document.
    let own = pieces.source[..source_length].lines().filter(|line| parser.ends_heredoc(line)).count();
    if in_script > 0 && script.source.lines().filter(|line| parser.ends_heredoc(line)).count() > own {
        return Err(pieces.explain(Refusal::Misplaced(0, "where it would end its here-document".to_owned())));
    }
    Ok(script)
}

/// Checks a program and its arguments as the one command of a script.
pub fn check_command(argv: &[Vec<Chunk>], environment: &Environment) -> Result<()> {
    let mut pieces = Pieces::default();
    // The `exec` keeps a program that is named like `a=b` from being read as an assignment.
    let mut words = vec![tree::word_of("exec")];
    words.extend(argv.iter().map(|argument| pieces.word(argument)));
    let variables = pieces.variables(environment);
    let script = vec![Command { words, ..Command::default() }];
    let checked = if pieces.texts.is_empty() { Ok(()) } else { pieces.check(&script, &variables) };
    checked.map_err(|refusal| pieces.explain(refusal))
}

/// The outside text of one process, numbered in the order in which it was met.
#[derive(Default)]
struct Pieces<'a> {
    texts: Vec<&'a str>,
    lines: Vec<usize>,
    /// The author's text, with `UNKNOWN` for each piece.
    source: String,
}

impl<'a> Pieces<'a> {
    fn tokens(&mut self, chunks: &'a [Chunk]) -> Vec<Token> {
        let mut tokens = Vec::new();
        for Chunk { text, outside } in chunks {
            if let Some(outside) = outside {
                tokens.push(Token::Data(self.texts.len()));
                self.texts.push(text);
                self.lines.push(outside.line);
                self.source.push(tree::UNKNOWN);
            } else {
                tokens.extend(text.chars().map(Token::Char));
                self.source.push_str(text);
            }
        }
        tokens
    }

    fn word(&mut self, chunks: &'a [Chunk]) -> Word {
        self.tokens(chunks).into_iter().map(Part::Token).collect()
    }

    fn variables(&mut self, environment: &'a Environment) -> Vec<(&'a str, Word)> {
        environment.iter().map(|(name, value)| (*name, self.word(value))).collect()
    }

    /// Checks a script that holds the first `in_script` pieces. A piece without a placement is pasted as it is.
    fn check_script(&self, parser: &mut Parser, in_script: usize, variables: &[(&str, Word)]) -> tree::Result<()> {
        match parser.script(false) {
            Ok(script) => self.check(&script, variables)?,
            Err(Refusal::Unreadable(fault)) => {
                let place = format!("in a script that Pitot cannot follow, since it has {fault}");
                let mut guard = Guard::new(&self.source, &self.texts);
                guard.any.need_plain(&place)?;
                parser.placements.clear();
                let whole: Word = parser.tokens.iter().copied().map(Part::Token).collect();
                // Pasted after `$` or `$name`, the text would be part of a variable's name.
                let before_pieces = self.source.split(tree::UNKNOWN).take(in_script);
                let mut stems = before_pieces.map(|own| own.trim_end_matches(tree::is_name_char));
                guard.any.refuse_if(stems.any(|stem| stem.ends_with('$') || stem.ends_with("${")), &place)?;
                guard.expand(&whole, Taint::default())?.need_inert(&place)?;
            }
            Err(refusal) => return Err(refusal),
        }
        for (piece, text) in self.texts[..in_script].iter().enumerate() {
            let taint = Taint::of(piece, text);
            let is_pasted = !parser.placements.contains_key(&piece);
            taint.refuse_if(is_pasted && taint.has_syntax(), "where bash expands no variable, as after `<<'END'`")?;
        }
        Ok(())
    }

    fn check(&self, script: &tree::Script, variables: &[(&str, Word)]) -> tree::Result<()> {
        let mut guard = Guard::new(&self.source, &self.texts);
        for (name, word) in variables {
            let value = guard.expand(word, Taint::default())?;
            guard.set(name, value)?;
            guard.set(EXPORTED, value.trailing())?;
        }
        guard.check(script)
    }

    fn explain(&self, refusal: Refusal) -> TemplateError {
        let (piece, place) = match refusal {
            Refusal::Misplaced(piece, place) => (piece, place),
            Refusal::Unreadable(fault) => (0, format!("in a script that has {fault}")),
        };
        let advice = "make it an argument of a script of your own, as in `./load.sh {{ key }}`, or let a program read \
                      it from `env:`, or mark it `| safe` if you trust it";
        let message = format!("outside text stands {place}, where Pitot cannot show that it stays data; {advice}");
        TemplateError::new(message, self.lines.get(piece).copied())
    }
}

fn write(chunks: &[Chunk], parser: &Parser) -> Result<Script> {
    let mut script = Script { source: String::new(), data: Vec::new() };
    let mut numbers = HashMap::new();
    let mut pieces = 0..;
    for Chunk { text, outside } in chunks {
        if let Some(outside) = outside {
            check_size(text, outside.line)?;
        }
        let placement = outside.as_ref().and_then(|_| parser.placements.get_key_value(&pieces.next()?));
        let Some((piece, quoting)) = placement else {
            script.source.push_str(text);
            continue;
        };
        let absorbed = if parser.absorbing.contains(piece) { script.source.pop() } else { None };
        let value: String = absorbed.into_iter().chain(text.chars()).collect();
        let number = *numbers.entry(value).or_insert_with_key(|value| {
            script.data.push((format!("PITOT_DATA_{}", script.data.len() + 1), value.clone()));
            script.data.len()
        });
        let (before, after) = match quoting {
            Quoting::Bare => ("\"", "\""),
            Quoting::Single => ("'\"", "\"'"),
            Quoting::AnsiC => ("'\"", "\"$'"),
            Quoting::Double => ("", ""),
        };
        script.source += &format!("{before}${{PITOT_DATA_{number}}}{after}");
    }
    Ok(script)
}

fn check_size(text: &str, line: usize) -> Result<()> {
    let fault = match text.len() {
        _ if text.contains('\0') => "holds a NUL character, which no process can be given".to_owned(),
        0..=limits::SHELL_DATA_BYTES => return Ok(()),
        bytes => format!("is {bytes} bytes long; the limit in a script is {}", limits::SHELL_DATA_BYTES),
    };
    Err(TemplateError::new(format!("outside text {fault}"), Some(line)))
}
