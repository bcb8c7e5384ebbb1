//! Examines runs, and notes what is wrong in each.

use std::sync::Arc;
use std::time::Duration;

use pitot_model::definition::Dag;
use pitot_model::record::{InstanceIndex, Run, RunState, TaskInstance, TaskState, Trouble, task_label};
use pitot_model::scheduling::StoredRun;
use pitot_model::time::{Interval, later, show};
use pitot_model::{DagId, DatasetName, Name, partition};

use super::schedule::{next_run_of, passed_over};
use super::{Lead, MOST_RUNS, Search, WHOLE_RUN_READS};
use crate::blame::blame;
use crate::finding::{Bearing, Finding, Route};
use crate::{KnownDag, Records, Runs};

/// How many waiting or failed instances of one run are followed to what they wait for.
const MOST_WAITS: usize = 10;

/// A run in which some tasks should have succeeded.
pub struct RunLead {
    pub run: Arc<Run>,
    /// The tasks, groups or mapped instances that should have succeeded. Without any, it is the whole run.
    pub tasks: Vec<Name>,
    /// The dataset that those tasks produce, if that is what is missing.
    pub dataset: Option<DatasetName>,
    /// The canonical partition of the run or of its event.
    pub partition: Option<String>,
    pub is_doubtful: bool,
    pub is_latest: bool,
}

impl RunLead {
    pub fn new(run: Arc<Run>, tasks: Vec<Name>) -> Self {
        let partition = run.partition.as_deref().map(partition::canonical);
        Self { run, tasks, dataset: None, partition, is_doubtful: false, is_latest: false }
    }

    fn finding(&self, trouble: Trouble, route: &Route) -> Finding {
        Finding {
            run: Some(self.run.clone()),
            dataset: self.dataset.clone(),
            outlet_task: self.dataset.as_ref().and(self.tasks.first()).cloned(),
            partition: self.partition.clone(),
            since: Some(self.run.ended_at.unwrap_or(self.run.created_at)),
            is_doubtful: self.is_doubtful,
            is_latest_run: self.is_latest,
            ..Finding::of_dag(trouble, &self.run.dag, route)
        }
    }

    /// Returns the instances that are to blame, with the most telling one first.
    fn blame(&self, dag: &Dag, instances: &[TaskInstance]) -> Vec<(Trouble, InstanceIndex)> {
        if self.tasks.is_empty() {
            let mut blamed = blame(dag, instances, &Vec::from_iter(0..dag.tasks.len() as u32));
            // A skipped task keeps no run from succeeding.
            blamed.retain(|(trouble, _)| *trouble != Trouble::Skipped);
            return blamed;
        }
        let named = |name: &Name| match instances.iter().position(|instance| label(dag, instance) == *name) {
            Some(index) => vec![index as u32],
            None => dag.tasks_named(name),
        };
        let mut blamed = blame(dag, instances, &Vec::from_iter(self.tasks.iter().flat_map(named)));
        // One branch may be skipped while another, which has the same outlet, goes on.
        if blamed.iter().any(|(trouble, _)| *trouble != Trouble::Skipped) {
            blamed.retain(|(trouble, _)| *trouble != Trouble::Skipped);
        }
        blamed
    }

    /// Whether a failed run has left undone what it should have done, with no task to blame.
    fn was_stopped(&self, dag: &Dag, instances: &[TaskInstance]) -> bool {
        let mut named = instances.iter().filter(|instance| self.tasks.contains(&label(dag, instance)));
        let has_left_work = self.tasks.is_empty() || named.any(|instance| instance.state != TaskState::Success);
        self.run.state == RunState::Failed && has_left_work
    }
}

fn label(dag: &Dag, instance: &TaskInstance) -> Name {
    task_label(&dag.tasks[instance.task as usize].id, instance.map_index)
}

/// Says what the store knows of an instance's trouble. Only the scheduler can say what an instance waits for.
fn detail_of(trouble: Trouble, instance: &TaskInstance) -> Option<String> {
    let note = instance.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    if trouble == Trouble::UpForRetry {
        let due = instance.due_at.map(show).unwrap_or_default();
        return Some(format!("tries again at {due}, after try {} failed{note}", instance.try_number));
    }
    instance.state.is_finished().then(|| format!("{}{note}", instance.state))
}

/// Names a run that somebody waits for. Returns `None` where it is no trouble that the run does not exist.
fn awaited_run(which: &Runs) -> Option<String> {
    match which {
        Runs::Id(run_id) => Some(format!("run {run_id}")),
        Runs::Date(date) => Some(format!("run for {}", show(*date))),
        Runs::Between(from, _) => Some(format!("run in the interval from {}", show(*from))),
        Runs::Partition(name) => Some(format!("run for {name}")),
        Runs::Newest | Runs::InState(_) | Runs::Latest | Runs::Before(_) => None,
    }
}

/// Says so if the schedule has gone past a run that does not exist.
fn left_behind(dag: &KnownDag, which: &Runs) -> Option<String> {
    let passed = |start, last| passed_over(dag, Interval { start, end: later(last, Duration::from_micros(1)) });
    match which {
        Runs::Date(date) => passed(*date, *date),
        Runs::Between(from, to) => passed(*from, *to),
        _ => None,
    }
}

impl<R: Records> Search<'_, R> {
    pub(super) async fn follow_runs(
        &mut self,
        dag: &DagId,
        which: &Runs,
        tasks: &[Name],
        route: &Route,
    ) -> Result<(), R::Error> {
        let Some(dag) = self.catalog().await?.dag(dag).cloned() else { return Ok(()) };
        let mut runs = self.read_runs(dag.id(), which).await?;
        if runs.is_empty() || runs.iter().any(|run| !run.state.is_finished()) || route.bearing == Bearing::Future {
            self.note_if_inactive(&dag, false, route);
        }
        if let Some(run) = awaited_run(which).filter(|_| runs.is_empty()) {
            let passed = left_behind(&dag, which);
            self.findings.push(Finding {
                predicate: Some(format!("has no {run}")),
                is_passed_over: passed.is_some(),
                detail: dag.is_active().then(|| passed.unwrap_or_else(|| next_run_of(&dag, false))),
                ..Finding::of_dag(Trouble::Pending, dag.id(), route)
            });
            let partitions = if let Runs::Partition(name) = which { vec![name.clone()] } else { Vec::new() };
            self.add_lead(Lead::Inputs { dag, partitions }, route);
        } else if route.bearing == Bearing::Future || (runs.is_empty() && *which == Runs::Latest) {
            self.add_lead(Lead::Inputs { dag, partitions: Vec::new() }, route);
        }
        runs.retain(|run| run.state != RunState::Success || !tasks.is_empty());
        runs.sort_by_key(|run| run.state == RunState::Success);
        for run in runs.into_iter().take(MOST_RUNS) {
            self.add_lead(Lead::Run(RunLead::new(run, tasks.to_vec())), route);
        }
        Ok(())
    }

    pub(super) async fn follow_run(&mut self, lead: RunLead, route: &Route) -> Result<(), R::Error> {
        let run = lead.run.clone();
        let dag = self.definition_of(&run).await?;
        let onwards = route.through_run(&run);
        if run.state == RunState::Queued {
            let has_needs = self.add_unmet_requirements(&run, &dag, &onwards).await?;
            if !has_needs && run.detail.gathers_until.is_none() {
                let which = Runs::InState(RunState::Running);
                self.add_lead(Lead::Runs { dag: run.dag.clone(), which, tasks: Vec::new() }, &onwards);
            }
            self.findings.push(Finding { follows: true, ..lead.finding(Trouble::Queued, route) });
            return Ok(());
        }
        let rows = self.read(WHOLE_RUN_READS).instances(&run).await?;
        let instances = StoredRun::instances(&dag, rows);
        let mut blamed = lead.blame(&dag, &instances);
        // A run that has ended, perhaps before it started, will not go on with its open tasks.
        blamed.retain(|(_, index)| !run.state.is_finished() || instances[*index as usize].state.is_finished());
        let Some(&(trouble, first)) = blamed.first() else {
            if lead.was_stopped(&dag, &instances) {
                // A run in which nothing was tried may have been failed by the cut-off of a requirement.
                let has_tried = instances.iter().any(|instance| instance.try_number > 0);
                let is_by_hand = run.was_cancelled() || run.was_marked_failed();
                let follows = !has_tried && !is_by_hand && self.add_unmet_requirements(&run, &dag, &onwards).await?;
                let detail = run.detail.note.as_deref().map(str::to_owned);
                self.findings.push(Finding { detail, follows, ..lead.finding(Trouble::Failed, route) });
            }
            return Ok(());
        };
        // The finding follows from others only if each of its instances does.
        let mut follows = true;
        let mut tasks = Vec::new();
        let mut followed = 0;
        for (own_trouble, index) in blamed {
            let instance = &instances[index as usize];
            let task = &dag.tasks[instance.task as usize];
            let mut has_a_lead = false;
            if followed < MOST_WAITS {
                has_a_lead = self.add_awaited(&run, &dag, task, index, own_trouble, &onwards).await?;
                followed += usize::from(task.waits());
            }
            if own_trouble == trouble {
                follows &= has_a_lead;
                tasks.push(label(&dag, instance));
            }
        }
        let instance = &instances[first as usize];
        let mut finding = lead.finding(trouble, route);
        finding.since = instance.ended_at.filter(|_| finding.is_past()).or(finding.since);
        // The author of a run that succeeds with a failed task may have meant it so.
        finding.is_doubtful |= run.state == RunState::Success && lead.tasks.is_empty();
        self.findings.push(Finding { tasks, follows, detail: detail_of(trouble, instance), ..finding });
        Ok(())
    }
}
