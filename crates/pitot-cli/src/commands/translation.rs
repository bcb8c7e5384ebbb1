//! How the tasks of each Airflow file will run.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use pitot_dags::File;
use pitot_model::definition::{AirflowOperator, Task};
use pitot_model::{DagId, Name};
use serde::Serialize;

/// How many tasks a line names. The JSON has them all.
const NAMED: usize = 8;

#[derive(Serialize)]
pub struct Translation {
    file: String,
    dag: DagId,
    tasks: Vec<TaskPlan>,
}

#[derive(Serialize)]
struct TaskPlan {
    task: Name,
    native: bool,
    /// Pitot's own kind, or else the operator's class.
    kind: String,
    why: Option<String>,
}

pub fn of(files: &[Arc<File>]) -> Vec<Translation> {
    let plan = |task: &Task| match task.in_airflow().cloned() {
        Some(AirflowOperator { class, why, .. }) => {
            TaskPlan { task: task.id.clone(), native: false, kind: class, why: Some(why) }
        }
        None => TaskPlan { task: task.id.clone(), native: true, kind: task.kind().to_owned(), why: None },
    };
    let dags = files.iter().flat_map(|file| file.dags.iter().map(move |(_, dag)| (file, dag)));
    dags.filter(|(_, dag)| dag.airflow.is_some())
        .map(|(file, dag)| Translation {
            file: file.path.clone(),
            dag: dag.id.clone(),
            tasks: dag.tasks.iter().map(plan).collect(),
        })
        .collect()
}

impl fmt::Display for Translation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}: DAG {}", self.file, self.dag)?;
        let mut alike = BTreeMap::<_, Vec<&str>>::new();
        for plan in &self.tasks {
            alike.entry((&plan.why, &plan.kind)).or_default().push(&plan.task);
        }
        for ((why, kind), tasks) in alike {
            let more = if tasks.len() > NAMED { format!(" and {} more", tasks.len() - NAMED) } else { String::new() };
            let named = tasks[..tasks.len().min(NAMED)].join(", ");
            match why {
                None => writeln!(out, "  native  {named}{more}: {kind}")?,
                Some(why) => writeln!(out, "  Python  {named}{more}: {kind}, since {why}")?,
            }
        }
        Ok(())
    }
}
