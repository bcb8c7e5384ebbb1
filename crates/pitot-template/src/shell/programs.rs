//! The programs that take code or another command, and which of their arguments that is.

/// What the arguments that are not options are.
#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    Data,
    /// The first names a file of code, unless an option gave the code.
    File,
    /// The first is code, unless an option gave the code.
    Code,
    /// All of them, joined by spaces, are code.
    Script,
    /// They are a command and its arguments.
    Command,
}

/// Lists of names and options are separated by spaces.
pub struct Program {
    names: &'static str,
    /// An argument without which it takes no code.
    subcommand: Option<&'static str>,
    pub is_shell: bool,
    pub operands: Operands,
    /// Operands that come before those, such as a host.
    skipped: usize,
    /// Options that change what the operands are.
    switches: &'static [(&'static str, Operands)],
    /// Options whose value is code.
    code: &'static str,
    /// Options whose value names a file of code.
    files: &'static str,
    /// Other options that take a value.
    valued: &'static str,
    /// Options whose value, if any, is in the same word.
    attached: &'static str,
    /// Whether options may follow operands.
    permutes: bool,
    /// Whether its code is the last option that it reads.
    stops_at_code: bool,
    /// Whether `NAME=value` may come before the command.
    takes_assignments: bool,
}

#[rustfmt::skip]
const INTERPRETER: Program = Program {
    names: "", subcommand: None, is_shell: false, operands: Operands::File, skipped: 0, switches: &[], code: "",
    files: "", valued: "", attached: "", permutes: false, stops_at_code: false, takes_assignments: false,
};
const SHELL: Program = Program { is_shell: true, ..INTERPRETER };
const CLIENT: Program = Program { operands: Operands::Data, permutes: true, ..INTERPRETER };
const WRAPPER: Program = Program { operands: Operands::Command, ..SHELL };

/// Stands for a command that a variable names, as in `$PYTHON -c …`.
const UNKNOWN: Program = Program { code: "-c -e -Command", operands: Operands::Code, skipped: usize::MAX, ..CLIENT };

#[rustfmt::skip]
const PROGRAMS: &[Program] = &[
    Program {
        names: "sh bash dash ash zsh ksh mksh fish csh tcsh", valued: "-o -O --rcfile --init-file",
        switches: &[("-c", Operands::Code), ("-s", Operands::Data)], ..SHELL
    },
    Program { names: "source .", ..SHELL },
    Program { names: "eval alias", operands: Operands::Script, ..SHELL },
    Program { names: "watch parallel", operands: Operands::Script, valued: "-n -j", ..SHELL },
    Program { names: "trap", operands: Operands::Code, ..SHELL },
    Program { names: "at batch crontab", operands: Operands::Data, files: "-f", ..SHELL },
    Program { names: "su script", operands: Operands::Data, code: "-c --command", valued: "-s -g", permutes: true, ..SHELL },
    Program {
        names: "ssh", operands: Operands::Script, skipped: 1, code: "-o --command",
        valued: "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -p -Q -R -S -W -w", ..SHELL
    },
    Program {
        names: "sudo doas runuser", code: "-c --command", valued: "-u -g -C -D -h -p -R -T -U --user --group",
        switches: &[("-i", Operands::Script), ("-s", Operands::Script)], takes_assignments: true, ..WRAPPER
    },
    Program { names: "env", code: "-S --split-string", valued: "-u -C --unset --chdir", takes_assignments: true, ..WRAPPER },
    Program { names: "command builtin exec nohup setsid busybox", valued: "-a", ..WRAPPER },
    Program { names: "nice ionice stdbuf time sshpass", valued: "-n -c -i -o -f -p", ..WRAPPER },
    Program { names: "timeout chroot taskset", skipped: 1, valued: "-s -k --signal --kill-after", ..WRAPPER },
    Program { names: "flock", skipped: 1, code: "-c --command", valued: "-w -E --timeout", ..WRAPPER },
    Program { names: "xargs", valued: "-a -d -E -I -L -n -P -s", attached: "-i", ..WRAPPER },
    Program { names: "python pypy", code: "-c", files: "-m", valued: "-W -X", stops_at_code: true, ..INTERPRETER },
    Program { names: "perl", code: "-e -E -M", valued: "-I", attached: "-i -F", ..INTERPRETER },
    Program { names: "ruby lua Rscript R", code: "-e", files: "-f --file", valued: "-I -r", attached: "-i", ..INTERPRETER },
    Program { names: "node nodejs", code: "-e -p -pe --eval --print", valued: "-r --require", ..INTERPRETER },
    Program { names: "php", code: "-r", files: "-f", valued: "-c -d", ..INTERPRETER },
    Program { names: "pwsh", code: "-c -Command", files: "-f -File", ..INTERPRETER },
    Program { names: "awk gawk mawk", operands: Operands::Code, code: "-e", files: "-f", valued: "-v -F --assign", ..INTERPRETER },
    Program { names: "sed", operands: Operands::Code, code: "-e --expression", files: "-f --file", attached: "-i", ..CLIENT },
    Program { names: "psql", code: "-c --command", files: "-f --file", valued: "-d -h -p -U -v -o -F -P -L", ..CLIENT },
    Program { names: "mysql mariadb", code: "-e --execute", valued: "-D -h -P -S -u", attached: "-p", ..CLIENT },
    Program { names: "sqlite duckdb", operands: Operands::Script, skipped: 1, code: "-c -cmd", valued: "-separator", ..CLIENT },
    Program { names: "hive beeline spark-sql cqlsh", code: "-e", files: "-f", valued: "-u -n -p -hiveconf", ..CLIENT },
    Program { names: "clickhouse-client snowsql impala-shell sqlcmd", code: "-q -Q --query", files: "-f", ..CLIENT },
    Program { names: "trino presto mongo mongosh", code: "--execute --eval", files: "-f --file", ..CLIENT },
    Program { names: "bq", subcommand: Some("query"), operands: Operands::Script, skipped: 1, ..CLIENT },
];

/// The program of this name, whatever version it ends in.
pub fn find<'a>(name: &str, mut args: impl Iterator<Item = &'a str>) -> Option<&'static Program> {
    if name.starts_with('$') {
        return Some(&UNKNOWN);
    }
    let name =
        if name == "." { name } else { name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.') };
    let program = PROGRAMS.iter().find(|program| lists(program.names, name))?;
    program.subcommand.is_none_or(|subcommand| args.any(|arg| arg == subcommand)).then_some(program)
}

fn lists(list: &str, item: &str) -> bool {
    list.split_whitespace().any(|listed| listed == item)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Option,
    Data,
    Assignment,
    /// After so many characters of an option.
    Code {
        skip: usize,
    },
    File,
    /// The first of the words that are joined into code.
    Script,
    Command,
}

#[derive(Default)]
pub struct Reading {
    /// For each argument, up to the last that the program itself reads.
    pub roles: Vec<Role>,
    /// The arguments that it takes for options.
    pub dashed: Vec<usize>,
    /// Whether an option such as `-c` marks the code.
    pub is_flagged: bool,
    pub runs_input: bool,
}

impl Program {
    pub fn read(&self, args: &[&str]) -> Reading {
        let (mut reading, mut operands) = (Reading::default(), self.operands);
        let (mut takes_options, mut has_code, mut skipped) = (true, false, 0);
        while let Some(&arg) = args.get(reading.roles.len()) {
            if takes_options && arg.len() > 1 && arg.starts_with('-') {
                takes_options = arg != "--";
                reading.dashed.push(reading.roles.len());
                let roles = self.option(arg, &mut operands);
                let gives_code = roles.iter().any(|role| matches!(role, Role::Code { .. } | Role::File));
                reading.is_flagged |= gives_code || operands != self.operands;
                has_code |= gives_code && !(self.is_shell && operands == Operands::Script);
                takes_options &= !(gives_code && self.stops_at_code);
                reading.roles.extend(roles);
                continue;
            }
            let role = match operands {
                Operands::Command if self.takes_assignments && arg.contains('=') => Role::Assignment,
                _ if skipped < self.skipped => Role::Data,
                Operands::File if !has_code => Role::File,
                Operands::Code if !has_code => Role::Code { skip: 0 },
                Operands::Script => Role::Script,
                Operands::Command => Role::Command,
                _ => Role::Data,
            };
            skipped += 1;
            takes_options &= self.permutes || skipped <= self.skipped || operands == Operands::Command;
            has_code |= !matches!(role, Role::Data | Role::Assignment);
            reading.roles.push(role);
            if matches!(role, Role::Script | Role::Command) {
                break;
            }
        }
        let names_input = args
            .iter()
            .zip(&reading.roles)
            .any(|(arg, role)| *role == Role::File && matches!(*arg, "-" | "/dev/stdin"));
        reading.runs_input = names_input || (!has_code && !matches!(operands, Operands::Command | Operands::Code));
        reading
    }

    /// The role of a word of options and, if it takes one, of the next word.
    fn option(&self, arg: &str, operands: &mut Operands) -> Vec<Role> {
        let takes = |option: &str, skip| match () {
            () if lists(self.code, option) => Some(Role::Code { skip }),
            () if lists(self.files, option) => Some(Role::File),
            () => lists(self.valued, option).then_some(Role::Data),
        };
        if let Some(role) = takes(arg, 0) {
            return vec![Role::Option, role];
        }
        // A program with options such as `-cmd` does not join letters.
        let has_words = [self.code, self.valued]
            .iter()
            .flat_map(|list| list.split(' '))
            .any(|option| option.len() > 2 && !option.starts_with("--"));
        if arg.starts_with("--") || has_words {
            let valued =
                arg.split_once('=').map(|(option, _)| takes(option, option.chars().count() + 1).unwrap_or(Role::Data));
            return vec![valued.unwrap_or(Role::Option)];
        }
        for (count, (offset, letter)) in arg.char_indices().enumerate().skip(1) {
            let option = format!("-{letter}");
            *operands = self.switches.iter().find(|(switch, _)| *switch == option).map_or(*operands, |(_, to)| *to);
            match (takes(&option, 0), takes(&option, count + 1)) {
                (Some(role), _) if offset + letter.len_utf8() == arg.len() => return vec![Role::Option, role],
                (_, Some(role)) => return vec![role],
                _ if lists(self.attached, &option) => return vec![Role::Data],
                _ => {}
            }
        }
        vec![Role::Option]
    }
}
