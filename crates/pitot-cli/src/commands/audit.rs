//! `pitot audit`: lists who has changed what.

use anyhow::Result;
use clap::Args;
use pitot_client::filter::AuditFilter;
use pitot_model::record::AuditEntry;

use crate::output::{one_line, or_dash, when};
use crate::settings::Context;

#[derive(Args)]
pub struct Audit {
    /// Part of an actor, an action, a target, a detail or a note
    search: Option<String>,
    /// Only this person's or token's changes
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only this action, such as clear_run
    #[arg(long)]
    action: Option<String>,
    /// Only the changes of this DAG and its runs
    #[arg(long)]
    dag: Option<String>,
    /// Only the changes of this run
    #[arg(long, value_name = "RUN_ID", requires = "dag")]
    run: Option<String>,
    /// A date or an instant, in UTC unless it has an offset; or an age, such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The same, for the end of the period
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

impl Audit {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { search, actor, action, dag, run: run_id, since, until, limit } = self;
        let filter = AuditFilter { search, actor, action, dag, run_id, since, until };
        let entries = context.client()?.audit(&filter, limit).await?;
        let header = ["TIME", "ACTOR", "ACTION", "TARGET", "DETAIL", "NOTE"];
        context.output.table(&entries, "No such change is on record.", header, |entry| {
            let AuditEntry { time, actor, action, target, detail, note, .. } = entry.clone();
            [when(time), actor, action.to_string(), target, or_dash(detail), or_dash(note)]
        })
    }
}

/// Returns the line that the description of a run has for an entry.
pub fn line_of_run(AuditEntry { time, actor, action, detail, note, .. }: &AuditEntry) -> String {
    let detail = detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
    let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    one_line(&format!("{} {action} by {actor}{detail}{note}", when(*time))) + "\n"
}
