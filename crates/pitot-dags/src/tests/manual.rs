//! Tests that the manual's examples load.

use std::fs;
use std::path::Path;

use super::scan_one;
use crate::Severity;

#[test]
fn every_definition_in_the_manual_loads() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(&root).unwrap().chain(fs::read_dir(root.join("docs")).unwrap());
    let is_manual = |path: &Path| path.ends_with("README.md") || path.starts_with(root.join("docs"));
    let mut loaded = 0;
    let mut errors = Vec::new();
    for page in pages.map(|entry| entry.unwrap().path()).filter(|path| is_manual(path)) {
        if page.extension().is_none_or(|ending| ending != "md") {
            continue;
        }
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let defines = |line: &str| line.starts_with("dag:") || line.starts_with("dataset:");
        for block in blocks.filter(|block| block.lines().any(defines)) {
            loaded += 1;
            let problems = scan_one(block).problems.into_iter().filter(|problem| problem.severity == Severity::Error);
            // An example may name a SQL file that the manual does not show.
            let real = problems.filter(|problem| !problem.message.contains("cannot be read: No such file"));
            errors.extend(real.map(|problem| format!("{}: {problem}\n{block}", page.display())));
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
    assert!(loaded >= 30, "only {loaded} examples were found");
}
