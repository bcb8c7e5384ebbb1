//! The flags that preview a command and confirm a preview, and the report of what a command touches.

use anyhow::Result;
use clap::Args;
use pitot_client::Client;
use pitot_model::Name;
use pitot_model::scheduling::Affected;

use crate::output::{Output, count};

const TASKS_NAMED: usize = 20;

#[derive(Args)]
pub struct Preview {
    /// Only show what it would do
    #[arg(long)]
    pub dry_run: bool,
    /// Touch nothing but what the dry run that printed this showed
    #[arg(long, value_name = "PREVIEW", conflicts_with = "dry_run")]
    confirm: Option<String>,
}

impl Preview {
    /// Returns a client that holds its command to the preview, if one is confirmed.
    pub fn bind(&self, client: &Client) -> Client {
        client.confirming(self.confirm.clone())
    }
}

/// Says how to confirm a dry run. It goes to stderr, so that stdout holds only the result.
pub fn say_how_to_confirm(output: Output, preview: Option<&str>) {
    if let Some(preview) = preview.filter(|_| !output.json) {
        crate::stderr::say(&format!("To do just this, replace --dry-run with --confirm {preview}"));
    }
}

/// Says what a command did. `done` is its verb in the past, such as `cancelled`.
pub fn report(output: Output, done: &str, affected: &Affected) -> Result<()> {
    output.print(affected, |affected| {
        let would = if affected.dry_run { "would have " } else { "" };
        let mut text = format!("{would}{done} {}{}", amounts(affected), listed(&affected.tasks));
        for (tasks, fate) in consequences(affected) {
            text += &format!("\n{fate}:{}", listed(tasks));
        }
        text
    })?;
    say_how_to_confirm(output, affected.preview.as_deref());
    Ok(())
}

/// Returns the tasks that a command affects besides those that it names, with what happens to them.
pub fn consequences(affected: &Affected) -> impl Iterator<Item = (&[Name], &'static str)> {
    let all = [(&affected.also_run[..], "this lets run"), (&affected.removed[..], "the latest version removes")];
    all.into_iter().filter(|(tasks, _)| !tasks.is_empty())
}

pub fn amounts(Affected { runs, tasks, events, owed_runs, .. }: &Affected) -> String {
    let runs = if tasks.is_empty() { *runs } else { 0 };
    let counts = [(runs, "run"), (tasks.len(), "task"), (*events, "pending event"), (*owed_runs, "owed scheduled run")];
    let parts = counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun));
    let parts = Vec::from_iter(parts);
    if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") }
}

fn listed(tasks: &[Name]) -> String {
    let names: String = tasks.iter().take(TASKS_NAMED).map(|task| format!("\n  {task}")).collect();
    match tasks.len().saturating_sub(TASKS_NAMED) {
        0 => names,
        more => format!("{names}\n  and {more} more, which --json lists"),
    }
}
