//! As much of a script's structure as decides where its outside text can go.

use std::cell::OnceCell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    /// The author's.
    Char(char),
    /// The piece of outside text with this index.
    Data(usize),
}

/// What surrounds a piece of outside text.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    /// Also a here-document or a comment.
    Double,
    Single,
    /// `$'…'`
    AnsiC,
    /// A place where bash expands no reference, so that only harmless text can stand there.
    Pasted,
}

#[derive(Clone, Copy)]
pub struct Placement {
    pub quoting: Quoting,
    /// The `$` or `\` before it would break the reference, so it moves into the variable's value.
    pub absorbs: bool,
}

/// A word with its quotes removed.
pub type Word = Vec<Part>;

pub enum Part {
    Token(Token),
    Parameter(Box<Parameter>),
    /// `$(…)`, backticks or `<(…)`.
    Substitution(Script),
    Arithmetic(Word),
    /// The `(…)` of an array's assignment.
    Array(Vec<Word>),
}

#[derive(Default)]
pub struct Parameter {
    pub name: String,
    /// The default, pattern, subscript and so on.
    pub operand: Word,
    /// `${!name}` and `${name@P}` read the value as syntax.
    pub evaluated: bool,
    /// `${name[@]}`
    pub spread: bool,
}

/// Pipelines.
pub type Script = Vec<Vec<Command>>;

#[derive(Default)]
pub struct Command {
    pub kind: Kind,
    pub words: Vec<Word>,
    pub body: Script,
    pub redirects: Vec<Redirect>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Simple,
    /// `[[ … ]]`
    Test,
    /// `for` or `select`: the first word names the variable that takes the others.
    Loop,
    /// Any other compound command. Its words are only expanded.
    #[default]
    Group,
}

pub enum Redirect {
    /// A here-string, or a here-document, whose body is read later than its command.
    Text(Rc<OnceCell<Word>>),
    From(Word),
    To(Word),
    /// After `>&` or `<&`.
    Descriptor(Word),
}

pub struct Refusal {
    pub piece: Option<usize>,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn at(piece: usize, place: &str) -> Self {
        let message = format!(
            "outside text stands {place}, so it could run as code; \
             pass it through `env:` and read it there as data, or mark it `| safe` if you trust it"
        );
        Self { piece: Some(piece), message }
    }
}

/// Text that has no meaning of its own to a shell, wherever it stands in an argument.
pub fn is_harmless(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_./:=@%+,-".contains(&byte))
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl Token {
    pub fn piece(self) -> Option<usize> {
        match self {
            Self::Data(piece) => Some(piece),
            Self::Char(_) => None,
        }
    }
}

impl Part {
    pub fn char(&self) -> Option<char> {
        match self {
            Self::Token(Token::Char(character)) => Some(*character),
            _ => None,
        }
    }

    pub fn piece(&self) -> Option<usize> {
        match self {
            Self::Token(token) => token.piece(),
            _ => None,
        }
    }
}

impl From<char> for Part {
    fn from(character: char) -> Self {
        Self::Token(Token::Char(character))
    }
}

/// The word's text, if it is all the author's and has no expansion.
pub fn literal(word: &[Part]) -> Option<String> {
    word.iter().map(Part::char).collect()
}

/// `name=value`, `name+=value` or `name[subscript]=value`; in an array's `(…)`, the name is empty.
pub struct Assignment<'a> {
    pub name: String,
    pub subscript: &'a [Part],
    pub value: &'a [Part],
}

impl<'a> Assignment<'a> {
    pub fn of(word: &'a [Part]) -> Option<Self> {
        let name: String =
            word.iter().map_while(|part| part.char().filter(|character| is_name_char(*character))).collect();
        let rest = &word[name.len()..];
        let after_sign = |rest: &'a [Part]| match rest {
            [sign, value @ ..] if sign.char() == Some('=') => Some(value),
            [plus, sign, value @ ..] if (plus.char(), sign.char()) == (Some('+'), Some('=')) => Some(value),
            _ => None,
        };
        if rest.first()?.char() != Some('[') {
            return Some(Self { value: after_sign(rest).filter(|_| !name.is_empty())?, name, subscript: &[] });
        }
        let mut depth = 0;
        let end = rest.iter().position(|part| {
            depth += i32::from(part.char() == Some('[')) - i32::from(part.char() == Some(']'));
            depth == 0
        })?;
        Some(Self { name, subscript: &rest[1..end], value: after_sign(&rest[end + 1..])? })
    }
}
