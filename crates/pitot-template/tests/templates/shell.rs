//! Outside text in scripts, run by a real bash.

use std::process::{Command, Stdio};

use pitot_model::definition::Process;
use pitot_model::text::Template;
use pitot_template::Script;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fixture::{assert_all, run, scope_of, with_key};

const AWKWARD: &str = "a  'b' \"c\" $(touch marker) `touch marker` {{ 7*7 }} \\ * ;\nx[$(touch marker)]";

/// In the sources here, `§` stands for `{{ key }}`, and `show` for the author's script `./show`.
fn template(source: &str) -> Template {
    Template(source.replace("{§", "{{ '{' }}§").replace('§', "{{ key }}").replace("show ", "./show "))
}

/// A source that has `KEY` gets the key in that variable too.
fn process(source: &str) -> Process {
    let env = source.contains("KEY").then(|| ("KEY".to_owned(), template("§")));
    Process { env: env.into_iter().collect(), ..Process::default() }
}

fn script(source: &str, key: &str) -> Result<Script, String> {
    with_key(key).shell(&template(source), &process(source)).map_err(|error| error.to_string())
}

/// Makes the script `./show`, which prints each of its arguments in `<>`.
const MAKE_SHOW: &str = r#"printf '%s\n' '#!/bin/sh' 'printf "<%s>" "$@"' > show; chmod +x show"#;

/// What the script prints. Fails if the key has run.
fn output(source: &str, key: &str) -> Result<String, String> {
    let script = script(source, key)?;
    let folder = tempfile::tempdir().unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{MAKE_SHOW}\n{}", script.source)]).envs(script.data);
    bash.envs(process(source).env.into_iter().map(|(name, _)| (name, key)));
    let ran = bash.current_dir(&folder).stdin(Stdio::null()).output().unwrap();
    assert!(!folder.path().join("marker").exists(), "{source} ran {key}");
    Ok(String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned())
}

/// Scripts, and what they print with the outside text for `§`.
const PLACES: &[(&str, &str)] = &[
    ("show § \"§\" '§' $'§' $\"§\"", "<§><§><§><§><§>"),
    ("show a§b \"a §§ b\" 'a §$x b' $'\\t§\\t' --key=§", "<a§b><a §§ b><a §$x b><\t§\t><--key=§>"),
    ("show \"it's §\" 'say \"§\"' \\'§\\\" \"\\\"§\\\\§\"", "<it's §><say \"§\"><'§\"><\"§\\§>"),
    ("show $§ \"$§\" \"C:\\§\" '$§\\§' \\$§", "<$§><$§><C:\\§><$§\\§><$§>"),
    ("x=1; show $x§ \"$x§\" a#§ \\\n § # it's §\nshow §", "<1§><1§><a#§><§><§>"),
    ("show \"$(show § \"§\" '§')\" \"$(show \"$(show '§')\")\"", "<<§><§><§>><<<§>>>"),
    ("show \"`show § '§' a§`\"; x=`show \"§\"`; show \"$x\"", "<<§><§><a§>><<§>>"),
    ("show ${x:-§} \"${x:-§}\" \"${x:-\"a §\"}\" ${x:-'§'}", "<§><§><a §><§>"),
    ("x=§.csv; show \"${x#§}\" \"${x/.csv/§}\"", "<.csv><§§>"),
    ("cat <<END\n§ \"§\" '§' $§ \\§ $(show '§') ${x:-§}\nEND\nshow '§'", "§ \"§\" '§' $§ \\§ <§> §\n<§>"),
    ("cat <<-A; cat <<'B' # it's\n\t.§\n\tA\nit's $x\nB\nshow §", ".§\nit's $x\n<§>"),
    ("show \"$(cat <<END\n)'§.\nEND\n)\"; cat <<< §", "<)'§.>§\n"),
    ("x=§; export y='§'; z=(§ \"§\" '§'); show \"$x\" \"$y\" \"${z[@]}\"", "<§><§><§><§><§>"),
    ("f() { local x=§; show \"$x\" \"$1\"; }; f §; function g { show §; }; g", "<§><§><§>"),
    ("for x in § '§'; do show \"$x\"; done; if ! false; then (show §); fi", "<§><§><§>"),
    ("show \"$(case § in (x§) ;; a§|§) show '§';; esac)\" '§'", "<<§>><§>"),
    ("[[ § == § && -n x§ && x§ =~ ^(x|y)§$ ]] && [ x§ = \"x§\" ] && show §", "<§>"),
    ("show $((1 << 2)) § \"$( (show 1) )\" '§'; ((1 < 2)) && show §", "<4><§><<1>><§><§>"),
    ("cat <(show §) 2>&1 | cat > out; cat < out; n=$(show § | wc -l); show $((n * 0))", "<§><0>"),
    ("env A=§ bash -c 'printf \"<%s>\" \"$A\" \"$1\"' _ §", "<§><§>"),
    ("timeout 9 bash show §; nice -n 1 env -u X sh ./show §; command printf '<%s>' §", "<§><§><§>"),
    ("show \"$KEY\" \"a${KEY}\"; sh -c 'show \"$KEY\"'; set -- §; show \"$@\"", "<§><a§><§><§>"),
    ("show § > load.log; show §; cat load.log", "<§><§>"),
    ("case x§ in *.csv | *.tsv) ;; # it's\n y*) ;; *) show §;; esac", "<§>"),
];

fn assert_arrives(key: &str) {
    assert_all(PLACES.iter().map(|(source, printed)| (*source, output(source, key), Ok(printed.replace('§', key)))));
}

#[test]
fn awkward_keys_arrive_byte_for_byte() {
    for key in [AWKWARD, "plain", "-n", "END"] {
        assert_arrives(key);
    }
    assert_eq!(output("show § \"§\" '§'", "").unwrap(), "<><><>");
}

fn fragments(fragments: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(fragments), 1..most).prop_map(|parts| parts.concat())
}

#[rustfmt::skip]
const KEY_FRAGMENTS: &[&str] = &[
    "$(touch marker)", "`touch marker`", "; touch marker ;", "\ntouch marker\n", "x[$(touch marker)]", "'", "\"", "\\",
    " ", "\n", "\t", "*", "$x", "${", ")", "}", "#", "!", "&", "~", "-", "END", "é", "%s", "{{ 7*7 }}",
];

#[rustfmt::skip]
const SCRIPT_FRAGMENTS: &[&str] = &[
    "§", "§", "§", " ", " ", "show ", "; show ", "'", "\"", "'§'", "\"§\"", "\\", "$", "$(", ")", "`", "${x:-", "${x:", "}",
    "$((", "))", "$'", " #", "\n", "; x=", "$x", "x", "[", "]", "; eval ", "; let ", "; cat <<END\n", "\nEND\n", " | ",
];

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_key_arrives_byte_for_byte(key in fragments(KEY_FRAGMENTS, 7)) {
        assert_arrives(&key);
    }
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// `output` fails if the marker appears.
    #[test]
    fn any_script_is_refused_or_leaves_its_key_unrun(source in fragments(SCRIPT_FRAGMENTS, 10)) {
        for key in ["x[$(touch marker)]", "'\"; touch marker #"] {
            let refusal = output(&format!("show {source}"), key).err();
            prop_assert!(refusal.as_ref().is_none_or(|reason| reason.contains("outside text")), "{:?}", refusal);
        }
    }
}

/// Ways in which a script moves the key about. Each leaves it in the word beside it.
const CARRIERS: &[(&str, &str)] = &[
    (":", "§"),
    (":", "\"$KEY\""),
    ("a=§; b=$a", "\"$b\""),
    ("set -- §", "\"$1\""),
    ("list=(§)", "\"${list[0]}\""),
    (": \"${a:=§}\"", "\"$a\""),
    (": §", "\"$_\""),
    ("f() { a=$1; }; f §", "\"$a\""),
    ("for a in §; do :; done", "\"$a\""),
    ("IFS= read -r a <<< §", "\"$a\""),
    ("printf -v a %s §", "\"$a\""),
    ("name=KEY", "\"${!name}\""),
    ("[[ § =~ .* ]]", "\"$BASH_REMATCH\""),
    ("printf %s § > a; mv a b", "\"$(cat b)\""),
    (":", "\"$(printenv KEY)\""),
    (":", "\"$({ printf %s §; } | cat)\""),
];

/// What may stand around the command at `¶`.
#[rustfmt::skip]
const SURROUNDINGS: &[&str] = &[
    "¶", "( ¶ )", "{ ¶; } 2>&1", "true && ¶", "if true; then ¶; fi", "case a in a) ¶;; esac", "g() { ¶; }; g",
    "for i in 1; do ¶; done", "printf %s \"$( ¶ )\"", "{ ¶; } | cat",
];

/// Commands that show the word at `¤`.
const READERS: &[&str] = &["show ¤", "sh show ¤", "env A=1 timeout 9 ./show ¤", "printf '<%s>' ¤"];

/// Commands that run the word at `¤`.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "eval echo ¤", "bash -c 'echo '¤", "echo ¤ | sh", "sh <<< ¤", "let ¤", "[[ ¤ -eq 1 ]]", "test -v ¤", "n=¤; : $((n))",
    "echo ¤ > s; cp s t; sh t", ". <(echo ¤)", "echo ¤ | xargs -0 -I{} sh -c 'echo {}'", "h() { eval \"$1\"; }; h ¤",
    "sh -c 'eval \"$1\"' _ ¤", "S=sh; $S -c ¤", "export E=¤; sh -c 'eval \"$E\"'", "echo ¤ | { read -r l; eval \"$l\"; }",
];

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_generated_script_is_refused_or_delivers_its_key_unrun(
        (setup, word) in prop::sample::select(CARRIERS),
        surrounding in prop::sample::select(SURROUNDINGS),
        reader in prop::sample::select(READERS),
        runner in prop::sample::select(RUNNERS),
    ) {
        let key = "x[$(touch marker)]; touch marker # 'a' \"b\"";
        let around = |command: &str| surrounding.replace('¶', &format!("{setup}; {}", command.replace('¤', word)));
        let is_followed = !setup.starts_with("printf -v") && !word.contains("${!");
        prop_assert_eq!(output(&around(reader), key).ok(), is_followed.then(|| format!("<{key}>")), "{}", around(reader));
        prop_assert!(output(&around(runner), key).is_err(), "{}", around(runner));
    }
}

/// Scripts that would run the key, or in which Pitot cannot show that they would not.
const CODE: &[&str] = &[
    "eval echo §",
    "eval \"$(cat §)\"",
    "bash -c 'echo §'",
    "/bin/sh -euo pipefail -c \"echo §\"",
    "sudo -u etl env A=1 timeout 5 bash -lc 'echo §'",
    "env -S 'echo §'",
    "flock lock -c 'echo §'",
    "docker exec db sh -c 'echo §'",
    "find . -exec sh -c 'echo §' \\;",
    "ssh -i id -p 22 host ls §",
    "su etl -c 'echo §'",
    "su --command='echo §'",
    "trap 'rm §' EXIT",
    "python3.11 -u -c \"print('§')\"",
    "python -c 'import os, sys; os.system(sys.argv[1])' §",
    "python -m timeit §",
    "$PYTHON -c 'print(\"§\")'",
    "$PY - <<END\nprint('§')\nEND",
    "./venv/bin/ipython -c §",
    "perl -lne 'print \"§\"'",
    "awk -F, '$1 == \"§\"' a.csv",
    "echo § | awk '{ system($0) }'",
    "echo § | awk '{ print | \"sh\" }'",
    "sed -i 's|a|§|' a.csv",
    "echo § | sed 's/^/ls /e'",
    "jq '.§' a.json",
    "tar xf a.tar --to-command §",
    "sort --compress-program=§ a.csv",
    "git -c core.pager=§ log",
    "make TARGET=§",
    "psql dwh -Atc \"select '§'\"",
    "psql -v key=§ <<< 'select :key'",
    "mysql -psecret --execute=\"select '§'\"",
    "./tools/sqlite3 -csv a.db \"select '§'\"",
    "bq query --nouse_legacy_sql \"select '§'\"",
    "echo ls § | sh",
    "{ echo ls §; } | tee log | sudo bash -s",
    "cat in/§ 2>&1 | bash",
    "bash <<END\nls §\nEND",
    "cat <<END |\nls §\nEND\nssh host bash",
    "python - <<< \"print('§')\"",
    "docker exec -i db psql <<END\nselect '§'\nEND",
    "printf '%s\\0' § | xargs -0I{} sh -c 'echo {}'",
    "echo § | while read -r line; do bash -c \"echo $line\"; done",
    "while read -r line; do eval \"echo $line\"; done <<< §",
    "source <(echo ls §)",
    "echo ls § > >(sh)",
    "exec 3> s; echo ls § >&3; sh s",
    "exec > s; echo ls §; sh s",
    "echo \"select '§'\" > q; psql -f ./q",
    "echo ls § > later.sh",
    "cat > s <<END\nls §\nEND\nmv s t; chmod +x t; ./t",
    "echo ls § | gzip > s.gz; gunzip s.gz; sh s",
    "f=$(mktemp); echo ls § > \"$f\"; . \"$f\"",
    "for i in 1 2; do sh s; echo ls § > s; done",
    "echo 'all: ; ls §' > Makefile; make",
    "set -- §; bash -c \"echo $1\"",
    "run() { eval \"echo $1\"; }; run §",
    "cp() { ssh host cp \"$@\"; }; cp § b",
    "command=\"ls §\"; eval \"$command\"",
    "f() { bash -c \"$y\"; }; x=§; y=\"ls $x\"; f",
    "command=\"ls §\"; $command",
    ": §; eval \"echo $_\"",
    "cd §; eval \"echo $PWD\"",
    "K=§ envsubst < job | bash",
    "eval \"echo $KEY\"",
    "bash -c 'eval \"echo $KEY\"'",
    "code='eval echo $KEY'; bash -c \"$code\"",
    "su etl -c 'eval echo $KEY'",
    "bash <<'END'\neval echo $KEY\nEND",
    "sqlite3 a.db \"select '$KEY'\"",
    "show $KEY",
    "PS4=§; set -x; true",
    "BASH_ENV=§ bash load.sh",
    "n=§; echo $((n + 1))",
    "m=n; n=§; echo $((m + 1))",
    "read n <<< §; [[ $n -gt 1 ]]",
    "for n in §; do echo ${a[n]}; done",
    "a[KEY]=1",
    "declare -i n; n=§",
    "a=(); declare a=§",
    "x=§; echo ${!x} ${x@P}",
    "export A_§=1",
    "[[ -v § ]]",
    "printf §",
    "echo >&§",
    "cat <<'END'\n§\nEND",
    "echo \"${x:-'§'}\"",
    "echo `echo \\`date\\`` §",
];

#[test]
fn text_with_syntax_passes_only_where_it_stays_data() {
    assert_all(CODE.iter().map(|source| {
        let says_how =
            script(source, AWKWARD).is_err_and(|error| error.contains("./load.sh") && error.contains("`env:`"));
        (*source, (says_how, script(source, "in/2024-02-29T06:00.csv").err()), (true, None))
    }));
    assert_eq!(output("bash -c 'printf %s §'; cat <<'END'\n$x§\nEND", "a=1,b").unwrap(), "a=1,b$xa=1,b\n");
    assert_eq!(output("show `echo \\`echo a\\`` §", "b").unwrap(), "<a><b>");
}

#[test]
fn names_that_a_script_finds_are_outside_text_once_a_key_may_have_named_a_file() {
    let sources = [
        "mkdir out; echo a > out/§; find out -type f | xargs -I{} sh -c 'wc -l {}'",
        "cp in.txt ./§; for f in *; do eval \"wc -l $f\"; done",
        "touch -- §; find . -type f -exec sh -c 'echo {}' \\;",
        "echo a > out/§; f=$(ls out); bash -c \"echo $f\"",
        "mkdir ./§; eval echo ?*",
        "touch ./§; all=(*); eval \"echo ${all[0]}\"",
        "touch ./§; pattern='*.csv'; for f in $pattern; do eval \"echo $f\"; done",
        "touch ./§; for f in ${pattern:-*}; do eval \"echo $f\"; done",
        "mv in/§ .; tar cf a.tar *",
        "{ ls | sh; } > ./§",
    ];
    assert_all(sources.map(|source| {
        let is_refused = script(source, AWKWARD).is_err_and(|error| error.contains("outside text"));
        (source, (is_refused, script(source, "a.csv").err()), (true, None))
    }));
    assert!(script(sources[2], AWKWARD).unwrap_err().contains("for f in"));
}

#[test]
fn names_that_a_script_finds_pass_where_they_stay_data() {
    let sources = [
        "cp -- landing/§ out/ && ./load.sh out/*",
        "cp -- landing/§ out/; for f in out/*; do ./load.sh \"$f\"; done; rm -f out/*.csv",
        "cp ./§ out/; query='select * from t'; psql -c \"$query\"; echo $((2 * 3))",
        "cp ./§ out/; docker run \"image:$(cat version.txt)\"",
        "./load.sh §; for f in sql/*.sql; do psql -f \"$f\"; done",
    ];
    assert_all(sources.map(|source| (source, script(source, AWKWARD).err(), None)));
    let found = output("mkdir out; touch out/§; for f in out/*; do show \"$f\"; done", AWKWARD);
    assert_eq!(found, Ok(format!("<out/{AWKWARD}>")));
}

const REPORT: &str = "Bob's report (1) [final].csv";

#[test]
fn a_variable_that_only_the_first_commands_set_counts_as_its_value() {
    let sources = [
        "t=$(mktemp); ./load.sh § > \"$t\"; ./load.sh \"$t\"",
        "set -eu\nt=\"$(mktemp)\"\ntrap 'rm -f \"$t\"' EXIT\n./load.sh § > \"$t\"\n./load.sh \"$t\"",
        "LOG=load.log; echo § >> \"$LOG\"; ./load.sh §",
        "S=./load.sh; \"$S\" §",
        "S=\"$HOME/load.sh\"; for i in 1 2; do \"$S\" §; done",
    ];
    assert_all(sources.map(|source| (source, script(source, REPORT).err(), None)));
}

#[test]
fn a_variable_that_may_hold_another_value_is_refused_with_advice() {
    let cases = [
        ("S=./load.sh; for i in 1 2; do \"$S\" §; read -r S; done", "write the program's name out"),
        ("[ -z \"$S\" ] && S=./load.sh; \"$S\" §", "write the program's name out"),
        ("S=$(command -v load) || S=./load.sh; \"$S\" §", "write the program's name out"),
        ("echo § >> \"$LOG\"; ./load.sh §", "end its name in `.txt`"),
        ("S=eval; \"$S\" echo §", "the code that `eval` runs"),
        ("LOG=load.sh; echo § >> \"$LOG\"", "a file of code"),
        ("t=$(mktemp); echo § > \"$t\"; sh \"$t\"", "may then run"),
    ];
    assert_all(
        cases.map(|(source, says)| (source, script(source, REPORT).is_err_and(|error| error.contains(says)), true)),
    );
}

#[test]
fn install_takes_any_text_unless_it_may_run_a_program() {
    assert_eq!(script("install ./§ b.csv; install -D -m 644 ./§ out/", REPORT).err(), None);
    assert!(script("install -s --strip-program ./§ a b", REPORT).is_err());
}

#[test]
fn a_program_and_its_arguments_are_guarded_as_a_script_is() {
    let command = |argv: &str, key: &str| {
        let templates: Vec<Template> = argv.split('|').map(template).collect();
        with_key(key).command(&templates, &process(argv)).map_err(|error| error.to_string())
    };
    #[rustfmt::skip]
    let code = [
        "bash|-c|echo §", "python3|-c|print('§')", "sqlite3|a.db|select '§'", "psql|-c|select '§'", "ssh|host|ls|§",
        "env|A=1|sh|-c|echo §", "sh|-c|eval echo $1|_|§", "sh|-c|eval echo $KEY",
    ];
    assert_all(code.map(|argv| (argv, (command(argv, AWKWARD).is_err(), command(argv, "a.csv").err()), (true, None))));
    let data = ["./export|§", "python3|load.py|--key=§", "cp|§|out", "sh|-c|./load.sh \"$1\"|_|§", "echo|a §"];
    assert_all(
        data.map(|argv| (argv, command(argv, AWKWARD).map(|argv| argv.join("|")), Ok(argv.replace('§', AWKWARD)))),
    );
    assert!(command("§|a", "touch").unwrap_err().contains("name of a command"));
}

#[test]
fn a_run_id_is_outside_text_in_its_variable_too() {
    let mut context = run();
    context.run.run_id = "a; b".into();
    let scope = scope_of(context);
    assert!(scope.shell(&template("eval echo $PITOT_RUN_ID"), &Process::default()).is_err());
    assert!(scope.shell(&template("show \"$PITOT_RUN_ID\""), &Process::default()).is_ok());
}

#[test]
fn arithmetic_takes_digits_only() {
    let cases = [
        ("show $((§ + 1)) $[§]", "<4><3>"),
        ("((§ > 1)) && let x=§*2 && show $x", "<6>"),
        ("[[ § -eq 3 && 4 -gt \"§\" ]] && show yes", "<yes>"),
        ("y=(a a a b); show ${y[§]}", "<b>"),
        ("x=abcde; show ${x:§} ${x:0:§}", "<de><abc>"),
        ("for ((i = §; i < 4; i++)); do show $i; done", "<3>"),
    ];
    assert_all(cases.map(|(source, printed)| (source, output(source, "3"), Ok(printed.to_owned()))));
    assert_all(
        cases.map(|(source, _)| (source, script(source, "x").is_err_and(|error| error.contains("arithmetic")), true)),
    );
    assert_eq!(output("show {1..§} {§..4}", "3").unwrap(), "<1><2><3><3><4>");
}

#[test]
fn outside_text_never_names_a_command_or_a_variable() {
    #[rustfmt::skip]
    let sources = [
        "§", "'§' a", "./jobs/§.sh", "A=1 >log §", "true && §", "true | §", "echo $(§)", "echo `§`", "if §; then :; fi",
        "time §", "case a in a) §;; esac", "f() { §; }", "sudo -u etl §", "env A=1 nohup §", "xargs -n 1 §", "exec §",
        "find . -exec § {} +", "eval §", "bash -c 'cd /; §'", "ssh host §", "echo § | sh", "sh <<'END'\n§\nEND", "bash §",
        "python -m §", ". §", "x=§; $x", "x=/bin/§; $x", "$(echo §)", "export §", "read §", "echo ${§}", "cat <<§\n", "echo \\§",
    ];
    assert_all(
        sources.map(|source| (source, script(source, "touch").is_err_and(|error| error.contains("`| safe`")), true)),
    );
}

#[test]
fn outside_text_is_no_option_of_an_installed_program() {
    for source in ["rm §", "sed p §", "tar cf a.tar §", "find §", "x=§; sort \"$x\"", "perl load.pl §"] {
        assert!(script(source, "--version").is_err(), "{source}");
        assert!(script(source, "a b").is_ok(), "{source}");
    }
    assert!(script("tar cf a.tar \"$(basename §)\"", "in/--to-command=a b").is_err());
    assert!(script("rm -- § ./§; show §", "--version").is_ok());
}

#[test]
fn everyday_commands_take_any_text() {
    let sources = [
        "python load.py --key § && python -m etl § && bash load.sh § && \"$HOME\"/jobs/load §",
        "python -c 'import os; print(os.environ[\"KEY\"])'; docker run -e KEY image; echo $KEY",
        "aws s3 cp s3://b/§ - | gunzip | psql -v key=§ -c 'copy t from stdin'",
        "awk -v key=§ '$1 == key' § | sed -e p -- § | jq --arg key § .a > §.out",
        "echo § | python load.py; echo bash -c § | grep python; bq load t §",
        "size=$(wc -c < §); if (( size > 0 )) && [ § != a ]; then cp § out/$(date +%F)/; fi",
        "set -euo pipefail\nwhile read -r line; do\n  curl -d a[§]=\"$line\" \"$URL\" &>log &\ndone < §\nwait",
        "source venv/bin/activate; trap 'rm -f lock' EXIT; name=$(basename §); ./load.sh \"${name%.csv}\"",
        "./load.sh § 2>&1 | tee -a load.log; mv § done/; dbt run",
    ];
    assert_all(sources.map(|source| (source, script(source, AWKWARD).err(), None)));
}

#[test]
fn text_that_cannot_be_placed_is_refused() {
    let refusal = |source: &str, key: &str| script(source, key).unwrap_err();
    assert!(refusal("echo §", "a\0b").contains("NUL"));
    assert!(refusal("echo §", &"a".repeat(128 * 1024)).contains("the limit in a script"));
    assert!(refusal("cat <<'END'\n§\ntouch marker\nEND", "END").contains("end its here-document"));
    assert!(refusal("echo \"§", "a b").contains("no closing `\"`"));
    assert!(refusal(&format!("echo {}§", "$(echo ".repeat(9_000)), "a b").contains("levels of nesting"));
    assert!(refusal("true\ntrue\n§", "a").ends_with("(line 3 of the template)"));
}

#[test]
fn the_authors_text_pastes_as_written() {
    let script = script("ls {{ var.value.flags }} \"{{ key | safe }} it's", "$x").unwrap();
    assert_eq!((script.source.as_str(), script.data), ("ls -a -b \"$x it's", Vec::new()));
}
