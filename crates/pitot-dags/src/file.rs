//! Reads one YAML file, from its bytes to its definitions.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use pitot_model::Name;
use pitot_model::definition::{Dag, Dataset, Problem};
use regex::Regex;

use crate::cross_file::Mention;
use crate::input::{self, Input};
use crate::read::{Field, Reader};
use crate::report::{Diagnostic, Position, Report, quote};
use crate::yaml::{Documents, Kind, Node};
use crate::{dag, dataset, for_each, foreign, parallel};

/// One YAML or Python file, with the definitions in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct File {
    /// The path, relative to the DAG folder.
    pub path: String,
    /// The file's text. It is empty if the file could not be read or decoded.
    pub source: String,
    /// Each DAG's version, with the DAG.
    pub dags: Vec<(Name, Arc<Dag>)>,
    /// The datasets that the file declares, in file order.
    pub datasets: Vec<Arc<Dataset>>,
    /// Whether the file has an error of its own. `dags` and `datasets` then hold only the documents that have none.
    pub broken: bool,
    /// Whether the file has yet to be read for the first time. It also counts as broken until then.
    pub is_loading: bool,
}

/// A file, with what the scan needs in order to check it against other files and to notice a change.
pub struct Loaded {
    pub file: Arc<File>,
    /// Whether the file is another tool's YAML, and so is skipped.
    pub is_foreign: bool,
    pub problems: Vec<Problem>,
    pub mentions: Vec<(Position, Mention)>,
    /// The file itself, followed by the side files that it refers to.
    pub inputs: Vec<Input>,
}

#[derive(Default)]
struct Contents {
    dags: Vec<Dag>,
    datasets: Vec<Arc<Dataset>>,
    is_foreign: bool,
}

impl Loaded {
    pub fn read(project: &Name, root: &Path, path: &Path, relative: String) -> Self {
        let reader = Reader::new(project, root, path.parent().unwrap_or(path), Report::new(&relative));
        let (input, bytes) = Input::read(path.to_owned());
        let (source, contents) = match bytes {
            Ok(bytes) => read_bytes(&bytes, &reader),
            Err(error) => {
                reader.report.error(Position::START, format!("it cannot be read: {}", error.kind()));
                Default::default()
            }
        };
        let Contents { dags, datasets, is_foreign } = contents;
        warn_of_cut_scripts(&source, &reader.report);
        let (report, mentions, side_files) = reader.finish();
        let file = File {
            path: relative,
            source: if is_foreign { String::new() } else { source },
            dags: parallel::map(dags, |dag| (dag.version(), Arc::new(dag))),
            datasets,
            broken: report.errors() > 0,
            is_loading: false,
        };
        let inputs = std::iter::once(input).chain(side_files).collect();
        Self { file: Arc::new(file), is_foreign, problems: report.into_problems(), mentions, inputs }
    }
}

/// YAML ends a bare value at ` #`, so `bash: echo batch #5 && ./load` would run half of its script, and succeed.
fn warn_of_cut_scripts(source: &str, report: &Report) {
    for (line, text) in (1..).zip(source.lines()) {
        let script = ["bash:", "wait_command:"].iter().find_map(|key| text.trim_start().strip_prefix(key));
        let Some((kept, rest)) = script.and_then(|script| script.split_once(" #")) else { continue };
        if !kept.trim().is_empty()
            && !kept.trim_start().starts_with(['"', '\'', '|', '>'])
            && !rest.starts_with([' ', '#'])
        {
            let diagnostic = Diagnostic::new("the script ends at ` #`, which starts a YAML comment");
            report
                .warning(Position { line, column: 1 }, diagnostic.help("quote the script, or put a space after the #"));
        }
    }
}

fn read_bytes(bytes: &[u8], reader: &Reader) -> (String, Contents) {
    let decoded = input::decode(bytes).and_then(|source| match reader.folder.to_str() {
        Some(_) => Ok(source),
        None => Err((
            Position::START,
            Diagnostic::new("the name of the file's folder is not valid UTF-8").help("rename it"),
        )),
    });
    match decoded {
        Ok(source) => (source.to_owned(), read_documents(source, reader)),
        Err((at, diagnostic)) => {
            reader.report.error(at, diagnostic);
            // What is ASCII reads the same in every common encoding, once UTF-16's zeros are gone.
            let ascii: String =
                bytes.iter().filter(|byte| (1..128).contains(*byte)).map(|&byte| byte as char).collect();
            (String::new(), Contents { is_foreign: !has_our_key(&ascii), ..Contents::default() })
        }
    }
}

/// Whether the text looks like a Pitot definition. It needs no parsing, so it also works for a file with bad syntax.
fn has_our_key(source: &str) -> bool {
    static KEY: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?mR)^(--- +)?(\{ *)?["']?(dag|dataset|tasks)["']?\s*[:：]"#).ok());
    KEY.as_ref().is_some_and(|key| key.is_match(source))
}

fn read_documents(source: &str, reader: &Reader) -> Contents {
    let report = &reader.report;
    let mut contents = Contents::default();
    let mut is_ours = false;
    let mut is_empty = true;
    let mut shares_our_keys = false;
    for (document, has_parsed) in Documents::new(source, report).filter(|(document, _)| !document.is_null()) {
        is_empty = false;
        if ["dag", "dataset", "tasks"].iter().any(|key| document.get(key).is_some()) {
            let is_foreign = foreign::is_foreign(&document, has_parsed, &reader.speller);
            is_ours |= !is_foreign;
            shares_our_keys |= is_foreign;
            for_each::expand(&document, reader, |document| read_document(document, has_parsed, reader, &mut contents));
        } else {
            is_ours |= reject(&document, reader);
        }
    }
    contents.is_foreign = !is_ours && !is_empty && (shares_our_keys || !has_our_key(source));
    contents
}

fn read_document(document: &Node, has_parsed: bool, reader: &Reader, contents: &mut Contents) {
    let errors = reader.report.errors();
    let is_good = || has_parsed && reader.report.errors() == errors;
    let field = Field::document(document, reader);
    match (document.get("dag"), document.get("dataset"), document.get("tasks")) {
        (Some(_), Some(dataset), _) => {
            let help = "put `---` between a DAG and a dataset; a DAG names its inputs in `triggered_by`";
            reader.report.error(dataset.at, Diagnostic::new("a document has both `dag` and `dataset`").help(help));
        }
        (None, Some(_), None) => contents.datasets.extend(dataset::read(field).filter(|_| is_good()).map(Arc::new)),
        _ => contents.dags.extend(dag::read(field).filter(|_| is_good())),
    }
}

/// Reports a document that defines nothing. Returns whether it was surely meant for Pitot.
fn reject(document: &Node, reader: &Reader) -> bool {
    let keys: Vec<&str> = document.entries().iter().filter_map(|(key, _)| key.text()).collect();
    let holds_anchors_only = !keys.is_empty() && keys.iter().all(|key| key.starts_with("x-"));
    if holds_anchors_only || matches!(document.kind, Kind::Invalid) {
        return false;
    }
    let has = |wanted: &[&str]| keys.iter().any(|key| wanted.contains(key));
    let misspelt = |ours| reader.speller.nearest(ours, keys.iter().copied()).map(|written| (written, ours));
    let near_miss = (misspelt("dataset").filter(|_| has(&["watch", "freshness"])))
        .or_else(|| misspelt("dag").filter(|_| has(&["triggered_by"]) || misspelt("tasks").is_some()));
    let help = match near_miss {
        Some((written, ours)) => format!("write {} in place of {}", quote(ours), quote(written)),
        None => "start it with `dag: NAME` or `dataset: NAME`".to_owned(),
    };
    reader.report.error(document.at, Diagnostic::new("the document defines neither a DAG nor a dataset").help(help));
    near_miss.is_some()
}
