//! The cursor that `grammar` and `words` read a script with, and here-documents.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::tree::{Part, Placement, Quoting, Refusal, Result, Script, Token, Word, is_harmless};
use crate::limits;

pub struct Reader<'a> {
    pub tokens: Vec<Token>,
    pub at: usize,
    pub texts: &'a [&'a str],
    /// Here-documents whose bodies start on the next line.
    pub pending: Vec<Heredoc>,
    pub in_backticks: bool,
    placements: HashMap<usize, Placement>,
    depth: usize,
}

pub struct Heredoc {
    pub delimiter: String,
    pub quoted: bool,
    pub strips_tabs: bool,
    pub body: Rc<OnceCell<Word>>,
}

/// Reads a whole script, and tells what surrounds each piece of outside text.
pub fn read(tokens: Vec<Token>, texts: &[&str], depth: usize) -> Result<(Script, HashMap<usize, Placement>)> {
    let mut reader =
        Reader { tokens, at: 0, texts, pending: Vec::new(), in_backticks: false, placements: HashMap::new(), depth };
    Ok((reader.whole_script()?, reader.placements))
}

impl Reader<'_> {
    pub fn peek(&self) -> Option<Token> {
        self.tokens.get(self.at).copied()
    }

    pub fn char_at(&self, ahead: usize) -> Option<char> {
        match self.tokens.get(self.at + ahead)? {
            Token::Char(character) => Some(*character),
            Token::Data(_) => None,
        }
    }

    pub fn sees(&self, text: &str) -> bool {
        text.chars().enumerate().all(|(ahead, character)| self.char_at(ahead) == Some(character))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let seen = self.sees(text);
        self.at += if seen { text.len() } else { 0 };
        seen
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let taken: String =
            (0..).map_while(|ahead| self.char_at(ahead).filter(|character| wanted(*character))).collect();
        self.at += taken.chars().count();
        taken
    }

    /// Nothing can be assured of a script that cannot be read.
    pub fn unreadable<T>(&self, fault: &str) -> Result<T> {
        let message = format!("the script has {fault}, so its outside text cannot be placed safely");
        Err(Refusal { piece: None, message })
    }

    pub fn expect(&mut self, closer: &str) -> Result<()> {
        if self.eat(closer) { Ok(()) } else { self.unreadable(&format!("no closing `{closer}` where one is due")) }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= limits::SHELL_DEPTH {
            return self.unreadable(&format!("more than {} levels of nesting", limits::SHELL_DEPTH));
        }
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        outcome
    }

    /// Reads `tokens` in place of the rest, as bash does with backticks and here-documents.
    pub fn within<T>(&mut self, tokens: Vec<Token>, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        use std::mem::{replace, take};
        let outer = (replace(&mut self.tokens, tokens), take(&mut self.at), take(&mut self.pending), self.in_backticks);
        let outcome = self.nested(read);
        (self.tokens, self.at, self.pending, self.in_backticks) = outer;
        outcome
    }

    /// Takes the next token as it is.
    pub fn take(&mut self, word: &mut Word, quoting: Quoting) {
        let Some(token) = self.peek() else { return };
        if let Token::Data(piece) = token {
            self.place(piece, quoting, false);
        }
        word.push(Part::Token(token));
        self.at += 1;
    }

    pub fn place(&mut self, piece: usize, quoting: Quoting, absorbs: bool) {
        self.placements.entry(piece).or_insert(Placement { quoting, absorbs });
    }

    /// Marks the piece to be written into the script itself, if `fits` allows that.
    pub fn paste(&mut self, piece: usize, fits: fn(&str) -> bool, place: &str) -> Result<()> {
        self.placements.insert(piece, Placement { quoting: Quoting::Pasted, absorbs: false });
        if fits(self.texts[piece]) { Ok(()) } else { Err(Refusal::at(piece, place)) }
    }

    /// Skips blanks and a comment, but no line's end.
    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.sees("#") {
            while self.peek().is_some() && !self.sees("\n") {
                self.take(&mut Word::new(), Quoting::Double);
            }
        }
    }

    /// Skips lines' ends too, and reads the here-documents that follow them.
    pub fn skip_lines(&mut self) -> Result<()> {
        self.skip_blanks();
        while self.eat("\n") {
            for heredoc in std::mem::take(&mut self.pending) {
                let body = self.heredoc(&heredoc)?;
                heredoc.body.get_or_init(|| body);
            }
            self.skip_blanks();
        }
        Ok(())
    }

    fn heredoc(&mut self, heredoc: &Heredoc) -> Result<Word> {
        let mut body = Vec::new();
        while self.peek().is_some() {
            self.take_while(|character| heredoc.strips_tabs && character == '\t');
            let line = self.line(!heredoc.quoted);
            if line.iter().copied().eq(heredoc.delimiter.chars().map(Token::Char)) {
                break;
            }
            if heredoc.quoted {
                self.paste_line(&line, &heredoc.delimiter)?;
            }
            body.extend(line.into_iter().chain([Token::Char('\n')]));
        }
        match heredoc.quoted {
            true => Ok(body.into_iter().map(Part::Token).collect()),
            false => self.within(body, |reader| reader.double_quoted(false)),
        }
    }

    fn line(&mut self, joins_lines: bool) -> Vec<Token> {
        let mut line = Vec::new();
        while let Some(token) = self.peek().filter(|_| !self.eat("\n")) {
            if joins_lines && self.eat("\\\\") {
                line.extend([token; 2]);
            } else if !(joins_lines && self.eat("\\\n")) {
                line.push(token);
                self.at += 1;
            }
        }
        line
    }

    fn paste_line(&mut self, line: &[Token], delimiter: &str) -> Result<()> {
        let (mut text, mut last) = (String::new(), None);
        for token in line {
            match *token {
                Token::Char(character) => text.push(character),
                Token::Data(piece) => {
                    self.paste(piece, is_harmless, "in a here-document with a quoted delimiter")?;
                    text.push_str(self.texts[piece]);
                    last = Some(piece);
                }
            }
        }
        // Within `$(…)`, bash also ends a here-document at a delimiter that a `)` follows.
        let ends = text.strip_prefix(delimiter).is_some_and(|rest| rest.is_empty() || rest.contains(')'));
        last.filter(|_| ends).map_or(Ok(()), |piece| Err(Refusal::at(piece, "where it would end its here-document")))
    }
}
