//! The tokens of SQL, which are only as fine as is needed to know where outside text stands.

use serde_json::Value;

#[derive(Debug)]
pub(super) enum Token {
    /// White space, or a comment without its outside text.
    Blank(String),
    /// The author's keyword, name or number.
    Word(String),
    /// Anything else that is ready to send: a sign, a quoted name, a string of the author's, a name with checked text.
    Code(String),
    /// A string with outside text in it.
    Literal(Literal),
    /// Outside text that stands alone.
    Bare(Value),
    Placeholder(Placeholder),
}

impl Token {
    /// Returns the word in upper case, or the punctuation mark. It is empty for any other token.
    pub fn key(&self) -> String {
        match self {
            Self::Word(word) => word.to_ascii_uppercase(),
            Self::Code(code) if code.len() == 1 && !code.starts_with(char::is_alphanumeric) => code.clone(),
            _ => String::new(),
        }
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Blank(_))
    }
}

#[derive(Debug)]
pub(super) struct Literal {
    pub form: Form,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Quoted,
    /// PostgreSQL's `$tag$…$tag$`.
    Dollar,
    /// A string whose value is not worked out here, such as `X'…'` or one with numeric escapes.
    Opaque,
}

#[derive(Debug)]
pub(super) enum Segment {
    /// `written` includes quotes and escapes, and `meant` is the text that they stand for.
    Own {
        written: String,
        meant: String,
    },
    Outside(String),
}

impl Literal {
    pub fn push_own(&mut self, source: &str, meaning: &str) {
        match self.segments.last_mut() {
            Some(Segment::Own { written, meant }) => {
                written.push_str(source);
                meant.push_str(meaning);
            }
            _ => self.segments.push(Segment::Own { written: source.into(), meant: meaning.into() }),
        }
    }

    pub fn into_token(mut self) -> Token {
        match &mut self.segments[..] {
            [Segment::Own { written, .. }] => Token::Code(std::mem::take(written)),
            _ => Token::Literal(self),
        }
    }

    pub fn value(&self) -> String {
        let texts =
            self.segments.iter().map(|(Segment::Own { meant: text, .. } | Segment::Outside(text))| text.as_str());
        texts.collect()
    }
}

/// `?`, `?1`, `$1`, `%s`, `:name` or `%(name)s`.
#[derive(Debug)]
pub(super) struct Placeholder {
    pub written: String,
    pub refers_to: ParameterRef,
}

#[derive(Debug)]
pub(super) enum ParameterRef {
    /// The parameter after the one that the previous `?` or `%s` took.
    Next,
    /// The parameter at this position, counted from 1.
    Position(usize),
    Name(String),
}
