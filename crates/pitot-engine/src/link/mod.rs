//! Decides where a DAG runs that a linked Airflow has too, and what becomes of the runs that Airflow reports.
//!
//! A DAG runs only at its home. The other side keeps copies of its runs, and passes on the runs that are requested there.

mod copies;
mod homes;
mod layout;

use pitot_model::scheduling::{Affected, LinkStep, Refusal, StoredRun};

use crate::Engine;

/// What the engine knows of a linked Airflow in this term.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum LinkState {
    /// The settings name no Airflow.
    #[default]
    Off,
    /// The link has not looked at Airflow yet. Somebody may have unpaused a DAG there while Pitot was down.
    Unheard,
    Heard,
}

impl Engine {
    pub(crate) fn take_link_step(&mut self, step: LinkStep, own: Option<StoredRun>) -> Result<Affected, Refusal> {
        match step {
            LinkStep::Seen(dags) => self.on_dags_seen(dags),
            LinkStep::Outline(dag) => self.catalog.define_outline(dag, self.now, &mut self.batch),
            LinkStep::Copy(copy) => self.on_copy(*copy, own)?,
            LinkStep::Gone { .. } => own.into_iter().for_each(|own| self.on_gone(&own)),
            LinkStep::Refused { reason, .. } => own.into_iter().for_each(|own| self.on_refused(&own, &reason)),
            LinkStep::Reconciled { dag, deleted_runs } => {
                let mut link = self.link_of(&dag)?;
                link.has_history = true;
                link.deleted_runs.retain(|run_id| !deleted_runs.contains(run_id));
                self.catalog.set_link(&dag, Some(link));
                self.dags_to_review.insert(dag);
            }
            LinkStep::Adopted { dag, counted_through, also_counted, owed } => {
                self.finish_adopting(&dag, counted_through, &also_counted, owed)?;
            }
            LinkStep::Released(dag) => self.finish_releasing(&dag)?,
        }
        Ok(Affected::default())
    }
}
