//! Outside text in scripts, run by a real bash.

use std::process::{Command, Stdio};

use pitot_template::Script;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fixture::{assert_all, with_key};

const AWKWARD: &str = "a  'b' \"c\" $(touch marker) `touch marker` {{ 7*7 }} \\ * ;\nx[$(touch marker)]";

/// In the sources here, `§` stands for `{{ key }}`.
fn script(source: &str, key: &str) -> Result<Script, String> {
    let source = source.replace("{§", "{{ '{' }}§").replace('§', "{{ key }}");
    with_key(key).shell(&source.as_str().into()).map_err(|error| error.to_string())
}

/// What the script prints. `show` prints each of its arguments in `<>`.
fn output(source: &str, key: &str) -> Result<String, String> {
    let (script, folder) = (script(source, key)?, tempfile::tempdir().unwrap());
    let source = format!("show() {{ printf '<%s>' \"$@\"; }}\n{}", script.source);
    let mut bash = Command::new("bash");
    let ran = bash.args(["-c", &source]).envs(script.data).current_dir(&folder).stdin(Stdio::null()).output().unwrap();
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
    ("show \"`show § '§' \\\"§\\\"`\"; x=`show \"§\"`; show \"$x\"", "<<§><§><§>><<§>>"),
    ("show ${x:-§} \"${x:-§}\" \"${x:-\"a §\"}\" ${x:-'§'}", "<§><§><a §><§>"),
    ("x=§.csv; show \"${x#§}\" \"${x/.csv/§}\"", "<.csv><§§>"),
    ("cat <<END\n§ \"§\" '§' $§ \\§ $(show '§') ${x:-§}\nEND\nshow '§'", "§ \"§\" '§' $§ \\§ <§> §\n<§>"),
    ("cat <<-A; cat <<'B' # it's\n\t.§\n\tA\nit's $x\nB\nshow §", ".§\nit's $x\n<§>"),
    ("show \"$(cat <<END\n)'§.\nEND\n)\"; cat <<< §", "<)'§.>§\n"),
    ("x=§; export y='§'; z=(§ \"§\" [5]=§); show \"$x\" \"$y\" \"${z[@]}\"", "<§><§><§><§><§>"),
    ("f() { local x=§; show \"$x\" \"$1\"; }; f §; function g { show §; }; g", "<§><§><§>"),
    ("for x in § '§'; do show \"$x\"; done; if ! false; then (show §); fi", "<§><§><§>"),
    ("show \"$(case § in (x§) ;; a§|§) show '§';; esac)\" '§'", "<<§>><§>"),
    ("[[ § == § && -n x§ && x§ =~ ^(x|y)§$ ]] && [ x§ = \"x§\" ] && show §", "<§>"),
    ("show $((1 << 2)) § $( (show 1) ) '§'; ((1 < 2)) && show §", "<4><§><<1>><§><§>"),
    ("cat <(show §) 2>&1 | cat > out; cat < out; n=$(show § | wc -l); show $((n * 0))", "<§><0>"),
    ("env A=§ bash -c 'printf \"<%s>\" \"$A\" \"$1\"' _ §", "<§><§>"),
    ("echo 'printf \"<%s>\" \"$1\"' > s.sh; timeout 9 bash s.sh §; bash -s -- § < s.sh", "<§><§>"),
    ("command=(show §); \"${command[@]}\"; command printf '<%s>' §", "<§><§>"),
];

fn assert_arrives(key: &str) {
    assert_all(PLACES.iter().map(|(source, printed)| (*source, output(source, key), Ok(printed.replace('§', key)))));
}

#[test]
fn awkward_keys_arrive_byte_for_byte() {
    [AWKWARD, "plain", "-n", "END"].into_iter().for_each(assert_arrives);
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

/// Scripts that take harmless text only, each with part of its reason.
const CODE: &[(&str, &str)] = &[
    ("eval echo §", "`eval` runs"),
    ("eval \"$(cat §)\"", "`eval` runs"),
    ("bash -c 'echo §'", "`bash` runs"),
    ("/bin/sh -euo pipefail -c \"echo §\"", "`sh` runs"),
    ("sudo -u etl env A=1 timeout 5 bash -lc 'echo §'", "`bash` runs"),
    ("docker exec db sh -c 'echo §'", "`sh` runs"),
    ("find . -exec sh -c 'echo §' \\;", "`sh` runs"),
    ("ssh -i id -p 22 host ls §", "`ssh` runs"),
    ("su etl -c 'echo §'", "`su` runs"),
    ("su --command='echo §'", "`su` runs"),
    ("trap 'rm §' EXIT", "`trap` runs"),
    ("python3.11 -u -c \"print('§')\"", "`python3.11` runs"),
    ("$PYTHON -c 'print(\"§\")'", "runs"),
    ("perl -lne 'print \"§\"'", "`perl` runs"),
    ("awk -F, '$1 == \"§\"' a.csv", "`awk` runs"),
    ("sed -i 's|a|§|' a.csv", "`sed` runs"),
    ("psql dwh -Atc \"select '§'\"", "`psql` runs"),
    ("mysql -psecret --execute=\"select '§'\"", "`mysql` runs"),
    ("sqlite3 -csv a.db \"select '§'\"", "`sqlite3` runs"),
    ("bq query --nouse_legacy_sql \"select '§'\"", "`bq` runs"),
    ("echo ls § | sh", "from its input"),
    ("{ echo ls §; } | tee log | sudo bash -s", "from its input"),
    ("curl https://h/§ | bash", "from its input"),
    ("bash <<END\nls §\nEND", "from its input"),
    ("cat <<END |\nls §\nEND\nssh host bash", "from its input"),
    ("python - <<< \"print('§')\"", "from its input"),
    ("docker exec -i db psql <<END\nselect '§'\nEND", "from its input"),
    ("echo § | xargs -I{} sh -c 'echo {}'", "`xargs` builds"),
    ("source <(echo ls §)", "`source` runs"),
    ("echo \"select '§'\" > q.sql; psql -f ./q.sql", "in a file"),
    ("cat > s.sh <<END\nls §\nEND\n./s.sh", "in a file"),
    ("command=\"ls §\"; eval \"$command\"", "`eval` runs"),
    ("f() { bash -c \"$y\"; }; x=§; y=\"ls $x\"; f", "`bash` runs"),
    ("command=\"ls §\"; $command", "name of a command"),
    ("n=§; echo $((n + 1))", "arithmetic"),
    ("read n <<< §; [[ $n -gt 1 ]]", "arithmetic"),
    ("for n in §; do echo ${a[n]}; done", "arithmetic"),
    ("declare -i n; n=§", "integer variable"),
    ("x=§; echo ${!x}", "evaluates"),
    ("export A_§=1", "variable's name"),
    ("[[ -v § ]]", "variable's name"),
    ("echo >&§", "`>&`"),
    ("cat <<'END'\n§\nEND", "quoted delimiter"),
    ("echo \"${x:-'§'}\"", "single quotes"),
];

#[test]
fn code_takes_harmless_text_only() {
    assert_all(CODE.iter().map(|(source, reason)| {
        let refused = script(source, AWKWARD).map_err(|error| error.contains(reason) && error.contains("`env:`"));
        (*source, (refused.err(), script(source, "in/2024-02-29T06:00.csv").err()), (Some(true), None))
    }));
    assert_eq!(output("bash -c 'printf %s §'; cat <<'END'\n$x§\nEND", "a=1,b").unwrap(), "a=1,b$xa=1,b\n");
}

#[test]
fn arithmetic_takes_digits_only() {
    let cases = [
        ("show $((§ + 1)) $[§]", "<4><3>"),
        ("((§ > 1)) && let x=§*2 && show $x", "<6>"),
        ("[[ § -eq 3 && 4 -gt \"§\" ]] && show yes", "<yes>"),
        ("x[1 + §]=a; y=([§]=b); show ${!x[@]} ${y[§]}", "<4><b>"),
        ("x=abcde; show ${x:§} ${x:0:§}", "<de><abc>"),
        ("declare -i x=§; for ((i = §; i < 4; i++)); do show $i$x; done", "<33>"),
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
fn outside_text_is_no_option_of_a_program_that_runs_code() {
    for source in ["perl -e 'print @ARGV' §", "sed p §", "ssh § ls", "psql -c 'select 1' §", "printf §"] {
        assert!(script(source, "-version").unwrap_err().contains("as an option"), "{source}");
        assert!(script(source, "a b").is_ok(), "{source}");
    }
}

#[test]
fn everyday_commands_take_any_text() {
    let sources = [
        "python load.py --key § && python -m etl § && python -c 'import sys' §",
        "aws s3 cp s3://b/§ - | gunzip | psql -v key=§ -c 'copy t from stdin'",
        "awk -v key=§ '$1 == key' § | sed -e p -- § > §.out",
        "echo § | python load.py; echo bash -c § | grep python; bq load t §",
        "size=$(wc -c < §); if (( size > 0 )) && [ § -eq 1 ]; then docker run --name node image §; fi",
        "set -euo pipefail\nwhile read -r line; do\n  curl -d a[§]=\"$line\" \"$URL\" &>log &\ndone < §\nwait",
    ];
    assert_all(sources.map(|source| (source, script(source, AWKWARD).err(), None)));
}

#[test]
fn text_that_cannot_be_placed_is_refused() {
    let refusal = |source: &str, key: &str| script(source, key).unwrap_err();
    assert!(refusal("echo §", "a\0b").contains("NUL"));
    assert!(refusal("echo §", &"a".repeat(128 * 1024)).contains("the limit in a script"));
    assert!(refusal("cat <<'END'\n§\ntouch marker\nEND", "END").contains("end its here-document"));
    assert!(refusal("echo \"§", "a").contains("no closing `\"`"));
    assert!(refusal(&format!("echo {}§", "$(echo ".repeat(9_000)), "a").contains("levels of nesting"));
    assert!(refusal("true\ntrue\n§", "a").ends_with("(line 3 of the template)"));
}

#[test]
fn the_authors_text_pastes_as_written() {
    let script = script("ls {{ var.value.flags }} \"{{ key | safe }} it's", "$x").unwrap();
    assert_eq!((script.source.as_str(), script.data), ("ls -a -b \"$x it's", Vec::new()));
}
