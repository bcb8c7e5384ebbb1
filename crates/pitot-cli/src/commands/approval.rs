//! `pitot tasks approval`, `approve` and `reject`, for a task that waits for a person.

use anyhow::Result;
use clap::Args;
use pitot_client::api::{Approval, NewAnswer};
use pitot_model::JsonMap;

use super::json_object;
use super::runs::RunName;
use crate::output::when;
use crate::settings::Context;

#[derive(Args)]
pub struct TaskName {
    #[command(flatten)]
    run: RunName,
    /// A task, or a mapped instance such as 'sign[3]'
    task: String,
}

impl TaskName {
    pub async fn show(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let run_id = self.run.run_id(&client).await?;
        context.output.print(&client.approval(&self.run.dag, &run_id, &self.task).await?, describe)
    }

    pub async fn reject(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let run_id = self.run.run_id(&client).await?;
        let done = client.reject(&self.run.dag, &run_id, &self.task, &NewAnswer::default()).await?;
        context.output.print(&done, |done| done.message.clone())
    }
}

fn describe(Approval { request, .. }: &Approval) -> String {
    let mut lines = vec![request.message.clone()];
    lines.extend(request.description.clone());
    let several = if request.multiple { " (one or more)" } else { "" };
    lines.push(format!("\nOptions{several}: {}", request.options.join(", ")));
    lines.extend(request.params.iter().map(|param| format!("Param {}: {}", param.name, param.value)));
    lines.extend(request.assignees.iter().map(|assignee| format!("Assigned to {}", assignee.name)));
    lines.extend(request.deadline.map(|deadline| format!("Waits until {}", when(deadline))));
    lines.join("\n")
}

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    name: TaskName,
    /// Choose this option of an Airflow operator; may be repeated [default: Approve, or the only option]
    #[arg(long = "option", value_name = "OPTION")]
    options: Vec<String>,
    /// Values for the params of an Airflow operator [default: their own]
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    params: Option<JsonMap>,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { name: TaskName { run, task }, options, params } = self;
        let client = context.client()?;
        let run_id = run.run_id(&client).await?;
        let answer = NewAnswer { id: None, options, params: params.unwrap_or_default() };
        context.output.print(&client.approve(&run.dag, &run_id, &task, &answer).await?, |done| done.message.clone())
    }
}
