//! `pitot backfill`: starts a backfill and shows its progress, or lists and cancels backfills.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use pitot_client::Client;
use pitot_client::api::{self, BackfillState, NewBackfill};
use pitot_model::JsonMap;
use pitot_model::record::RunState;
use pitot_model::scheduling::{BackfillDate, BackfillPlan, Reprocess};
use pitot_model::time::{Time, Zone, show_in};

use super::preview::say_how_to_confirm;
use super::{Preview, exit_code, json_object, report};
use crate::output::{count, or_dash, table};
use crate::settings::Context;

const PROGRESS_POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Backfill {
    #[command(subcommand)]
    action: Option<Action>,
    #[arg(required = true)]
    dag: Option<String>,
    /// The first logical date; in the DAG's time zone unless it has an offset
    #[arg(long, required = true, aliases = ["from-date", "start-date"], value_name = "TIME")]
    from: Option<String>,
    /// The last logical date, inclusive; a date alone means that whole day
    #[arg(long, required = true, aliases = ["to-date", "end-date"], value_name = "TIME")]
    to: Option<String>,
    /// Which finished runs to run again: none, failed or completed
    #[arg(long, default_value_t, alias = "reprocess-behavior", value_name = "MODE")]
    reprocess: Reprocess,
    /// The backfill's own limit [default: 10]
    #[arg(long, value_name = "N")]
    max_active_runs: Option<u32>,
    /// Newest first
    #[arg(long, alias = "run-backwards")]
    backwards: bool,
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    conf: Option<JsonMap>,
    #[command(flatten)]
    preview: Preview,
    /// Return at once; without it, the exit code is 1 if a run fails
    #[arg(long)]
    detach: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List backfills, with their progress
    List,
    /// Cancel a backfill's unfinished runs
    Cancel {
        id: u64,
        #[command(flatten)]
        preview: Preview,
    },
}

impl Backfill {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let client = context.client()?;
        let output = context.output;
        match self.action {
            None => return self.start(context, &client).await,
            Some(Action::List) => {
                let backfills = client.backfills().await?;
                output.table(&backfills, "No backfills.", ["ID", "DAG", "FROM", "TO", "RUNS"], |backfill| {
                    [
                        backfill.id.to_string(),
                        backfill.dag.to_string(),
                        local(backfill.from, &backfill.timezone),
                        local(backfill.to, &backfill.timezone),
                        progress(backfill),
                    ]
                })?;
            }
            Some(Action::Cancel { id, preview }) => {
                report(output, "cancelled", &preview.bind(&client).cancel_backfill(id, preview.dry_run).await?)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn start(self, context: &Context, client: &Client) -> Result<ExitCode> {
        let Self { reprocess, max_active_runs, backwards, conf, preview, .. } = self;
        let dry_run = preview.dry_run;
        let (Some(dag), Some(from), Some(to)) = (self.dag, self.from, self.to) else {
            bail!("give a DAG, --from and --to")
        };
        let new = NewBackfill { from, to, reprocess, max_active_runs, backwards, conf, dry_run };
        let plan = preview.bind(client).start_backfill(&dag, &new).await?;
        if plan.paused {
            crate::stderr::say(&format!(
                "warning: DAG {dag} is paused, so these runs stay queued until it is unpaused"
            ));
        }
        let Some(id) = plan.id.filter(|_| !self.detach) else {
            context.output.print(&plan, |plan| describe(plan, dry_run))?;
            say_how_to_confirm(context.output, plan.preview.as_deref());
            return Ok(ExitCode::SUCCESS);
        };
        crate::stderr::say(&format!(
            "{}\nIt goes on if you stop watching; `pitot backfill cancel {id}` ends it.",
            describe(&plan, false)
        ));
        let ended = watch(client, id, plan.create + plan.rerun).await?;
        context.output.print(&ended, |ended| format!("backfill {id} has ended: {}", progress(ended)))?;
        Ok(exit_code(ended.state == BackfillState::Success))
    }
}

fn describe(plan: &BackfillPlan, dry_run: bool) -> String {
    let totals =
        format!("{} to make, {} to run again, {} left alone", count(plan.create, "run"), plan.rerun, plan.leave);
    let row =
        |date: &BackfillDate| [local(date.logical_date, &plan.timezone), date.action.to_string(), or_dash(date.state)];
    let rows = plan.dates.iter().map(row);
    match plan.id {
        Some(id) => format!("backfill {id}: {totals}"),
        None if dry_run => format!("{}\n\n{totals}", table(["LOGICAL DATE", "ACTION", "STATE NOW"], rows)),
        None => format!("{totals}; --reprocess runs finished ones again"),
    }
}

/// Shows a time as the clocks of a DAG's zone do, with their offset.
fn local(time: Time, zone: &str) -> String {
    show_in(time, Zone::try_from(zone.to_owned()).unwrap_or(Zone::UTC))
}

fn progress(backfill: &api::Backfill) -> String {
    let cancelled_in = |state: &RunState| if *state == RunState::Failed { backfill.cancelled } else { 0 };
    let counts = backfill.runs.iter().map(|(state, runs)| (runs - cancelled_in(state), state.to_string()));
    let counts = counts.chain([(backfill.cancelled, "cancelled".to_owned())]).filter(|(runs, _)| *runs > 0);
    Vec::from_iter(counts.map(|(runs, state)| format!("{runs} {state}"))).join(", ")
}

async fn watch(client: &Client, id: u64, total: usize) -> Result<api::Backfill> {
    let bar = ProgressBar::new(total as u64)
        .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len}  {msg}  eta {eta}")?);
    loop {
        let backfill = client.backfill(id).await?;
        bar.set_position(backfill.runs.iter().filter(|(state, _)| state.is_finished()).map(|(_, runs)| runs).sum());
        bar.set_message(progress(&backfill));
        if backfill.state != BackfillState::Running {
            bar.finish_and_clear();
            return Ok(backfill);
        }
        tokio::time::sleep(PROGRESS_POLL).await;
    }
}
