//! Puts findings into words.

use pitot_model::Name;
use pitot_model::record::{Headline, Run, RunState, Suspect, Trouble};
use pitot_model::time::show;

use crate::Subject;
use crate::finding::Finding;
use crate::search::stands_for_a_date;

const TASKS_NAMED: usize = 3;

fn list(tasks: &[Name]) -> String {
    let named = tasks[..tasks.len().min(TASKS_NAMED)].join(", ");
    if tasks.len() > TASKS_NAMED { format!("{named} and {} more", tasks.len() - TASKS_NAMED) } else { named }
}

/// Returns " in " and the finding's tasks, or nothing if it has none.
fn in_tasks(finding: &Finding) -> String {
    if finding.tasks.is_empty() { String::new() } else { format!(" in {}", list(&finding.tasks)) }
}

/// Returns " for " and the finding's partition or date, or nothing if it has neither.
fn for_partition(finding: &Finding) -> String {
    let dated = finding.run.as_deref().filter(|run| stands_for_a_date(run));
    let date = dated.map(|run| show(run.logical_date).trim_end_matches("T00:00:00Z").to_owned());
    finding.partition.clone().or(date).map(|name| format!(" for {name}")).unwrap_or_default()
}

/// Returns a clause that names the DAG or dataset, and says what is wrong with it.
fn clause(finding: &Finding) -> String {
    let dag = finding.dag.as_deref().unwrap_or_default();
    let dataset = finding.dataset.as_deref().unwrap_or_default();
    let run = finding.run.as_deref();
    let tasks = list(&finding.tasks);
    let part = for_partition(finding);
    let names_an_instance = finding.tasks.first().is_some_and(|label| label.ends_with(']'));
    match finding.trouble {
        Trouble::Missing => format!("{dag} is missing"),
        Trouble::Paused => format!("{dag} is paused"),
        Trouble::Broken => format!("the watcher of {dataset} is broken"),
        Trouble::Late => format!("{dataset} is late"),
        Trouble::Failed if run.is_some_and(Run::was_cancelled) => format!("{dag} was cancelled{part}"),
        Trouble::Failed if tasks.is_empty() && run.is_some_and(Run::was_marked_failed) => {
            format!("{dag} was marked failed{part}")
        }
        // A mapped instance is named, since the others may have done their part.
        Trouble::Failed if !names_an_instance && run.is_some_and(|run| run.state == RunState::Failed) => {
            format!("{dag} failed{part}")
        }
        Trouble::Failed => format!("{dag} failed{}{part}", in_tasks(finding)),
        Trouble::Skipped => match &finding.outlet_task {
            Some(task) => format!("{dag} skipped {task}, which produces {dataset}{part}"),
            None => format!("{dag} skipped {tasks}{part}"),
        },
        Trouble::UpForRetry => format!("{dag} is waiting to retry {tasks}{part}"),
        Trouble::Scheduled => format!("{dag} has no slot to start {tasks}{part}"),
        Trouble::Running => format!("{dag} is still running{part}"),
        Trouble::Deferred => format!("{dag} is waiting in {tasks}{part}"),
        Trouble::Queued if tasks.is_empty() => format!("{dag} is queued{part}"),
        Trouble::Queued => format!("{dag} has not started {tasks}{part}"),
        Trouble::Pending | Trouble::Dropped => {
            format!("{dag} {}{part}", finding.predicate.as_deref().unwrap_or_default())
        }
    }
}

pub fn suspect(finding: &Finding) -> Suspect {
    Suspect {
        trouble: finding.trouble,
        text: clause(finding),
        detail: finding.detail.clone(),
        dataset: finding.dataset.clone().filter(|_| finding.dag.is_none()),
        dag: finding.dag.clone(),
        run_id: finding.run.as_ref().map(|run| run.run_id.clone()),
        task: finding.tasks.first().cloned(),
        partition: finding.partition.clone(),
        at: finding.since.filter(|_| finding.is_past()),
    }
}

pub fn headline(cause: Option<&Finding>, subject: &Subject) -> Headline {
    let Some(cause) = cause else {
        return Headline { text: without_cause(subject), trouble: None, is_upstream: false };
    };
    let is_upstream = !cause.is_in(subject);
    let text = if !is_upstream {
        in_subject(cause, subject)
    } else if cause.dag.as_ref() != Some(subject.dag.id()) {
        format!("Upstream, {}", clause(cause))
    } else if cause.run.is_some() {
        format!("In another run, {}", clause(cause))
    } else {
        clause(cause)
    };
    Headline { text, trouble: Some(cause.trouble), is_upstream }
}

fn in_subject(cause: &Finding, subject: &Subject) -> String {
    let tasks = list(&cause.tasks);
    let is_about_a_run = subject.run.is_some();
    match cause.trouble {
        Trouble::Missing => "No file defines this DAG, so it starts no runs".to_owned(),
        Trouble::Paused => "Paused, so it starts no runs or tasks".to_owned(),
        Trouble::Failed => failure_in_subject(cause, is_about_a_run),
        Trouble::Skipped => format!("Skipped {tasks}"),
        Trouble::UpForRetry => format!("Waiting to retry {tasks}"),
        Trouble::Running => format!("Working on {tasks}"),
        Trouble::Deferred => format!("Waiting in {tasks}"),
        Trouble::Queued if tasks.is_empty() && is_about_a_run => "Queued, and has not started".to_owned(),
        Trouble::Queued if tasks.is_empty() => "A run is queued, and has not started".to_owned(),
        Trouble::Queued | Trouble::Scheduled => format!("Waiting to start {tasks}"),
        Trouble::Pending => match cause.predicate.as_deref().and_then(|predicate| predicate.strip_prefix("lacks ")) {
            Some(lacking) => {
                let part = cause.partition.as_ref().map(|name| format!(" in partition {name}")).unwrap_or_default();
                format!("Waiting for {lacking}{part}")
            }
            None => clause(cause),
        },
        Trouble::Broken | Trouble::Late | Trouble::Dropped => clause(cause),
    }
}

fn failure_in_subject(cause: &Finding, is_about_a_run: bool) -> String {
    let tasks = list(&cause.tasks);
    let (ending, predicate) = match cause.run.as_deref() {
        Some(run) if !run.state.is_finished() => return format!("Still running, but {tasks} failed"),
        Some(run) if run.was_cancelled() => ("Cancelled".to_owned(), "was cancelled".to_owned()),
        Some(run) if tasks.is_empty() && run.was_marked_failed() => {
            ("Marked failed".to_owned(), "was marked failed".to_owned())
        }
        Some(run) if run.state == RunState::Success => {
            (format!("Succeeded, but {tasks} failed"), format!("succeeded, but {tasks} failed"))
        }
        _ => (format!("Failed{}", in_tasks(cause)), format!("failed{}", in_tasks(cause))),
    };
    if is_about_a_run {
        ending
    } else if cause.is_latest_run {
        format!("The latest run {predicate}")
    } else {
        format!("The run{} {predicate}", for_partition(cause))
    }
}

fn without_cause(Subject { dag, run, task }: &Subject) -> String {
    let has_a_next_run = |timetable| dag.record.coming_ticks(timetable).next().is_some();
    match (run, task) {
        (_, Some(task)) => format!("Nothing holds up {task}"),
        (Some(run), None) if run.state == RunState::Success => "Succeeded".to_owned(),
        (Some(_), None) => "Running".to_owned(),
        (None, None) if dag.definition.triggered_by.is_some() => "Idle until its next event".to_owned(),
        (None, None) if dag.definition.timetable.as_ref().is_some_and(has_a_next_run) => {
            "Idle until its next scheduled run".to_owned()
        }
        (None, None) if dag.has_ended_schedule() => "Idle, since its schedule has ended".to_owned(),
        (None, None) => "Idle until it is triggered".to_owned(),
    }
}
