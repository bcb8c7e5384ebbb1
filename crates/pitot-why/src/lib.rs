//! Finds why a DAG, run or task has not started or finished.
//!
//! The search goes from each missing event, in its partition, back to the task that should have made it. From there it
//! goes on to what that task or its run waits for, through any number of DAGs.
//!
//! This crate does no I/O. It reads through the trait [`Records`], which the server implements on the store, and which
//! the engine's simulation implements on its simulated world.

#![warn(missing_docs)]

mod blame;
mod catalog;
mod finding;
mod ranking;
mod records;
mod search;
mod wording;

use std::sync::Arc;

pub use catalog::{Catalog, KnownDag, awaited_dag, awaited_dags, needed_datasets};
use pitot_model::record::{Headline, Run, Suspect};
use pitot_model::time::Time;
use pitot_model::{DagId, Name};
pub use records::{Arrival, EVENTS_READ, RUNS_READ, Records, Runs};

use crate::search::Search;

/// How many unfinished suspects get a detail from the scheduler. Each costs a command.
const MOST_DESCRIBED: usize = 5;

/// What somebody asks about.
#[derive(Clone)]
pub struct Subject {
    /// The DAG that is asked about.
    pub dag: KnownDag,
    /// One of its runs, or `None` for the DAG as a whole.
    pub run: Option<Arc<Run>>,
    /// A task, group or mapped instance of that run.
    pub task: Option<Name>,
}

/// What the search has found.
#[derive(Debug)]
pub struct Diagnosis {
    /// The most telling cause, in one line.
    pub headline: Headline,
    /// The causes outside the subject, with the most telling one first.
    pub suspects: Vec<Suspect>,
    /// The causes in the subject itself, in the same order.
    pub own: Vec<Suspect>,
    /// The DAGs in which the search has left something unread, because of its limits.
    pub unread: Vec<DagId>,
}

/// Searches for the causes that hold `subject` up at the time `now`. The number of its reads is bounded.
pub async fn diagnose<R: Records>(records: &mut R, subject: &Subject, now: Time) -> Result<Diagnosis, R::Error> {
    let (findings, unread) = Search::new(records, subject).run().await?;
    let findings = ranking::rank(findings, subject, now);
    let headline = wording::headline(findings.first(), subject);
    let mut diagnosis = Diagnosis { headline, suspects: Vec::new(), own: Vec::new(), unread };
    let mut described = 0;
    for finding in findings {
        let mut suspect = wording::suspect(&finding);
        if finding.is_in(subject) {
            diagnosis.own.push(suspect);
            continue;
        }
        if let Some(run) = &finding.run
            && suspect.detail.is_none()
            && !run.state.is_finished()
            && described < MOST_DESCRIBED
        {
            described += 1;
            suspect.detail = records.describe(run, suspect.task.clone()).await;
        }
        diagnosis.suspects.push(suspect);
    }
    Ok(diagnosis)
}
