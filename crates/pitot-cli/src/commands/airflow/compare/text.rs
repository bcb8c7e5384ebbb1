//! Writes a comparison for people: a table of the DAGs, then their differences, then the totals.

use std::collections::{BTreeMap, BTreeSet};

use pitot_connect::RunDates;
use pitot_model::time::show;

use super::links::{Link, Relation};
use super::report::{DagReport, Difference, NextRunResult, Report, Verdict};
use crate::output::{count, or_dash, table};

/// How many DAGs a cell names for one relation. The JSON has them all.
const LINKS_SHOWN: usize = 3;
/// How many differences of one DAG are listed. The JSON has them all.
const DIFFERENCES_SHOWN: usize = 12;

pub fn describe(report: &Report) -> String {
    if report.dags.is_empty() {
        return format!("Neither {} nor the folder has a DAG.", report.airflow);
    }
    let header = ["DAG", "RESULT", "IN AIRFLOW", "SCHEDULE", "RUNS COMPARED", "NATIVE TASKS", "LINKS"];
    let mut paragraphs = vec![table(header, report.dags.iter().map(row))];
    paragraphs.extend(report.dags.iter().filter(|dag| dag.result != Verdict::Alike).map(differences_of));
    paragraphs.push(totals(report));
    paragraphs.join("\n\n")
}

fn row(dag: &DagReport) -> [String; 7] {
    [
        dag.dag.clone(),
        dag.result.to_string(),
        or_dash(dag.findings.paused.map(|paused| if paused { "paused" } else { "active" })),
        or_dash(dag.schedule.as_ref()),
        runs_compared(dag),
        or_dash((dag.tasks > 0).then(|| format!("{} of {}", dag.native_tasks, dag.tasks))),
        links(&dag.links),
    ]
}

fn runs_compared(dag: &DagReport) -> String {
    let past = dag.findings.runs_compared;
    let next = dag.findings.next_run.as_ref().filter(|next| next.airflow.is_some() || next.pitot.is_some());
    let has_next = next.is_some_and(|next| why_not_compared(next.result).is_none());
    match (past, has_next) {
        (0, false) => "-".to_owned(),
        (0, true) => "next".to_owned(),
        (_, false) => format!("last {past}"),
        (_, true) => format!("last {past}, next"),
    }
}

fn why_not_compared(result: NextRunResult) -> Option<&'static str> {
    match result {
        NextRunResult::Alike | NextRunResult::AlikeWhenStored | NextRunResult::Differs => None,
        NextRunResult::AtMaxActiveRuns => Some("Airflow names none at max_active_runs"),
        NextRunResult::AlreadyMade => Some("Airflow has just made it"),
        NextRunResult::LastRunNotFound => Some("none of the newest runs is a scheduled one"),
    }
}

fn links(links: &[Link]) -> String {
    let mut targets = BTreeMap::<Relation, BTreeSet<String>>::new();
    for link in links {
        let target = match (&link.dag, &link.template, &link.asset) {
            (Some(dag), _, _) => dag.to_string(),
            (None, Some(template), _) => format!("{template} (templated)"),
            (None, None, Some(asset)) => format!("the asset {asset}"),
            (None, None, None) => "a DAG that is chosen at run time".to_owned(),
        };
        targets.entry(link.relation).or_default().insert(target);
    }
    let clauses = Vec::from_iter(targets.iter().map(|(relation, targets)| {
        let named = Vec::from_iter(targets.iter().take(LINKS_SHOWN).map(String::as_str)).join(", ");
        match targets.len().saturating_sub(LINKS_SHOWN) {
            0 => format!("{relation} {named}"),
            more => format!("{relation} {named} and {more} more"),
        }
    }));
    if clauses.is_empty() { "-".to_owned() } else { clauses.join("; ") }
}

fn differences_of(dag: &DagReport) -> String {
    let all = &dag.findings.differences;
    let mut lines = vec![format!("{}:", dag.dag)];
    lines.extend(all.iter().take(DIFFERENCES_SHOWN).map(sentence));
    if all.len() > DIFFERENCES_SHOWN {
        lines.push(format!("and {} more, which --json lists", all.len() - DIFFERENCES_SHOWN));
    }
    lines.join("\n  ")
}

fn sentence(difference: &Difference) -> String {
    match difference {
        Difference::OnlyInAirflow { file } => format!("only Airflow has it, from {file}"),
        Difference::OnlyInPitot { file } => format!("only Pitot has it, from {file}"),
        Difference::Unread { message } => format!("Airflow did not show it: {message}"),
        Difference::PitotError { file, line, message } => {
            format!("Pitot's error at {file}:{line}: {}", without_traceback(message))
        }
        Difference::AirflowError { file, message } => {
            format!("Airflow's import error in {file}: {}", without_traceback(message))
        }
        Difference::TimetableError { message } => format!("its timetable has failed in Pitot: {message}"),
        Difference::Task { task, only_in } => format!("only {only_in} has the task {task}"),
        Difference::Edge { from, to, only_in } => format!("only {only_in} has the edge {from} >> {to}"),
        Difference::TriggerRule { task, airflow, pitot } => {
            format!("the task {task} has the trigger rule {airflow} in Airflow, and {pitot} in Pitot")
        }
        Difference::PastRun { run, airflow, pitot } => {
            format!("Pitot's timetable does not give the run {run}{}", both_sides(Some(*airflow), *pitot))
        }
        Difference::NextRun { airflow, pitot } => format!("the next run differs{}", both_sides(*airflow, *pitot)),
    }
}

/// Returns the line that follows the last frame of a traceback, or else the first line. Frames are indented.
fn without_traceback(message: &str) -> &str {
    let from_last_frame = message.rsplit_once("\n  File ").map(|(_, rest)| rest);
    let exception = from_last_frame.and_then(|rest| rest.lines().skip(1).find(|line| !line.starts_with(' ')));
    exception.or(message.lines().next()).unwrap_or_default()
}

fn both_sides(airflow: Option<RunDates>, pitot: Option<RunDates>) -> String {
    format!("\n    Airflow  {}\n    Pitot    {}", dates(airflow), dates(pitot))
}

fn dates(run: Option<RunDates>) -> String {
    let Some(run) = run else { return "no run".to_owned() };
    let parts = [
        run.logical_date.map(|date| format!("logical date {}", show(date))),
        run.interval.map(|interval| format!("interval {} to {}", show(interval.start), show(interval.end))),
        run.run_after.map(|due| format!("due {}", show(due))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn totals(report: &Report) -> String {
    let with_result = |result: Verdict| report.dags.iter().filter(|dag| dag.result == result).count();
    let mut not_compared = BTreeMap::<&str, usize>::new();
    for dag in &report.dags {
        if let Some(why) = dag.findings.next_run.as_ref().and_then(|next| why_not_compared(next.result)) {
            *not_compared.entry(why).or_default() += 1;
        }
    }
    let alike = with_result(Verdict::Alike);
    let mut lines =
        vec![format!("Alike in Pitot and {}: {alike} of {}.", report.airflow, count(report.dags.len(), "DAG"))];
    for (why, number) in not_compared {
        lines.push(format!("The next run of {} was not compared, since {why}.", count(number, "DAG")));
    }
    if with_result(Verdict::OnlyInAirflow) > 0 {
        lines.push("Pitot cannot see the links that a DAG makes if only Airflow has it.".to_owned());
    }
    if let [first, _, ..] = report.dags.as_slice()
        && first.result == Verdict::Alike
        && first.findings.paused != Some(true)
    {
        lines.push(format!("The easiest DAG to move first is {}.", first.dag));
    }
    lines.join("\n")
}
