//! The programs that Pitot knows to take outside text as data. Lists are separated by blanks.

use super::taint::{Risk, Taint};
use super::tree::{Part, UNKNOWN, assigned_name, lists};

/// Whatever their arguments and input are, these run nothing.
const TOOLS: &str = ": true false exit return break continue shift pwd popd sleep date seq cat tac ls stat file du df \
    cp mv ln rm mkdir rmdir touch chmod chown mktemp realpath readlink tee wc head tail cut paste tr uniq nl rev comm \
    join grep egrep fgrep diff cmp iconv base64 md5sum sha1sum sha256sum sha512sum cksum gzip gunzip zcat bzip2 \
    bunzip2 xz unxz zstd unzip logger curl gsutil";
/// These subcommands, written as `program:subcommand`, also run nothing.
const SUBCOMMANDS: &str = "aws:s3 aws:s3api aws:sqs aws:sns gcloud:storage az:storage hdfs:dfs hadoop:fs bq:load";
/// Each of these tools runs nothing so long as its options are among the letters and words beside it.
const RESTRICTED: [(&str, &str, &str); 7] = [
    ("sort", "bdfghkMnrtuVz", ""),
    ("tar", "cCfjJtvxz", ""),
    ("zip", "jqr", ""),
    ("sed", "eEnrz", "-i"),
    ("wget", "cOPq", ""),
    ("install", "dDgmopTv", ""),
    ("find", "", "-name -iname -path -type -maxdepth -mindepth -mtime -mmin -newer -size -print -print0 -delete"),
];
/// The tools that may copy their input, or a file, to a file that an argument names.
pub const WRITERS: &str = "cp mv ln tee uniq iconv gzip gunzip bzip2 bunzip2 xz unxz zstd unzip tar zip curl gsutil aws \
    gcloud az hdfs hadoop install";
/// The tools that print no file's name unless they are given it. Any other program may list a folder.
pub const NON_LISTING: &str = ": true false pwd seq cat tac head tail cut tr sort uniq sed awk jq tee curl zcat";
pub const CODE_FILES: &str = "sh bash py rb pl js php R sql awk bashrc profile";
/// The extensions of files that no program runs without being told their names.
pub const DATA_FILES: &str = "log out txt csv tsv jsonl ndjson parquet gz";

/// Pitot checks the code that these shells are given as it checks the script itself.
pub const SHELLS: &str = "sh bash dash source .";
pub const OTHER_SHELLS: &str = "ash zsh ksh mksh fish csh tcsh su runuser script";
/// These interpreters pass the arguments after a script's name to that script.
const INTERPRETERS: &str = "python node ruby perl php Rscript java spark-submit";
/// Python's modules that run what they are given.
const RUNNING_MODULES: &str = "timeit pdb code asyncio runpy trace profile cProfile sqlite3 pip IPython";
/// These programs never count as the author's scripts, whichever folder they are in.
const CLIENTS: &str = "psql mysql mariadb sqlite duckdb clickhouse sqlcmd sqlplus snowsql trino presto beeline hive \
    spark-sql mongosh redis-cli awk jq sed tar find docker kubectl zsh ksh";

/// Programs that start a command: their names, their flags, their options with a value, and how many operands come
/// before the command. Those without flags do more than pass the arguments on.
type Wrapper = (&'static str, Option<&'static str>, &'static str, usize);
const WRAPPERS: [Wrapper; 10] = [
    ("command builtin exec nohup setsid time", Some("-p"), "", 0),
    ("env", Some("-i"), "-u -C", 0),
    ("sudo doas", Some("-E -H -n"), "-u -g", 0),
    ("nice ionice stdbuf", Some("-oL -eL"), "-n -c", 0),
    ("timeout", Some("--foreground --preserve-status"), "-s -k", 1),
    ("flock", Some("-n -s -x"), "-w -E", 1),
    ("uv poetry pipenv", Some(""), "", 1),
    ("xargs watch parallel busybox sshpass", None, "-a -d -E -I -j -L -n -p -P -s", 0),
    ("chroot taskset", None, "", 1),
    ("ssh", None, "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w", 1),
];

pub struct Argument<'a> {
    pub word: &'a [Part],
    /// The word, with `UNKNOWN` for all that is not the author's literal text.
    pub text: String,
    pub taint: Taint,
}

impl Argument<'_> {
    /// Returns the name of an installed program, without its folder or version, or else the whole path.
    pub fn name(&self) -> &str {
        let name = self.text.rsplit('/').next().unwrap_or_default();
        let stem = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
        let path = self.text.trim_start_matches("./");
        let is_installed = ["/bin/", "/sbin/", "/.bin/"].iter().any(|folder| path.contains(folder));
        let drops_folder = is_installed || name.contains(UNKNOWN) || lists(SHELLS, name) || wrapper(name).is_some();
        let name = if drops_folder { name } else { self.text.as_str() };
        if lists(INTERPRETERS, stem) || lists(CLIENTS, stem) { stem } else { name }
    }

    /// Returns as much of the end of a file's name as is certain.
    pub fn ending(&self) -> &str {
        self.text.rsplit(['/', '*', '?', ']', '}', UNKNOWN]).next().unwrap_or_default()
    }

    pub fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }

    /// Whether the argument names a file, and cannot be an option or standard input.
    pub fn is_file(&self) -> bool {
        let is_device = self.text.starts_with("/dev/") || self.text.starts_with("/proc/");
        !(self.text.starts_with(['-', '+']) || is_device || self.ending().is_empty())
    }
}

/// Returns the taint of the arguments joined by blanks.
pub fn joined(args: &[Argument]) -> Taint {
    let first = args.first().map(|arg| arg.taint).unwrap_or_default();
    args.iter().fold(first, |all, arg| all | arg.taint.trailing())
}

/// Returns the index of the first operand. `values` tells how many arguments an option takes.
pub fn first_operand(args: &[Argument], values: impl Fn(&str) -> usize) -> usize {
    let mut index = 0;
    while let Some(option) = args.get(index).filter(|arg| arg.is_option()) {
        index += 1 + values(&option.text);
    }
    index.min(args.len())
}

fn wrapper(name: &str) -> Option<Wrapper> {
    WRAPPERS.into_iter().find(|(names, ..)| lists(names, name))
}

/// Returns where a wrapper's command starts, and whether that command is sure to get its arguments as they are.
pub fn wrapped(name: &str, args: &[Argument]) -> Option<(usize, bool)> {
    let (names, flags, valued, operands) = wrapper(name)?;
    if names.starts_with("uv") && args.first()?.text != "run" {
        return None;
    }
    let mut start = (first_operand(args, |option| usize::from(lists(valued, option))) + operands).min(args.len());
    start += first_operand(&args[start..], |option| usize::from(lists(valued, option)));
    start += args[start..].iter().take_while(|arg| assigned_name(&arg.text).is_some()).count();
    let mut options = args[..start].iter().filter(|arg| arg.is_option() && arg.text != "--");
    Some((start, flags.is_some_and(|flags| options.all(|arg| lists(flags, &arg.text) || lists(valued, &arg.text)))))
}

/// Finds a command in an unknown program's arguments, as in `find -exec …` or `docker exec db sh -c …`.
pub fn inner_command(args: &[Argument]) -> Option<usize> {
    let starts_shell =
        |index: usize| lists("sh bash", args[index].name()) && args.get(index + 1).is_none_or(Argument::is_option);
    (1..args.len()).find(|index| starts_shell(*index) || lists("-exec -execdir -ok -okdir", &args[index - 1].text))
}

/// Whether the program takes its input, and every argument with syntax, as data.
pub fn takes_data(name: &str, args: &[Argument]) -> bool {
    let before_dashes = || args.iter().take_while(|arg| arg.text != "--" || name == "find");
    let starts_with = |risk: Risk| before_dashes().any(|arg| arg.taint.risk >= risk && arg.text.starts_with(UNKNOWN));
    let first = |values: fn(&str) -> usize| args.get(first_operand(args, values));
    if let Some((_, letters, words)) = RESTRICTED.iter().find(|(restricted, ..)| *restricted == name) {
        let is_allowed = |arg: &Argument| {
            let has_letters = arg.text.chars().all(|letter| !letter.is_alphabetic() || letters.contains(letter));
            !arg.text.contains(UNKNOWN) && (lists(words, &arg.text) || (has_letters && !arg.text.starts_with("--")))
        };
        // The first argument of `tar` holds options, with or without a dash.
        let mut options = before_dashes().filter(|arg| arg.is_option()).chain(args.first().filter(|_| name == "tar"));
        let flagged = args.windows(2).filter(|pair| pair[0].is_option() && pair[0].text.ends_with('e'));
        let mut scripts = flagged.map(|pair| &pair[1]).chain(first(|_| 0));
        return options.all(is_allowed) && !starts_with(Risk::Reshaped) && (name != "sed" || scripts.all(only_edits));
    }
    let is_known = match name {
        "jq" => first(|option| if lists("--arg --argjson", option) { 2 } else { 0 })
            .is_some_and(|filter| !filter.taint.has_syntax()),
        "awk" => {
            let is_known = |arg: &Argument| !arg.is_option() || arg.text == "-v" || arg.text.starts_with("-F");
            args.iter().all(is_known) && first(|option| usize::from(lists("-v -F", option))).is_some_and(only_prints)
        }
        _ => {
            let subcommand = first(|option| usize::from(lists("--profile --region --endpoint-url", option)));
            lists(TOOLS, name) || subcommand.is_some_and(|arg| lists(SUBCOMMANDS, &format!("{name}:{}", arg.text)))
        }
    };
    is_known && !starts_with(Risk::Option)
}

/// Whether a script of `sed` is one substitution, or only picks lines by their numbers.
fn only_edits(script: &Argument) -> bool {
    let is_of = |text: &str, letters: &str| text.chars().all(|one| one.is_ascii_digit() || letters.contains(one));
    let parts: Vec<&str> = script.text.split(script.text.chars().nth(1).unwrap_or('/')).collect();
    let substitutes = matches!(parts[..], ["s", _, _, flags] if is_of(flags, "giIp"));
    !script.taint.has_syntax() && (substitutes || is_of(&script.text, ",$!dpq"))
}

/// Whether a program of `awk` starts no command and writes no file.
fn only_prints(program: &Argument) -> bool {
    let code = program.text.replace("||", "");
    let redirects = code.split_once("print").is_some_and(|(_, rest)| rest.contains('>'));
    let is_unknown = program.taint.has_syntax() || code.starts_with(UNKNOWN);
    !(is_unknown || redirects || code.contains("system") || code.contains(['|', '@']))
}

/// Whether the argument is the `name=value` of `-v`, and the script has no `:name`, which `psql` would paste unquoted.
pub fn is_quoted_psql_variable(before: &[Argument], arg: &Argument, source: &str) -> bool {
    before.last().is_some_and(|option| lists("-v --set --variable", &option.text))
        && assigned_name(&arg.text).is_some_and(|name| !source.contains(&format!(":{name}")))
}

/// Whether `psql` reads rows from its input, and no statements.
pub fn is_psql_copy(args: &[Argument]) -> bool {
    let copies = |pair: &[Argument]| pair[0].text == "-c" && pair[1].text.to_lowercase().contains("copy ");
    let names_file = |arg: &Argument| arg.is_option() && arg.text.contains('f');
    args.windows(2).any(copies) && !args.iter().any(names_file)
}

/// Returns the argument that names the author's script or module, if the command runs one.
pub fn own_script<'a, 'w>(command: &'a Argument<'w>, args: &'a [Argument<'w>]) -> Option<&'a Argument<'w>> {
    let name = command.name();
    if lists(INTERPRETERS, name) {
        let start = args.iter().take_while(|arg| lists("-u -B -O -OO -w -jar", &arg.text)).count();
        return match &args[start..] {
            [flag, module, ..] if name == "python" && flag.text == "-m" => {
                (!lists(RUNNING_MODULES, &module.text)).then_some(module)
            }
            // Other interpreters may find options among their script's arguments.
            [script, ..] if name == "python" || joined(args).risk < Risk::Option => {
                (script.is_file() || (script.taint.leads && !script.is_option())).then_some(script)
            }
            _ => None,
        };
    }
    (command.is_file() && (name.contains('/') || has_extension(command.ending(), CODE_FILES))).then_some(command)
}

pub fn has_extension(name: &str, extensions: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| lists(extensions, extension))
}

/// Whether a shell, the loader or a common program takes the variable for code, or for where code is.
pub fn is_evaluated(name: &str) -> bool {
    let starts = ["BASH", "LD_", "PYTHON", "PERL", "RUBY", "GIT_SSH", "LESSOPEN"];
    let ends = ["_OPTIONS", "_OPTS", "_COMMAND", "ASKPASS", "PAGER", "EDITOR"];
    lists("PATH ENV SHELL IFS PS0 PS1 PS2 PS4 RANDOM SRANDOM SECONDS OPTIND HISTCMD", name)
        || starts.iter().any(|start| name.starts_with(start))
        || ends.iter().any(|end| name.ends_with(end))
}
