//! Writes outside text into a script as Airflow does, but only where bash reads it as the text that it is.

use super::Script;
use super::parser::Parser;
use super::taint::is_plain;
use super::tree::is_name_char;
use super::words::Quoting;
use crate::compile::Chunk;
use crate::error::{Result, TemplateError};

const ADVICE: &str = "pass it through `env`, as in env={\"VALUE\": \"{{ dag_run.conf.key }}\"} with \"$VALUE\" in the \
                      command, or mark it `| safe` if you trust it";

pub fn write(chunks: &[Chunk], parser: &Parser) -> Result<Script> {
    let mut source = String::new();
    let mut piece = 0;
    for Chunk { text, outside } in chunks {
        if let Some(outside) = outside {
            if let Some(objection) = objection(&source, text, piece, parser) {
                let message = format!("outside text, from the run's conf or from an event, {objection}; {ADVICE}");
                return Err(TemplateError::new(message, Some(outside.line)));
            }
            piece += 1;
        }
        source.push_str(text);
    }
    Ok(Script { source, data: Vec::new() })
}

/// Says what bash would make of `text` after `before`, unless it would leave it as it is.
fn objection(before: &str, text: &str, piece: usize, parser: &Parser) -> Option<String> {
    let stem = before.trim_end_matches(is_name_char);
    let continues_a_name = stem.ends_with('$') && (stem.len() == before.len() || text.starts_with(is_name_char));
    if continues_a_name {
        return Some("stands where bash would read it as the name of a variable".to_owned());
    }
    let is_inert = |character: char| match parser.placements.get(&piece) {
        // A line break could end a comment or a here-document, and a backtick the command that it is in.
        _ if character == '`' || (character.is_ascii_control() && character != '\t') => false,
        _ if is_plain(character) || !character.is_ascii() => true,
        None => false,
        Some(Quoting::Bare) => " !".contains(character) && parser.echoed.contains(&piece),
        Some(Quoting::Double) => !"\"$\\".contains(character),
        Some(Quoting::Single) => character != '\'',
        Some(Quoting::AnsiC) => !"'\\".contains(character),
    };
    let syntax = text.chars().find(|character| !is_inert(*character))?;
    Some(format!("has the character {syntax:?} where bash would split, expand or unquote it"))
}
