//! Reads the author's SQL as its database will. Outside text is opaque: it never opens or closes anything.

use pitot_model::text::Piece;
use serde_json::Value;

use super::paste;
use super::token::{Form, Literal, ParameterRef, Placeholder, Segment, Token};
use crate::Dialect::{self, MySql, Postgres, Sqlite};

#[derive(Clone, Copy)]
enum Atom<'a> {
    Own(char),
    Outside(&'a str, &'a Value),
}

struct Lexer<'a> {
    atoms: Vec<Atom<'a>>,
    at: usize,
    dialect: Dialect,
}

pub(super) fn lex(pieces: &[Piece], dialect: Dialect) -> Result<Vec<Token>, String> {
    let mut lexer = Lexer { atoms: Vec::new(), at: 0, dialect };
    for piece in pieces {
        match piece {
            _ if piece.text().contains('\0') => return Err("the SQL or a value in it holds a NUL character".into()),
            Piece::Own(text) => lexer.atoms.extend(text.trim_start_matches('\u{FEFF}').chars().map(Atom::Own)),
            Piece::Outside { text, value } => lexer.atoms.push(Atom::Outside(text, value)),
        }
    }
    let mut tokens = Vec::new();
    while lexer.at < lexer.atoms.len() {
        tokens.push(lexer.token()?);
    }
    Ok(tokens)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

impl<'a> Lexer<'a> {
    /// Returns the character at `ahead` from the current position, or `None` if outside text or nothing is there.
    fn peek(&self, ahead: isize) -> Option<char> {
        match self.atoms.get(self.at.checked_add_signed(ahead)?)? {
            Atom::Own(c) => Some(*c),
            Atom::Outside(..) => None,
        }
    }

    fn run_at(&self, ahead: isize, belongs: impl Fn(char) -> bool) -> String {
        (ahead..).map_while(|ahead| self.peek(ahead).filter(|c| belongs(*c))).collect()
    }

    fn is_at(&self, text: &str) -> bool {
        (0..).zip(text.chars()).all(|(ahead, c)| self.peek(ahead) == Some(c))
    }

    /// Moves past `text`, which must be at the current position, and returns it.
    fn consume(&mut self, text: impl Into<String>) -> String {
        let text = text.into();
        self.at += text.chars().count();
        text
    }

    fn next_in(&mut self, what: &str) -> Result<Atom<'a>, String> {
        self.at += 1;
        self.atoms.get(self.at - 1).copied().ok_or_else(|| format!("the SQL has {what} that is never closed"))
    }

    fn token(&mut self) -> Result<Token, String> {
        let Some(first) = self.peek(0).filter(|c| !is_name_char(*c)) else { return self.word() };
        if let Some(placeholder) = self.placeholder(first) {
            self.consume(&placeholder.written);
            return Ok(Token::Placeholder(placeholder));
        }
        let opens_comment = |lexer: &Self| lexer.dialect != MySql || lexer.peek(2).is_some_and(|c| c <= ' ');
        match (first, self.dialect) {
            _ if first.is_ascii_whitespace() => {
                Ok(Token::Blank(self.consume(self.run_at(0, |c| c.is_ascii_whitespace()))))
            }
            ('-', _) if self.is_at("--") && opens_comment(self) => Ok(self.line_comment()),
            ('#', MySql) => Ok(self.line_comment()),
            ('/', _) if self.is_at("/*") => self.block_comment(),
            ('\'', _) | ('"', MySql) => self.string("", first),
            ('"', _) | ('`', MySql | Sqlite) => self.quoted_name(first, first),
            ('[', Sqlite) => self.quoted_name('[', ']'),
            ('$', Postgres) => self.dollar_string(),
            (':', _) if self.is_at("::") => Ok(Token::Code(self.consume("::"))),
            ('%', _) if self.is_at("%%") => Ok(Token::Code(self.consume("%%"))),
            _ => Ok(Token::Code(self.consume(first))),
        }
    }

    fn placeholder(&self, first: char) -> Option<Placeholder> {
        let (written, refers_to) = match first {
            '?' | '$' => match self.run_at(1, |c| c.is_ascii_digit()) {
                digits if digits.is_empty() => ("?".to_owned(), (first == '?').then_some(ParameterRef::Next)?),
                digits => (format!("{first}{digits}"), ParameterRef::Position(digits.parse().ok()?)),
            },
            '%' if self.run_at(1, is_name_char) == "s" => ("%s".to_owned(), ParameterRef::Next),
            '%' => {
                let name = self.run_at(2, is_name_char);
                (Some(format!("%({name})s")).filter(|written| self.is_at(written))?, ParameterRef::Name(name))
            }
            // The colon of a slice or a label, as in `items[low:high]`, starts no placeholder.
            ':' if !self.peek(-1).is_some_and(|c| is_name_char(c) || matches!(c, ']' | ')')) => {
                let name = self.run_at(1, is_name_char);
                name.chars().next().filter(|c| !c.is_ascii_digit())?;
                (format!(":{name}"), ParameterRef::Name(name))
            }
            _ => return None,
        };
        Some(Placeholder { written, refers_to })
    }

    /// Reads a run of name characters and outside text.
    fn word(&mut self) -> Result<Token, String> {
        let follows_qualifier = self.peek(-1) == Some('.');
        let mut text = String::new();
        let mut outside = Vec::new();
        let mut has_own = false;
        while let Some(atom) = self.atoms.get(self.at) {
            match *atom {
                Atom::Own(c) if is_name_char(c) || (c == '$' && has_own) => {
                    text.push(c);
                    has_own = true;
                }
                Atom::Own(_) => break,
                Atom::Outside(piece, value) => {
                    text.push_str(piece);
                    outside.push((piece, value));
                }
            }
            self.at += 1;
        }
        match outside[..] {
            [] if self.peek(0) == Some('\'') && self.is_string_prefix(&text) => self.string(&text, '\''),
            [] => Ok(Token::Word(text)),
            _ if has_own || follows_qualifier || self.peek(0) == Some('.') => {
                outside.iter().try_for_each(|(piece, _)| paste::check_word(piece, "as part of a name"))?;
                // Right before a quote, the text could change how the string is read, as `E` does.
                Ok(Token::Code(if self.peek(0) == Some('\'') { text + " " } else { text }))
            }
            [(_, value)] if !value.is_string() => Ok(Token::Bare(value.clone())),
            _ => Ok(Token::Bare(text.into())),
        }
    }

    fn is_string_prefix(&self, word: &str) -> bool {
        match (word.to_ascii_uppercase().as_str(), self.dialect) {
            ("X", _) | ("B" | "N", Postgres | MySql) | ("E", Postgres) => true,
            (word, dialect) => dialect == MySql && word.starts_with('_'),
        }
    }

    fn line_comment(&mut self) -> Token {
        let mut text = String::new();
        let ends_line = |c: char, dialect| c == '\n' || (c == '\r' && dialect == Postgres);
        while self.at < self.atoms.len() && !self.peek(0).is_some_and(|c| ends_line(c, self.dialect)) {
            text.push(self.peek(0).unwrap_or(' '));
            self.at += 1;
        }
        Token::Blank(text)
    }

    fn block_comment(&mut self) -> Result<Token, String> {
        let mut text = self.consume("/*");
        let mut depth = 1;
        while depth > 0 {
            if self.is_at("*/") {
                depth -= 1;
                text += &self.consume("*/");
            } else if self.is_at("/*") && self.dialect == Postgres {
                depth += 1;
                text += &self.consume("/*");
            } else {
                text.push(if let Atom::Own(c) = self.next_in("a comment")? { c } else { ' ' });
            }
        }
        let is_run = self.dialect == MySql && (text.starts_with("/*!") || text.starts_with("/*M!"));
        Ok(if is_run { Token::Code(text) } else { Token::Blank(text) })
    }

    fn quoted_name(&mut self, open: char, close: char) -> Result<Token, String> {
        let mut text = self.consume(open);
        let doubled = String::from_iter([close, close]);
        loop {
            match self.next_in("a quoted name")? {
                Atom::Outside(piece, _) if open != close && piece.contains(close) => {
                    return Err("outside text in a [name] cannot hold a ]; write the name in double quotes".into());
                }
                Atom::Outside(piece, _) => text += &piece.replace(close, &doubled),
                Atom::Own(c) if c != close => text.push(c),
                Atom::Own(_) if open == close && self.peek(0) == Some(close) => text += &self.consume(close).repeat(2),
                Atom::Own(_) => return Ok(Token::Code(format!("{text}{close}"))),
            }
        }
    }

    fn string(&mut self, prefix: &str, quote: char) -> Result<Token, String> {
        let is_unicode =
            self.dialect == Postgres && self.peek(-1) == Some('&') && matches!(self.peek(-2), Some('u' | 'U'));
        let is_text = matches!(prefix, "" | "e" | "E" | "n" | "N") && !is_unicode;
        let has_escapes = self.dialect == MySql || matches!(prefix, "e" | "E");
        let mut literal = Literal { form: if is_text { Form::Quoted } else { Form::Opaque }, segments: Vec::new() };
        literal.push_own(&format!("{prefix}{}", self.consume(quote)), "");
        loop {
            match self.next_in("a string")? {
                Atom::Outside(piece, _) => literal.segments.push(Segment::Outside(piece.into())),
                Atom::Own('\\') if has_escapes => self.escape(&mut literal)?,
                Atom::Own(c) if c != quote => literal.push_own(c.encode_utf8(&mut [0; 4]), c.encode_utf8(&mut [0; 4])),
                Atom::Own(c) if self.peek(0) == Some(c) => literal.push_own(&self.consume(c).repeat(2), &c.to_string()),
                Atom::Own(c) => {
                    literal.push_own(&c.to_string(), "");
                    return Ok(literal.into_token());
                }
            }
        }
    }

    fn escape(&mut self, literal: &mut Literal) -> Result<(), String> {
        let Atom::Own(escaped) = self.next_in("a string")? else {
            return Err("a backslash stands right before outside text in a string; write it twice".into());
        };
        let written = format!("\\{escaped}");
        let meant = match (escaped, self.dialect) {
            ('n', _) => "\n",
            ('r', _) => "\r",
            ('t', _) => "\t",
            ('b', _) => "\u{8}",
            ('f', Postgres) => "\u{c}",
            ('0', MySql) => "\0",
            ('Z', MySql) => "\u{1a}",
            ('%' | '_', MySql) => &written,
            ('0'..='7' | 'x' | 'u' | 'U', Postgres) => {
                literal.form = Form::Opaque;
                ""
            }
            _ => &written[1..],
        };
        literal.push_own(&written, meant);
        Ok(())
    }

    fn dollar_string(&mut self) -> Result<Token, String> {
        let tag = format!("${}$", self.run_at(1, is_name_char));
        if !self.is_at(&tag) {
            return Ok(Token::Code(self.consume('$')));
        }
        let mut literal = Literal { form: Form::Dollar, segments: Vec::new() };
        literal.push_own(&self.consume(&tag), "");
        while !self.is_at(&tag) {
            match self.next_in("a dollar-quoted string")? {
                Atom::Own(c) => literal.push_own(c.encode_utf8(&mut [0; 4]), c.encode_utf8(&mut [0; 4])),
                Atom::Outside(piece, _) => literal.segments.push(Segment::Outside(piece.into())),
            }
        }
        literal.push_own(&self.consume(tag), "");
        Ok(literal.into_token())
    }
}
