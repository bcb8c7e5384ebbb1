//! The commands for working beside a running Airflow.

mod compare;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::settings::Context;

#[derive(Subcommand)]
pub enum Airflow {
    /// Compare a running Airflow with the DAG folder, and change neither; exit 1 if they differ
    Compare(compare::Compare),
}

impl Airflow {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        match self {
            Self::Compare(compare) => compare.run(context).await,
        }
    }
}
