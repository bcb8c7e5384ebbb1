//! What a simple command does with the outside text in its arguments and its input.
//!
//! Text with syntax passes only through a case that shows it to stay data. Everything else ends in `unknown`.

use super::guard::{EXPORTED, Guard, INPUT};
use super::parser::Parser;
use super::programs::{self, Argument, joined};
use super::taint::Taint;
use super::tree::{CLOSERS, FILE_NAMES, OPENERS, Part, Refusal, Result, Token, UNKNOWN, assigned_name, lists};
use crate::limits;

/// Builtins that change what other commands mean, or that reach variables in ways that Pitot does not follow.
const OPAQUE: &str = "alias bind compgen complete coproc enable fc getopts hash history mapfile readarray select";
const DECLARATIONS: &str = "declare typeset local readonly export";
/// After one of these, a command may run later than those that are written below it, or reach another's file.
const OUT_OF_ORDER: &str = "& while until for function trap ln";
const FOUND_BY_FIND: &str = "in a file's name that `find` may put into a command (loop with `for f in out/*` instead)";

impl Guard<'_> {
    /// Checks a command, and returns the taint of what it prints.
    pub fn run(&mut self, args: &[Argument], input: Taint) -> Result<Taint> {
        let Some((command, rest)) = args.split_first() else { return Ok(input) };
        let is_chosen = command.taint.leads || command.word.iter().any(|part| part.piece().is_some());
        let is_built = command.taint.has_syntax() || (command.taint.named.is_some() && command.ending().is_empty());
        command.taint.refuse_if(is_chosen || is_built, "in the name of a command")?;
        if self.depth >= limits::SHELL_DEPTH / 4 {
            return self.any.need_plain("within too many commands").map(|()| self.any);
        }
        let name = command.name();
        let given = joined(rest);
        let may_split = lists("echo [[ case for", name) || lists(DECLARATIONS, name);
        given.refuse_if(given.splits && !may_split, "in a `$variable` or `$(…)` without double quotes")?;
        self.runs_out_of_order |= lists(OUT_OF_ORDER, name);
        self.depth += 1;
        let output = self.dispatch(command, rest, input);
        self.depth -= 1;
        Ok(output? | given.trailing())
    }

    fn dispatch(&mut self, command: &Argument, args: &[Argument], input: Taint) -> Result<Taint> {
        let name = command.name();
        let operands = &args[programs::first_operand(args, |_| 0)..];
        let has_flag = |letters: &[char]| args.iter().any(|arg| arg.is_option() && arg.text.contains(letters));
        let given = joined(args);
        let exports = name == "export" || has_flag(&['x']);
        let redirects_others = args.is_empty() && (lists(CLOSERS, name) || name == "exec");
        let is_opaque = lists(OPAQUE, name)
            || name.find('[').is_some_and(|subscript| subscript > 0)
            || (lists(DECLARATIONS, name) && (operands.is_empty() || has_flag(&['a', 'A', 'i', 'n', 'p'])))
            || (name == "read" && has_flag(&['a']))
            || (name == "set" && (args.is_empty() || has_flag(&['a', 'k'])))
            || (name == "printf" && args.first().is_some_and(|first| first.text.starts_with("-v")));
        self.any
            .refuse_if(is_opaque && self.any.has_syntax(), &format!("in a script that uses `{name}` in this way"))?;
        match (name, operands) {
            ("echo" | "basename" | "dirname", _) => return Ok(joined(operands)),
            ("printf", [format, rest @ ..]) => {
                format.taint.need_plain("in the format of `printf`, and not in an argument for `%s`")?;
                return Ok(joined(if format.text.starts_with('%') { rest } else { operands }));
            }
            ("printf", _) => given.need_plain("in the format of `printf`")?,
            ("test" | "[" | "[[", _) => self.test(args, name == "[[")?,
            ("let", _) => args.iter().try_for_each(|arg| self.need_number(arg.word, arg.taint))?,
            ("read", _) => {
                self.set("REPLY", input.reshaped())?;
                args.iter().try_for_each(|arg| self.set_named(arg, input.reshaped()))?;
            }
            ("unset" | "wait", _) => args.iter().try_for_each(|arg| self.set_named(arg, Taint::default()))?,
            ("set", _) => self.set("@", given | joined(operands))?,
            ("cd" | "pushd", _) => ["PWD", "OLDPWD"].iter().try_for_each(|name| self.set(name, given.trailing()))?,
            ("eval", _) => return self.code(name, args, input),
            ("trap", _) => return self.code(name, &operands[..operands.len().min(1)], input),
            ("envsubst" | "printenv", _) => return Ok(input | self.any),
            ("function", [function]) => self.functions.extend([function.text.clone()]),
            ("for", [variable, items @ ..]) if items.first().is_none_or(|keyword| keyword.text == "in") => {
                self.set(INPUT, input)?;
                let positional = if items.is_empty() { self.variable("@") } else { Taint::default() };
                self.set_named(variable, items.iter().fold(positional, |all, item| all | item.taint))?;
            }
            // A redirection after `done`, `}` or a bare `exec` applies to other commands.
            _ if redirects_others => return self.set(INPUT, input).map(|()| self.any),
            _ if (args.is_empty() && lists(OPENERS, name)) || name == "case" => self.set(INPUT, input)?,
            _ if lists(DECLARATIONS, name) => operands.iter().try_for_each(|arg| self.declare(arg, exports, input))?,
            _ => return self.program(command, args, input),
        }
        Ok(Taint::default())
    }

    /// `[[ … ]]` compares numbers by arithmetic, and `-v` evaluates the subscript of a name.
    fn test(&self, args: &[Argument], is_arithmetic: bool) -> Result<()> {
        let compares = |arg: &Argument| is_arithmetic && lists("-eq -ne -lt -le -gt -ge", &arg.text);
        for (left, right) in args.iter().zip(args.iter().skip(1)) {
            if compares(left) || compares(right) {
                [left, right].iter().try_for_each(|arg| self.need_number(arg.word, arg.taint))?;
            }
            let may_be_name = left.text == "-v" || (left.text.starts_with(UNKNOWN) && !is_arithmetic);
            let is_evaluated = may_be_name && right.text.contains([UNKNOWN, '[']) && right.taint.reachable().is_some();
            right.taint.refuse_if(is_evaluated, "where it may be a variable's name")?;
        }
        Ok(())
    }

    fn declare(&mut self, arg: &Argument, exports: bool, input: Taint) -> Result<()> {
        let Some(name) = assigned_name(&arg.text) else {
            self.set_named(arg, Taint::default())?;
            return self.set(EXPORTED, if exports { self.variable(&arg.text).trailing() } else { Taint::default() });
        };
        // Bash reads text that is declared for an array as its elements, and expands them.
        let is_array = ["=(", "+=(", "["].iter().any(|sign| self.source.contains(&format!("{name}{sign}")));
        arg.taint.refuse_if(arg.taint.has_syntax() && is_array, "in the declaration of an array")?;
        self.assign(arg.word, exports, input)
    }

    /// Sets the variable that an argument names.
    fn set_named(&mut self, name: &Argument, value: Taint) -> Result<()> {
        if name.text.contains([UNKNOWN, '[']) {
            let chosen = if name.text.starts_with(UNKNOWN) { name.taint } else { name.taint.trailing() };
            (chosen | value.trailing()).need_inert("in, or given to, a variable whose name is not written out")?;
        }
        self.set(&name.text, value)
    }

    fn program(&mut self, command: &Argument, args: &[Argument], input: Taint) -> Result<Taint> {
        let name = command.name();
        if let Some((start, is_exact)) = programs::wrapped(name, args) {
            if !is_exact {
                self.unknown(name, args, input)?;
            }
            for arg in &args[..start] {
                if assigned_name(&arg.text).is_some() {
                    self.assign(arg.word, true, input)?;
                } else {
                    arg.taint.need_plain(&format!("in an option of `{name}`"))?;
                }
            }
            return match (name, &args[start..]) {
                ("ssh", []) => input.need_inert("in the code that `ssh` reads").map(|()| input),
                ("ssh" | "watch", code) => self.code(name, code, input),
                ("env", []) => Ok(self.any),
                (_, [code]) if !is_exact && code.text.contains(' ') => self.code(name, &args[start..], input),
                (_, wrapped) => self.run(wrapped, input),
            };
        }
        let listed = if lists(programs::NON_LISTING, name) { Taint::default() } else { self.variable(FILE_NAMES) };
        let seen = input | listed | self.files_where(|_| true).trailing() | self.variable("PWD");
        if programs::takes_data(name, args) {
            if lists(programs::WRITERS, name) || lists("touch mkdir mktemp wget", name) {
                self.set(FILE_NAMES, joined(args).trailing().reshaped())?;
            }
            if lists(programs::WRITERS, name) {
                let content = args.iter().fold(input, |content, arg| content | self.file(arg.ending()));
                // A file that is put into a folder keeps its name.
                let paths = if lists("cp mv ln install", name) { &args[args.len().saturating_sub(1)..] } else { args };
                let mut paths = paths.iter().filter(|path| !path.is_option() && !path.text.ends_with('/'));
                paths.try_for_each(|path| self.write(path, content))?;
            }
            if !lists("awk jq", name) {
                return Ok(if lists("wc date mktemp", name) { Taint::default() } else { seen });
            }
        } else if lists(programs::SHELLS, name) {
            return Ok(self.shell(name, args, input)? | seen | self.variable(EXPORTED));
        } else if let Some(script) = programs::own_script(command, args) {
            self.own_script(script)?;
        } else {
            self.unknown(name, args, input)?;
        }
        Ok(seen | self.variable(EXPORTED))
    }

    fn shell(&mut self, name: &str, args: &[Argument], input: Taint) -> Result<Taint> {
        let takes_value = |option: &str| usize::from(option.ends_with(['o', 'O']) || option.ends_with("file"));
        let (options, operands) = args.split_at(programs::first_operand(args, takes_value));
        joined(options).need_plain(&format!("in an option of `{name}`"))?;
        let flags = || options.iter().filter(|arg| arg.is_option() && !arg.text.starts_with("--"));
        let reads_input = flags().any(|arg| arg.text.contains('s'));
        match operands {
            [code, rest @ ..] if flags().any(|arg| arg.text.contains('c')) => {
                rest.iter().try_for_each(|arg| self.set("@", arg.taint))?;
                self.code(name, std::slice::from_ref(code), input)
            }
            [script, ..] if script.is_file() && !reads_input => self.own_script(script).map(|()| input),
            _ => {
                let script = if reads_input { joined(operands).trailing() } else { joined(operands) };
                (input | script).need_inert(&format!("in the code that `{name}` runs"))?;
                self.unknown(name, args, input).map(|()| input)
            }
        }
    }

    /// The author's script may have any arguments and input, so long as the script is the author's.
    fn own_script(&self, script: &Argument) -> Result<()> {
        let is_chosen = script.taint.has_syntax() || (script.taint.leads && script.text.starts_with(UNKNOWN));
        script.taint.refuse_if(is_chosen, "in the name of a script")?;
        let place = "in a file that the script writes and may then run (if it is data, end its name in `.txt`)";
        self.file(script.ending()).need_plain(place)
    }

    /// Checks a program that Pitot does not know, and that may therefore run whatever it is given.
    fn unknown(&mut self, name: &str, args: &[Argument], input: Taint) -> Result<()> {
        let advice = if name.contains(UNKNOWN) { " (write the program's name out)" } else { "" };
        let program = format!("`{}`{advice}", name.replace(UNKNOWN, "$…"));
        let is_psql = name == "psql";
        for (index, arg) in args.iter().enumerate() {
            if !(is_psql && programs::is_quoted_psql_variable(&args[..index], arg, self.source)) {
                arg.taint.need_plain(&format!("in an argument of {program}"))?;
            }
            self.file(arg.ending()).need_plain(&format!("in a file that is given to {program}"))?;
            // The program may hand such an argument to a shell, which has the script's environment.
            if arg.taint.named.is_some() && arg.text.contains('$') {
                self.code(name, std::slice::from_ref(arg), input)?;
            }
        }
        if !(is_psql && programs::is_psql_copy(args)) {
            input.need_plain(&format!("in the input of {program}"))?;
        }
        let files = self.files_where(|ending| !programs::has_extension(ending, programs::DATA_FILES));
        files.need_plain(&format!("in a file that {program} may read"))?;
        let found = self.variable(FILE_NAMES);
        match programs::inner_command(args) {
            Some(_) if name == "find" && found.has_syntax() => found.need_plain(FOUND_BY_FIND),
            Some(start) => self.run(&args[start..], input).map(drop),
            None if lists(programs::OTHER_SHELLS, name) => {
                let flag = args.iter().position(|arg| arg.is_option() && arg.text.ends_with('c'));
                self.shell("sh", &args[flag.unwrap_or(args.len())..], input).map(drop)
            }
            None => Ok(()),
        }
    }

    /// Shell code may hold only plain words, and is checked as the script itself is.
    fn code(&mut self, name: &str, args: &[Argument], input: Taint) -> Result<Taint> {
        let place = format!("in the code that `{name}` runs");
        let taint = joined(args);
        taint.refuse_if(taint.has_syntax() || taint.leads, &place)?;
        let mut tokens = Vec::new();
        for arg in args {
            for part in arg.word {
                if let Part::Token(token) = part {
                    tokens.push(*token);
                    continue;
                }
                // The value becomes code that Pitot cannot read, and that may use any variable which it names.
                let value = self.expand(std::slice::from_ref(part), input)?;
                value.refuse_if(value.named.is_some(), &place)?;
                tokens.extend("${-}".chars().map(Token::Char));
            }
            tokens.push(Token::Char(' '));
        }
        match Parser::new(tokens).script(false) {
            Ok(script) => self.script(&script, input),
            Err(Refusal::Unreadable(_)) => self.any.need_plain(&place).map(|()| self.any),
            Err(refusal) => Err(refusal),
        }
    }
}
