//! Examples of key patterns and exclusions.

mod properties;

use super::*;

fn pattern(source: &str, mode: Match) -> KeyPattern {
    KeyPattern::new(source, mode).unwrap()
}

/// Each case is a pattern, keys that it matches, and keys that it does not.
fn assert_matching(mode: Match, cases: &[(&str, &[&str], &[&str])]) {
    for (source, hits, misses) in cases {
        for key in hits.iter().chain(*misses) {
            assert_eq!(pattern(source, mode).matches(key), hits.contains(key), "{source} on {key:?}");
        }
    }
}

#[test]
fn matching_agrees_with_airflow() {
    #[derive(serde::Deserialize)]
    struct Row {
        pattern: String,
        mode: Match,
        key: String,
        met: bool,
    }
    for line in include_str!("../../../testdata/s3_match.jsonl").lines() {
        let row: Row = serde_json::from_str(line).unwrap();
        let pattern = pattern(&row.pattern, row.mode);
        assert_eq!(pattern.matches(&row.key), row.met, "{line}");
        assert!(!row.met || row.key.starts_with(&*pattern.prefix()), "{line}");
    }
}

#[test]
fn globs_respect_segments() {
    assert_matching(
        Match::Glob,
        &[
            ("a/*.csv", &["a/.csv", "a/é.csv"], &["a/b/c.csv", "a/b.csv.gz"]),
            ("a?b[!x]c", &["a.b.c"], &["a/b.c", "a.b/c", "a.bxc"]),
            ("[^a-c][]]", &["d]"], &["b]"]),
            ("a/**/b", &["a/b", "a/x/b", "a/x/y/b"], &["a/xb", "ab"]),
            ("**/b", &["b", "x/b"], &["xb"]),
            ("a/**", &["a/", "a/x/y"], &["a", "ab"]),
            ("a/**.csv", &["a/b.csv", "a/b/c.csv"], &["b.csv"]),
            ("*.{csv,json{,.gz}}", &["a.csv", "a.json", "a.json.gz"], &["a.csv.gz"]),
            ("{a/b,c}/d", &["a/b/d", "c/d"], &["a/d"]),
            ("*{,.csv}*", &["a"], &["a/b"]),
            ("{a}[b{c,d", &["{a}[b{c,d"], &["a[bc"]),
        ],
    );
}

#[test]
fn regular_expressions_are_read_as_python_reads_them() {
    assert_matching(
        Match::Regex,
        &[
            ("a$", &["a", "a\n"], &["a\n\n", "ab", "ba"]),
            ("(a$)\n", &["a\n"], &["a\nb"]),
            ("(?m)a$", &["a\nb"], &["ab"]),
            (r"a\Z", &["a"], &["a\n"]),
            (r"[$][[a&&b]\$", &["$[$", "$&$"], &["$c$"]),
            (r"[]\--/-]\<\101\0", &["]<A\0", ".<A\0"], &["a<A\0"]),
            (r"(?P<n>\w)(?P=n)\1(?#[)", &["ééé", "²²²"], &["aab", "\u{301}\u{301}\u{301}"]),
            ("(?x) a [ ] b # [ $\n c", &["a bc"], &["abc", "a b"]),
        ],
    );
}

#[test]
fn hard_patterns_finish() {
    let key = "a".repeat(1_000);
    let stars = |star: &str| format!("{}b", format!("{star}a").repeat(60));
    for (source, mode) in [
        (stars("*"), Match::Wildcard),
        (stars("*"), Match::Glob),
        (stars("**a*"), Match::Glob),
        ("(a*)*b$".to_owned(), Match::Regex),
        (r"(a*)*\1b".to_owned(), Match::Regex),
    ] {
        assert!(!pattern(&source, mode).matches(&key), "{source}");
    }
}

#[test]
fn faulty_patterns_are_refused() {
    let error = |source: &str, mode| KeyPattern::new(source, mode).unwrap_err();
    assert!(pattern(&"{a,b}".repeat(10), Match::Glob).matches("abababbbaa"));
    assert_eq!(error(&"{a,b}".repeat(11), Match::Glob), PatternError::TooManyAlternatives);
    assert_eq!(error(&("{a,b}".repeat(9) + &"x".repeat(600)), Match::Glob), PatternError::TooManyAlternatives);
    assert_eq!(error(&"a".repeat(20_000), Match::Exact), PatternError::TooLong(20_000));
    for source in ["*.csv", "a(", "a)", "[a", "a\\", "(?#"] {
        assert!(error(source, Match::Regex).to_string().contains("not a valid regular expression"), "{source}");
    }
}

#[test]
fn the_prefix_is_as_long_as_it_can_be() {
    for (source, mode, prefix) in [
        ("a/b*", Match::Exact, "a/b*"),
        ("a[*]/[b?", Match::Wildcard, "a*/[b"),
        ("a/{éb,éc}/*", Match::Glob, "a/é"),
        ("a/**/b", Match::Glob, "a/"),
        (r"^a/b\.c\d", Match::Regex, "a/b.c"),
        ("ab?", Match::Regex, "a"),
        ("ab{0,2}", Match::Regex, "a"),
        ("ab+c", Match::Regex, "ab"),
        ("ab|c", Match::Regex, ""),
        ("a/(?!x)(bc|bd)", Match::Regex, "a/b"),
        ("(?i)1/a", Match::Regex, "1/"),
    ] {
        assert_eq!(pattern(source, mode).prefix(), prefix, "{source}");
    }
}

#[test]
fn a_glob_splits_into_steps() {
    let segments = |source| pattern(source, Match::Glob).segments();
    let literal = |text: &str| Segment::Literal(text.into());
    let glob = |text| Segment::Pattern(pattern(text, Match::Glob));
    assert_eq!(segments("/a[*]/{b,c}/*.csv"), Some(vec![literal(""), literal("a*"), glob("{b,c}"), glob("*.csv")]));
    assert_eq!(segments("a/x**/b"), Some(vec![literal("a"), Segment::Rest]));
    assert_eq!(segments("{a,b/c}/d"), None);
    assert_eq!(pattern("a/*", Match::Wildcard).segments(), None);
}

#[test]
fn exclusions_apply_at_any_depth() {
    let globs = ["*.tmp", "old", "a/*.log", "/top", "cache/"].map(String::from);
    let exclusions = Exclusions::new(&globs).unwrap();
    for key in ["x.tmp", "d/x.tmp/y", "d/old/y", "a/x.log", "/d/a/x.log", "top", "d/cache/x/y"] {
        assert!(exclusions.excludes(key), "{key}");
    }
    for key in ["x.tmp2", "bold/y", "ba/x.log", "a/b/x.log", "d/top", "d/cache"] {
        assert!(!exclusions.excludes(key), "{key}");
    }
    assert!(!Exclusions::default().excludes("a"));
    assert_eq!(Exclusions::new(&[String::new()]), Err(PatternError::EmptyExclusion));
}

#[test]
fn working_files_are_staging_and_results_are_not() {
    let staging = "_temporary/0/p d/.spark-staging-1/p .hive-staging_x/p d/_tmp.0 __magic_job/p _spark_metadata/0 \
                   a.csv._COPYING_ d_$folder$ d/.p.crc .distcp.tmp.attempt .part-0.inprogress.1f";
    for key in staging.split(' ') {
        assert!(is_staging(key), "{key}");
    }
    for key in ["d/_SUCCESS", "part-0.parquet", "my_temporary/p", "a.crc", ".crc", "_tmp/p", ""] {
        assert!(!is_staging(key), "{key}");
    }
}
