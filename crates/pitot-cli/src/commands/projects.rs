//! `pitot projects`, which shows what is deployed.

use anyhow::Result;
use clap::Args;
use pitot_model::record::{ProjectStatus, short_commit};

use super::OnlyList;
use crate::output::{count, or_dash};
use crate::settings::Context;

#[derive(Args)]
pub struct Projects {
    #[command(subcommand)]
    _list: Option<OnlyList>,
}

impl Projects {
    pub async fn run(self, context: &Context) -> Result<()> {
        let projects = context.client()?.projects().await?;
        let header = ["PROJECT", "REPOSITORY", "COMMIT", "STATE"];
        context.output.table(&projects, "No scheduler has read a project yet.", header, |project| {
            let commit = project.commit.as_deref().map(short_commit);
            [project.name.to_string(), or_dash(project.git.as_ref()), or_dash(commit), state(project)]
        })
    }
}

fn state(project: &ProjectStatus) -> String {
    let broken = &project.broken_files;
    let errors = (!broken.is_empty()).then(|| format!("errors in {}", count(broken.len(), "file")));
    project.trouble.clone().or(project.describe_loading()).or(errors).unwrap_or_else(|| "ok".to_owned())
}
