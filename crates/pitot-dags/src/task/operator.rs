//! The kinds of task that a worker runs, apart from senders and decisions.

use pitot_model::definition::{Operator, Process};
use strum::{EnumString, VariantNames};

use super::{http, other_dag, process, sql};
use crate::read::Field;
use crate::schema::{KeyEnum, Type};

/// The keys that give a task an operator.
#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OperatorKind {
    Bash,
    Exec,
    Python,
    Sql,
    SqlCheck,
    SqlCopy,
    Http,
    TriggerDag,
    AirflowDag,
    WaitCommand,
}

impl KeyEnum for OperatorKind {
    fn describe(self) -> (Type, &'static str) {
        match self {
            Self::Bash => (Type::Text, "Runs a script."),
            Self::Exec => (Type::Texts, "Runs `[program, argument, …]` without a shell."),
            Self::Python => (Type::Mapping(&process::PYTHON), "Calls a function: `file.py:function`, or a mapping."),
            Self::Sql => (Type::Mapping(&sql::SQL), "Runs statements in one transaction."),
            Self::SqlCheck => (Type::Mapping(&sql::CHECK), "Runs a query, and fails unless the result passes."),
            Self::SqlCopy => (Type::Mapping(&sql::COPY), "Streams rows from a query or from objects into a table."),
            Self::Http => (Type::Mapping(&http::CHECKED_REQUEST), "Makes a request: a URL, or a mapping."),
            Self::TriggerDag => {
                (Type::Mapping(&other_dag::TRIGGER_DAG), "Starts a run of another DAG: its id, or a mapping.")
            }
            Self::AirflowDag => (Type::Mapping(&other_dag::AIRFLOW_DAG), "Starts a run in an outside Airflow."),
            Self::WaitCommand => (Type::Text, "Runs a script every `poke_interval` until it exits with 0."),
        }
    }
}

pub fn read(kind: OperatorKind, field: Field, process: &Process) -> Option<Operator> {
    Some(match kind {
        OperatorKind::Bash => Operator::Bash { script: field.template()?, process: process.clone() },
        OperatorKind::Exec => Operator::Exec { argv: process::argv(field)?, process: process.clone() },
        OperatorKind::Python => Operator::Python(process::python(field, process)?),
        OperatorKind::Sql => Operator::Sql(sql::query(&field.mapping(&sql::SQL))),
        OperatorKind::SqlCheck => Operator::SqlCheck(sql::check(field)),
        OperatorKind::SqlCopy => Operator::SqlCopy(sql::copy(field)?),
        OperatorKind::Http => Operator::Http(http::checked_request(field)),
        OperatorKind::TriggerDag => other_dag::trigger_dag(field),
        OperatorKind::AirflowDag => other_dag::airflow_dag(field),
        OperatorKind::WaitCommand => Operator::WaitCommand { script: field.template()?, process: process.clone() },
    })
}
