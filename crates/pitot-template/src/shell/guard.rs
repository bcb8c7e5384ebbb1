//! Follows outside text through words, variables, pipes and files, and refuses it where it would be read as code.

use std::collections::HashMap;

use super::tree::{Assignment, Command, Kind, Parameter, Part, Redirect, Refusal, Result, Script, Token, Word};
use super::tree::{is_digits, is_harmless, literal};
use super::words::ARITHMETIC;

/// Variables whose value bash evaluates.
const EVALUATED: [&str; 8] = ["RANDOM", "SRANDOM", "SECONDS", "OPTIND", "HISTCMD", "PS4", "BASH_ENV", "PROMPT_COMMAND"];

pub fn check(script: &Script, texts: &[&str]) -> Result<()> {
    let mut guard = Guard { texts, held: HashMap::new(), depth: 0 };
    guard.script(script, &Text::default())?;
    // In a loop or a function, a variable may be read above the line that sets it.
    if guard.held.is_empty() { Ok(()) } else { guard.script(script, &Text::default()).map(drop) }
}

/// What a word or a stream comes to, as far as it can be known.
#[derive(Clone, Default)]
pub struct Text {
    pub tokens: Vec<Token>,
    /// A piece that was given to the command that made the text, and that may have shaped it.
    pub near: Option<usize>,
}

impl Text {
    pub fn pieces(&self) -> impl Iterator<Item = usize> {
        self.tokens.iter().filter_map(|token| token.piece())
    }

    /// The piece that it starts with.
    pub fn leading(&self) -> Option<usize> {
        self.pieces().next().filter(|piece| self.tokens.first() == Some(&Token::Data(*piece)))
    }

    /// A piece within its first word.
    pub fn in_first_word(&self) -> Option<usize> {
        let is_blank = |token: &&Token| matches!(token, Token::Char(' ' | '\t' | '\n'));
        let mut first_word = self.tokens.iter().skip_while(is_blank).take_while(|token| !is_blank(token));
        first_word.find_map(|token| token.piece())
    }

    pub fn push_str(&mut self, text: &str) {
        self.tokens.extend(text.chars().map(Token::Char));
    }
}

pub struct Guard<'a> {
    pub texts: &'a [&'a str],
    /// A summary of what each variable holds, and of each file under `>` and its name, if that has outside text.
    held: HashMap<String, Text>,
    pub depth: usize,
}

impl Guard<'_> {
    /// The piece to blame: one that is not harmless, if there is any.
    fn worst(&self, pieces: impl Iterator<Item = usize>) -> Option<usize> {
        pieces.min_by_key(|piece| is_harmless(self.texts[*piece]))
    }

    pub fn append(&self, text: &mut Text, more: &Text) {
        text.tokens.extend(&more.tokens);
        text.near = self.worst(text.near.into_iter().chain(more.near));
    }

    /// A text that has nothing of the given one, but may depend on it.
    pub fn shaped_by(&self, text: &Text) -> Text {
        Text { tokens: Vec::new(), near: self.worst(text.pieces().chain(text.near)) }
    }

    /// Keeps only what matters, so that copies stay small: the worst piece, and how early outside text comes.
    pub fn summary(&self, text: &Text) -> Text {
        let before = match (text.leading(), text.in_first_word(), text.pieces().next()) {
            (Some(_), ..) => "",
            (None, None, Some(_)) => "_ ",
            _ => "_",
        };
        let worst = self.worst(text.pieces()).map(Token::Data);
        Text { tokens: before.chars().map(Token::Char).chain(worst).collect(), near: text.near }
    }

    pub fn spelled(&self, text: &Text) -> String {
        text.tokens.iter().fold(String::new(), |mut spelled, token| {
            match *token {
                Token::Char(character) => spelled.push(character),
                Token::Data(piece) => spelled.push_str(self.texts[piece]),
            }
            spelled
        })
    }

    /// A variable counts as holding all that it was ever given.
    pub fn hold(&mut self, name: &str, value: &Text) {
        let mut values = [self.summary(value), self.held(name)].map(|value| value.tokens).to_vec();
        values.retain(|tokens| tokens.last().is_some_and(|last| last.piece().is_some()));
        values.sort_by_key(Vec::len);
        if !values.is_empty() {
            self.held.insert(name.to_owned(), self.summary(&Text { tokens: values.concat(), near: None }));
        }
    }

    pub fn held(&self, name: &str) -> Text {
        self.held.get(name).cloned().unwrap_or_default()
    }

    pub fn file_key(&self, path: &Text) -> String {
        format!(">{}", self.spelled(path).trim_start_matches("./"))
    }

    /// What the script has written into the file at `path`.
    pub fn file(&self, path: &Text) -> Text {
        self.held(&self.file_key(path))
    }

    pub fn need_harmless(&self, text: &Text, place: &str) -> Result<()> {
        let harmful = text.pieces().chain(text.near).find(|piece| !is_harmless(self.texts[*piece]));
        harmful.map_or(Ok(()), |piece| Err(Refusal::at(piece, place)))
    }

    /// Gives what the script prints.
    pub fn script(&mut self, script: &Script, input: &Text) -> Result<Text> {
        let (input, mut output) = (self.summary(input), Text::default());
        let input = if input.pieces().chain(input.near).next().is_some() { input } else { Text::default() };
        for pipeline in script {
            let printed = pipeline.iter().try_fold(input.clone(), |piped, command| self.command(command, piped))?;
            self.append(&mut output, &printed);
        }
        Ok(output)
    }

    fn command(&mut self, command: &Command, mut input: Text) -> Result<Text> {
        let mut targets = Vec::new();
        for redirect in &command.redirects {
            match redirect {
                Redirect::Text(body) => input = self.expand(body.get().map_or(&[], Vec::as_slice))?,
                Redirect::From(word) if matches!(word[..], [Part::Substitution(_)]) => input = self.expand(word)?,
                Redirect::From(word) => {
                    let path = self.expand(word)?;
                    input = Text { near: self.shaped_by(&path).near, ..self.file(&path) };
                }
                Redirect::To(word) => targets.push(self.expand(word)?),
                Redirect::Descriptor(word) => {
                    let target = self.expand(word)?;
                    self.need_harmless(&target, "after `>&` or `<&`")?;
                }
            }
        }
        let output = match command.kind {
            Kind::Simple => self.simple(&command.words, &input)?,
            _ => {
                self.header(command)?;
                self.script(&command.body, &input)?
            }
        };
        targets.iter().for_each(|path| self.hold(&self.file_key(path), &output));
        Ok(output)
    }

    /// The words of a compound command.
    fn header(&mut self, command: &Command) -> Result<()> {
        let words = &command.words;
        let is_one_of = |index: Option<usize>, operators: &[&str]| {
            index.and_then(|index| literal(words.get(index)?)).is_some_and(|word| operators.contains(&word.as_str()))
        };
        for (index, word) in words.iter().enumerate() {
            let value = self.expand(word)?;
            let (before, after) = (index.checked_sub(1), Some(index + 1));
            let compares = [before, after]
                .into_iter()
                .any(|beside| is_one_of(beside, &["-eq", "-ne", "-lt", "-le", "-gt", "-ge"]));
            match command.kind {
                Kind::Test if compares => self.need_number(word, &value)?,
                Kind::Test if is_one_of(before, &["-v", "-R"]) => self.need_harmless(&value, "in a variable's name")?,
                Kind::Loop => self.hold(&literal(&words[0]).unwrap_or_default(), &value),
                _ => {}
            }
        }
        Ok(())
    }

    /// Bash runs the commands that it finds in a subscript, even within a variable that arithmetic only names.
    pub fn need_number(&self, word: &[Part], value: &Text) -> Result<()> {
        if let Some(piece) = word.iter().filter_map(Part::piece).find(|piece| !is_digits(self.texts[*piece])) {
            return Err(Refusal::at(piece, ARITHMETIC));
        }
        self.need_harmless(&Text { near: None, ..value.clone() }, ARITHMETIC)?;
        let spelled = self.spelled(value);
        let mut names = spelled.split(|character| !super::tree::is_name_char(character) && character != '#');
        names.try_for_each(|name| self.need_harmless(&self.held(name), ARITHMETIC))
    }

    pub fn arithmetic(&mut self, word: &[Part]) -> Result<()> {
        let value = self.expand(word)?;
        self.need_number(word, &value)
    }

    /// Gives the value.
    pub fn assign(&mut self, assignment: &Assignment) -> Result<Text> {
        self.arithmetic(assignment.subscript)?;
        let value = self.expand(assignment.value)?;
        if EVALUATED.contains(&assignment.name.as_str()) {
            self.need_harmless(&value, &format!("in {}, which bash evaluates", assignment.name))?;
        }
        self.hold(&assignment.name, &value);
        Ok(value)
    }

    pub fn expand(&mut self, word: &[Part]) -> Result<Text> {
        let mut text = Text::default();
        for part in word {
            let more = match part {
                Part::Token(token) => {
                    text.tokens.push(*token);
                    continue;
                }
                Part::Parameter(parameter) => self.parameter(parameter)?,
                Part::Substitution(script) => {
                    let output = self.script(script, &Text::default())?;
                    self.summary(&output)
                }
                Part::Arithmetic(inner) => {
                    self.arithmetic(inner).map(|()| Text { tokens: vec![Token::Char('0')], near: None })?
                }
                Part::Array(elements) => self.array(elements)?,
            };
            self.append(&mut text, &more);
        }
        Ok(text)
    }

    fn array(&mut self, elements: &[Word]) -> Result<Text> {
        let mut text = Text::default();
        for element in elements {
            let indexed = Assignment::of(element).filter(|assignment| assignment.name.is_empty());
            self.arithmetic(indexed.as_ref().map_or(&[], |indexed| indexed.subscript))?;
            let value = self.expand(indexed.map_or(element, |indexed| indexed.value))?;
            self.append(&mut text, &value);
            text.push_str(" ");
        }
        Ok(text)
    }

    fn parameter(&mut self, parameter: &Parameter) -> Result<Text> {
        let (mut value, mut operand) = (self.held(&parameter.name), self.expand(&parameter.operand)?);
        if parameter.evaluated {
            self.need_harmless(&value, "in a variable that `${!…}` or `${…@P}` evaluates")?;
        }
        let operator =
            operand.tokens.iter().take(2).take_while(|token| matches!(token, Token::Char(':' | '-' | '=' | '+')));
        let operator: Vec<Token> = operator.copied().collect();
        operand.tokens.drain(..operator.len());
        if operator.contains(&Token::Char('=')) {
            self.hold(&parameter.name, &operand);
        }
        if operand.pieces().next().is_some() {
            self.append(&mut value, &operand);
            return Ok(self.summary(&value));
        }
        if value.tokens.is_empty() {
            value.push_str(&format!("${{{}}}", parameter.name));
        }
        Ok(Text { near: operand.near, ..value })
    }
}
