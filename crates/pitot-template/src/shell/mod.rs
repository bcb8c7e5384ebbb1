//! Outside text in a bash script.
//!
//! Each piece travels in an environment variable, and the script gets a reference to it, quoted to suit its place. So
//! bash never reads the text as syntax. Where the script would hand it to something that does, it is refused.

mod commands;
mod grammar;
mod guard;
mod programs;
mod reader;
mod tree;
mod words;

use std::collections::HashMap;
use std::fmt;

use crate::compile::Stretch;
use crate::error::{Result, TemplateError};
use crate::limits;
use tree::{Placement, Quoting, Refusal, Token};

/// A script, and the environment variables that it must be run with.
#[derive(Clone, PartialEq, Eq)]
pub struct Script {
    pub source: String,
    /// `PITOT_DATA_1` and onward, with their values.
    pub data: Vec<(String, String)>,
}

/// Shows no text, since the source may hold a secret.
impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").finish_non_exhaustive()
    }
}

pub fn script(stretches: &[Stretch]) -> Result<Script> {
    let outside = stretches.iter().filter_map(|stretch| Some((stretch.text.as_str(), stretch.outside.as_ref()?.line)));
    let (texts, lines): (Vec<&str>, Vec<usize>) = outside.unzip();
    let placements = if texts.is_empty() { Ok(Vec::new()) } else { place(stretches, &texts) };
    let placements =
        placements.map_err(|refusal| TemplateError::new(refusal.message, refusal.piece.map(|piece| lines[piece])))?;

    let (mut script, mut numbers) = (Script { source: String::new(), data: Vec::new() }, HashMap::new());
    let mut placements = placements.into_iter();
    for Stretch { text, outside } in stretches {
        let placement = outside.as_ref().and_then(|_| placements.next());
        let Some(Placement { quoting, absorbs }) = placement.filter(|placement| placement.quoting != Quoting::Pasted)
        else {
            script.source.push_str(text);
            continue;
        };
        let value: String = absorbs.then(|| script.source.pop()).flatten().into_iter().chain(text.chars()).collect();
        let number = *numbers.entry(value).or_insert_with_key(|value| {
            script.data.push((format!("PITOT_DATA_{}", script.data.len() + 1), value.clone()));
            script.data.len()
        });
        let (before, after) = match quoting {
            Quoting::Bare => ("\"", "\""),
            Quoting::Single => ("'\"", "\"'"),
            Quoting::AnsiC => ("'\"", "\"$'"),
            Quoting::Double | Quoting::Pasted => ("", ""),
        };
        script.source += &format!("{before}${{PITOT_DATA_{number}}}{after}");
    }
    Ok(script)
}

/// How to write each piece, once it is sure that all of them stay data.
fn place(stretches: &[Stretch], texts: &[&str]) -> Result<Vec<Placement>, Refusal> {
    for (piece, text) in texts.iter().enumerate() {
        let fault = match text.len() {
            _ if text.contains('\0') => "holds a NUL character, which no process can be given".to_owned(),
            bytes if bytes > limits::SHELL_DATA_BYTES => {
                format!("is {bytes} bytes long; the limit in a script is {}", limits::SHELL_DATA_BYTES)
            }
            _ => continue,
        };
        return Err(Refusal { piece: Some(piece), message: format!("outside text {fault}") });
    }
    let (mut tokens, mut pieces) = (Vec::new(), 0..);
    for stretch in stretches {
        match stretch.outside {
            Some(_) => tokens.extend(pieces.next().map(Token::Data)),
            None => tokens.extend(stretch.text.chars().map(Token::Char)),
        }
    }
    let (tree, placements) = reader::read(tokens, texts, 0)?;
    guard::check(&tree, texts)?;
    let placed = |piece| {
        placements.get(&piece).copied().ok_or_else(|| Refusal::at(piece, "where Pitot cannot tell how bash reads it"))
    };
    (0..texts.len()).map(placed).collect()
}
