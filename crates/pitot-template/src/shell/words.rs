//! Words: quotes, escapes and expansions.

use super::reader::Reader;
use super::tree::{
    Assignment, Parameter, Part, Quoting, Refusal, Result, Token, Word, is_digits, is_harmless, is_name_char,
};

/// Where a word stands, which decides whether a `[` opens a subscript, in which blanks do not end the word.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Argument,
    BeforeCommand,
    InArray,
}

pub const METACHARACTERS: &str = " \t\n;&|<>()";

impl Reader<'_> {
    pub fn word(&mut self, position: Position) -> Result<Word> {
        let (mut word, start) = (Word::new(), self.at);
        while self.peek().is_some() {
            let last = word.last().and_then(Part::char);
            match self.char_at(0) {
                Some('<' | '>') if self.eat("<(") || self.eat(">(") => word.push(self.substitution()?),
                Some('(') if Assignment::of(&word).is_some_and(|assignment| assignment.value.is_empty()) => {
                    word.push(self.nested(Self::array)?);
                }
                Some('(') if last.is_some_and(|last| "?*+@!".contains(last)) => self.bracketed(&mut word, '(', ')')?,
                Some('[') if opens_subscript(&word, position) => self.bracketed(&mut word, '[', ']')?,
                Some(character) if METACHARACTERS.contains(character) => break,
                _ => self.unquoted(&mut word)?,
            }
        }
        if self.at == start {
            return self
                .unreadable(&self.char_at(0).map_or("an early end".to_owned(), |stray| format!("a stray {stray:?}")));
        }
        self.paste_ranges(start)?;
        Ok(word)
    }

    /// Bash expands `{1..n}` before any variable.
    fn paste_ranges(&mut self, start: usize) -> Result<()> {
        use Token::{Char, Data};
        let bounds = self.tokens[start..self.at].windows(4).filter_map(|window| match *window {
            [Char('{'), Data(piece), Char('.'), Char('.')] | [Char('.'), Char('.'), Data(piece), Char('}')] => {
                Some(piece)
            }
            _ => None,
        });
        let mut numbers = bounds.filter(|piece| is_digits(self.texts[*piece])).collect::<Vec<_>>().into_iter();
        numbers.try_for_each(|piece| self.paste(piece, is_digits, "in a range"))
    }

    fn array(&mut self) -> Result<Part> {
        self.expect("(")?;
        let mut elements = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat(")") {
                return Ok(Part::Array(elements));
            }
            elements.push(self.word(Position::InArray)?);
        }
    }

    fn bracketed(&mut self, word: &mut Word, open: char, close: char) -> Result<()> {
        self.take(word, Quoting::Bare);
        word.extend(self.until(open, close, false)?);
        word.push(close.into());
        Ok(())
    }

    /// Reads up to the `close` that matches an `open` just read, and skips it.
    fn until(&mut self, open: char, close: char, pastes_digits: bool) -> Result<Word> {
        self.nested(|reader| {
            let (mut word, mut depth) = (Word::new(), 1);
            loop {
                match reader.peek() {
                    None => return reader.unreadable(&format!("an unclosed `{open}`")),
                    Some(Token::Char(character)) if character == open => depth += 1,
                    Some(Token::Char(character)) if character == close => depth -= 1,
                    Some(Token::Data(piece)) if pastes_digits => reader.paste(piece, is_digits, ARITHMETIC)?,
                    Some(_) => {}
                }
                if depth == 0 {
                    reader.at += 1;
                    return Ok(word);
                }
                reader.unquoted(&mut word)?;
            }
        })
    }

    /// Reads one character, quotation or expansion.
    fn unquoted(&mut self, word: &mut Word) -> Result<()> {
        match self.char_at(0) {
            Some('\\') if self.eat("\\\n") => {}
            Some('\\') => {
                self.at += 1;
                self.refuse_data("after a backslash")?;
                self.take(word, Quoting::Bare);
            }
            Some('\'') => self.single_quoted(word, Quoting::Single)?,
            Some('$') if self.sees("$'") => {
                self.at += 1;
                self.single_quoted(word, Quoting::AnsiC)?;
            }
            Some('"' | '$') if self.eat("\"") || self.eat("$\"") => word.extend(self.double_quoted(true)?),
            Some('$') => self.dollar(word, Quoting::Bare)?,
            Some('`') => word.push(self.backticks(false)?),
            _ => self.take(word, Quoting::Bare),
        }
        Ok(())
    }

    fn refuse_data(&self, place: &str) -> Result<()> {
        match self.peek() {
            Some(Token::Data(piece)) => Err(Refusal::at(piece, place)),
            _ => Ok(()),
        }
    }

    fn single_quoted(&mut self, word: &mut Word, quoting: Quoting) -> Result<()> {
        self.at += 1;
        while self.peek().is_some() && !self.sees("'") {
            if quoting == Quoting::AnsiC && self.eat("\\") {
                self.refuse_data("after a backslash")?;
                if self.eat("n") {
                    word.push('\n'.into());
                    continue;
                }
            }
            self.take(word, quoting);
        }
        self.expect("'")
    }

    /// Reads to the closing quote or, in a here-document, to the end.
    pub fn double_quoted(&mut self, is_closed: bool) -> Result<Word> {
        let mut word = Word::new();
        while self.peek().is_some() && !(is_closed && self.sees("\"")) {
            match (self.char_at(0), self.char_at(1)) {
                (Some('\\'), Some('\n')) => self.at += 2,
                (Some('\\'), Some(escaped)) if "$`\\".contains(escaped) || (is_closed && escaped == '"') => {
                    self.at += 1;
                    self.take(&mut word, Quoting::Double);
                }
                (Some('\\'), _) => self.lone_sign(&mut word, Quoting::Double)?,
                (Some('$'), _) => self.dollar(&mut word, Quoting::Double)?,
                (Some('`'), _) => word.push(self.backticks(is_closed)?),
                _ => self.take(&mut word, Quoting::Double),
            }
        }
        if is_closed {
            self.expect("\"")?;
        }
        Ok(word)
    }

    /// A `$` or `\` that stands for itself.
    fn lone_sign(&mut self, word: &mut Word, quoting: Quoting) -> Result<()> {
        self.take(word, quoting);
        match self.peek() {
            Some(Token::Data(piece)) if self.in_backticks => {
                return Err(Refusal::at(piece, "after a `$` or `\\` within backticks"));
            }
            Some(Token::Data(piece)) => self.place(piece, quoting, true),
            _ => {}
        }
        Ok(())
    }

    fn dollar(&mut self, word: &mut Word, quoting: Quoting) -> Result<()> {
        let Some(next) = self.char_at(1).filter(|next| is_name_char(*next) || "([{@*#?$!-".contains(*next)) else {
            return self.lone_sign(word, quoting);
        };
        self.at += 1;
        let part = match next {
            '(' if self.sees_arithmetic() => self.arithmetic()?,
            '(' if self.eat("(") => self.substitution()?,
            '[' if self.eat("[") => Part::Arithmetic(self.until('[', ']', true)?),
            '{' if self.eat("{") => Part::Parameter(Box::new(self.nested(|reader| reader.parameter(quoting))?)),
            _ => Part::Parameter(Box::new(Parameter { name: self.parameter_name(false), ..Parameter::default() })),
        };
        word.push(part);
        Ok(())
    }

    fn parameter_name(&mut self, in_braces: bool) -> String {
        match self.char_at(0) {
            Some(first) if is_name_char(first) && (in_braces || !first.is_ascii_digit()) => {
                self.take_while(is_name_char)
            }
            Some(special) if special.is_ascii_digit() || "@*#?$!-".contains(special) => {
                self.at += 1;
                special.into()
            }
            _ => String::new(),
        }
    }

    /// Whether `((` opens arithmetic here, and not two subshells.
    pub fn sees_arithmetic(&self) -> bool {
        let mut depth = 0;
        let closes = |token: &Token| {
            depth += i32::from(*token == Token::Char('(')) - i32::from(*token == Token::Char(')'));
            depth == 0
        };
        self.sees("((")
            && self.tokens[self.at + 1..]
                .iter()
                .position(closes)
                .is_some_and(|close| self.char_at(close + 2) == Some(')'))
    }

    pub fn arithmetic(&mut self) -> Result<Part> {
        self.at += 2;
        let inner = self.until('(', ')', true)?;
        self.expect(")").map(|()| Part::Arithmetic(inner))
    }

    /// Reads what follows `${`.
    fn parameter(&mut self, quoting: Quoting) -> Result<Parameter> {
        let has_prefix = self.char_at(1) != Some('}');
        let (indirect, measured) = (has_prefix && self.eat("!"), has_prefix && self.eat("#"));
        let mut parameter = Parameter { name: self.parameter_name(true), ..Parameter::default() };
        self.refuse_data("in a variable's name")?;
        parameter.spread = self.eat("[@]") || self.eat("[*]");
        parameter.evaluated = (indirect && !parameter.spread) || self.sees("@P");
        if measured {
            parameter.name.insert(0, '#');
        }
        if self.eat("[") {
            parameter.operand.push(Part::Arithmetic(self.until('[', ']', true)?));
        }
        if self.sees(":") && !self.char_at(1).is_some_and(|next| "-=?+".contains(next)) {
            parameter.operand.push(Part::Arithmetic(self.until('{', '}', true)?));
            return Ok(parameter);
        }
        self.refuse_data("in a variable's name")?;
        while self.peek().is_some() && !self.sees("}") {
            // Within double quotes, it depends on the operator whether single ones quote.
            let (start, is_unclear) =
                (parameter.operand.len(), quoting == Quoting::Double && (self.sees("'") || self.sees("$'")));
            self.unquoted(&mut parameter.operand)?;
            let mut unclear = parameter.operand[start..].iter().filter_map(Part::piece).filter(|_| is_unclear);
            unclear.try_for_each(|piece| self.paste(piece, is_harmless, "in single quotes within \"${…}\""))?;
        }
        self.expect("}").map(|()| parameter)
    }

    /// Reads what follows `$(` or `<(`.
    fn substitution(&mut self) -> Result<Part> {
        let outer = std::mem::take(&mut self.pending);
        let script = self.script(&[")"])?;
        self.pending.splice(0..0, outer);
        self.expect(")").map(|()| Part::Substitution(script))
    }

    fn backticks(&mut self, in_double_quotes: bool) -> Result<Part> {
        let mut inner = Vec::new();
        self.at += 1;
        while self.peek().is_some() && !self.sees("`") {
            let escapes = |next: char| "$`\\".contains(next) || (in_double_quotes && next == '"');
            self.at += usize::from(self.sees("\\") && self.char_at(1).is_some_and(escapes));
            inner.extend(self.peek());
            self.at += 1;
        }
        self.expect("`")?;
        self.within(inner, |reader| {
            reader.in_backticks = true;
            reader.whole_script().map(Part::Substitution)
        })
    }
}

pub const ARITHMETIC: &str = "in arithmetic, and is not all digits";

fn opens_subscript(word: &[Part], position: Position) -> bool {
    match position {
        Position::Argument => false,
        Position::BeforeCommand => !word.is_empty() && word.iter().all(|part| part.char().is_some_and(is_name_char)),
        Position::InArray => word.is_empty(),
    }
}
