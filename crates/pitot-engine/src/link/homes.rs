//! Moves a DAG between Airflow and Pitot, and refuses what only its home may do.

use pitot_model::record::{EventSeq, Home, LinkRecord, NewEvent};
use pitot_model::scheduling::{Affected, Command, Refusal};
use pitot_model::{DagId, RunId};

use super::LinkState;
use crate::Engine;
use crate::catalog::DagEntry;

/// How many deleted runs of one DAG may wait for the deletion of their copies.
const DELETIONS_AHEAD: usize = 1_000;

impl Engine {
    pub(super) fn link_of(&self, dag: &DagId) -> Result<LinkRecord, Refusal> {
        let link = self.catalog.find(dag)?.record().link.clone();
        link.ok_or_else(|| Refusal::Conflict(format!("the linked Airflow has not shown a DAG {dag} so far")))
    }

    /// Whether a DAG must make and start no run yet, since Airflow may be running it, or may have runs that come first.
    pub(crate) fn awaits_airflow(&self, entry: &DagEntry) -> bool {
        let record = entry.record();
        match self.link {
            LinkState::Off => false,
            LinkState::Unheard => record.link.is_some() || record.first_seen >= self.restored_at,
            LinkState::Heard => record.link.as_ref().is_some_and(|link| !link.has_history),
        }
    }

    /// Pauses a new DAG from an Airflow file, since the linked Airflow may be about to load the same file.
    pub(crate) fn hold_new_dag_for_airflow(&mut self, dag: &DagId) {
        if self.catalog[dag].plan().dag.airflow.is_some() && self.link != LinkState::Off {
            self.catalog.set_paused(dag, true);
        }
    }

    /// Links the DAGs that Airflow has. A DAG that is unpaused there belongs to Airflow, whatever it did here.
    pub(super) fn on_dags_seen(&mut self, dags: Vec<(DagId, bool)>) {
        if std::mem::replace(&mut self.link, LinkState::Heard) == LinkState::Unheard {
            self.dags_to_review.extend(self.catalog.dags().map(|entry| entry.record().id.clone()));
        }
        for (id, is_paused_there) in dags {
            let Some(entry) = self.catalog.get(&id) else { continue };
            let known = entry.record().link.clone();
            let is_held_here = entry.record().paused && !self.has_running_run(&id);
            let home = match known.as_ref().map(|link| link.home) {
                None if is_held_here => Home::Airflow,
                None | Some(Home::Pitot) if is_paused_there => Home::Pitot,
                None | Some(Home::Pitot) => Home::Releasing,
                Some(home) => home,
            };
            let first =
                LinkRecord { home, since: self.now, is_paused_there, has_history: false, deleted_runs: Vec::new() };
            self.relink(&id, LinkRecord { home, is_paused_there, ..known.unwrap_or(first) });
        }
    }

    /// Begins to move a DAG to Pitot, or calls its release off. The link does the rest.
    pub(crate) fn adopt(&mut self, dag: &DagId) -> Result<Affected, Refusal> {
        let link = self.link_to_move(dag)?;
        match link.home {
            Home::Airflow if self.catalog[dag].record().missing_since.is_some() => Err(Refusal::Conflict(format!(
                "no file here defines DAG {dag}, so Pitot cannot run it; `pitot dags problems` lists the files that \
                 could not be loaded"
            ))),
            Home::Airflow => {
                self.relink(dag, LinkRecord { home: Home::Adopting, since: self.now, ..link });
                Ok(Affected::default())
            }
            Home::Adopting | Home::Pitot => Ok(Affected::default()),
            // The link reports the DAG as unpaused in Airflow before it unpauses it there.
            Home::Releasing if link.is_paused_there => {
                let home = if self.catalog.is_paused(dag) { Home::Adopting } else { Home::Pitot };
                self.relink(dag, LinkRecord { home, ..link });
                self.refold(dag);
                Ok(Affected::default())
            }
            Home::Releasing => {
                Err(Refusal::Conflict(format!("DAG {dag} is being handed back to Airflow; adopt it once that is done")))
            }
        }
    }

    /// Begins to move a DAG to Airflow, or calls its adoption off. The link does the rest.
    pub(crate) fn release(&mut self, dag: &DagId) -> Result<Affected, Refusal> {
        let link = self.link_to_move(dag)?;
        if matches!(link.home, Home::Pitot | Home::Adopting) {
            self.relink(dag, LinkRecord { home: Home::Releasing, ..link });
        }
        Ok(Affected::default())
    }

    fn link_to_move(&self, dag: &DagId) -> Result<LinkRecord, Refusal> {
        if self.link == LinkState::Off {
            return Err(Refusal::Conflict("Pitot is linked to no Airflow; start it with --airflow CONN".to_owned()));
        }
        self.link_of(dag)
    }

    fn relink(&mut self, dag: &DagId, link: LinkRecord) {
        let is_releasing = link.home == Home::Releasing;
        if self.catalog.set_link(dag, Some(link)) {
            // An asset's watchers run on only one side.
            self.batch.reload_watches();
            self.dags_to_review.insert(dag.clone());
        }
        if is_releasing && self.has_running_run(dag) {
            // The runs of a paused DAG would never end.
            _ = self.set_paused(dag, false);
        }
    }

    /// Queues the runs of a DAG that is being released, if they only wait for their previous runs. They then move with
    /// the DAG. Otherwise the release would wait for them, and they for a run that it holds back.
    pub(crate) fn requeue_for_release(&mut self, dag: &DagId) {
        let Some(entry) = self.catalog.get(dag).filter(|entry| entry.record().home() == Some(Home::Releasing)) else {
            return;
        };
        for key in Vec::from_iter(entry.runs.running().filter(|&key| self.followers.is_stalled(&self.runs[key]))) {
            self.requeue(key);
        }
    }

    fn has_running_run(&self, dag: &DagId) -> bool {
        self.catalog[dag].runs.has_running()
    }

    pub(super) fn finish_adopting(
        &mut self,
        dag: &DagId,
        counted_through: EventSeq,
        also_counted: &[EventSeq],
        owed: Vec<NewEvent>,
    ) -> Result<(), Refusal> {
        let link = self.link_of(dag)?;
        if link.home != Home::Adopting {
            return Ok(());
        }
        self.leave_events_to_airflow(dag, |seq| seq <= counted_through || also_counted.contains(&seq));
        for event in owed {
            self.batch.add_event(event);
        }
        self.relink(dag, LinkRecord { home: Home::Pitot, is_paused_there: true, has_history: false, ..link });
        self.set_paused(dag, false).map(drop)
    }

    pub(super) fn finish_releasing(&mut self, dag: &DagId) -> Result<(), Refusal> {
        let link = self.link_of(dag)?;
        if link.home != Home::Releasing || self.has_running_run(dag) {
            return Ok(());
        }
        self.leave_events_to_airflow(dag, |_| true);
        self.relink(dag, LinkRecord { home: Home::Airflow, is_paused_there: false, ..link });
        self.set_paused(dag, true).map(drop)
    }

    fn leave_events_to_airflow(&mut self, dag: &DagId, is_counted_there: impl Fn(EventSeq) -> bool) {
        let entry = self.catalog.dag_mut(dag);
        let counted = Vec::from_iter(entry.inbox.iter().map(|event| event.seq).filter(|&seq| is_counted_there(seq)));
        for seq in counted {
            entry.drop_event(seq, "Airflow accounted for it while the DAG moved", &mut self.batch);
        }
    }

    /// Refuses a command that would act on a DAG here while Airflow runs it. A trigger and a clear are requests, which
    /// the link passes on.
    pub(crate) fn check_home(&self, command: &Command) -> Result<(), Refusal> {
        let (dag, advice) = match command {
            Command::Pause { dag, paused: false } => (dag, format!("`pitot airflow adopt {dag}` moves it here")),
            Command::Cancel { dag, .. }
            | Command::Mark { dag, .. }
            | Command::DeleteRun { dag, .. }
            | Command::Backfill { dag, .. } => (dag, "do this there".to_owned()),
            _ => return Ok(()),
        };
        let runs_there = self.catalog.get(dag).is_some_and(|entry| entry.record().runs_in_airflow());
        if runs_there && self.link != LinkState::Off {
            return Err(Refusal::Conflict(format!("DAG {dag} runs in Airflow; {advice}")));
        }
        Ok(())
    }

    /// Pauses or unpauses a DAG for a person. Without a linked Airflow, an unpause takes the DAG over for good.
    pub(crate) fn pause_by_hand(&mut self, dag: &DagId, paused: bool) -> Result<Affected, Refusal> {
        let is_elsewhere = self.catalog.find(dag)?.record().home().is_some_and(|home| home != Home::Pitot);
        if !paused && is_elsewhere && self.link == LinkState::Off {
            self.catalog.set_link(dag, None);
            self.refold(dag);
            self.dags_to_review.insert(dag.clone());
        }
        self.set_paused(dag, paused)
    }

    /// Notes that Airflow's copy of a run is to be deleted too. Otherwise the link would bring the run back.
    pub(crate) fn note_deletion(&mut self, dag: &DagId, run_id: &RunId) -> Result<(), Refusal> {
        let link = self.catalog[dag].record().link.clone();
        let Some(mut link) = link.filter(|_| self.link != LinkState::Off) else { return Ok(()) };
        if link.deleted_runs.len() >= DELETIONS_AHEAD {
            return Err(Refusal::Conflict(format!(
                "Airflow still has to delete its copies of {DELETIONS_AHEAD} runs of DAG {dag}; try again later"
            )));
        }
        link.deleted_runs.push(run_id.clone());
        self.catalog.set_link(dag, Some(link));
        Ok(())
    }
}
