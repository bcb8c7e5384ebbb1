//! `wait_task`. It reads the store once, and again only when the feed tells of a change that concerns it.

use std::collections::BTreeMap;
use std::sync::Arc;

use pitot_connect::Fault;
use pitot_model::definition::Dag;
use pitot_model::record::{InstanceIndex, Run, StateChange};
use pitot_model::scheduling::Refusal;
use pitot_model::text::suggest;
use pitot_model::time::{self, Interval};
use pitot_model::{limits, partition};
use pitot_store::RunSelector;

use super::states::{RunStates, Runs, Target, as_task_state};
use crate::poller::{Observation, Round, Source, Style, Topic, topic};
use crate::{Services, permanent, store_fault};

pub struct Tasks(pub Arc<Services>);

pub fn topics_of<State>(change: &StateChange<State>) -> Vec<Topic> {
    let selectors =
        [RunSelector::Latest, RunSelector::Id(change.run_id.clone()), RunSelector::Date(change.logical_date)];
    let by_partition = change.partition.as_deref().map(|name| RunSelector::Partition(partition::canonical(name)));
    selectors.iter().chain(&by_partition).map(|selector| topic((&change.dag, selector))).collect()
}

impl Source for Tasks {
    const NAME: &'static str = "task";
    const STYLE: Style = Style::Pushed;
    type Target = Target;

    fn endpoint(&self, _: &Target) -> String {
        String::new()
    }

    fn topics(target: &Target) -> Vec<Topic> {
        match &target.runs {
            Runs::One(selector) => vec![topic((&target.dag, selector))],
            // Like the latest run, an interval may be concerned by any run of its DAG.
            Runs::Within(_) => vec![topic((&target.dag, &RunSelector::Latest))],
        }
    }

    async fn check(&self, round: &Round<Self>) {
        round.each(|target| round.endpoint().request(self.look(target))).await;
    }
}

impl Tasks {
    pub async fn look(&self, target: &Target) -> Result<Observation, Fault> {
        let store = &self.0.store;
        let Some((_, dag)) = store.dag(&target.dag).await.map_err(store_fault)? else {
            let known = store.dag_ids().await.map_err(store_fault)?;
            return Err(permanent(Refusal::no_dag(&target.dag, known.iter().map(String::as_str))));
        };
        let (runs, missing) = match &target.runs {
            Runs::One(selector) => self.one_run(target, selector).await.map_err(store_fault)?,
            Runs::Within(span) => self.runs_within(&dag, *span).await?,
        };
        if missing.is_some() {
            task_indexes(target, &dag)?;
        }
        let mut run_states = Vec::new();
        for run in runs {
            run_states.push(self.run_states_of(target, run, &dag).await?);
        }
        Ok(target.judge(&run_states, missing))
    }

    async fn one_run(
        &self,
        target: &Target,
        selector: &RunSelector,
    ) -> pitot_store::Result<(Vec<Run>, Option<String>)> {
        let store = &self.0.store;
        if let Some(run) = store.run(&target.dag, selector).await? {
            return Ok((vec![run], None));
        }
        let (word, other) = match selector {
            RunSelector::Date(date) => ("nearest", store.run_nearest(&target.dag, *date).await?),
            _ => ("latest", store.run(&target.dag, &RunSelector::Latest).await?),
        };
        let seen = other.map_or(format!("{} has no runs", target.dag), |run| {
            let date = time::show(run.logical_date);
            format!(
                "{} has no {}; the {word} is {} ({}), with logical date {date}",
                target.dag, target.runs, run.run_id, run.state
            )
        });
        Ok((Vec::new(), Some(seen)))
    }

    async fn runs_within(&self, dag: &Dag, span: Interval) -> Result<(Vec<Run>, Option<String>), Fault> {
        let timetable = dag
            .timetable
            .as_ref()
            .ok_or_else(|| permanent(format!("match: interval needs {} to have a schedule", dag.id)))?;
        let dates =
            timetable.between(span.start, span.end).map(|tick| tick.logical_date).filter(|date| *date < span.end);
        let dates = Vec::from_iter(dates.take(limits::BACKFILL_RUNS + 1));
        if !(1..=limits::BACKFILL_RUNS).contains(&dates.len()) {
            let how_many = if dates.is_empty() { "no" } else { "too many" };
            let span = Runs::Within(span);
            return Err(permanent(format!(
                "the schedule of {} has {how_many} {span}, this run's data interval",
                dag.id
            )));
        }
        let stored = self.0.store.runs_dated(&dag.id, span.start, span.end).await.map_err(store_fault)?;
        let mut latest = BTreeMap::from_iter(stored.into_iter().map(|run| (run.logical_date, run)));
        let first_missing = dates.iter().find(|date| !latest.contains_key(date)).copied();
        let runs = Vec::from_iter(dates.iter().filter_map(|date| latest.remove(date)));
        let missing =
            |date| format!("{} of {} runs exist; the first missing is {}", runs.len(), dates.len(), time::show(date));
        let missing = first_missing.map(missing);
        Ok((runs, missing))
    }

    async fn run_states_of(&self, target: &Target, run: Run, current: &Arc<Dag>) -> Result<RunStates, Fault> {
        let mut tasks = Vec::new();
        if !target.is_for_whole_runs() {
            // A run that has not started will take the current version.
            let dag = match run.started_at {
                Some(_) => self.0.store.version(&run.version).await.map_err(store_fault)?,
                None => current.clone(),
            };
            let indexes = task_indexes(target, &dag)?;
            let instances =
                if run.started_at.is_some() { self.0.store.instances(run.key, &indexes).await } else { Ok([].into()) };
            let instances = instances.map_err(store_fault)?;
            let state =
                |instance_index| instances.get(instance_index).map(|instance| instance.state).unwrap_or_default();
            tasks.extend(
                indexes
                    .iter()
                    .map(|instance_index| (dag.tasks[*instance_index as usize].id.to_string(), state(instance_index))),
            );
        }
        Ok(RunStates {
            run_id: run.run_id.to_string(),
            logical_date: Some(run.logical_date),
            state: as_task_state(run.state),
            tasks,
        })
    }
}

fn task_indexes(target: &Target, dag: &Dag) -> Result<Vec<InstanceIndex>, Fault> {
    let mut indexes = Vec::new();
    for task in &target.tasks {
        let hint = || suggest(task, dag.tasks.iter().map(|task| &*task.id));
        indexes.push(
            dag.task_index(task).ok_or_else(|| permanent(format!("DAG {} has no task {task:?}{}", dag.id, hint())))?,
        );
    }
    if let Some(group) = &target.group {
        let members = Vec::from_iter(
            (0..).zip(&dag.tasks).filter(|(_, task)| task.is_in_group(group)).map(|(instance_index, _)| instance_index),
        );
        if members.is_empty() {
            return Err(permanent(format!("DAG {} has no group {group:?}", dag.id)));
        }
        indexes.extend(members);
    }
    Ok(indexes)
}
