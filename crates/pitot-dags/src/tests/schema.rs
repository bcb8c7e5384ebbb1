//! Tests that the generated schema and the reader agree.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use boon::{Compiler, Schemas};
use pitot_model::definition::{
    AtCutoff, Existing, FileFormat, Match, MetWhen, TimeBase, TriggerRule, WeightRule, WhilePaused,
};
use pitot_model::record::TaskState;
use pitot_model::timetable::Semantics;
use regex::Regex;
use serde_json::Value;
use strum::VariantNames;

use super::{messages, scan_one};
use crate::Severity;
use crate::report::Report;
use crate::yaml::{Documents, Kind, Node};

/// Each of the schema's mappings, a document that has it at `@`, and the keys that would make it another mapping.
const MAPPINGS: &[(&str, &str, &[&str])] = &[
    ("dag", "@", &["dataset"]),
    ("requirement", "{dag: d, requires: [@]}", &[]),
    ("rollup", "{dag: d, rollup: @}", &[]),
    ("window", "{dag: d, grouping: @}", &[]),
    ("entriesFile", "{dag: d, for_each: @}", &[]),
    ("settings", "{dag: d, default_args: @}", &[]),
    ("senders", "{dag: d, on_failure: @}", &[]),
    ("group", "{dag: d, tasks: {g: @}}", &[]),
    ("task", "{dag: d, tasks: {t: @}}", &["tasks"]),
    ("outlet", "{dag: d, tasks: {t: {outlets: [@]}}}", &[]),
    ("pod", "{dag: d, tasks: {t: {pod: @}}}", &[]),
    ("podResources", "{dag: d, tasks: {t: {pod: {resources: @}}}}", &[]),
    ("python", "{dag: d, tasks: {t: {python: @}}}", &[]),
    ("sql", "{dag: d, tasks: {t: {sql: @}}}", &[]),
    ("sql", "{dag: d, tasks: {t: {sql_copy: {from: @}}}}", &["s3", "gcs", "azure"]),
    ("sqlCheck", "{dag: d, tasks: {t: {sql_check: @}}}", &[]),
    ("sqlCopy", "{dag: d, tasks: {t: {sql_copy: @}}}", &[]),
    ("copyFromS3", "{dag: d, tasks: {t: {sql_copy: {from: @}}}}", &[]),
    ("copyFromGcs", "{dag: d, tasks: {t: {sql_copy: {from: @}}}}", &["s3"]),
    ("copyFromAzure", "{dag: d, tasks: {t: {sql_copy: {from: @}}}}", &["s3", "gcs"]),
    ("copyTo", "{dag: d, tasks: {t: {sql_copy: {to: @}}}}", &[]),
    ("http", "{dag: d, tasks: {t: {http: @}}}", &[]),
    ("http", "{dag: d, tasks: {t: {wait_http: @}}}", &[]),
    ("triggerDag", "{dag: d, tasks: {t: {trigger_dag: @}}}", &[]),
    ("airflowDag", "{dag: d, tasks: {t: {airflow_dag: @}}}", &[]),
    ("email", "{dag: d, tasks: {t: {email: @}}}", &[]),
    ("slack", "{dag: d, tasks: {t: {slack: @}}}", &[]),
    ("telegram", "{dag: d, tasks: {t: {telegram: @}}}", &[]),
    ("webhook", "{dag: d, tasks: {t: {webhook: @}}}", &[]),
    ("decision", "{dag: d, tasks: {t: {branch: @}}}", &[]),
    ("decision", "{dag: d, tasks: {t: {short_circuit: @}}}", &[]),
    ("waitS3", "{dag: d, tasks: {t: {wait_s3: @}}}", &[]),
    ("waitGcs", "{dag: d, tasks: {t: {wait_gcs: @}}}", &[]),
    ("waitAzure", "{dag: d, tasks: {t: {wait_azure: @}}}", &[]),
    ("waitFile", "{dag: d, tasks: {t: {wait_file: @}}}", &[]),
    ("waitHdfs", "{dag: d, tasks: {t: {wait_hdfs: @}}}", &[]),
    ("waitSql", "{dag: d, tasks: {t: {wait_sql: @}}}", &[]),
    ("waitTime", "{dag: d, tasks: {t: {wait_time: @}}}", &[]),
    ("waitTask", "{dag: d, tasks: {t: {wait_task: @}}}", &[]),
    ("waitAirflow", "{dag: d, tasks: {t: {wait_airflow: @}}}", &[]),
    ("waitDataset", "{dag: d, tasks: {t: {wait_dataset: @}}}", &[]),
    ("waitApproval", "{dag: d, tasks: {t: {wait_approval: @}}}", &[]),
    ("dataset", "@", &["dag", "tasks"]),
    ("watch", "{dataset: d, watch: @}", &[]),
    ("watchS3", "{dataset: d, watch: {s3: @}}", &[]),
    ("watchGcs", "{dataset: d, watch: {gcs: @}}", &[]),
    ("watchAzure", "{dataset: d, watch: {azure: @}}", &[]),
    ("watchFile", "{dataset: d, watch: {file: @}}", &[]),
    ("watchSql", "{dataset: d, watch: {sql: @}}", &[]),
    ("watchHttp", "{dataset: d, watch: {http: @}}", &[]),
];

const MISTAKES: &[&str] = &[
    "{dag: d}",
    "{tasks: {t: {bash: x}}}",
    "{dag: d, dataset: s, tasks: {t: {bash: x}}}",
    "{dag: d, tasks: [{bash: x}]}",
    "{dag: d, tasks: {t: ./load.sh}}",
    "{dag: d, schedule_interval: 1h, tasks: {t: {bash: x}}}",
    "{dag: d, schedule: [orders], tasks: {t: {bash: x}}}",
    "{dag: d, catchup: maybe, tasks: {t: {bash: x}}}",
    "{dag: d, max_active_runs: 0, tasks: {t: {bash: x}}}",
    "{dag: d, grouping: {max: 5}, tasks: {t: {bash: x}}}",
    "{dag: d, triggered_by: a, rollup: hour, tasks: {t: {bash: x}}}",
    "{dag: d, triggered_by: a, rollup: {cutoff: 2h}, tasks: {t: {bash: x}}}",
    "{dag: d, on_failure: slack, tasks: {t: {bash: x}}}",
    "{dag: d, default_args: {after: t}, tasks: {t: {bash: x}}}",
    "{dag: d, tasks: {t: {bash: x, retrys: 1}}}",
    "{dag: d, tasks: {t: {bash: x, retries: -1}}}",
    "{dag: d, tasks: {t: {bash: x, retries: '{{ params.n }}'}}}",
    "{dag: d, tasks: {t: {bash: x, retry_delay: soon}}}",
    "{dag: d, tasks: {t: {bash: x, trigger_rule: all_sucess}}}",
    "{dag: d, tasks: {t: {bash: x, env: [A=1]}}}",
    "{dag: d, tasks: {t: {bash: [echo, x]}}}",
    "{dag: d, tasks: {t: {empty: false}}}",
    "{dag: d, tasks: {t: {sql: select 1}}}",
    "{dag: d, tasks: {t: {sql: {query: select 1}}}}",
    "{dag: d, tasks: {t: {http: {conn: c, method: FETCH}}}}",
    "{dag: d, tasks: {t: {wait_s3: {key: 's3://b/k', timeout: 1h}}}}",
    "{dag: d, tasks: {g: {retries: 1, tasks: {t: {bash: x}}}}}",
    "{dataset: s, poke_interval: 1s}",
    "{dataset: s, watch: {file: x, existing: all}}",
];

/// What the reader takes and a stricter schema would not.
const LOOSE_SPELLINGS: &[&str] = &[
    "{dag: 2024, tags: etl, catchup: no, sla: 90, owner: null, tasks: {1: {empty: }}}",
    "{dag: d, tasks: {t: {bash: x, retries: '3', trigger_rule: ALL_DONE, env: {N: 1}}}}",
    "{dag: d, tasks: {t: {http: {conn: c, method: post, status: 202}}, u: {wait_time: {weekday: Monday}}}}",
    "{dag: d, tasks: {t: {wait_file: [a, b]}, u: {sql_check: {conn: c, query: q, min: '{{ params.n }}'}}}}",
    "{x-base: &base {retries: 1}, dag: d, tasks: {t: {<<: *base, bash: x}}}\n---\nx-only: 1\n---\n",
    "{for_each: [{k: bash, n: 1, on: true}], dag: d, tasks: {t: {'${{ k }}': x, retries: '${{ n }}'}}}",
    "{for_each: [{all: {t: {bash: x}}, how: each}], dag: d, grouping: '${{ how }}', tasks: '${{ all }}'}",
];

fn schema() -> Value {
    serde_json::from_str(&crate::json_schema()).unwrap()
}

/// Returns a function that lists the schema's errors for the documents of a text.
fn validator() -> impl Fn(&str) -> Vec<String> {
    const LOCATION: &str = "urn:pitot:definition";
    let mut compiler = Compiler::new();
    let mut schemas = Schemas::new();
    compiler.add_resource(LOCATION, schema()).unwrap();
    let index = compiler.compile(LOCATION, &mut schemas).unwrap();
    move |text: &str| {
        let report = Report::new("a.yaml");
        let documents: Vec<Value> = Documents::new(text, &report).map(|(document, _)| json(&document)).collect();
        let first_error = |document: &Value| schemas.validate(document, index).err().map(|error| format!("{error:#}"));
        documents.iter().filter_map(first_error).collect()
    }
}

fn json(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(json).collect(),
        Kind::Map(entries) => entries.iter().map(|(key, value)| (key.text().unwrap(), json(value))).collect(),
        _ => node.typed().unwrap_or_else(|| node.text().into()),
    }
}

/// Whether the reader accepts the text. A side file that the text names may be missing.
fn loads(text: &str) -> bool {
    let scan = scan_one(text);
    let mut errors = scan.problems.iter().filter(|problem| problem.severity == Severity::Error);
    scan.skipped.is_empty() && errors.all(|error| error.message.contains("cannot be read: No such file"))
}

/// Returns the texts of the files with that ending below a path of the repository.
fn texts(path: &str, ending: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let paths = ignore::Walk::new(root.join(path)).map(|entry| entry.unwrap().into_path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|own| own == ending));
    wanted.map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// Returns the files of the cases in `testdata`, without what the cases expect.
fn files_of_cases() -> Vec<String> {
    let mut files = vec![String::new()];
    for line in texts("crates/pitot-dags/testdata", "cases").concat().lines() {
        match line.split_once(' ') {
            Some(("===" | "+++", _)) => files.push(String::new()),
            Some(("!" | "=", _)) => {}
            _ => files.last_mut().unwrap().extend([line, "\n"]),
        }
    }
    files
}

#[test]
fn what_loads_is_valid() {
    let pages = [texts("README.md", "md"), texts("docs", "md")].concat().concat();
    let blocks = pages.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned());
    let files = [texts("examples", "yaml"), texts("crates/pitot-cli/starter", "yaml"), files_of_cases()].concat();
    let good: Vec<String> = blocks.chain(files).filter(|text| loads(text)).collect();
    assert!(good.len() >= 60, "only {} texts were found", good.len());
    let errors = validator();
    for text in &good {
        assert_eq!(errors(text), [""; 0], "{text}");
    }
}

#[test]
fn both_take_loose_spellings() {
    let errors = validator();
    for &text in LOOSE_SPELLINGS {
        assert!(loads(text), "the reader refuses {text}");
        assert_eq!(errors(text), [""; 0], "{text}");
    }
}

#[test]
fn both_refuse_typical_mistakes() {
    let errors = validator();
    for &text in MISTAKES {
        assert!(!loads(text), "the reader takes {text}");
        assert!(!errors(text).is_empty(), "the schema takes {text}");
    }
}

/// Each mapping is offered every key of the schema and every word that is a string in the reader's source. The reader's
/// keys for that mapping are the ones that it does not call unknown.
#[test]
fn both_have_the_same_keys_in_every_mapping() {
    let schema = schema();
    let definitions = schema["definitions"].as_object().unwrap();
    let closed = definitions.iter().filter(|(_, definition)| definition["additionalProperties"] == false);
    let closed: BTreeSet<&str> = closed.map(|(name, _)| name.as_str()).collect();
    assert_eq!(closed, MAPPINGS.iter().map(|(name, ..)| *name).collect::<BTreeSet<_>>());

    let source = texts("crates/pitot-dags/src", "rs").concat();
    let string = Regex::new(r#""[a-z][a-z0-9_]*""#).unwrap();
    let mut words: BTreeSet<&str> = string.find_iter(&source).map(|found| found.as_str().trim_matches('"')).collect();
    for properties in definitions.values().filter_map(|definition| definition["properties"].as_object()) {
        words.extend(properties.keys().map(String::as_str));
    }
    for &(name, document, left_out) in MAPPINGS {
        let mut taken: BTreeSet<&str> = words.iter().copied().filter(|word| !left_out.contains(word)).collect();
        let entries: Vec<String> = taken.iter().map(|word| format!("'{word}': [x]")).collect();
        let scan = scan_one(document.replace('@', &format!("{{{}}}", entries.join(", "))));
        for rest in messages(&scan).into_iter().filter_map(|message| message.strip_prefix("unknown key `")) {
            taken.remove(rest.split('`').next().unwrap());
        }
        let listed = definitions[name]["properties"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(listed.collect::<BTreeSet<_>>(), taken, "the schema's `{name}`, and the reader's {document}");
    }
}

#[test]
fn the_schema_lists_every_choice() {
    let schema = schema();
    for (name, words) in [
        ("atCutoff", AtCutoff::VARIANTS),
        ("existing", Existing::VARIANTS),
        ("format", FileFormat::VARIANTS),
        ("match", Match::VARIANTS),
        ("metWhen", MetWhen::VARIANTS),
        ("state", TaskState::VARIANTS),
        ("timeBase", TimeBase::VARIANTS),
        ("timetable", Semantics::VARIANTS),
        ("triggerRule", TriggerRule::VARIANTS),
        ("weightRule", WeightRule::VARIANTS),
        ("whilePaused", WhilePaused::VARIANTS),
    ] {
        let listed = schema["definitions"][name]["anyOf"][0]["enum"].as_array().unwrap();
        for &word in words {
            assert!(listed.contains(&Value::from(word)), "`{name}` lacks {word}");
        }
    }
}

#[test]
fn every_key_is_described() {
    let schema = schema();
    for (name, definition) in schema["definitions"].as_object().unwrap() {
        for (key, property) in definition["properties"].as_object().into_iter().flatten() {
            let description = property["description"].as_str().unwrap_or_default();
            assert!(!description.is_empty(), "`{key}` of `{name}` has no description");
        }
    }
}

/// The generator makes each named part once, so a second table with the same name would be left out of the schema.
#[test]
fn each_kind_refers_to_its_own_mapping() {
    let schema = schema();
    let mut seen = BTreeSet::new();
    for owner in ["task", "watch"] {
        for (key, property) in schema["definitions"][owner]["properties"].as_object().unwrap() {
            let Some(target) = property["$ref"].as_str() else { continue };
            let is_mapping = schema.pointer(&target[1..]).unwrap().get("properties").is_some();
            let is_shared_on_purpose = ["wait_http", "short_circuit"].contains(&key.as_str());
            assert!(!is_mapping || is_shared_on_purpose || seen.insert(target), "`{key}` shares {target}");
        }
    }
}
