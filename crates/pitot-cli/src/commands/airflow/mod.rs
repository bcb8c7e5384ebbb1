//! The commands for working beside a running Airflow.

mod compare;
mod moving;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::settings::Context;

#[derive(Subcommand)]
pub enum Airflow {
    /// Compare a running Airflow with the DAG folder, and change neither; exit 1 if they differ
    Compare(compare::Compare),
    /// Move a DAG from the linked Airflow to Pitot, with its recent history
    Adopt(moving::Move),
    /// Hand a DAG back to the linked Airflow, with the runs that it has had here
    Release(moving::Move),
    /// List the DAGs of the linked Airflow, and where each runs
    Status,
}

impl Airflow {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        match self {
            Self::Compare(compare) => return compare.run(context).await,
            Self::Adopt(moving) => moving.adopt(&context).await?,
            Self::Release(moving) => moving.release(&context).await?,
            Self::Status => moving::status(&context).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
