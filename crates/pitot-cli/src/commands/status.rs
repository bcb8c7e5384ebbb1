//! `pitot why`, `pitot waits` and `pitot datasets`, which show what Pitot is waiting for.

use anyhow::Result;
use clap::Args;
use pitot_client::api::{Dataset, Reason, Suspect, Wait};
use pitot_client::filter::{DatasetFilter, LineageFilter, WaitFilter};
use pitot_model::record::CheckStatus;

use super::OnlyList;
use super::runs::RunName;
use crate::output::{count, one_line, or_dash, when};
use crate::settings::Context;

#[derive(Args)]
pub struct Why {
    dag: String,
    /// A run id, or `latest`
    run: Option<String>,
    task: Option<String>,
}

impl Why {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let run_id = match self.run {
            Some(run) => Some(RunName { dag: self.dag.clone(), run }.run_id(&client).await?),
            None => None,
        };
        let mut reasons = client.why(&self.dag, run_id.as_deref(), self.task.as_deref()).await?;
        if run_id.is_none() {
            let around_dag = LineageFilter { dag: Some(self.dag), ..LineageFilter::default() };
            let mut suspects = client.lineage(&around_dag).await?.suspects;
            // A sentence that the reasons already hold is not printed twice.
            suspects.retain(|suspect| !reasons.iter().any(|reason| reason.text.starts_with(&suspect.text)));
            reasons.extend(suspects.into_iter().map(upstream));
        }
        context.output.print(&reasons, |reasons| reasons.iter().map(line).collect())
    }
}

fn upstream(Suspect { text, run_id, task, detail, .. }: Suspect) -> Reason {
    let run = run_id.map(|run_id| format!(" (run {run_id})")).unwrap_or_default();
    let task = task.map(|task| format!("{task}: ")).unwrap_or_default();
    let detail = detail.map(|detail| format!(": {task}{detail}")).unwrap_or_default();
    Reason { run_id: None, task: None, text: format!("upstream, {text}{run}{detail}"), wait: None }
}

fn line(Reason { run_id, task, text, wait }: &Reason) -> String {
    let subject = match (run_id, task) {
        (_, Some(task)) => format!("  {task}: "),
        (Some(run_id), None) => format!("run {run_id}: "),
        (None, None) => String::new(),
    };
    format!("{subject}{text}\n{}", wait.as_ref().map(|wait| details(wait, "    ")).unwrap_or_default())
}

fn details(wait: &Wait, indent: &str) -> String {
    let CheckStatus { seeks, last_seen, error, checked_at, next_check } = &wait.check;
    let fields = [
        ("seeks", Some(seeks.clone())),
        ("last saw", last_seen.clone()),
        ("error", error.clone()),
        ("checked", checked_at.map(when)),
        ("next check", Some(next_check.map_or("as soon as something changes".to_owned(), when))),
        ("deadline", Some(when(wait.deadline))),
        ("shared by", (wait.shared_by > 1).then(|| format!("{} waits", wait.shared_by))),
    ];
    labelled(indent, fields)
}

/// A line for each field that has a value.
fn labelled(indent: &str, fields: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    fields.into_iter().filter_map(|(name, value)| Some(format!("{indent}{name:11}{}\n", one_line(&value?)))).collect()
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Waits {
    #[command(subcommand)]
    list: Option<OnlyList>,
    /// Only this DAG's waits
    dag: Option<String>,
    /// Only those with this text in their DAG or task, or in what they seek, last saw or failed with
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

impl Waits {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let filter = WaitFilter { dag: self.dag, search: self.search, ..WaitFilter::default() };
        let oldest = client.waits(&filter, self.limit).await?;
        // Only a triggerer knows which waits fail. If none answers, each of the oldest waits says so.
        let failing = WaitFilter { failing: Some(true), ..filter };
        let mut waits = client.waits(&failing, self.limit).await.unwrap_or_default();
        let identity = |wait: &Wait| (wait.dag.clone(), wait.run_id.clone(), wait.task.clone());
        let listed = std::collections::HashSet::<_>::from_iter(waits.iter().map(identity));
        waits.extend(oldest.into_iter().filter(|wait| !listed.contains(&identity(wait))));
        waits.truncate(self.limit);
        context.output.print(&waits, |waits| {
            let blocks = waits.iter().map(|wait| {
                format!("{} {} {} ({})\n{}", wait.dag, wait.run_id, wait.task, wait.kind, details(wait, "  "))
            });
            let end = match waits.len() {
                0 => "Nothing is waiting.",
                shown if shown == self.limit => "These are the failing and the oldest; --limit shows more.",
                _ => "",
            };
            blocks.collect::<String>() + end
        })
    }
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Datasets {
    #[command(subcommand)]
    list: Option<OnlyList>,
    /// Only the datasets whose names contain this
    name: Option<String>,
}

impl Datasets {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut datasets = context.client()?.datasets(&DatasetFilter::default(), usize::MAX).await?;
        datasets.retain(|one| self.name.as_ref().is_none_or(|name| one.dataset.contains(name.trim())));
        context.output.print(&datasets, |datasets| match datasets.is_empty() {
            true => "No such dataset is named in a file or has had an event.".to_owned(),
            false => datasets.iter().map(describe).collect(),
        })
    }
}

fn describe(dataset: &Dataset) -> String {
    let last = dataset.last_event_at.map(|at| format!(", the last at {}", when(at))).unwrap_or_default();
    let verdict = if dataset.late { "LATE" } else { "fresh" };
    let freshness =
        dataset.freshness.as_ref().map(|span| format!("; {verdict}, expected every {span}")).unwrap_or_default();
    let events = count(dataset.events as usize, "event");
    let watch = dataset.watch.iter().flat_map(|watch| {
        let cost = (watch.requests_per_day > 0).then(|| format!(", at {} requests a day", watch.requests_per_day));
        [
            ("watcher", Some(watch.state.to_string() + &cost.unwrap_or_default())),
            ("seeks", Some(watch.check.seeks.clone())),
            ("last saw", watch.check.last_seen.clone()),
            ("error", watch.check.error.clone()),
            ("checked", watch.check.checked_at.map(when)),
            ("next check", Some(or_dash(watch.check.next_check.map(when)))),
        ]
    });
    format!("{}: {events}{last}{freshness}\n{}", dataset.dataset, labelled("  ", watch))
}
