//! Compares the dates of a DAG's last scheduled runs, and of its next one.
//!
//! Airflow does not work out the next run when it is asked. It stores one whenever it reads the DAG's file, and when
//! runs start or end. So that run may be out of date, and then it is no difference that Pitot names another.

use std::time::Duration;

use anyhow::Result;
use pitot_connect::{AirflowDag, AirflowRun, RecentRuns, RunDates};
use pitot_model::definition::Dag;
use pitot_model::scheduling::WantedRuns;
use pitot_model::time::{self, Time};
use pitot_model::timetable::{Tick, Timetable};

use super::report::{Difference, Findings, NextRun, NextRunResult};

/// How many of a DAG's last scheduled runs are compared.
pub const RUNS_COMPARED: usize = 3;
/// How many runs a timetable is asked for at once, so that one answer usually serves for all that are compared.
const RUNS_ASKED: usize = 8;
/// How far Airflow's clock may be ahead of this machine's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// The way to the timetables that only Python can work out.
pub trait AskPython {
    async fn ask(&self, dag: &Dag, wanted: WantedRuns) -> Result<Vec<Tick>>;
}

/// Returns the DAG's timetable, if it makes runs.
pub fn timetable_of(dag: &Dag) -> Option<&Timetable> {
    dag.timetable.as_ref().filter(|timetable| !timetable.is_switched_off())
}

/// `history` must have been read after `theirs`. The error is that of a timetable in Python.
pub async fn compare(
    dag: &Dag,
    theirs: &AirflowDag,
    history: &RecentRuns,
    python: &impl AskPython,
    now: Time,
) -> Result<Findings> {
    let mut findings = Findings::default();
    let next = match timetable_of(dag) {
        Some(timetable) => {
            let schedule = PitotSchedule { dag, timetable, python, now };
            schedule.compare_past_runs(history, &mut findings).await?;
            schedule.compare_next_run(theirs, history).await?
        }
        None => judge_next_run(theirs, history, None),
    };
    if next.result == NextRunResult::Differs {
        findings.differences.push(Difference::NextRun { airflow: next.airflow, pitot: next.pitot });
    }
    findings.next_run = Some(next);
    Ok(findings)
}

/// Compares Airflow's next run with Pitot's, unless Airflow's own runs show that its is out of date.
fn judge_next_run(theirs: &AirflowDag, history: &RecentRuns, ours: Option<Tick>) -> NextRun {
    let airflow = theirs.next_run();
    let active_runs = history.runs.iter().filter(|run| matches!(run.state.as_str(), "queued" | "running")).count();
    let is_full = theirs.max_active_runs.is_some_and(|most| active_runs as i64 >= most);
    let is_made = |next: RunDates| {
        next.logical_date.is_some_and(|date| history.has_run_of(date))
            || history.last_of_schedule().is_some_and(|last| next.date() <= last.dates().date())
    };
    let result = match (airflow, ours) {
        (None, None) => NextRunResult::Alike,
        (Some(next), Some(tick)) if next.fit(&tick) => NextRunResult::Alike,
        (Some(next), _) if next.run_after.is_none() => NextRunResult::AtMaxActiveRuns,
        (None, _) if is_full => NextRunResult::AtMaxActiveRuns,
        (Some(next), _) if is_made(next) => NextRunResult::AlreadyMade,
        _ => NextRunResult::Differs,
    };
    NextRun { airflow, pitot: ours.map(RunDates::from), result }
}

/// The runs that Pitot would give a DAG.
struct PitotSchedule<'a, P> {
    dag: &'a Dag,
    timetable: &'a Timetable,
    python: &'a P,
    now: Time,
}

impl<P: AskPython> PitotSchedule<'_, P> {
    async fn compare_past_runs(&self, history: &RecentRuns, findings: &mut Findings) -> Result<()> {
        // The runs of `@once` and `@continuous` follow no pattern that they could miss.
        if !self.timetable.is_periodic() {
            return Ok(());
        }
        let newest = Vec::from_iter(history.runs.iter().filter(|run| run.is_scheduled()).take(RUNS_COMPARED));
        findings.runs_compared = newest.len();
        let mut ticks: Vec<Tick> = Vec::new();
        for run in newest.into_iter().rev() {
            let airflow = run.dates();
            if !has_run(&ticks, airflow) {
                ticks = self.runs_from(airflow).await?;
            }
            if !has_run(&ticks, airflow) {
                let pitot = ticks.first().copied().map(RunDates::from);
                findings.differences.push(Difference::PastRun { run: run.run_id.clone(), airflow, pitot });
            }
        }
        Ok(())
    }

    async fn compare_next_run(&self, theirs: &AirflowDag, history: &RecentRuns) -> Result<NextRun> {
        if history.has_more && history.last_of_schedule().is_none() {
            return Ok(NextRun { airflow: theirs.next_run(), pitot: None, result: NextRunResult::LastRunNotFound });
        }
        let ours = self.next_run(history).await?;
        let mut next = judge_next_run(theirs, history, ours);
        if next.result == NextRunResult::Differs && self.was_right_when_stored(theirs, ours).await? {
            next.result = NextRunResult::AlikeWhenStored;
        }
        Ok(next)
    }

    /// Returns the run that Pitot would make next if Airflow's runs were its own.
    async fn next_run(&self, history: &RecentRuns) -> Result<Option<Tick>> {
        let last = history.last_of_schedule().and_then(AirflowRun::as_planned);
        let is_free = |tick: &Tick| !history.has_run_of(tick.logical_date);
        if self.timetable.python().is_some() {
            let wanted = WantedRuns::Next { last: last.map(Box::new), due_after: None };
            return Ok(self.python.ask(self.dag, wanted).await?.into_iter().find(is_free));
        }
        let mut first = match (last, self.timetable.start) {
            (Some(last), _) => self.timetable.next_after(last.dates.run_after),
            (None, Some(_)) => self.timetable.first(),
            (None, None) => self.timetable.next_after(self.now),
        };
        if !self.dag.catchup && first.is_some_and(|tick| tick.run_after <= self.now) {
            first = self.timetable.latest_due(self.now).or(first);
        }
        Ok(self.timetable.starting_with(first).find(is_free))
    }

    /// Returns whether Airflow's next run differs from Pitot's only because time has passed. Without catchup, the next
    /// run of a DAG that makes none, such as a paused one, is whichever fell due last.
    async fn was_right_when_stored(&self, theirs: &AirflowDag, ours: Option<Tick>) -> Result<bool> {
        let about_now = time::later(self.now, CLOCK_SKEW);
        let is_due = |next: &RunDates| next.run_after.is_some_and(|due| due <= about_now);
        let Some(next) = theirs.next_run().filter(is_due) else { return Ok(false) };
        if !self.timetable.is_periodic() {
            // Both sides would start a run at once.
            return Ok(ours.is_some_and(|tick| tick.logical_date <= about_now));
        }
        let is_allowed = next.date().is_some_and(|date| {
            self.timetable.start.is_none_or(|start| start <= date) && self.timetable.end.is_none_or(|end| date <= end)
        });
        if self.dag.catchup || !is_allowed {
            return Ok(false);
        }
        // If the run after it was due already when Airflow read the file, Airflow is catching up and Pitot would not.
        let following = self.runs_from(next).await?.into_iter().skip_while(|tick| !next.fit(tick)).nth(1);
        Ok(following.zip(theirs.last_parsed_time).is_some_and(|(tick, parsed)| tick.run_after > parsed))
    }

    /// Returns some runs of the timetable from the date of `run` on, whatever the DAG's `start_date` and `end_date`.
    /// A fixed interval counts from that date, as Airflow's does after a pause.
    async fn runs_from(&self, run: RunDates) -> Result<Vec<Tick>> {
        let Some(date) = run.date() else { return Ok(Vec::new()) };
        if self.timetable.python().is_none_or(|python| python.like.is_some()) {
            let moved = Timetable { start: Some(date), end: None, ..self.timetable.clone() };
            return Ok(moved.starting_with(moved.first()).take(RUNS_ASKED).collect());
        }
        let range = |from: Time| WantedRuns::Range { from, to: None, due_after: None, limit: RUNS_ASKED };
        let from_start = self.python.ask(self.dag, range(date)).await?;
        let has_run_and_next = from_start.split_last().is_some_and(|(_, earlier)| has_run(earlier, run));
        // A trigger timetable with an `interval` holds the range against the ends of its intervals.
        if let Some(interval) = run.interval
            && interval.end != date
            && !has_run_and_next
        {
            let from_end = self.python.ask(self.dag, range(interval.end)).await?;
            if has_run(&from_end, run) {
                return Ok(from_end);
            }
        }
        Ok(from_start)
    }
}

fn has_run(ticks: &[Tick], run: RunDates) -> bool {
    ticks.iter().any(|tick| run.fit(tick))
}
