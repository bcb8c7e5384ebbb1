//! What the audit trail records of each command. The match has no default, so a new command cannot be left out.

use super::{Affected, Command, Reply};
use crate::record::{APPROVE, AuditAction, AuditEntry, Author, REJECT};
use crate::time::{Time, Zone, show, show_in};
use crate::{DagId, RunId};

/// How many tasks an entry names.
const TASKS_NAMED: usize = 10;

impl Command {
    /// Returns the entry for a command that the engine has accepted with `reply`. A query or a dry run has none.
    pub fn audit_entry(&self, reply: &Reply, author: &Author, now: Time) -> Option<AuditEntry> {
        let affected = match reply {
            Reply::Affected(affected) if affected.dry_run => return None,
            Reply::Affected(affected) => describe(affected),
            _ => String::new(),
        };
        let of_dag = |action, dag: &DagId| AuditEntry { dag: Some(dag.clone()), ..author.entry(action, &**dag, now) };
        let of_run = |action, dag: &DagId, run_id: &RunId| AuditEntry {
            target: format!("{dag}/{run_id}"),
            run_id: Some(run_id.clone()),
            ..of_dag(action, dag)
        };
        let of_backfill = |action, dag: &DagId, id| AuditEntry {
            target: AuditEntry::backfill_target(dag, id),
            ..of_dag(action, dag)
        };
        Some(match self {
            Self::Trigger { dag, .. } => {
                let Reply::Run(run) = reply else { return None };
                of_run(AuditAction::TriggerRun, dag, &run.run_id)
            }
            Self::Clear { dag, run_id, .. } => of_run(AuditAction::ClearRun, dag, run_id).with_detail(&affected),
            Self::Mark { dag, run_id, mark, .. } => {
                let marked = if mark.tasks.is_empty() { "the whole run" } else { &affected };
                of_run(AuditAction::MarkRun, dag, run_id).with_detail(&format!("as {}: {marked}", mark.state))
            }
            Self::Cancel { dag, run_id: Some(run_id), .. } => of_run(AuditAction::CancelRun, dag, run_id),
            Self::DeleteRun { dag, run_id, .. } => of_run(AuditAction::DeleteRun, dag, run_id),
            Self::Decide { dag, run_id, decision } => {
                let task = &decision.task;
                let (action, detail) = match &decision.chosen[..] {
                    [only] if only == APPROVE => (AuditAction::ApproveTask, task.to_string()),
                    [only] if only == REJECT => (AuditAction::RejectTask, task.to_string()),
                    chosen => (AuditAction::AnswerTask, format!("{task}: {}", chosen.join(", "))),
                };
                AuditEntry { target: format!("{dag}/{run_id}/{task}"), ..of_run(action, dag, run_id) }
                    .with_detail(&detail)
            }
            Self::Pause { dag, paused: true } => of_dag(AuditAction::PauseDag, dag),
            Self::Pause { dag, paused: false } => of_dag(AuditAction::UnpauseDag, dag),
            Self::Cancel { dag, run_id: None, .. } => of_dag(AuditAction::CancelDag, dag).with_detail(&affected),
            Self::Adopt { dag } => of_dag(AuditAction::AdoptDag, dag),
            Self::Release { dag } => of_dag(AuditAction::ReleaseDag, dag),
            Self::DeleteDag { dag, .. } => of_dag(AuditAction::DeleteDag, dag),
            Self::Discard { dag, .. } => of_dag(AuditAction::DiscardEvents, dag).with_detail(&affected),
            Self::Backfill { dag, backfill } => {
                let Reply::Backfill(plan) = reply else { return None };
                let zone = Zone::try_from(plan.timezone.clone()).ok();
                let local = |time: Time| zone.map_or_else(|| show(time), |zone| show_in(time, zone));
                let range = format!("{} to {}", local(backfill.from), local(backfill.to));
                let detail = format!("{range}: {} made, {} run again", count(plan.create, "run"), plan.rerun);
                // A plan has no id in a dry run, or when there is nothing to do.
                of_backfill(AuditAction::StartBackfill, dag, plan.id?).with_detail(&detail)
            }
            Self::CancelBackfill { dag, id, .. } => {
                of_backfill(AuditAction::CancelBackfill, dag, *id).with_detail(&affected)
            }
            Self::SetPool(pool) => {
                let slots = pool.slots.map_or_else(|| "unlimited".to_owned(), |slots| count(slots as usize, "slot"));
                author.entry(AuditAction::SetPool, pool.name.trim(), now).with_detail(&slots)
            }
            Self::DeletePool { name, .. } => author.entry(AuditAction::DeletePool, name.trim(), now),
            // What people do in a linked Airflow is in its own audit log.
            Self::ListPools | Self::ListWorkers | Self::Why { .. } | Self::Link(_) => return None,
        })
    }
}

/// Names the tasks that a command has changed, or else counts what it has changed.
fn describe(affected: &Affected) -> String {
    let tasks = &affected.tasks;
    if tasks.len() > TASKS_NAMED {
        return format!("{} and {} more", tasks[..TASKS_NAMED].join(", "), tasks.len() - TASKS_NAMED);
    }
    if !tasks.is_empty() {
        return tasks.join(", ");
    }
    let counts = [(affected.runs, "run"), (affected.events, "pending event"), (affected.owed_runs, "owed run")];
    let counts = counts.into_iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(counts.map(|(number, noun)| count(number, noun))).join(", ")
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
