//! The commands on a DAG's whole backlog: cancel, discard and delete. `sliced/` carries them out.

use pitot_model::DagId;
use pitot_model::record::{RunKey, RunSelection};
use pitot_model::scheduling::{Affected, Discard, Expected, Refusal};
use serde_json::json;

use super::contract::Contract;
use crate::Engine;

impl Engine {
    /// Returns the last run that existed at the preview which a command confirms.
    pub(crate) fn last_run_of_preview(&self, expected: Option<&Expected>) -> Option<RunKey> {
        Some(Contract::new(Some(expected?), self.cursor(), self.now).ok()?.runs().through)
    }

    pub(super) fn cancel_backfill(
        &mut self,
        dag: &DagId,
        id: u64,
        dry_run: bool,
        contract: &Contract,
    ) -> Result<Affected, Refusal> {
        self.catalog.find(dag)?;
        let preview = contract.check(json!(["cancel backfill", id]), dry_run)?;
        let selection = RunSelection { backfill: Some(id), ..contract.runs() };
        let runs = if dry_run { self.count_at_most(dag, selection) } else { self.cancel_runs(dag, selection) };
        Ok(Affected { runs, dry_run, preview, ..Affected::default() })
    }

    /// Cancels a DAG's runs, discards its pending events, and gives up the runs that its schedule owes.
    pub(super) fn cancel_all(&mut self, dag: &DagId, dry_run: bool, contract: &Contract) -> Result<Affected, Refusal> {
        let preview = contract.check(json!(["cancel all", dag]), dry_run)?;
        let entry = self.catalog.find(dag)?;
        let owed_runs = entry.ticks_owed(contract.time());
        let pending = contract.events(&Discard::default(), "the DAG's runs and backlog were cancelled");
        if dry_run {
            let events = self.count_events(dag, &pending);
            let runs = self.count_at_most(dag, contract.runs());
            return Ok(Affected { runs, events, owed_runs, dry_run, preview, ..Affected::default() });
        }
        // A timetable in Python may owe runs that it has not named yet.
        let may_owe_runs = owed_runs > 0 || entry.plan().dag.python_schedule().is_some();
        let has_moved_on = entry.record().last_tick.is_some_and(|tick| tick > contract.time());
        if may_owe_runs && !has_moved_on {
            self.catalog.set_last_tick(dag, contract.time().min(self.now));
        }
        let events = self.drop_events(dag, pending);
        let runs = self.cancel_runs(dag, contract.runs());
        Ok(Affected { runs, events, owed_runs, ..Affected::default() })
    }

    pub(super) fn discard(&mut self, dag: &DagId, discard: &Discard, contract: &Contract) -> Result<Affected, Refusal> {
        let Discard { dataset, partition, seq, seqs, dry_run } = discard;
        let preview = contract.check(json!(["discard", dag, dataset, partition, seq, seqs]), *dry_run)?;
        self.catalog.find(dag)?;
        let selection = contract.events(discard, "it was discarded by hand");
        let events = if *dry_run { self.count_events(dag, &selection) } else { self.drop_events(dag, selection) };
        Ok(Affected { events, dry_run: *dry_run, preview, ..Affected::default() })
    }

    pub(super) fn delete_dag(&mut self, dag: &DagId, contract: &Contract) -> Result<Affected, Refusal> {
        let record = self.catalog.find(dag)?.record();
        if record.missing_since.is_none() {
            return Err(Refusal::Conflict(format!("{} still defines DAG {dag}; remove it there first", record.file)));
        }
        contract.check(json!(["cancel all", dag]), false)?;
        // What has arrived since a preview cannot outlive its DAG.
        let present = Contract::new(None, self.cursor(), self.now)?;
        self.plan_deletion(dag);
        self.cancel_all(dag, false, &present)
    }
}
