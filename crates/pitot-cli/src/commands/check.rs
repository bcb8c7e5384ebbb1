//! Commands that read the DAG folder and need no server.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Args;
use pitot_model::DagId;
use pitot_model::definition::{Dag, Problem, Severity};
use pitot_model::scheduling::WantedRuns;
use pitot_model::time::{self, Time};
use pitot_model::timetable::{PlannedRun, Tick};
use serde::Serialize;

use super::exit_code;
use super::folder::{LocalProject, ProjectFlags, task_api};
use super::search::Search;
use super::translation::{self, Translation};
use crate::output::{count, when};
use crate::settings::Context;

#[derive(Args)]
pub struct Check {
    /// The folder of DAG files [default: those of all projects, or else dags]
    #[arg(env = "PITOT_DAGS")]
    dir: Option<PathBuf>,
    #[arg(long, hide = true)]
    dags: Option<PathBuf>,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Serialize)]
struct CheckReport {
    dags: usize,
    datasets: usize,
    errors: usize,
    warnings: usize,
    problems: Vec<Problem>,
    /// Other tools' files.
    skipped: Vec<String>,
    /// The watched and awaited folders and files within the DAG folder.
    data: Vec<String>,
    catchup: Vec<CatchUp>,
    airflow: Vec<Translation>,
}

/// What a DAG with `catchup` owes when it is first loaded.
#[derive(Serialize)]
struct CatchUp {
    dag: DagId,
    runs: usize,
    /// Counting stopped there.
    or_more: bool,
}

impl Check {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        let folder = self.dags.or(self.dir);
        let (context, projects) = self.project.choose(context, folder.as_deref())?;
        let mut scans = Vec::new();
        for project in projects {
            scans.push(LocalProject::open(project, folder.as_deref()).await?.scan(&context).await?);
        }
        let (_, problems) = pitot_dags::combine(&Vec::from_iter(&scans), false);
        let files = Vec::from_iter(scans.iter().flat_map(|scan| scan.files.clone()));
        let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
        let dags = Vec::from_iter(files.iter().flat_map(|file| &file.dags).map(|(_, dag)| &**dag));
        let datasets = files.iter().map(|file| file.datasets.len()).sum();
        let warnings = problems.len() - errors;
        let report = CheckReport {
            dags: dags.len(),
            datasets,
            errors,
            warnings,
            problems,
            skipped: scans.iter().flat_map(|scan| scan.skipped.clone()).collect(),
            data: scans.iter().flat_map(|scan| scan.data.clone()).collect(),
            catchup: catch_ups(&dags),
            airflow: translation::of(&files),
        };
        context.output.print(&report, describe)?;
        Ok(exit_code(errors == 0))
    }
}

fn catch_ups(dags: &[&Dag]) -> Vec<CatchUp> {
    const TICKS_COUNTED: usize = 1_000_000;
    let eager =
        Vec::from_iter(dags.iter().filter(|dag| dag.catchup).filter_map(|dag| Some((dag, dag.timetable.as_ref()?))));
    let limit = TICKS_COUNTED / eager.len().max(1);
    let now = time::now();
    let owed = eager.into_iter().map(|(dag, timetable)| {
        let runs =
            timetable.starting_with(timetable.first()).take_while(|tick| tick.run_after <= now).take(limit).count();
        CatchUp { dag: dag.id.clone(), runs, or_more: runs == limit }
    });
    owed.filter(|owed| owed.runs > 1).collect()
}

fn describe(found: &CheckReport) -> String {
    let problems = found.problems.iter().map(|problem| format!("{problem}\n"));
    let skipped = found.skipped.iter().map(|path| format!("{path}: skipped, since it defines no DAG or dataset\n"));
    let data = found.data.iter().map(|path| format!("{path}: watched or awaited, so it is data and is not loaded\n"));
    let catchup = found.catchup.iter().map(|CatchUp { dag, runs, or_more }| {
        format!(
            "{dag}: catchup makes {runs} runs{} from its start_date to now\n",
            if *or_more { " or more" } else { "" }
        )
    });
    let totals =
        [(found.dags, "DAG"), (found.datasets, "dataset"), (found.errors, "error"), (found.warnings, "warning")];
    found
        .airflow
        .iter()
        .map(ToString::to_string)
        .chain(problems)
        .chain(skipped)
        .chain(data)
        .chain(catchup)
        .collect::<String>()
        + &totals.map(|(number, noun)| count(number, noun)).join(", ")
}

#[derive(Args)]
pub struct Schedule {
    dag: String,
    /// The folder of DAG files [default: dags]
    #[arg(long, env = "PITOT_DAGS", value_name = "DIR")]
    dags: Option<PathBuf>,
    /// How many runs to show
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(0..=1_000_000))]
    count: u32,
    /// Show the runs that are due after this time, and not those from start_date
    #[arg(long, value_name = "TIME")]
    after: Option<String>,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Serialize)]
struct Scheduled {
    logical_date: Time,
    data_interval_start: Time,
    data_interval_end: Time,
    run_after: Time,
}

impl Schedule {
    pub async fn run(self, context: Context) -> Result<()> {
        let (context, project) = self.project.open(context, self.dags, Default::default()).await?;
        let dag = Search::open(&context, &project).await?.find(&self.dag).await?;
        let timetable = dag.timetable.as_ref().with_context(|| format!("DAG {} has no schedule", dag.id))?;
        let due_after = self.after.map(|after| time::parse(&after, dag.timezone)).transpose()?;
        let limit = self.count as usize;
        let ticks: Vec<Tick> = if dag.has_predictable_dates() {
            let first = match (due_after, timetable.start) {
                (Some(after), _) => timetable.next_after(after),
                (None, Some(_)) => timetable.first(),
                (None, None) => timetable.next_after(time::now()),
            };
            timetable.starting_with(first).take(limit).collect()
        } else {
            let from = timetable.start.or(due_after).unwrap_or_else(time::now);
            let limit = if timetable.is_periodic() { limit } else { limit.min(1) };
            let wanted = WantedRuns::Range { from, to: timetable.end, due_after, limit };
            let runs = pitot_airflow::ask_timetable(&project.airflow, &task_api(&context).await?, &dag, &wanted).await;
            runs.context("the DAG's timetable has failed")?.iter().map(PlannedRun::tick).collect()
        };
        let runs = Vec::from_iter(ticks.into_iter().map(|tick| Scheduled {
            logical_date: tick.logical_date,
            data_interval_start: tick.interval.start,
            data_interval_end: tick.interval.end,
            run_after: tick.run_after,
        }));
        let header = ["RUN AFTER", "LOCAL TIME", "LOGICAL DATE", "INTERVAL START", "INTERVAL END"];
        context.output.table(&runs, "The schedule has no such runs.", header, |run| {
            let local = run.run_after.with_timezone(&dag.timezone).format("%a %Y-%m-%d %H:%M %Z").to_string();
            [
                when(run.run_after),
                local,
                when(run.logical_date),
                when(run.data_interval_start),
                when(run.data_interval_end),
            ]
        })
    }
}
