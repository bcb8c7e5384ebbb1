//! Follows outside text through words, variables, pipes and files.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::programs::{self, Argument, has_extension, joined};
use super::taint::{Risk, Taint};
use super::tree::{Command, Part, Redirect, Refusal, Result, Script, Token, UNKNOWN};
use super::tree::{FILE_NAMES, assigned_name, is_name_char, lists, spell};
use crate::limits;

/// A pseudo-variable that holds all that the author exports to programs.
pub const EXPORTED: &str = "<exported>";
/// A pseudo-variable that holds the input of every compound command and function.
pub const INPUT: &str = "<input>";

#[derive(Default)]
pub struct Guard<'a> {
    /// The author's text.
    pub source: &'a str,
    pub texts: &'a [&'a str],
    /// The taint of text that could be any of the pieces of outside text.
    pub any: Taint,
    pub functions: HashSet<String>,
    /// Whether a command may run after one that is written below it, as in a loop, a function or the background.
    pub runs_out_of_order: bool,
    pub depth: usize,
    /// Each variable counts as holding all that it was ever given.
    variables: HashMap<String, Taint>,
    /// The spelled value of each variable that the script's first commands set, and that no later command sets.
    constants: HashMap<String, String>,
    /// The files that were given text with syntax, by the known end of their names.
    files: BTreeMap<String, Taint>,
    has_changed: bool,
}

impl<'a> Guard<'a> {
    pub fn new(source: &'a str, texts: &'a [&'a str]) -> Self {
        let any = texts.iter().enumerate().fold(Taint::default(), |any, (piece, text)| any | Taint::of(piece, text));
        Self { source, texts, any: any.trailing(), ..Self::default() }
    }

    /// Checks the script again until no taint changes, since a variable may be read above the line that sets it.
    pub fn check(&mut self, script: &Script) -> Result<()> {
        let is_set = |command: &Command| command.words.first().is_some_and(|word| spell(word) == "set");
        let start = script.iter().take_while(|command| is_set(command) || constant(command).is_some()).count();
        self.constants = script[..start].iter().filter_map(constant).collect();
        for _ in 0..limits::SHELL_DEPTH {
            self.has_changed = false;
            let files_before = self.files.len();
            let constants = std::mem::take(&mut self.constants);
            self.script(&script[..start], Taint::default())?;
            self.constants = constants;
            self.script(&script[start..], Taint::default())?;
            if !self.runs_out_of_order {
                self.files.clear();
            }
            if !self.has_changed && self.files.len() == files_before {
                return Ok(());
            }
        }
        self.any.need_plain("in a script that passes it on too often to follow")
    }

    pub fn variable(&self, name: &str) -> Taint {
        let is_positional = name == "*" || name.starts_with(|first: char| first.is_ascii_digit());
        let copies_commands = name == "_" || (name.starts_with("BASH_") && name != "BASH_SOURCE");
        let held = self.variables.get(if is_positional { "@" } else { name }).copied().unwrap_or_default();
        if copies_commands || name.starts_with("PITOT_DATA_") { self.any } else { held }
    }

    pub fn set(&mut self, name: &str, value: Taint) -> Result<()> {
        let is_reachable = value.has_syntax() || (value.named.is_some() && !name.ends_with("PATH"));
        value.refuse_if(is_reachable && programs::is_evaluated(name), "in a variable that holds code")?;
        self.has_changed |= self.constants.remove(name).is_some();
        let held = self.variables.entry(name.to_owned()).or_default();
        self.has_changed |= (*held | value) != *held;
        *held |= value;
        Ok(())
    }

    /// Returns what the script may have written to the files whose names end in `ending`.
    pub fn file(&self, ending: &str) -> Taint {
        self.files_where(|written| written.ends_with(ending) || ending.ends_with(written))
    }

    pub fn files_where(&self, is_wanted: impl Fn(&str) -> bool) -> Taint {
        self.files.iter().filter(|(ending, _)| is_wanted(ending)).fold(Taint::default(), |all, (_, held)| all | *held)
    }

    pub fn write(&mut self, path: &Argument, content: Taint) -> Result<()> {
        let is_no_file = match path.word {
            [Part::Variable { name, .. }] => lists("PITOT_OUTPUT PITOT_EXTRA", name),
            [Part::Consumer(_)] => true,
            _ => lists("/dev/null /dev/stdout /dev/stderr", &path.text),
        };
        self.set(FILE_NAMES, path.taint.trailing().reshaped())?;
        if content.has_syntax() && !is_no_file {
            content.refuse_if(has_extension(path.ending(), programs::CODE_FILES), "in a file of code")?;
            // A tool such as `gunzip` drops the suffix, so the file counts under the shorter name too.
            let unpacked =
                path.ending().rsplit_once('.').filter(|(name, end)| !name.is_empty() && lists("gz bz2 xz zst", end));
            self.files.insert(path.ending().to_owned(), content);
            self.files.extend(unpacked.map(|(name, _)| (name.to_owned(), content)));
        }
        Ok(())
    }

    /// Checks the commands, and returns the taint of what they print.
    pub fn script(&mut self, script: &[Command], input: Taint) -> Result<Taint> {
        let mut output = Taint::default();
        let mut piped = None;
        for command in script {
            let printed = self.command(command, piped.unwrap_or(input | self.variable(INPUT)))?;
            piped = command.pipes.then_some(printed);
            output |= if command.pipes { Taint::default() } else { printed };
        }
        Ok(output)
    }

    fn command(&mut self, command: &Command, mut input: Taint) -> Result<Taint> {
        let mut paths = Vec::new();
        for redirect in &command.redirects {
            match redirect {
                Redirect::Text(body) => input |= self.expand(body.get().map_or(&[], Vec::as_slice), input)?,
                Redirect::From(word) => {
                    let path = self.argument(word, input)?;
                    input |= path.taint.trailing() | self.file(path.ending());
                }
                Redirect::To(word) => paths.push(self.argument(word, input)?),
                Redirect::Descriptor(word) if lists("1 2 -", &spell(word)) => {}
                Redirect::Descriptor(fd) => (self.expand(fd, input)? | self.any).need_plain("beside `>&` or `<&`")?,
            }
        }
        let start = command.words.iter().take_while(|word| assigned_name(&spell(word)).is_some()).count();
        let (assignments, words) = command.words.split_at(start);
        assignments.iter().try_for_each(|word| self.assign(word, !words.is_empty(), input))?;
        let args = words.iter().map(|word| self.argument(word, input)).collect::<Result<Vec<_>>>()?;
        let output = match args.split_first() {
            Some((name, rest)) if self.functions.contains(&name.text) => {
                self.set("@", joined(rest))?;
                self.set(INPUT, input).map(|()| self.any)?
            }
            _ => self.run(&args, input)?,
        };
        paths.iter().try_for_each(|path| self.write(path, output))?;
        // Bash's own message about a redirection that fails holds the file's name.
        let joins_errors = command.redirects.iter().any(|redirect| matches!(redirect, Redirect::Descriptor(_)));
        Ok(if joins_errors { output | (input | joined(&paths)).trailing() } else { output })
    }

    /// Checks the assignment `name=value`, and records the taint of the variable.
    pub fn assign(&mut self, word: &[Part], exports: bool, input: Taint) -> Result<()> {
        let text = spell(word);
        let name = assigned_name(&text).unwrap_or_default();
        let has_subscript = text[name.len()..].starts_with('[');
        let value = self.expand(&word[name.len() + 1..], input)?;
        let is_evaluated = has_subscript || (text.contains("=(") && text.contains('['));
        value.refuse_if(is_evaluated && value.reachable().is_some(), "beside an array's subscript")?;
        self.set(name, value)?;
        self.set(EXPORTED, if exports { value.trailing() } else { Taint::default() })
    }

    /// Bash runs the commands that it finds in a subscript, even within a variable that arithmetic only names.
    pub fn need_number(&self, word: &[Part], taint: Taint) -> Result<()> {
        const PLACE: &str = "in arithmetic, and is not all digits";
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let other = word.iter().filter_map(Part::piece).find(|piece| !is_number(self.texts[*piece]));
        other.or(taint.reachable()).map_or(Ok(()), |piece| Err(Refusal::Misplaced(piece, PLACE.to_owned())))
    }

    fn argument<'w>(&mut self, word: &'w [Part], input: Taint) -> Result<Argument<'w>> {
        let text = match word {
            [Part::Variable { name, operand, splits: false }] if operand.is_empty() => self.constants.get(name),
            _ => None,
        };
        Ok(Argument { word, text: text.cloned().unwrap_or_else(|| spell(word)), taint: self.expand(word, input)? })
    }

    pub fn expand(&mut self, word: &[Part], input: Taint) -> Result<Taint> {
        let mut taint = Taint { named: self.named(&spell(word)), ..Taint::default() };
        // This counts the characters of a command's name, were a shell to run the text. It is `None` after the name.
        let mut name_length = Some(0);
        for part in word {
            let found = self.part(part, input)?;
            taint |= if name_length.is_some() { found } else { found.trailing() };
            name_length = match (part.char(), name_length) {
                (Some('\n' | ';' | '|' | '&'), _) | (Some(' ' | '\t'), Some(0)) => Some(0),
                (Some(' ' | '\t' | '='), _) => None,
                _ => name_length.map(|length: usize| length + 1),
            };
        }
        Ok(taint)
    }

    fn part(&mut self, part: &Part, input: Taint) -> Result<Taint> {
        let found = self.variable(FILE_NAMES);
        let split = |value: Taint, splits: bool| {
            let value = if splits && value.globs { value | found } else { value };
            Taint { splits: splits && value.has_syntax(), ..value }
        };
        Ok(match part {
            Part::Token(Token::Char(character)) => Taint { globs: "*?[".contains(*character), ..Taint::default() },
            Part::Token(Token::Data(piece)) => {
                let taint = Taint::of(*piece, self.texts[*piece]);
                Taint { named: self.named(self.texts[*piece]).filter(|_| taint.risk == Risk::Plain), ..taint }
            }
            Part::Variable { name, operand, splits } => {
                let given = self.expand(operand, input)?;
                if spell(operand).trim_start_matches([UNKNOWN, ':']).starts_with('=') {
                    self.set(name, given)?;
                }
                let value = if operand.is_empty() { self.variable(name) } else { self.variable(name).reshaped() };
                split(value, *splits) | split(given, *splits && (given.splits || (given.globs && !given.has_syntax())))
            }
            Part::Output { script, splits } => split(self.script(script, input)?.reshaped(), *splits),
            Part::Consumer(script) => split(self.script(script, self.any)?, false),
            Part::Arithmetic(inner) => {
                let taint = self.expand(inner, input)?;
                self.need_number(inner, taint).map(|()| Taint::default())?
            }
        })
    }

    /// Returns a piece with syntax that can be reached through a variable whose name is in the text.
    fn named(&self, text: &str) -> Option<usize> {
        let words = text.split(|character| !is_name_char(character));
        let mut names = words.filter(|name| name.starts_with(|first: char| !first.is_ascii_digit()) && *name != "_");
        names.find_map(|name| self.variable(name).reachable())
    }
}

/// The name and spelled value of a lone assignment that runs no command but `mktemp`. Temporary files share one name.
fn constant(command: &Command) -> Option<(String, String)> {
    let [word] = &command.words[..] else { return None };
    let text = spell(word);
    let name = assigned_name(&text)?;
    let is_mktemp = |script: &Script| script.iter().flat_map(|one| &one.words).map(|word| spell(word)).eq(["mktemp"]);
    let value = match &word[name.len() + 1..] {
        [Part::Output { script, .. }] if is_mktemp(script) => "/<temporary>.out",
        parts if parts.iter().any(|part| matches!(part, Part::Output { .. })) => return None,
        _ => &text[name.len() + 1..],
    };
    (!value.contains([' ', '=', '('])).then(|| (name.to_owned(), value.to_owned()))
}
