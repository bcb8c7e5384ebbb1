//! From Python's description of a file to definitions and problems.

use std::path::PathBuf;
use std::sync::Arc;

use pitot_connect::Vault;
use pitot_dags::{File, PythonFile};
use pitot_model::definition::{Action, AirflowFile, AirflowOperator, Dag, Operator, Problem, Severity, Task};
use pitot_model::text::{JsonTemplate, Template, check_name};
use pitot_model::timetable::Timetable;
use pitot_model::{DatasetName, JsonMap, limits};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Described {
    dags: Vec<DescribedDag>,
    /// Each with its traceback.
    pub errors: Vec<String>,
    pub inputs: Vec<PathBuf>,
    /// Whether it spoke to a database or a service while it loaded.
    pub reaches_out: bool,
}

#[derive(Deserialize)]
struct DescribedDag {
    /// The fields of a [`Dag`].
    dag: JsonMap,
    tasks: Vec<DescribedTask>,
    /// Why it will not start when Airflow would start it.
    refused: Vec<String>,
    unsupported: Vec<String>,
    aliases: Vec<DatasetName>,
}

#[derive(Deserialize)]
struct DescribedTask {
    /// The fields of a [`Task`].
    task: JsonMap,
    class: String,
    instances: Option<Instances>,
    /// The fields that differ if it runs natively, with its `templates`.
    native: Option<JsonMap>,
    why: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Instances {
    Fixed(usize),
    AtRunTime,
}

fn problem(severity: Severity, file: &str, line: u32, message: String) -> Problem {
    Problem { severity, file: file.to_owned(), line, column: 1, message, suggestion: None }
}

pub fn pending(path: &str) -> Arc<PythonFile> {
    Arc::new(PythonFile {
        file: Arc::new(File { path: path.to_owned(), broken: true, ..File::default() }),
        ..Default::default()
    })
}

pub fn broken(path: String, cause: &str) -> PythonFile {
    PythonFile {
        problems: vec![problem(Severity::Error, &path, 1, cause.to_owned())],
        ..PythonFile::clone(&pending(&path))
    }
}

/// `None` for a file that defines nothing and has no error, such as a module of helpers.
pub fn file(described: Described, origin: AirflowFile, vault: &Vault) -> Option<PythonFile> {
    let path = origin.path.clone();
    let source = origin.source.clone().unwrap_or_default();
    let mut file = File { path: path.clone(), broken: !described.errors.is_empty(), ..File::default() };
    let failure =
        |trace: &String| problem(Severity::Error, &path, line_in(trace, &origin), vault.mask(trace.trim()).into());
    let mut read = PythonFile { problems: described.errors.iter().map(failure).collect(), ..PythonFile::default() };
    for mut one in described.dags {
        let id = one.dag.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
        let is_named = |line: &str| {
            [format!("\"{id}\""), format!("'{id}'"), format!("def {id}(")].iter().any(|name| line.contains(name))
        };
        let line = source.lines().position(is_named).map_or(1, |index| index as u32 + 1);
        match dag(&mut one, &origin, vault) {
            Ok(dag) => {
                file.dags.push((dag.version(), Arc::new(dag)));
                read.lines.push(line);
            }
            Err(cause) => {
                one.refused.push(cause);
                file.broken = true;
            }
        }
        for (severity, notes) in [(Severity::Error, one.refused), (Severity::Warning, one.unsupported)] {
            read.problems
                .extend(notes.into_iter().map(|note| problem(severity, &path, line, format!("DAG {id}: {note}"))));
        }
        read.aliases.extend(one.aliases);
    }
    (!file.dags.is_empty() || !read.problems.is_empty())
        .then(|| PythonFile { file: Arc::new(File { source, ..file }), ..read })
}

/// The last line of the file itself that a traceback passes through.
fn line_in(traceback: &str, origin: &AirflowFile) -> u32 {
    let frame = format!("{}\", line ", origin.root.join(&origin.path).display());
    let after = traceback.rsplit_once(&frame).map(|(_, after)| after);
    after.and_then(|after| after.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()).unwrap_or(1)
}

fn dag(described: &mut DescribedDag, origin: &AirflowFile, vault: &Vault) -> Result<Dag, String> {
    let timetable = described.dag.remove("timetable").map(serde_json::from_value::<Option<Timetable>>).transpose();
    let refusal = |cause| format!("its schedule is not supported ({cause}): the DAG runs only when it is triggered");
    let timetable = timetable.map_err(|cause| described.refused.push(refusal(cause))).ok().flatten().flatten();
    let dag: Dag =
        serde_json::from_value(std::mem::take(&mut described.dag).into()).map_err(|error| error.to_string())?;
    let tasks = described.tasks.drain(..).map(|one| task(one, vault)).collect::<Result<Vec<_>, _>>()?;
    let folder = origin.root.join(&origin.path).parent().unwrap_or(&origin.root).to_owned();
    let dag = Dag { folder, timetable, tasks, airflow: Some(origin.clone()), ..dag };
    for name in dag.inputs().iter().chain(dag.outlet_datasets()) {
        check_name("an asset's name", name, limits::EVENT_FIELD_BYTES)?;
    }
    Ok(dag)
}

fn task(
    DescribedTask { task: fields, class, instances, native, why }: DescribedTask,
    vault: &Vault,
) -> Result<Task, String> {
    let why = match native.map(|own| native_task(&fields, own, vault)) {
        Some(Ok(task)) => return Ok(task),
        Some(Err(why)) => why,
        None => why.unwrap_or_default(),
    };
    let task: Task = serde_json::from_value(fields.into()).map_err(|error| error.to_string())?;
    let expand = instances.map(|instances| match instances {
        // One too many is enough for the task to fail with the limit.
        Instances::Fixed(count) => vec![Value::Null; count.min(limits::MAPPED_INSTANCES + 1)].into(),
        Instances::AtRunTime => Value::Null,
    });
    let action = Action::Run(Box::new(Operator::Airflow(AirflowOperator { class, why })));
    Ok(Task { action, expand: expand.map(JsonTemplate), ..task })
}

fn native_task(common: &JsonMap, mut own: JsonMap, vault: &Vault) -> Result<Task, String> {
    // A native task's settings are stored. In Python, the task gets them from its file.
    if vault.finds_a_long_secret(&Value::Object(own.clone()).to_string()) {
        return Err("its arguments hold a secret".to_owned());
    }
    let templates: Vec<Template> =
        own.remove("templates").and_then(|all| serde_json::from_value(all).ok()).unwrap_or_default();
    for template in &templates {
        pitot_template::check(template, &[]).map_err(|error| format!("a template needs Airflow's Jinja ({error})"))?;
    }
    let fields = JsonMap::from_iter(common.clone().into_iter().chain(own));
    let task: Task = serde_json::from_value(fields.into()).map_err(|error| format!("of an argument: {error}"))?;
    Ok(Task { reads_outputs: templates.iter().any(pitot_template::reads_outputs), ..task })
}
