//! Commands: pipelines, compound commands and redirections.

use std::cell::OnceCell;
use std::rc::Rc;

use super::reader::{Heredoc, Reader};
use super::tree::{Assignment, Command, Kind, Part, Redirect, Refusal, Result, Script, Token};
use super::words::{METACHARACTERS, Position};

/// Reserved words after which a command starts, and that change nothing for outside text.
const LEAD_INS: [&str; 7] = ["then", "elif", "else", "do", "!", "coproc", "time"];

impl Reader<'_> {
    pub fn whole_script(&mut self) -> Result<Script> {
        self.script(&[])
    }

    /// Reads pipelines up to one of `closers`, or to the end.
    pub fn script(&mut self, closers: &[&str]) -> Result<Script> {
        self.nested(|reader| {
            let mut script = Script::new();
            loop {
                reader.skip_lines()?;
                if reader.peek().is_none() || closers.iter().any(|closer| reader.sees_keyword(closer)) {
                    return Ok(script);
                }
                if !(reader.eat("||")
                    || reader.eat(";")
                    || (!reader.sees("&>") && reader.eat("&"))
                    || reader.eat_lead_in())
                {
                    script.push(reader.pipeline()?);
                }
            }
        })
    }

    fn sees_keyword(&self, keyword: &str) -> bool {
        let is_operator = keyword.starts_with(|first| METACHARACTERS.contains(first));
        let ends_word = match self.tokens.get(self.at + keyword.len()) {
            Some(Token::Char(next)) => METACHARACTERS.contains(*next),
            next => next.is_none(),
        };
        (is_operator || ends_word) && self.sees(keyword)
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.sees_keyword(keyword) && self.eat(keyword)
    }

    fn eat_lead_in(&mut self) -> bool {
        self.eat_keyword("time -p") || LEAD_INS.iter().any(|keyword| self.eat_keyword(keyword))
    }

    fn pipeline(&mut self) -> Result<Vec<Command>> {
        let mut commands = vec![self.command()?];
        while !self.sees("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines()?;
            commands.push(self.command()?);
        }
        Ok(commands)
    }

    fn command(&mut self) -> Result<Command> {
        let Some(mut command) = self.compound()? else { return self.simple() };
        loop {
            self.skip_blanks();
            match self.redirect()? {
                Some(redirect) => command.redirects.push(redirect),
                None => return Ok(command),
            }
        }
    }

    fn compound(&mut self) -> Result<Option<Command>> {
        if self.sees_arithmetic() {
            return Ok(Some(Command { words: vec![vec![self.arithmetic()?]], ..Command::default() }));
        }
        for (opener, closer) in [("(", ")"), ("{", "}"), ("if", "fi"), ("while", "done"), ("until", "done")] {
            if self.eat_keyword(opener) {
                return Ok(Some(Command { body: self.body(closer)?, ..Command::default() }));
            }
        }
        Ok(Some(match () {
            () if self.eat_keyword("for") || self.eat_keyword("select") => self.for_loop()?,
            () if self.eat_keyword("case") => self.case()?,
            () if self.eat_keyword("[[") => self.test()?,
            () if self.eat_keyword("function") => {
                self.skip_blanks();
                self.word(Position::Argument)?;
                self.function_body()?
            }
            () => return Ok(None),
        }))
    }

    fn body(&mut self, closer: &str) -> Result<Script> {
        let body = self.script(&[closer])?;
        self.expect(closer).map(|()| body)
    }

    fn function_body(&mut self) -> Result<Command> {
        self.skip_blanks();
        let start = self.at;
        if self.eat("(") {
            self.skip_blanks();
            self.at = if self.eat(")") { self.at } else { start };
        }
        self.skip_lines()?;
        self.nested(Self::command)
    }

    fn for_loop(&mut self) -> Result<Command> {
        let mut command = Command::default();
        self.skip_blanks();
        if self.sees_arithmetic() {
            command.words.push(vec![self.arithmetic()?]);
        } else {
            command = Command { kind: Kind::Loop, words: vec![self.word(Position::Argument)?], ..command };
            self.skip_lines()?;
            if self.eat_keyword("in") {
                self.skip_blanks();
                while !self.sees(";") && !self.sees("\n") {
                    command.words.push(self.word(Position::Argument)?);
                    self.skip_blanks();
                }
            }
        }
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        let closer = if self.eat_keyword("{") { "}" } else { "done" };
        Ok(Command { body: self.body(closer)?, ..command })
    }

    fn case(&mut self) -> Result<Command> {
        self.skip_blanks();
        let mut command = Command { words: vec![self.word(Position::Argument)?], ..Command::default() };
        self.skip_lines()?;
        self.expect("in")?;
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                return Ok(command);
            }
            self.eat("(");
            loop {
                self.skip_blanks();
                command.words.push(self.word(Position::Argument)?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")")?;
            command.body.extend(self.script(&[";;", ";&", "esac"])?);
            let _ = self.eat(";;&") || self.eat(";;") || self.eat(";&");
        }
    }

    fn test(&mut self) -> Result<Command> {
        let mut command = Command { kind: Kind::Test, ..Command::default() };
        while !self.eat_keyword("]]") {
            match self.char_at(0) {
                Some(' ' | '\t' | '\n') => self.skip_lines()?,
                Some(operator) if METACHARACTERS.contains(operator) => self.at += 1,
                _ => command.words.push(self.word(Position::Argument)?),
            }
        }
        Ok(command)
    }

    fn simple(&mut self) -> Result<Command> {
        let (mut command, mut position) =
            (Command { kind: Kind::Simple, ..Command::default() }, Position::BeforeCommand);
        loop {
            self.skip_blanks();
            if let Some(redirect) = self.redirect()? {
                command.redirects.push(redirect);
                continue;
            }
            let is_empty = command.words.is_empty() && command.redirects.is_empty();
            if self.sees("(") && command.words.len() == 1 {
                return self.function_body();
            }
            if !is_empty && (self.peek().is_none() || self.char_at(0).is_some_and(|next| "\n;&|)".contains(next))) {
                return Ok(command);
            }
            let word = self.word(position)?;
            position = if Assignment::of(&word).is_some() { position } else { Position::Argument };
            command.words.push(word);
        }
    }

    fn redirect(&mut self) -> Result<Option<Redirect>> {
        const OPERATORS: [&str; 12] = ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">&", ">>", ">|", ">"];
        let start = self.at;
        self.take_while(|character| character.is_ascii_digit());
        let is_substitution = self.sees("<(") || self.sees(">(");
        let Some(operator) = OPERATORS.into_iter().find(|operator| !is_substitution && self.eat(operator)) else {
            self.at = start;
            return Ok(None);
        };
        self.skip_blanks();
        let start = self.at;
        let word = self.word(Position::Argument)?;
        Ok(Some(match operator {
            "<<" | "<<-" => self.heredoc_header(start, &word, operator == "<<-")?,
            "<<<" => Redirect::Text(Rc::new(word.into())),
            "<&" | ">&" => Redirect::Descriptor(word),
            "<" | "<>" => Redirect::From(word),
            _ => Redirect::To(word),
        }))
    }

    fn heredoc_header(&mut self, start: usize, word: &[Part], strips_tabs: bool) -> Result<Redirect> {
        if let Some(piece) = word.iter().find_map(Part::piece) {
            return Err(Refusal::at(piece, "in a here-document's delimiter"));
        }
        let Some(delimiter) = super::tree::literal(word) else {
            return self.unreadable("an expansion in a here-document's delimiter");
        };
        let quoted = self.tokens[start..self.at].iter().any(|token| matches!(token, Token::Char('\'' | '"' | '\\')));
        let body = Rc::new(OnceCell::new());
        self.pending.push(Heredoc { delimiter, quoted, strips_tabs, body: body.clone() });
        Ok(Redirect::Text(body))
    }
}
