//! What a comparison has found. These types are the command's JSON.

use std::collections::BTreeSet;

use pitot_connect::RunDates;
use pitot_model::definition::{Dag, TriggerRule};
use serde::Serialize;
use strum::Display;

use super::dates::timetable_of;
use super::links::Link;

#[derive(Serialize)]
pub struct Report {
    /// Airflow's release and address.
    pub airflow: String,
    /// The DAGs that are easiest to move come first.
    pub dags: Vec<DagReport>,
}

impl Report {
    pub fn new(airflow: String, mut dags: Vec<DagReport>) -> Self {
        dags.sort_by_cached_key(|dag| {
            let linked = BTreeSet::from_iter(dag.links.iter().map(|link| (&link.dag, &link.template))).len();
            let is_paused = dag.findings.paused == Some(true);
            let is_unproven = dag.findings.runs_compared == 0;
            (dag.result, is_paused, linked, is_unproven, dag.tasks - dag.native_tasks, dag.dag.clone())
        });
        Self { airflow, dags }
    }

    pub fn is_alike(&self) -> bool {
        self.dags.iter().all(|dag| dag.result == Verdict::Alike)
    }
}

#[derive(Serialize)]
pub struct DagReport {
    pub dag: String,
    pub result: Verdict,
    /// What starts the DAG in Pitot.
    pub schedule: Option<String>,
    /// How many tasks the DAG has in Pitot.
    pub tasks: usize,
    pub native_tasks: usize,
    #[serde(flatten)]
    pub findings: Findings,
    pub links: Vec<Link>,
}

impl DagReport {
    /// `ours` is the DAG as Pitot has loaded it.
    pub fn new(id: &str, ours: Option<&Dag>, findings: Findings, links: Vec<Link>) -> Self {
        let result = match findings.differences.first() {
            None => Verdict::Alike,
            Some(Difference::OnlyInAirflow { .. }) => Verdict::OnlyInAirflow,
            Some(Difference::OnlyInPitot { .. }) => Verdict::OnlyInPitot,
            Some(Difference::Unread { .. }) => Verdict::Unread,
            Some(_) => Verdict::Differs,
        };
        let tasks = ours.map(|dag| dag.tasks.as_slice()).unwrap_or_default();
        Self {
            dag: id.to_owned(),
            result,
            schedule: ours.and_then(schedule_of),
            tasks: tasks.len(),
            native_tasks: tasks.iter().filter(|task| task.in_airflow().is_none()).count(),
            findings,
            links,
        }
    }
}

fn schedule_of(dag: &Dag) -> Option<String> {
    match (timetable_of(dag), &dag.triggered_by) {
        (Some(timetable), Some(_)) => Some(format!("{} or assets", timetable.schedule)),
        (Some(timetable), None) => Some(timetable.schedule.to_string()),
        (None, Some(_)) => Some("assets".to_owned()),
        (None, None) => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[strum(to_string = "alike")]
    Alike,
    #[strum(to_string = "differs")]
    Differs,
    #[strum(to_string = "only in Airflow")]
    OnlyInAirflow,
    #[strum(to_string = "only in Pitot")]
    OnlyInPitot,
    #[strum(to_string = "unread")]
    Unread,
}

/// What the two sides have shown of one DAG.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// Whether the DAG is paused in Airflow.
    pub paused: Option<bool>,
    /// How many of Airflow's scheduled runs were held against Pitot's timetable.
    pub runs_compared: usize,
    pub next_run: Option<NextRun>,
    pub differences: Vec<Difference>,
}

impl Findings {
    /// Returns the findings of a comparison that `difference` has cut short.
    pub fn only(difference: Difference) -> Self {
        Self { differences: vec![difference], ..Self::default() }
    }
}

/// The next scheduled run on each side.
#[derive(Debug, Serialize)]
pub struct NextRun {
    pub airflow: Option<RunDates>,
    pub pitot: Option<RunDates>,
    pub result: NextRunResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NextRunResult {
    Alike,
    /// Airflow's is overdue. It lies on Pitot's timetable, and was the last one due there when Airflow stored it.
    AlikeWhenStored,
    Differs,
    /// They were not compared, since Airflow names no next run until the DAG has room for one.
    AtMaxActiveRuns,
    /// They were not compared, since Airflow has made the run that it names.
    AlreadyMade,
    /// They were not compared, since none of the runs that were read is a scheduled one.
    LastRunNotFound,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Airflow,
    Pitot,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Difference {
    OnlyInAirflow { file: String },
    OnlyInPitot { file: String },
    Unread { message: String },
    PitotError { file: String, line: u32, message: String },
    AirflowError { file: String, message: String },
    TimetableError { message: String },
    Task { task: String, only_in: Side },
    Edge { from: String, to: String, only_in: Side },
    TriggerRule { task: String, airflow: String, pitot: TriggerRule },
    PastRun { run: String, airflow: RunDates, pitot: Option<RunDates> },
    NextRun { airflow: Option<RunDates>, pitot: Option<RunDates> },
}
