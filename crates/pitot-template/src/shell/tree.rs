//! The syntax tree of a script, with only the structure that decides where outside text can go.

use std::cell::OnceCell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    /// A character of the author's text.
    Char(char),
    /// The piece of outside text with this index.
    Data(usize),
}

/// A word with its quotes removed.
pub type Word = Vec<Part>;

#[rustfmt::skip]
pub enum Part {
    Token(Token),
    /// The operand is the default, pattern or subscript. Bash `splits` a value that is not quoted.
    Variable { name: String, operand: Word, splits: bool },
    /// `$(…)`, backticks or `<(…)`.
    Output { script: Script, splits: bool },
    /// `>(…)`
    Consumer(Script),
    /// Whatever bash evaluates as it does arithmetic.
    Arithmetic(Word),
}

/// Commands in the order in which they are written. A reserved word such as `if` or `done` is a command of its own.
pub type Script = Vec<Command>;

#[derive(Default)]
pub struct Command {
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
    /// Whether the next command reads its output.
    pub pipes: bool,
}

/// Reserved words and operators after which a command starts.
pub const OPENERS: &str = "( { ! & if then elif else while until do time";
/// Reserved words and operators that end a compound command, and take its redirections.
pub const CLOSERS: &str = ") } fi done esac";

pub enum Redirect {
    /// A here-string, or a here-document, whose body is read later than its command.
    Text(Rc<OnceCell<Word>>),
    From(Word),
    To(Word),
    /// The word after `>&` or `<&`.
    Descriptor(Word),
}

pub enum Refusal {
    /// The parser does not understand something that the script has.
    Unreadable(String),
    /// The piece with this index may not stand in the place that the text describes.
    Misplaced(usize, String),
}

pub type Result<T> = std::result::Result<T, Refusal>;

/// In the result of `spell`, this replaces each part that is not the author's literal text.
pub const UNKNOWN: char = '\0';
/// A pseudo-variable: the outside text that may have become a file's name. A wildcard is read as a reference to it.
pub const FILE_NAMES: &str = "<file names>";

impl Part {
    pub fn char(&self) -> Option<char> {
        if let Self::Token(Token::Char(character)) = self { Some(*character) } else { None }
    }

    pub fn piece(&self) -> Option<usize> {
        if let Self::Token(Token::Data(piece)) = self { Some(*piece) } else { None }
    }
}

/// Writes a word as text, with one character for each part.
pub fn spell(word: &[Part]) -> String {
    word.iter().map(|part| part.char().unwrap_or(UNKNOWN)).collect()
}

pub fn word_of(text: &str) -> Word {
    text.chars().map(Token::Char).map(Part::Token).collect()
}

pub fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Returns the name in `name=value`, `name+=value` or `name[subscript]=value`.
pub fn assigned_name(spelled: &str) -> Option<&str> {
    let (name, rest) = spelled.split_at(spelled.find(|character| !is_name_char(character))?);
    let assigns = rest.starts_with('=') || rest.starts_with("+=") || (rest.starts_with('[') && rest.contains('='));
    (assigns && !name.is_empty()).then_some(name)
}

/// Whether the list, whose items are separated by blanks, has the item.
pub fn lists(list: &str, item: &str) -> bool {
    list.contains(item) && list.split_whitespace().any(|listed| listed == item)
}
