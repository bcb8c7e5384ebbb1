//! Cuts a script into statements, and tells what each is for.

use super::token::Token;

const CHANGES: [&str; 5] = ["INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"];
const ROUTINES: [&str; 4] = ["TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::sql) enum Purpose {
    /// Returns rows, and can be used as a subquery.
    Query,
    /// Inserts, updates or deletes rows.
    Change,
    /// May return rows, as `SHOW` and `CALL` do.
    Report,
    Other,
}

/// The tokens of one statement, without its `;`.
#[derive(Default)]
pub(super) struct Command {
    pub tokens: Vec<Token>,
    /// The key of each token that is not blank.
    keys: Vec<String>,
}

/// Splits tokens into statements. Empty ones are left out, and so are a `BEGIN` and `COMMIT` around the whole, since
/// all run in one transaction.
pub(super) fn split(tokens: Vec<Token>) -> Result<Vec<Command>, String> {
    let mut commands = Vec::new();
    let mut current = Command::default();
    let mut depth = 0;
    for token in tokens {
        let key = token.key();
        if key == ";" && depth <= 0 {
            commands.push(std::mem::take(&mut current));
            depth = 0;
            continue;
        }
        if !token.is_blank() {
            depth += current.nesting(&key);
            current.keys.push(key);
        }
        current.tokens.push(token);
    }
    commands.push(current);
    commands.retain(|command| !command.keys.is_empty());
    commands.pop_if(|command| matches!(command.key(0), "COMMIT" | "END"));
    if commands.first().is_some_and(Command::begins) {
        commands.remove(0);
    }
    match commands.iter().find(|command| command.begins() || command.ends()) {
        Some(command) => Err(format!("the statements run in one transaction; remove the {}", command.key(0))),
        None if commands.is_empty() => Err("the SQL is empty".into()),
        None => Ok(commands),
    }
}

impl Command {
    pub fn key(&self, index: usize) -> &str {
        self.keys.get(index).map_or("", String::as_str)
    }

    fn starts_with_any(&self, within: usize, words: &[&str]) -> bool {
        self.keys.iter().take(within).any(|key| words.contains(&key.as_str()))
    }

    /// Whether the statement holds code in its strings or in a `BEGIN … END`.
    pub fn has_body(&self) -> bool {
        match self.key(0) {
            "CREATE" | "ALTER" => {
                self.starts_with_any(10, &ROUTINES) && !self.starts_with_any(4, &["TABLE", "VIEW", "INDEX"])
            }
            "BEGIN" => self.key(1) == "NOT",
            first => first == "DO",
        }
    }

    /// Returns how the next token changes the depth of nesting. A `;` ends the statement only outside all nesting.
    fn nesting(&self, key: &str) -> i32 {
        let follows_end = self.keys.last().is_some_and(|last| last == "END");
        match key {
            "(" => 1,
            ")" => -1,
            // MariaDB's `BEGIN NOT ATOMIC`.
            "NOT" if self.keys == ["BEGIN"] => 1,
            "BEGIN" | "CASE" if !follows_end && self.has_body() => 1,
            "END" if self.has_body() => -1,
            // That `END` closed something whose opening was not counted.
            "IF" | "LOOP" | "WHILE" | "REPEAT" | "FOR" if follows_end && self.has_body() => 1,
            _ => 0,
        }
    }

    fn begins(&self) -> bool {
        matches!((self.key(0), self.key(1)), ("BEGIN", _) | ("START", "TRANSACTION")) && !self.has_body()
    }

    fn ends(&self) -> bool {
        matches!(self.key(0), "COMMIT" | "END") || (self.key(0) == "ROLLBACK" && !self.starts_with_any(3, &["TO"]))
    }

    pub fn purpose(&self) -> Purpose {
        // After `WITH`, a change follows a parenthesis. A function or column of the same name has a sign after it.
        let is_change = |keys: &[String]| {
            let is_sign = |key: &str| matches!(key, "(" | ")" | ",");
            matches!(keys[0].as_str(), "(" | ")") && CHANGES.contains(&keys[1].as_str()) && !is_sign(&keys[2])
        };
        match self.key(0) {
            first if CHANGES.contains(&first) => Purpose::Change,
            "WITH" if self.keys.windows(3).any(is_change) => Purpose::Change,
            "SELECT" | "WITH" if self.keys.iter().any(|key| key == "INTO") => Purpose::Other,
            "SELECT" | "WITH" | "VALUES" | "TABLE" | "(" => Purpose::Query,
            "SHOW" | "EXPLAIN" | "DESCRIBE" | "DESC" | "PRAGMA" | "CALL" => Purpose::Report,
            _ => Purpose::Other,
        }
    }

    /// Returns how many tokens, blanks aside, come before the database accepts parameters, or `None` if it never does.
    pub fn binds_from(&self) -> Option<usize> {
        match self.key(0) {
            "SELECT" | "WITH" | "VALUES" | "TABLE" | "(" | "EXPLAIN" | "CALL" => Some(0),
            first if CHANGES.contains(&first) => Some(0),
            // MySQL's own variables.
            "SET" if self.key(1) == "@" => Some(0),
            "CREATE" if self.starts_with_any(4, &["TABLE"]) => self.keys.iter().position(|key| key == "SELECT"),
            _ => None,
        }
    }
}
