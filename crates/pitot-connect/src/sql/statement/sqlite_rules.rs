//! Keeps a user's SQL on SQLite within its own database. SQLite runs inside Pitot's process, as the store may too.
//!
//! These rules read the SQL's text, because sqlx gives no safe access to SQLite's authorizer.

use pitot_model::text::Piece;

use super::token::Token;
use super::{Part, lexer};
use crate::Dialect;

/// These pragmas act on every database of the process.
const PROCESS_WIDE: [&str; 4] = ["hard_heap_limit", "soft_heap_limit", "temp_store_directory", "data_store_directory"];
/// The argument of these pragmas says what to read. That of any other sets something.
const READ_WITH_ARGUMENT: [&str; 10] = [
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
];
/// SQLite takes this for white space before any token.
const BYTE_ORDER_MARK: char = '\u{FEFF}';

/// Refuses a statement that names a process-wide pragma. No parameter can name a pragma, and no quotes can change how
/// its name is spelt, so a search of the text misses none.
pub(super) fn check_any(part: &Part) -> Result<(), String> {
    let sql = part.sql.to_ascii_lowercase();
    match PROCESS_WIDE.into_iter().find(|name| sql.contains("pragma") && sql.contains(*name)) {
        Some(name) => Err(format!("the pragma {name} is refused, since it acts on all of Pitot's process")),
        None => Ok(()),
    }
}

/// Refuses what a read-only session would still allow: opening other files, and changing settings.
pub(in crate::sql) fn check_read_only(part: &Part) -> Result<(), String> {
    let tokens = lexer::lex(&[Piece::Own(part.render(|_, _| " ? ".into()))], Dialect::Sqlite)?;
    if tokens.iter().any(is_unfilled_variable) {
        return Err("the SQL has a placeholder with $ that no parameter fills".to_owned());
    }
    let keys = Vec::from_iter(tokens.iter().filter_map(key_of));
    let keys = Vec::from_iter(keys.iter().map(String::as_str));
    keys.split(|key| *key == ";").try_for_each(check_keys)
}

/// SQLite reads `$1(…)` as one name even if it holds a quote. So the lexer would miss a statement that follows.
fn is_unfilled_variable(token: &Token) -> bool {
    match token {
        Token::Placeholder(placeholder) => placeholder.written.starts_with('$'),
        Token::Word(word) => word.trim_start_matches(BYTE_ORDER_MARK).starts_with('$'),
        _ => false,
    }
}

/// Returns a token's key in lower case, or `None` if SQLite skips the token.
fn key_of(token: &Token) -> Option<String> {
    let key = token.key();
    let bare = key.trim_start_matches(BYTE_ORDER_MARK);
    let is_skipped = token.is_blank() || (bare.is_empty() && !key.is_empty());
    (!is_skipped).then(|| bare.to_ascii_lowercase())
}

fn check_keys(mut keys: &[&str]) -> Result<(), String> {
    // Many pragmas take effect even when they are only explained.
    while let ["explain" | "query" | "plan", rest @ ..] = keys {
        keys = rest;
    }
    match keys {
        [first @ ("attach" | "detach" | "vacuum"), ..] => {
            Err(format!("this SQL runs read-only, so {} is refused", first.to_ascii_uppercase()))
        }
        ["pragma", ..] => match keys.windows(2).find(|pair| matches!(pair[1], "=" | "(")).map(|pair| pair[0]) {
            Some("") => Err("this SQL runs read-only, so a quoted pragma with an argument is refused".to_owned()),
            Some(name) if !READ_WITH_ARGUMENT.contains(&name) => {
                Err(format!("this SQL runs read-only, so setting the pragma {name} is refused"))
            }
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
