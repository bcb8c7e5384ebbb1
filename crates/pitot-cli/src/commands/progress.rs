//! Reports the progress of `pitot run`: logs and state changes line by line and, on a terminal, the tasks under way.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{Stream, TryStreamExt};
use indicatif::{ProgressBar, ProgressStyle};
use pitot_client::Client;
use pitot_client::api::{StreamEvent, Wait};
use pitot_client::filter::WaitFilter;
use pitot_model::definition::Dag;
use pitot_model::record::{StateChange, TaskState, task_label};
use pitot_model::{DagId, Name, RunId};
use tokio::time::MissedTickBehavior;

use crate::output::{one_line, printable, state_style};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TASKS_SHOWN: usize = 10;

/// A DAG, a run id and a task's label.
type InstanceKey = (DagId, RunId, Name);

/// The one task of the run that is shown, for `pitot tasks run`.
pub struct Focus<'a> {
    pub task: &'a str,
    pub logs_to_stdout: bool,
}

pub struct Progress<'a> {
    client: &'a Client,
    dag: &'a Dag,
    focus: Option<Focus<'a>>,
    run_id: Option<RunId>,
    under_way: BTreeMap<InstanceKey, CurrentTry>,
    ended: BTreeSet<Name>,
    bar: ProgressBar,
}

#[derive(Default)]
struct CurrentTry {
    number: Option<u32>,
    state: TaskState,
    /// How many bytes of its log have been shown.
    shown: usize,
    /// What it waits for, and last saw.
    wait_summary: Option<String>,
}

impl<'a> Progress<'a> {
    pub fn new(client: &'a Client, dag: &'a Dag, focus: Option<Focus<'a>>) -> Self {
        let style =
            ProgressStyle::with_template("{spinner:.cyan} {bar:24.green/dim} {pos}/{len} tasks, {elapsed}{msg}");
        let tasks = if focus.is_some() { 1 } else { dag.tasks.len() };
        let bar = ProgressBar::new(tasks as u64).with_style(style.expect("the template is valid"));
        Self { client, dag, focus, run_id: None, under_way: BTreeMap::new(), ended: BTreeSet::new(), bar }
    }

    /// Returns the id of the DAG's first run, once that has ended.
    pub async fn follow(mut self, events: impl Stream<Item = pitot_client::Result<StreamEvent>>) -> Result<RunId> {
        let mut events = std::pin::pin!(events);
        let mut polls = tokio::time::interval(POLL_INTERVAL);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let event = tokio::select! {
                event = events.try_next() => event?,
                _ = polls.tick() => {
                    self.poll().await?;
                    continue;
                }
            };
            let Some(event) = event else { bail!("the stream of events ended before the run") };
            let change: StateChange<TaskState> = serde_json::from_value(event.data)?;
            let is_own =
                change.dag == self.dag.id && *self.run_id.get_or_insert(change.run_id.clone()) == change.run_id;
            match change.task.clone() {
                Some(task) if is_own && self.focus.as_ref().is_some_and(|focus| *focus.task != *task) => {}
                Some(task) => self.take_change(task, change, is_own).await?,
                None if is_own && change.state.is_finished() => return Ok(change.run_id),
                None => {}
            }
        }
    }

    async fn take_change(&mut self, task: Name, change: StateChange<TaskState>, is_own: bool) -> Result<()> {
        let StateChange { dag, run_id, state, try_number, map_index, note, .. } = change;
        let instance = (dag, run_id, task_label(&task, map_index));
        let note = note.filter(|note| !note.is_empty());
        let mut current =
            CurrentTry { number: try_number, state, ..self.under_way.remove(&instance).unwrap_or_default() };
        if !state.is_finished() && state != TaskState::UpForRetry {
            self.under_way.insert(instance.clone(), current);
        } else if try_number > Some(0) {
            self.show_log(&instance, &mut current, note.as_deref()).await?;
        }
        if is_own && state.is_finished() && map_index.is_none() {
            self.ended.insert(task);
        }
        if state != TaskState::Queued {
            let note = note.map(|note| format!(": {}", one_line(&note))).unwrap_or_default();
            let shown = state_style(state.into()).for_stderr().apply_to(state);
            self.say(format!("{}: {shown}{note}", self.name(&instance)));
        }
        Ok(())
    }

    /// Prints the new lines of a try's log, except one that repeats `note`, which the caller prints next. While the
    /// task runs, an unfinished last line is held back.
    async fn show_log(&self, instance: &InstanceKey, current: &mut CurrentTry, note: Option<&str>) -> Result<()> {
        let (dag, run_id, label) = instance;
        let mut log = self.client.log_from(dag, run_id, label, current.number, current.shown).await?;
        if current.state == TaskState::Running {
            log.truncate(log.rfind('\n').map_or(0, |end| end + 1));
        }
        current.shown += log.len();
        let lines = log.lines().filter(|line| Some(*line) != note);
        let text = Vec::from_iter(lines.map(|line| format!("{} | {}", self.name(instance), printable(line))));
        if text.is_empty() {
            return Ok(());
        }
        if self.focus.as_ref().is_some_and(|focus| focus.logs_to_stdout) {
            // A reader that has gone is no reason to stop the task.
            _ = self.bar.suspend(|| writeln!(std::io::stdout(), "{}", text.join("\n")));
        } else {
            self.say(text.join("\n"));
        }
        Ok(())
    }

    /// Fetches what the stream does not tell: new lines of logs, and what waits see.
    async fn poll(&mut self) -> Result<()> {
        let mut under_way = std::mem::take(&mut self.under_way);
        for (instance, current) in under_way.iter_mut().filter(|(_, current)| current.state == TaskState::Running) {
            self.show_log(instance, current, None).await?;
        }
        if under_way.values().any(|current| current.state == TaskState::Deferred) {
            let waits = self.client.waits(&WaitFilter::default(), TASKS_SHOWN).await?;
            for Wait { dag, run_id, task, check, .. } in waits {
                let instance = (dag, run_id, task);
                let seen = check.error.or(check.last_seen);
                let (Some(current), Some(seen)) = (under_way.get_mut(&instance), seen) else { continue };
                let wait_summary = one_line(&format!("seeks {}; {seen}", check.seeks));
                if current.wait_summary.replace(wait_summary.clone()).is_none() && self.bar.is_hidden() {
                    self.say(format!("{}: {wait_summary}", self.name(&instance)));
                }
            }
        }
        self.under_way = under_way;
        self.draw();
        Ok(())
    }

    fn draw(&self) {
        let width = usize::from(console::Term::stderr().size().1);
        let lines =
            self.under_way.iter().take(TASKS_SHOWN).map(|(instance, CurrentTry { state, wait_summary, .. })| {
                let state = state_style((*state).into()).for_stderr().apply_to(state);
                let line =
                    format!("  {state:<9} {}  {}", self.name(instance), wait_summary.as_deref().unwrap_or_default());
                format!("\n{}", console::truncate_str(&line, width.saturating_sub(1), "…"))
            });
        let more = self.under_way.len().checked_sub(TASKS_SHOWN + 1).map(|more| format!("\n  and {} more", more + 1));
        self.bar.set_position(self.ended.len() as u64);
        self.bar.set_message(lines.chain(more).collect::<String>());
        self.bar.tick();
    }

    fn name(&self, (dag, run_id, label): &InstanceKey) -> String {
        let is_own = *dag == self.dag.id && self.run_id.as_ref() == Some(run_id);
        if is_own { label.to_string() } else { format!("{dag}/{label}") }
    }

    fn say(&self, text: String) {
        self.bar.suspend(|| crate::stderr::say(&text));
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
