//! Parses a script's words: quotes, escapes and expansions.

use super::parser::Parser;
use super::tree::Token::{self, Char, Data};
use super::tree::{FILE_NAMES, Part, Refusal, Result, Word, is_name_char, spell, word_of};

pub const METACHARACTERS: &str = " \t\n;&|<>()";
const DOT: Token = Char('.');

/// What surrounds a piece of outside text.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    /// Double quotes, a here-document or a comment.
    Double,
    Single,
    /// `$'…'`
    AnsiC,
}

impl Parser {
    pub fn sees_process(&self) -> bool {
        self.sees("<(") || self.sees(">(")
    }

    pub fn word(&mut self) -> Result<Word> {
        let mut word = Word::new();
        let start = self.at;
        let wildcard = || Part::Variable { name: FILE_NAMES.to_owned(), operand: Word::new(), splits: false };
        while let Some(next) = self.peek(0) {
            match next {
                '<' if self.eat("<(") => {
                    word.extend(word_of("/dev/fd/"));
                    word.push(Part::Output { script: self.script(true)?, splits: false });
                }
                '>' if self.eat(">(") => word.push(Part::Consumer(self.script(true)?)),
                // The bracket opens the elements of an array, or the choices of a pattern.
                '(' if word.last().and_then(Part::char).is_some_and(|last| "=?*+@!".contains(last)) => {
                    self.take(&mut word, Quoting::Bare);
                    word.extend(self.until(')')?);
                    word.extend(spell(&word).contains(['*', '?', '[', '!']).then(wildcard));
                }
                '*' | '?' if self.peek(1) != Some('(') && (self.eat("*") || self.eat("?")) => word.push(wildcard()),
                ']' if spell(&word).contains('[') && self.eat("]") => word.push(wildcard()),
                _ if METACHARACTERS.contains(next) => break,
                _ => self.unquoted(&mut word)?,
            }
        }
        if self.at == start {
            let fault = self.peek(0).map_or("an early end".to_owned(), |stray| format!("a stray {stray:?}"));
            return Err(Refusal::Unreadable(fault));
        }
        // Bash expands `{1..n}` before any variable.
        for run in self.tokens[start..self.at].windows(4) {
            if let [Char('{'), Data(piece), DOT, DOT] | [DOT, DOT, Data(piece), Char('}')] = run {
                self.placements.remove(piece);
            }
        }
        Ok(word)
    }

    /// Takes the next token as it is.
    pub fn take(&mut self, word: &mut Word, quoting: Quoting) {
        let Some(&token) = self.tokens.get(self.at) else { return };
        if let Data(piece) = token {
            self.placements.entry(piece).or_insert(quoting);
        }
        word.push(Part::Token(token));
        self.at += 1;
    }

    /// Takes the character after a backslash.
    fn escaped(&mut self, word: &mut Word) -> Result<()> {
        if let Some(&Data(piece)) = self.tokens.get(self.at) {
            return Err(Refusal::Misplaced(piece, "after a backslash".to_owned()));
        }
        self.take(word, Quoting::Bare);
        Ok(())
    }

    /// Reads up to the `close` that ends a bracket just read, and skips it. Bash lets all but braces nest.
    fn until(&mut self, close: char) -> Result<Word> {
        self.nested(|parser| {
            let mut word = Word::new();
            let mut depth = 0;
            while let Some(next) = parser.peek(0).filter(|next| depth > 0 || *next != close) {
                depth += i32::from(matches!((next, close), ('(', ')') | ('[', ']'))) - i32::from(next == close);
                parser.unquoted(&mut word)?;
                if close == ')' && next.is_ascii_whitespace() {
                    parser.skip_blanks();
                }
            }
            parser.expect(&close.to_string()).map(|()| word)
        })
    }

    /// Reads one character, quotation or expansion.
    fn unquoted(&mut self, word: &mut Word) -> Result<()> {
        match self.peek(0) {
            Some('\\') if self.eat("\\\n") => {}
            Some('\\') if self.eat("\\") => self.escaped(word)?,
            Some('\'') if self.eat("'") => self.single_quoted(word, Quoting::Single)?,
            Some('$') if self.eat("$'") => self.single_quoted(word, Quoting::AnsiC)?,
            Some('"' | '$') if self.eat("\"") || self.eat("$\"") => word.extend(self.double_quoted(true)?),
            Some('$' | '`') => self.expansion(word, Quoting::Bare)?,
            _ => self.take(word, Quoting::Bare),
        }
        Ok(())
    }

    fn single_quoted(&mut self, word: &mut Word, quoting: Quoting) -> Result<()> {
        while self.peek(0).is_some_and(|next| next != '\'') {
            if quoting == Quoting::AnsiC && self.eat("\\n") {
                word.extend(word_of("\n"));
            } else if quoting == Quoting::AnsiC && self.eat("\\") {
                self.escaped(word)?;
            } else {
                self.take(word, quoting);
            }
        }
        self.expect("'")
    }

    /// Reads to the closing quote or, in a here-document, to the end.
    pub fn double_quoted(&mut self, is_closed: bool) -> Result<Word> {
        let mut word = Word::new();
        while let Some(next) = self.peek(0).filter(|next| !is_closed || *next != '"') {
            match (next, self.peek(1)) {
                ('\\', Some('\n')) => self.at += 2,
                ('\\', Some('$' | '`' | '\\' | '"')) if self.eat("\\") => self.escaped(&mut word)?,
                ('\\' | '$' | '`', _) => self.expansion(&mut word, Quoting::Double)?,
                _ => self.take(&mut word, Quoting::Double),
            }
        }
        self.expect(if is_closed { "\"" } else { "" }).map(|()| word)
    }

    /// Reads what a `$` or a backtick starts, or a `$` or `\` that stands for itself.
    fn expansion(&mut self, word: &mut Word, quoting: Quoting) -> Result<()> {
        let splits = quoting == Quoting::Bare;
        if self.eat("`") {
            let inner = self.take_while(|character| !"`\\".contains(character));
            if !self.eat("`") {
                return Err(Refusal::Unreadable("backticks that hold a backslash or never end".to_owned()));
            }
            word.push(Part::Output { script: self.within(inner, |parser| parser.script(false))?, splits });
        } else if self.eat("$((") {
            word.push(self.arithmetic()?);
        } else if self.eat("$[") {
            word.push(self.evaluated(']')?);
        } else if self.eat("$(") {
            word.push(Part::Output { script: self.script(true)?, splits });
        } else if self.eat("${") {
            word.push(self.braced_variable(splits)?);
        } else if self.peek(1).is_some_and(|next| is_name_char(next) || "@*#?$!-".contains(next)) && self.eat("$") {
            word.push(Part::Variable { name: self.variable_name(), operand: Word::new(), splits });
        } else {
            self.take(word, quoting);
            if let Some(&Data(piece)) = self.tokens.get(self.at) {
                self.absorbing.insert(piece);
            }
        }
        Ok(())
    }

    fn variable_name(&mut self) -> String {
        let length = match self.peek(0) {
            Some('0'..='9' | '@' | '*' | '#' | '?' | '$' | '!' | '-') => 1,
            _ => (0..).take_while(|ahead| self.peek(*ahead).is_some_and(is_name_char)).count(),
        };
        let name = (0..length).filter_map(|ahead| self.peek(ahead)).collect();
        self.at += length;
        name
    }

    /// Reads what follows `((`.
    pub fn arithmetic(&mut self) -> Result<Part> {
        let part = self.evaluated(')')?;
        self.expect(")").map(|()| part)
    }

    fn evaluated(&mut self, close: char) -> Result<Part> {
        let inner = self.until(close)?;
        self.paste(&inner);
        Ok(Part::Arithmetic(inner))
    }

    /// Marks the word's outside text to be pasted into the script itself, which only a plain word may be.
    fn paste(&mut self, word: &[Part]) {
        for piece in word.iter().filter_map(Part::piece) {
            self.placements.remove(&piece);
        }
    }

    /// Reads what follows `${`.
    fn braced_variable(&mut self, splits: bool) -> Result<Part> {
        let is_indirect = !self.sees("!}") && self.eat("!");
        let is_length = !self.sees("#}") && self.eat("#");
        let name = self.variable_name();
        let is_whole_array = self.eat("[@]") || self.eat("[*]");
        let mut operand = Word::new();
        if (is_indirect && !is_whole_array) || self.sees("@P") {
            let value = Part::Variable { name: name.clone(), operand: Word::new(), splits };
            operand.push(Part::Arithmetic(vec![value]));
        }
        if self.eat("[") {
            operand.push(self.evaluated(']')?);
        }
        let start = self.at;
        if let Some(&Data(piece)) = self.tokens.get(start) {
            return Err(Refusal::Misplaced(piece, "in a variable's name".to_owned()));
        } else if name.is_empty() {
            return Err(Refusal::Unreadable("a `${` without a name".to_owned()));
        } else if self.sees(":") && !self.peek(1).is_some_and(|next| "-=?+".contains(next)) {
            operand.push(self.evaluated('}')?);
        } else {
            operand.extend(self.until('}')?);
        }
        // Within double quotes, it depends on the operator whether single ones quote.
        if !splits && self.tokens[start..self.at].contains(&Char('\'')) {
            self.paste(&operand);
        }
        Ok(Part::Variable { name: if is_length { "#".to_owned() } else { name }, operand, splits })
    }
}
