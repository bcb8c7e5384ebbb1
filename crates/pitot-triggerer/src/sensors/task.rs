//! `wait_task`. It reads the store once, and again only when the feed tells of a change that concerns it.

use std::collections::BTreeMap;
use std::sync::Arc;

use pitot_connect::Fault;
use pitot_model::definition::Dag;
use pitot_model::record::{InstanceIndex, Run, StateChange, TaskInstance, TaskState, task_label};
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
    const STYLE: Style = Style::Pushed;
    type Target = Target;

    fn name(&self) -> &'static str {
        "task"
    }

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
            if let Some(loading) = Refusal::no_dag_yet(&target.dag, &store.projects().await.map_err(store_fault)?) {
                return Ok(Observation::unmet(loading.to_string()));
            }
            let known = store.dag_ids().await.map_err(store_fault)?;
            return Ok(target.lacks(Refusal::no_dag(&target.dag, known.iter().map(String::as_str))));
        };
        let (runs, missing) = match &target.runs {
            Runs::One(selector) => self.one_run(target, selector).await.map_err(store_fault)?,
            Runs::Within(span) => self.runs_within(&dag, *span).await?,
        };
        if missing.is_some()
            && let Err(cause) = task_indexes(target, &dag)
        {
            return Ok(target.lacks(cause));
        }
        let mut run_states = Vec::new();
        for run in runs {
            let mut tasks = Vec::new();
            if !target.is_for_whole_runs() {
                // A run that has not started will take the current version.
                let version = match run.started_at {
                    Some(_) => store.version(&run.version).await.map_err(store_fault)?,
                    None => dag.clone(),
                };
                match task_indexes(target, &version) {
                    Ok(indexes) => tasks = self.task_states(target, &run, &version, &indexes).await?,
                    Err(cause) => return Ok(target.lacks(cause)),
                }
            }
            run_states.push(RunStates {
                run_id: run.run_id.to_string(),
                logical_date: Some(run.logical_date),
                state: as_task_state(run.state),
                tasks,
            });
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
        if !dag.has_predictable_dates() {
            return Err(permanent(format!(
                "match: interval cannot tell the dates of {}, which Python decides",
                dag.id
            )));
        }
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

    /// Returns the label and the state of each of the run's tasks with these `indexes`.
    async fn task_states(
        &self,
        target: &Target,
        run: &Run,
        dag: &Dag,
        indexes: &[InstanceIndex],
    ) -> Result<Vec<(String, TaskState)>, Fault> {
        let store = &self.0.store;
        let has_started = run.started_at.is_some();
        let instances = if has_started { store.instances(run.key, indexes).await } else { Ok([].into()) };
        let instances = instances.map_err(store_fault)?;
        // Airflow looks at each instance of a mapped task, and not at the task as a whole.
        let mut rows = Vec::<TaskInstance>::new();
        if target.airflow.is_some() && indexes.iter().any(|index| dag.tasks[*index as usize].expand.is_some()) {
            let stored = store.with_tasks(vec![run.clone()]).await.map_err(store_fault)?;
            rows.extend(stored.into_iter().flat_map(|stored| stored.tasks).map(|(_, instance)| instance));
            rows.retain(|instance| instance.map_index.is_some() && instance.state != TaskState::Removed);
        }
        let mut states = Vec::new();
        for index in indexes {
            let id = &dag.tasks[*index as usize].id;
            let mapped = Vec::from_iter(rows.iter().filter(|instance| instance.task == *index));
            if mapped.len() > 1 && target.group.is_none() {
                return Err(permanent(format!(
                    "task {id} of {} is mapped, and Airflow's sensor would count each of its instances as a task; \
                     wait for a task after it, or for a group that holds it",
                    dag.id
                )));
            }
            if mapped.is_empty() {
                states.push((id.to_string(), instances.get(index).map(|instance| instance.state).unwrap_or_default()));
            }
            states
                .extend(mapped.iter().map(|instance| (task_label(id, instance.map_index).to_string(), instance.state)));
        }
        Ok(states)
    }
}

/// Returns the indexes of the tasks that are waited for, or else says which task or group the DAG lacks.
fn task_indexes(target: &Target, dag: &Dag) -> Result<Vec<InstanceIndex>, String> {
    let mut indexes = Vec::new();
    for task in &target.tasks {
        let hint = || suggest(task, dag.tasks.iter().map(|task| &*task.id));
        indexes.push(dag.task_index(task).ok_or_else(|| format!("DAG {} has no task {task:?}{}", dag.id, hint()))?);
    }
    if let Some(group) = &target.group {
        let members = Vec::from_iter(
            (0..).zip(&dag.tasks).filter(|(_, task)| task.is_in_group(group)).map(|(instance_index, _)| instance_index),
        );
        if members.is_empty() {
            return Err(format!("DAG {} has no group {group:?}", dag.id));
        }
        indexes.extend(members);
    }
    Ok(indexes)
}
