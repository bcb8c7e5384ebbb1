//! What a simple command does with the outside text in its arguments and its input.

use super::guard::{Guard, Text};
use super::programs::{self, Operands, Program, Role};
use super::reader;
use super::tree::{Assignment, Part, Refusal, Result, Word};
use crate::limits;

/// Commands that print their arguments, more or less.
const ECHOES: [&str; 6] = ["echo", "printf", "basename", "dirname", "realpath", "readlink"];
/// Commands that print their input or files, more or less.
const FILTERS: [&str; 15] =
    ["cat", "tee", "tr", "sed", "awk", "cut", "sort", "uniq", "head", "tail", "grep", "rev", "xargs", "envsubst", "jq"];
/// Commands that pass their input on to a program that is named somewhere among their arguments.
const LAUNCHERS: [&str; 11] =
    ["docker", "podman", "nerdctl", "kubectl", "oc", "uv", "poetry", "pipenv", "conda", "mamba", "micromamba"];

const AS_COMMAND: &str = "in the name of a command";

struct Argument<'a> {
    word: &'a [Part],
    text: Text,
    spelled: String,
}

impl Argument<'_> {
    fn name(&self) -> &str {
        self.spelled.rsplit('/').next().unwrap_or_default()
    }
}

impl Guard<'_> {
    /// Gives what the command prints.
    pub fn simple(&mut self, words: &[Word], input: &Text) -> Result<Text> {
        let mut args = Vec::new();
        for word in words {
            match Assignment::of(word).filter(|assignment| args.is_empty() && !assignment.name.is_empty()) {
                Some(assignment) => drop(self.assign(&assignment)?),
                None => {
                    let text = self.expand(word)?;
                    args.push(Argument { word, spelled: self.spelled(&text), text });
                }
            }
        }
        self.run(&args, input)?;
        Ok(self.output(&args, input))
    }

    fn joined(&self, args: &[Argument], separator: &str) -> Text {
        args.iter().fold(Text::default(), |mut text, arg| {
            self.append(&mut text, &arg.text);
            text.push_str(separator);
            text
        })
    }

    fn output(&mut self, args: &[Argument], input: &Text) -> Text {
        let Some((command, args)) = args.split_first() else { return Text::default() };
        if ECHOES.contains(&command.name()) {
            let is_option = |arg: &&Argument| arg.spelled.starts_with('-') && arg.text.pieces().next().is_none();
            let printed = &args[args.iter().take_while(is_option).count()..];
            let is_list =
                command.name() == "printf" && printed.first().is_some_and(|format| format.spelled.starts_with('%'));
            let mut text = if is_list { self.joined(&printed[1..], "\n") } else { self.joined(printed, " ") };
            text.near = self.shaped_by(&self.joined(args, " ")).near;
            text.push_str("\n");
            return text;
        }
        let (mut text, passes_on) = (self.shaped_by(&self.joined(args, " ")), FILTERS.contains(&command.name()));
        self.append(&mut text, &if passes_on { input.clone() } else { self.shaped_by(input) });
        for arg in args.iter().filter(|_| passes_on) {
            match command.name() {
                "tee" => self.hold(&self.file_key(&arg.text), input),
                _ => self.append(&mut text, &self.file(&arg.text)),
            }
        }
        text
    }

    fn run(&mut self, args: &[Argument], input: &Text) -> Result<()> {
        let Some((command, rest)) = args.split_first() else { return Ok(()) };
        self.check_name(command)?;
        match command.name() {
            "let" => rest.iter().try_for_each(|arg| self.need_number(arg.word, &arg.text)),
            "declare" | "typeset" | "local" | "export" | "readonly" => self.declare(rest),
            "read" | "mapfile" | "readarray" | "unset" | "getopts" => rest.iter().try_for_each(|arg| {
                self.hold(&arg.spelled, input);
                self.need_name(arg)
            }),
            "echo" => Ok(()),
            "printf" | "test" | "[" | "wait" => self.named_by_option(command.name(), rest),
            "find" => {
                let actions = rest.split(|arg| matches!(arg.spelled.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir"));
                actions.skip(1).try_for_each(|action| self.deeper(|guard| guard.run(action, &Text::default())))
            }
            name => match programs::find(name, rest.iter().map(|arg| arg.spelled.as_str())) {
                Some(program) => self.start(program, args, input, !name.starts_with('$')),
                None => self.search(args, if LAUNCHERS.contains(&name) { input.clone() } else { Text::default() }),
            },
        }
    }

    fn deeper(&mut self, check: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth >= limits::SHELL_DEPTH / 4 {
            return Err(Refusal {
                piece: None,
                message: "the script nests too many commands in one another".to_owned(),
            });
        }
        self.depth += 1;
        let outcome = check(self);
        self.depth -= 1;
        outcome
    }

    fn check_name(&self, command: &Argument) -> Result<()> {
        let text = &command.text;
        if let Some(piece) = command.word.iter().find_map(Part::piece).or(text.in_first_word()).or(text.near) {
            return Err(Refusal::at(piece, AS_COMMAND));
        }
        // `"${command[@]}"` keeps each element one word.
        if !matches!(command.word, [Part::Parameter(parameter)] if parameter.spread) {
            self.need_harmless(text, AS_COMMAND)?;
        }
        self.need_harmless(&self.file(text), "in a file that the script writes and then runs")
    }

    fn need_name(&self, arg: &Argument) -> Result<()> {
        const PLACE: &str = "in a variable's name";
        arg.text.leading().map_or_else(|| self.need_harmless(&arg.text, PLACE), |piece| Err(Refusal::at(piece, PLACE)))
    }

    fn declare(&mut self, args: &[Argument]) -> Result<()> {
        let has_flag =
            |letters: &[char]| args.iter().any(|arg| arg.spelled.starts_with('-') && arg.spelled.contains(letters));
        let (is_integer, is_reference, is_array) = (has_flag(&['i']), has_flag(&['n']), has_flag(&['a', 'A']));
        for arg in args {
            let assignment = Assignment::of(arg.word);
            match &assignment {
                Some(assignment) => {
                    let value = self.assign(assignment)?;
                    if is_integer {
                        self.need_number(assignment.value, &value)?;
                    } else if is_reference || (is_array && !matches!(assignment.value, [Part::Array(_)])) {
                        self.need_harmless(&value, "in a declaration that bash evaluates")?;
                    }
                }
                None => self.need_name(arg)?,
            }
            let name = assignment.as_ref().map_or(&arg.spelled, |assignment| &assignment.name);
            self.need_harmless(&if is_integer { self.held(name) } else { Text::default() }, "in an integer variable")?;
        }
        Ok(())
    }

    /// `printf -v name`, `test -v name` and `wait -p name`.
    fn named_by_option(&mut self, command: &str, args: &[Argument]) -> Result<()> {
        let option = if command == "wait" { "-p" } else { "-v" };
        let may_be_options = if command == "printf" { &args[..args.len().min(1)] } else { args };
        for (index, arg) in may_be_options.iter().enumerate().filter(|(_, arg)| arg.spelled.starts_with(option)) {
            if let Some(piece) = arg.text.pieces().next().filter(|_| command != "test" && command != "[") {
                return Err(Refusal::at(piece, &format!("where `{command}` would read it as an option")));
            }
            if let Some(name) = args.get(index + 1).filter(|_| arg.spelled == option) {
                self.need_harmless(&name.text, "in a variable's name")?;
                self.hold(&name.spelled, &self.joined(&args[index + 2..], " "));
            }
        }
        Ok(())
    }

    /// An unknown command may start a known one, as in `docker exec db psql -c …`.
    fn search(&mut self, args: &[Argument], input: Text) -> Result<()> {
        let own = args.iter().enumerate().skip(1).filter(|(_, arg)| arg.text.pieces().next().is_none());
        for (index, arg) in own.filter(|(_, arg)| !arg.spelled.starts_with('$')) {
            let rest = args[index + 1..].iter().map(|arg| arg.spelled.as_str());
            if let Some(program) =
                programs::find(arg.name(), rest).filter(|program| program.operands != Operands::Command)
            {
                self.start(program, &args[index..], &input, false)?;
            }
        }
        Ok(())
    }

    /// Checks the arguments of a program that takes code. Unless it is `certain` to be one, only flagged code counts.
    fn start(&mut self, program: &Program, args: &[Argument], input: &Text, certain: bool) -> Result<()> {
        let (name, args) = (args[0].name(), &args[1..]);
        let reading = program.read(&args.iter().map(|arg| arg.spelled.as_str()).collect::<Vec<_>>());
        let place = format!("in the code that `{name}` runs");
        for (index, (arg, role)) in args.iter().zip(&reading.roles).enumerate() {
            let as_option = match role {
                Role::Option => arg.text.pieces().next(),
                _ => arg.text.leading().filter(|_| reading.dashed.contains(&index)),
            };
            match (*role, as_option) {
                (Role::Code { .. }, _) if !certain && !reading.is_flagged => {}
                (Role::Code { skip }, None) => {
                    let code =
                        Text { tokens: arg.text.tokens.iter().skip(skip).copied().collect(), near: arg.text.near };
                    self.need_harmless(&arg.text, &place)?;
                    self.code(program, &code, input, &place)?;
                }
                _ if !certain => {}
                (_, Some(piece)) => {
                    return Err(Refusal::at(piece, &format!("where `{name}` would read it as an option")));
                }
                (Role::Assignment, _) => match Assignment::of(arg.word) {
                    Some(assignment) => drop(self.assign(&assignment)?),
                    None => self.need_name(arg)?,
                },
                (Role::File, _) => self.script_file(arg, name)?,
                (Role::Script, _) => self.code(program, &self.joined(&args[index..], " "), input, &place)?,
                (Role::Command, _) => self.wrapped(name, args, index, input)?,
                _ => {}
            }
        }
        match reading.runs_input {
            true => {
                self.code(program, input, &Text::default(), &format!("in the code that `{name}` reads from its input"))
            }
            false => Ok(()),
        }
    }

    fn script_file(&self, arg: &Argument, name: &str) -> Result<()> {
        let place = format!("in the name of the script that `{name}` runs");
        arg.text
            .leading()
            .map_or_else(|| self.need_harmless(&arg.text, &place), |piece| Err(Refusal::at(piece, &place)))?;
        self.need_harmless(&self.file(&arg.text), &format!("in a file that the script writes and `{name}` runs"))
    }

    /// Checks the command at `index`, which a program such as `sudo` or `env` starts.
    fn wrapped(&mut self, name: &str, args: &[Argument], index: usize, input: &Text) -> Result<()> {
        let is_interpreter = |arg: &Argument| programs::find(arg.name(), std::iter::empty()).is_some();
        let replaces = args[..index]
            .iter()
            .any(|arg| ["-I", "-i", "--replace"].iter().any(|option| arg.spelled.starts_with(option)));
        if name == "xargs"
            && (replaces || args.last().is_some_and(|last| last.spelled == "-c"))
            && is_interpreter(&args[index])
        {
            self.need_harmless(input, "in the code that `xargs` builds")?;
        }
        self.deeper(|guard| guard.run(&args[index..], input))
    }

    /// Code may hold only harmless text and, if it is a shell's, not where that would name a command.
    fn code(&mut self, program: &Program, code: &Text, input: &Text, place: &str) -> Result<()> {
        self.need_harmless(code, place)?;
        if !program.is_shell || code.tokens.is_empty() {
            return Ok(());
        }
        match reader::read(code.tokens.clone(), self.texts, limits::SHELL_DEPTH / 2) {
            Ok((script, _)) => self.deeper(|guard| guard.script(&script, input).map(drop)),
            Err(refusal) => code.pieces().next().map_or(Ok(()), |_| Err(refusal)),
        }
    }
}
