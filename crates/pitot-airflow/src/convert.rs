//! Converts Python's description of a file to definitions and problems.

use std::path::Path;
use std::sync::Arc;

use pitot_connect::Vault;
use pitot_dags::{File, PythonFile};
use pitot_model::definition::{
    Action, AirflowFile, AirflowOperator, Alerts, Dag, Operator, PodSettings, Problem, Severity, Task, WaitPolicy,
    check_pod, check_pod_overrides, default_project,
};
use pitot_model::limits;
use pitot_model::text::{JsonTemplate, check_name};
use pitot_model::timetable::Timetable;
use serde_json::{Value, json};

use crate::description::{
    DagDescription, DagFields, FileDescription, InstanceCount, NativeFields, Runs, TaskDescription, TaskFields,
};
use crate::strict::{self, Mismatch};
use crate::{Setup, project_rules};

/// Why a DAG gets no definition.
#[derive(Debug, thiserror::Error)]
enum BadDag {
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("{0}")]
    AssetName(String),
}

/// Why a task that Python has translated does not become a native task.
enum NotNative {
    /// The task runs in Python instead, for this reason.
    StaysInPython(String),
    /// The translation itself is at fault, which running in Python would hide.
    BadKey(Mismatch),
}

impl From<Mismatch> for NotNative {
    fn from(mismatch: Mismatch) -> Self {
        match mismatch {
            Mismatch::Refused(error) => Self::StaysInPython(format!("of an argument: {error}")),
            Mismatch::UnknownKey(_) | Mismatch::MissingKey(_) => Self::BadKey(mismatch),
        }
    }
}

/// The scan fills in the project.
fn problem(severity: Severity, file: &str, line: u32, message: String) -> Problem {
    Problem { line, ..Problem::new(severity, &default_project(), file, message) }
}

/// Returns a file that has no DAGs, and `cause` as its one problem.
pub fn broken(path: String, cause: &str) -> PythonFile {
    PythonFile {
        problems: vec![problem(Severity::Error, &path, 1, cause.to_owned())],
        file: Arc::new(File { path, broken: true, ..File::default() }),
        ..PythonFile::default()
    }
}

/// Returns `None` for a file that defines nothing and has no error, such as a module of helpers.
pub fn file(described: FileDescription, origin: AirflowFile, setup: &Setup, vault: &Vault) -> Option<PythonFile> {
    let path = origin.path.clone();
    let source = origin.source.clone().unwrap_or_default();
    let mut file = File { path: path.clone(), broken: !described.errors.is_empty(), ..File::default() };
    let failure = |trace: &String| {
        problem(Severity::Error, &path, line_in(trace, &setup.root.join(&path)), vault.mask(trace.trim()).into())
    };
    let mut read = PythonFile { problems: described.errors.iter().map(failure).collect(), ..PythonFile::default() };
    for mut one in described.dags {
        let id = one.id.clone();
        let line = line_of_dag(&id, &source);
        match dag(&mut one, &origin, setup, vault) {
            Ok(dag) => {
                let dag = crate::assets::with_event_rules(dag);
                read.assets
                    .extend(one.assets.into_iter().map(|asset| asset.into_used(&id, line, &origin, setup, vault)));
                file.dags.push((dag.version(), Arc::new(dag)));
                read.lines.push(line);
            }
            Err(cause) => {
                one.refused.push(cause.to_string());
                file.broken = true;
            }
        }
        for (severity, notes) in [(Severity::Error, one.refused), (Severity::Warning, one.unsupported)] {
            for note in notes {
                read.problems.push(problem(severity, &path, line, format!("DAG {id}: {note}")));
            }
        }
        read.aliases.extend(one.aliases);
    }
    (!file.dags.is_empty() || !read.problems.is_empty())
        .then(|| PythonFile { file: Arc::new(File { source, ..file }), ..read })
}

/// Returns the first line that names the DAG, in quotes or as a function, or else 1.
fn line_of_dag(id: &str, source: &str) -> u32 {
    let spellings = [format!("\"{id}\""), format!("'{id}'"), format!("def {id}(")];
    let index = source.lines().position(|line| spellings.iter().any(|spelling| line.contains(spelling)));
    index.map_or(1, |index| index as u32 + 1)
}

/// Returns the last line of the file itself that a traceback passes through, or else 1.
fn line_in(traceback: &str, file: &Path) -> u32 {
    let frame = format!("{}\", line ", file.display());
    let after = traceback.rsplit_once(&frame).map(|(_, after)| after);
    after.and_then(|after| after.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()).unwrap_or(1)
}

/// Takes the tasks out of `described`, and adds to its `refused` if the schedule is not supported.
fn dag(described: &mut DagDescription, origin: &AirflowFile, setup: &Setup, vault: &Vault) -> Result<Dag, BadDag> {
    let fields: DagFields = strict::parse(&described.dag)?;
    let timetable = match strict::parse::<Option<Timetable>>(&fields.timetable) {
        Ok(timetable) => timetable,
        Err(cause) => {
            let refusal = format!("its schedule is not supported ({cause}): the DAG runs only when it is triggered");
            described.refused.push(refusal);
            None
        }
    };
    let params = json!(fields.params);
    let dag = Dag {
        id: described.id.clone(),
        project: setup.project.clone(),
        folder: Path::new(&origin.path).parent().map(Path::to_owned).unwrap_or_default(),
        description: fields.description,
        doc_md: fields.doc_md.map(|text| vault.mask(&text).into_owned()),
        owner: fields.owner,
        tags: fields.tags,
        triggered_by: fields.triggered_by,
        rollup: fields.rollup,
        grouping: fields.grouping,
        timetable,
        timezone: strict::parse(&fields.timezone)?,
        catchup: fields.catchup,
        max_active_runs: fields.max_active_runs,
        max_active_tasks: fields.max_active_tasks,
        dagrun_timeout: fields.dagrun_timeout,
        params: fields.params,
        param_schemas: fields.param_schemas,
        names_runs_by_date: fields.names_runs_by_date,
        alerts: Alerts {
            on_success: fields.alerts.on_success,
            on_failure: fields.alerts.on_failure,
            ..Alerts::default()
        },
        starts_paused: fields.starts_paused,
        rules: fields.rules,
        airflow: Some(origin.clone()),
        tasks: described.tasks.drain(..).map(|one| task(one, &params, setup, vault)).collect::<Result<Vec<_>, _>>()?,
        ..Dag::default()
    };
    for task in &dag.tasks {
        if let Some(refusal) = task.pod.as_ref().and_then(|pod| pod.refusal.as_ref()) {
            described
                .unsupported
                .push(format!("task {}: the Kubernetes executor refuses it, since {refusal}", task.id));
        }
    }
    for name in dag.inputs().iter().chain(dag.outlet_datasets()) {
        if let Err(cause) = check_name("an asset's name", name, limits::EVENT_FIELD_BYTES) {
            return Err(BadDag::AssetName(cause.to_string()));
        }
    }
    Ok(dag)
}

fn task(described: TaskDescription, dag_params: &Value, setup: &Setup, vault: &Vault) -> Result<Task, Mismatch> {
    let common = common_task(strict::parse(&described.task)?, vault);
    let why = match described.runs {
        Runs::InPython { why } => why,
        Runs::Natively(native) => match native_task(&common, *native, vault) {
            Ok(task) => match project_rules::why_not_native(&task, dag_params, setup) {
                None => return Ok(task),
                Some(why) => why,
            },
            Err(NotNative::StaysInPython(why)) => why,
            Err(NotNative::BadKey(mismatch)) => return Err(mismatch),
        },
    };
    let expand = described.instances.map(|instances| match instances {
        // One item too many is enough for the task to fail with the limit.
        InstanceCount::Fixed(count) => JsonTemplate(vec![Value::Null; count.min(limits::MAPPED_INSTANCES + 1)].into()),
        InstanceCount::AtRunTime => Task::COUNTED_IN_PYTHON,
    });
    let mut links = described.links;
    links.retain(|link| !vault.finds_a_long_secret(&json!(link).to_string()));
    let action = Action::Run(Box::new(Operator::Airflow(AirflowOperator { class: described.class, why, links })));
    Ok(Task { action, expand, ..common })
}

/// Returns the task without its action.
fn common_task(fields: TaskFields, vault: &Vault) -> Task {
    Task {
        id: fields.id,
        group: fields.group,
        doc_md: fields.doc_md.map(|text| vault.mask(&text).into_owned()),
        owner: fields.owner,
        upstream: fields.upstream,
        setups: fields.setups,
        trigger_rule: fields.trigger_rule,
        retry: fields.retry,
        sla: fields.sla,
        depends_on_past: fields.depends_on_past,
        wait_for_downstream: fields.wait_for_downstream,
        pool: fields.pool,
        pool_slots: fields.pool_slots,
        queue: fields.queue,
        priority_weight: fields.priority_weight,
        weight_rule: fields.weight_rule,
        max_active_per_dag: fields.max_active_per_dag,
        max_active_per_run: fields.max_active_per_run,
        role: fields.role,
        rules: fields.rules,
        mapped_group: fields.mapped_group,
        inlets: fields.inlets,
        outlets: fields.outlets,
        alerts: Alerts {
            on_failure: fields.alerts.on_failure,
            on_retry: fields.alerts.on_retry,
            on_sla_miss: fields.alerts.on_sla_miss,
            ..Alerts::default()
        },
        execution_timeout: fields.execution_timeout,
        pod: fields.pod.map(|pod| Arc::new(checked_pod(pod, vault))),
        ..Task::default()
    }
}

/// Returns the settings as they are, or else only the reason why no pod can be made from them.
fn checked_pod(pod: PodSettings, vault: &Vault) -> PodSettings {
    let refusal = if let Some(refusal) = &pod.refusal {
        vault.mask(refusal).into_owned()
    } else if let Some(Err(cause)) = pod.template.as_ref().map(check_pod) {
        format!("its pod_template_file is not valid: {cause}")
    } else if let Some(Err(cause)) = pod.overrides.as_ref().map(check_pod_overrides) {
        format!("its executor_config is not valid: {cause}")
    } else if vault.finds_a_long_secret(&json!(pod).to_string()) {
        // The settings are stored, and anyone who may list pods can read them.
        "its executor_config holds a secret; name a Kubernetes Secret there instead".to_owned()
    } else {
        return pod;
    };
    PodSettings { refusal: Some(refusal), ..PodSettings::default() }
}

fn native_task(common: &Task, native: NativeFields, vault: &Vault) -> Result<Task, NotNative> {
    // A native task's settings are stored. In Python, the task gets them from its file.
    if vault.finds_a_long_secret(&json!(native).to_string()) {
        return Err(NotNative::StaysInPython("its arguments hold a secret".to_owned()));
    }
    for template in &native.templates {
        if let Err(error) = pitot_template::check(template, &[]) {
            return Err(NotNative::StaysInPython(format!("a template needs Airflow's Jinja ({error})")));
        }
    }
    let action: Action = strict::parse(&native.action)?;
    if let Action::Wait(sensor) = &action
        && let Some(Ok(connection)) = sensor.connection().and_then(|id| vault.find_connection(id))
        && let Err(fault) = connection.check_as_in_airflow()
    {
        return Err(NotNative::StaysInPython(format!("the {}", vault.mask(&fault.message))));
    }
    Ok(Task {
        action,
        wait_policy: strict::parse::<Option<WaitPolicy>>(&native.wait_policy)?.unwrap_or_default(),
        execution_timeout: native.execution_timeout,
        params: native.params,
        alerts: Alerts { on_success: native.on_success, on_skip: native.on_skip, ..common.alerts.clone() },
        reads_outputs: native.templates.iter().any(pitot_template::reads_outputs),
        ..common.clone()
    })
}

#[cfg(test)]
mod tests {
    use pitot_connect::SecretKey;

    use super::*;

    /// What `describe.py` sends for a DAG with one BashOperator.
    const DESCRIPTION: &str = include_str!("../testdata/description.json");

    fn convert(description: &str) -> PythonFile {
        let described = strict::parse(&serde_json::from_str::<Value>(description).unwrap()).unwrap();
        let origin = AirflowFile { path: "d.py".into(), source: None, assume_airflow_2: false };
        file(
            described,
            origin,
            &Setup::new(default_project(), "/dags".into(), "python3".into()),
            &Vault::new(SecretKey::generate(), std::iter::empty(), Vec::new()),
        )
        .unwrap()
    }

    #[test]
    fn a_misspelt_or_missing_key_refuses_the_dag() {
        let intact = convert(DESCRIPTION);
        assert!(intact.problems.is_empty());
        assert_eq!(intact.file.dags[0].1.tasks[0].kind(), "bash");

        for (written, changed, named) in [
            ("max_active_runs", "max_activ_runs", "max_activ_runs"),
            ("pool_slots", "pool_slot", "pool_slot"),
            ("backoff", "back_off", "back_off"),
            ("joins_streams", "join_streams", "join_streams"),
            (r#""dagrun_timeout": null,"#, "", "dagrun_timeout"),
            (r#""cwd": null,"#, "", "cwd"),
        ] {
            let converted = convert(&DESCRIPTION.replace(written, changed));
            assert!(converted.file.dags.is_empty(), "{named}");
            assert!(converted.problems[0].message.contains(named), "{}", converted.problems[0].message);
        }
    }
}
