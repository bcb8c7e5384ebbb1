//! `pitot airflow compare`, which holds a running Airflow against the DAG folder. It needs no server, and only reads.

mod dates;
mod links;
mod live;
mod local;
mod report;
mod tasks;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use clap::Args;
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use pitot_airflow::TaskApi;
use pitot_connect::{AirflowDag, Fault, RecentRuns};
use pitot_model::definition::Dag;
use pitot_model::scheduling::Refusal;
use pitot_model::time;

use crate::commands::exit_code;
use crate::commands::folder::{ProjectFlags, local_vault};
use crate::output::with_causes;
use crate::settings::Context;
use links::Links;
use live::LiveAirflow;
use local::{LocalDags, PythonTimetables};
use report::{DagReport, Difference, Findings, Report};

/// How many DAGs are compared at once. Each has at most one request to Airflow in progress.
const DAGS_AT_ONCE: usize = 8;

#[derive(Args)]
pub struct Compare {
    /// The DAGs to compare [default: all]
    #[arg(value_name = "DAG")]
    ids: Vec<String>,
    /// The connection to Airflow's API [default: `airflow` in pitot.toml]
    #[arg(long, visible_alias = "airflow", env = "PITOT_AIRFLOW", value_name = "CONN")]
    conn: Option<String>,
    /// The folder of DAG files [default: those of all projects, or else dags]
    #[arg(long, env = "PITOT_DAGS", value_name = "DIR")]
    dags: Option<PathBuf>,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Compare {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        let (context, projects) = self.project.choose(context, self.dags.as_deref())?;
        let conn = self.conn.or_else(|| context.settings.airflow.clone()).context(
            "name the connection to Airflow with --conn\n  \
             help: PITOT_CONN_OLD=airflow://USER:PASSWORD@HOST:8080 makes the connection `old`",
        )?;
        let vault = local_vault(&context).await?;
        let live = LiveAirflow::open(vault.clone(), &conn).await.context("cannot read Airflow")?;
        let (local, projects) = LocalDags::read(&context, projects, self.dags.as_deref()).await?;
        let links = Links::between(local.dags());
        let python = PythonTimetables::new(projects, TaskApi::new(vault, None));
        let comparison = Comparison { live, local, links, python };
        let report = comparison.report(&self.ids).await?;
        context.output.print(&report, text::describe)?;
        Ok(exit_code(report.is_alike()))
    }
}

/// Both sides, as they were read at the start.
struct Comparison {
    live: LiveAirflow,
    local: LocalDags,
    links: Links,
    python: PythonTimetables,
}

impl Comparison {
    async fn report(&self, named: &[String]) -> Result<Report> {
        let ids = self.choose(named)?;
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} DAGs  eta {eta}")?;
        let bar = ProgressBar::new(ids.len() as u64).with_style(style);
        let mut reports = stream::iter(ids).map(|id| self.report_of(id)).buffer_unordered(DAGS_AT_ONCE);
        let mut dags = Vec::new();
        while let Some(report) = reports.next().await {
            dags.push(report.context("Airflow has stopped answering")?);
            bar.inc(1);
        }
        bar.finish_and_clear();
        Ok(Report::new(self.live.name().to_owned(), dags))
    }

    /// Unless DAGs are named, all are chosen except those that only Pitot's own YAML defines.
    fn choose(&self, named: &[String]) -> Result<BTreeSet<String>> {
        if named.is_empty() {
            let from_airflow_files = self.local.dags().filter(|dag| dag.airflow.is_some()).map(|dag| &*dag.id);
            return Ok(self.live.ids().chain(from_airflow_files).map(str::to_owned).collect());
        }
        let known = BTreeSet::from_iter(self.live.ids().chain(self.local.dags().map(|dag| &*dag.id)));
        if let Some(id) = named.iter().find(|id| !known.contains(id.as_str())) {
            let missing = Refusal::no_dag(id, known);
            bail!("{missing}\n  help: neither Airflow nor the folder has it; `pitot check` shows the folder's errors");
        }
        Ok(named.iter().cloned().collect())
    }

    /// A fault of Airflow's goes into the DAG's report. It is returned only if Airflow answers nothing else either.
    async fn report_of(&self, id: String) -> Result<DagReport, Fault> {
        let ours = self.local.dag(&id);
        let findings = match self.findings(&id, ours).await {
            Ok(findings) => findings,
            Err(fault) => {
                self.live.check().await?;
                Findings::only(Difference::Unread { message: fault.message })
            }
        };
        Ok(DagReport::new(&id, ours, findings, self.links.of(&id)))
    }

    async fn findings(&self, id: &str, ours: Option<&Dag>) -> Result<Findings, Fault> {
        let theirs = self.live.dag(id).await?;
        let mut findings = match (ours, &theirs) {
            (Some(ours), Some(theirs)) => self.compare(ours, theirs).await?,
            (None, Some(theirs)) => Findings::only(Difference::OnlyInAirflow { file: theirs.file.clone() }),
            (_, None) => Findings::only(Difference::OnlyInPitot { file: self.local.file_of(id).to_owned() }),
        };
        findings.paused = theirs.as_ref().and_then(|theirs| theirs.is_paused);
        findings.differences.extend(self.local.errors_on_both_sides(id, theirs.as_ref(), self.live.import_errors()));
        Ok(findings)
    }

    async fn compare(&self, ours: &Dag, theirs: &AirflowDag) -> Result<Findings, Fault> {
        let mut differences = tasks::compare(ours, &self.live.tasks(&theirs.id).await?);
        let history = match dates::timetable_of(ours) {
            Some(_) => self.live.recent_runs(&theirs.id, dates::RUNS_COMPARED).await?,
            None => RecentRuns::default(),
        };
        let findings = match dates::compare(ours, theirs, &history, &self.python, time::now()).await {
            Ok(findings) => findings,
            Err(error) => Findings::only(Difference::TimetableError { message: with_causes(&error) }),
        };
        differences.extend(findings.differences);
        Ok(Findings { differences, ..findings })
    }
}
