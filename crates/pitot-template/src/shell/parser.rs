//! Parses a script's commands and their redirections.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::tree::{CLOSERS, OPENERS, word_of};
use super::tree::{Command, Part, Redirect, Refusal, Result, Script, Token, UNKNOWN, Word, spell};
use super::words::{METACHARACTERS, Quoting};
use crate::limits;

#[derive(Default)]
pub struct Parser {
    pub tokens: Vec<Token>,
    pub at: usize,
    /// The quoting around each piece of outside text that can be replaced by a reference to a variable.
    pub placements: HashMap<usize, Quoting>,
    /// The pieces after a `$` or `\`, which would break the reference and so moves into the variable's value.
    pub absorbing: HashSet<usize>,
    /// The pieces in the arguments of `echo`, which joins again what bash has split.
    pub echoed: HashSet<usize>,
    /// The delimiters of the here-documents.
    delimiters: Vec<String>,
    /// Here-documents whose bodies start on the next line.
    pending: Vec<Heredoc>,
    depth: usize,
}

struct Heredoc {
    delimiter: String,
    is_quoted: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word>>,
}

impl Parser {
    pub fn new(tokens: Vec<Token>) -> Self {
        Self { tokens, ..Self::default() }
    }

    /// Returns the character `ahead` tokens on, or `UNKNOWN` for outside text.
    pub fn peek(&self, ahead: usize) -> Option<char> {
        self.tokens.get(self.at + ahead).map(|token| Part::Token(*token).char().unwrap_or(UNKNOWN))
    }

    pub fn sees(&self, text: &str) -> bool {
        text.chars().enumerate().all(|(ahead, character)| self.peek(ahead) == Some(character))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let seen = self.sees(text);
        self.at += if seen { text.len() } else { 0 };
        seen
    }

    /// Takes the tokens up to the first that is not wanted.
    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> Vec<Token> {
        let start = self.at;
        while self.peek(0).is_some_and(&wanted) {
            self.at += 1;
        }
        self.tokens[start..self.at].to_vec()
    }

    pub fn expect(&mut self, closer: &str) -> Result<()> {
        if self.eat(closer) { Ok(()) } else { Err(Refusal::Unreadable(format!("no closing `{closer}`"))) }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= limits::SHELL_DEPTH {
            return Err(Refusal::Unreadable(format!("more than {} levels of nesting", limits::SHELL_DEPTH)));
        }
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        outcome
    }

    /// Reads `tokens` in place of the rest, as bash does with backticks and here-documents.
    pub fn within<T>(&mut self, tokens: Vec<Token>, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_tokens = std::mem::replace(&mut self.tokens, tokens);
        let outer_at = std::mem::take(&mut self.at);
        let outcome = self.nested(read);
        self.tokens = outer_tokens;
        self.at = outer_at;
        outcome
    }

    /// Skips blanks and a comment, but no newline.
    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.sees("#") {
            while self.peek(0).is_some_and(|next| next != '\n') {
                self.take(&mut Word::new(), Quoting::Double);
            }
        }
    }

    /// Skips blanks, comments and newlines, and reads the here-documents that start after a newline.
    fn skip_lines(&mut self) -> Result<()> {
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
        let mut body: Vec<Token> = Vec::new();
        while self.peek(0).is_some() {
            self.take_while(|character| heredoc.strips_tabs && character == '\t');
            let line = self.take_while(|character| character != '\n');
            self.eat("\n");
            if line.iter().copied().eq(heredoc.delimiter.chars().map(Token::Char)) {
                if !heredoc.is_quoted && body.ends_with(&[Token::Char('\\'), Token::Char('\n')]) {
                    return Err(Refusal::Unreadable("a here-document that ends in a backslash".to_owned()));
                }
                break;
            }
            body.extend(line.into_iter().chain([Token::Char('\n')]));
        }
        self.delimiters.push(heredoc.delimiter.clone());
        if heredoc.is_quoted {
            return Ok(body.into_iter().map(Part::Token).collect());
        }
        self.within(body, |parser| parser.double_quoted(false))
    }

    /// Whether the line could end one of the here-documents.
    pub fn ends_heredoc(&self, line: &str) -> bool {
        // Within `$(…)`, bash also ends one at a delimiter that a `)` follows.
        let mut rests = self.delimiters.iter().filter_map(|end| line.trim_start_matches('\t').strip_prefix(end));
        rests.any(|rest| rest.is_empty() || rest.contains(')'))
    }

    /// Reads to the end or, in a substitution, to the `)` that closes it.
    pub fn script(&mut self, is_substitution: bool) -> Result<Script> {
        let mut script = Script::new();
        let mut subshells = 0;
        loop {
            self.skip_lines()?;
            if self.peek(0).is_none() || (is_substitution && subshells == 0 && self.sees(")")) {
                return self.expect(if is_substitution { ")" } else { "" }).map(|()| script);
            }
            if self.eat(";;&") || self.eat(";;") || self.eat(";&") {
                self.skip_lines()?;
                if !self.sees_keyword("esac") {
                    script.push(self.patterns()?);
                }
            } else if !(self.eat("||") || self.eat("&&") || self.eat(";")) {
                subshells += i32::from(self.sees_keyword("(")) - i32::from(self.sees(")"));
                let mut command = self.nested(Self::command)?;
                command.pipes = !self.sees("||") && (self.eat("|&") || self.eat("|"));
                script.push(command);
            }
        }
    }

    fn sees_keyword(&self, keyword: &str) -> bool {
        let ends_operator = || !self.sees("&>") && !self.sees("((");
        let ends_word = || self.peek(keyword.len()).is_none_or(|next| METACHARACTERS.contains(next));
        self.sees(keyword) && if METACHARACTERS.contains(keyword) { ends_operator() } else { ends_word() }
    }

    fn eat_keyword(&mut self, keywords: &'static str) -> Option<Word> {
        let keyword = keywords.split(' ').find(|keyword| self.sees_keyword(keyword))?;
        self.eat(keyword).then(|| word_of(keyword))
    }

    fn command(&mut self) -> Result<Command> {
        let mut command = Command::default();
        let start = self.at;
        let mut takes_words = true;
        if self.eat_keyword("case").is_some() {
            return self.patterns();
        } else if let Some(opener) = self.eat_keyword(OPENERS) {
            return Ok(Command { words: vec![opener], ..command });
        } else if let Some(closer) = self.eat_keyword(CLOSERS) {
            command.words.push(closer);
            takes_words = false;
        } else if self.sees_keyword("[[") {
            command.words = self.words_before("]]")?;
            takes_words = false;
        }
        loop {
            self.skip_blanks();
            let names_function = matches!(&command.words[..], [keyword, _] if spell(keyword) == "function");
            let ends = self.at > start && self.peek(0).is_none_or(|next| "\n;&|)".contains(next));
            if let Some(redirect) = self.redirect()? {
                command.redirects.push(redirect);
            } else if !takes_words || ends || (names_function && !self.sees("()")) {
                return Ok(command);
            } else if self.eat("((") {
                // `((…))` becomes the argument of `for`, or else of `:`, which does nothing.
                command.words.resize_with(1, || word_of(":"));
                command.words.push(vec![self.arithmetic()?]);
                takes_words = false;
            } else if self.eat("()") {
                let name = command.words.pop().unwrap_or_default();
                return Ok(Command { words: vec![word_of("function"), name], ..command });
            } else {
                let word = self.word()?;
                if command.words.first().is_some_and(|name| spell(name) == "echo") {
                    self.echoed.extend(word.iter().filter_map(Part::piece));
                }
                command.words.push(word);
            }
        }
    }

    /// Reads the patterns of a `case` branch, as the arguments of a command named `case`.
    fn patterns(&mut self) -> Result<Command> {
        let mut words = self.words_before(")")?;
        words.insert(0, word_of("case"));
        Ok(Command { words, ..Command::default() })
    }

    /// Reads words, and skips the operators between them, up to and including the `closer`.
    fn words_before(&mut self, closer: &'static str) -> Result<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword(closer).is_some() {
                return Ok(words);
            }
            if self.peek(0).is_some_and(|next| METACHARACTERS.contains(next)) && !self.sees_process() {
                self.at += 1;
            } else {
                words.push(self.word()?);
            }
        }
    }

    fn redirect(&mut self) -> Result<Option<Redirect>> {
        const OPERATORS: [&str; 12] = ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">&", ">>", ">|", ">"];
        let start = self.at;
        self.take_while(|character| character.is_ascii_digit());
        let is_substitution = self.sees_process();
        let Some(operator) = OPERATORS.into_iter().find(|operator| !is_substitution && self.eat(operator)) else {
            self.at = start;
            return Ok(None);
        };
        self.skip_blanks();
        let start = self.at;
        let word = self.word()?;
        if let Some(piece) = word.iter().find_map(Part::piece).filter(|_| matches!(operator, "<<" | "<<-")) {
            return Err(Refusal::Misplaced(piece, "in a here-document's delimiter".to_owned()));
        }
        Ok(Some(match operator {
            "<<" | "<<-" => {
                let body = Rc::new(OnceCell::new());
                let is_quoted = self.at - start != word.len();
                let strips_tabs = operator == "<<-";
                self.pending.push(Heredoc { delimiter: spell(&word), is_quoted, strips_tabs, body: body.clone() });
                Redirect::Text(body)
            }
            "<<<" => Redirect::Text(Rc::new(word.into())),
            "<&" | ">&" => Redirect::Descriptor(word),
            "<" => Redirect::From(word),
            "<>" => return Err(Refusal::Unreadable("`<>`".to_owned())),
            _ => Redirect::To(word),
        }))
    }
}
