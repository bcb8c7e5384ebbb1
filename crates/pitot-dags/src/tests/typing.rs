//! Tests the messages for what word processors, other keyboards and other languages leave in a file.

use super::{messages, scan_one};

#[test]
fn a_slip_of_typing_is_named() {
    let task = |body: &str| format!("dag: d\ntasks:\n  t: {{{body}}}");
    for (text, message) in [
        (task("bash: “echo hi”"), "the curly quotes are part of `bash`"),
        (task("wait_file: ~/inbox/a.csv"), "is not the home folder"),
        (task("empty: true, outlets: [a\u{200B}]"), "the invisible character '\\u{200b}'"),
        ("dag: d\ntasks:\n  t:\n    empty: true\n    outlets: a, b".into(), "`a, b` is the name of one dataset"),
        (task("empty: true") + "\nparams: {a: None}", "`None` is text here"),
        ("dag：d".into(), "defines neither a DAG nor a dataset"),
    ] {
        let scan = scan_one(&text);
        assert!(messages(&scan).iter().any(|said| said.contains(message)), "{text}: {:?}", scan.problems);
    }
}
