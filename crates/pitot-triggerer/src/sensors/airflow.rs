//! `wait_airflow`. The waits on one outside DAG share the requests of a round.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use chrono::TimeDelta;
use futures::StreamExt;
use pitot_connect::{AirflowRun, AirflowTask, Fault, RunFilter};
use pitot_model::record::TaskState;
use pitot_model::text::suggest;
use pitot_model::time;
use pitot_store::RunSelector;

use super::states::{self, RunStates, Runs};
use crate::endpoint::Endpoint;
use crate::poller::{Observation, Round, Source, Style};
use crate::{Services, permanent};

/// Dates no further apart than this are asked for as one range.
const RANGE_GAP: TimeDelta = TimeDelta::days(2);
/// Up to this many runs are asked for their tasks one by one, because a batch request leaves an audit record in
/// Airflow.
const SINGLE_RUNS: usize = 4;
const REQUESTS_IN_FLIGHT: usize = 4;

pub struct Airflow(pub Arc<Services>);

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    pub conn: String,
    pub sought: states::Target,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} in the Airflow at {}", self.sought, self.conn)
    }
}

impl Source for Airflow {
    const NAME: &'static str = "airflow";
    const STYLE: Style = Style::PolledTogether;
    type Target = Target;

    fn endpoint(&self, target: &Target) -> String {
        target.conn.clone()
    }

    async fn check(&self, round: &Round<Self>) {
        let mut by_dag = BTreeMap::<_, Vec<usize>>::new();
        for at in 0..round.len() {
            by_dag.entry(round.target(at).sought.dag.clone()).or_default().push(at);
        }
        let checks = futures::stream::iter(by_dag.into_values()).map(|places| self.check_dag(round, places));
        checks.boxed().buffer_unordered(REQUESTS_IN_FLIGHT).count().await;
    }
}

impl Airflow {
    async fn check_dag(&self, round: &Round<Self>, places: Vec<usize>) {
        let targets = Vec::from_iter(places.iter().map(|&at| &round.target(at).sought));
        let snapshot = match self.0.clients.airflow(&round.target(places[0]).conn).await {
            Ok(airflow) => {
                DagReader { airflow, endpoint: round.endpoint(), dag: &targets[0].dag }.snapshot(&targets).await
            }
            Err(fault) => Err(fault),
        };
        let judge = |target| {
            snapshot
                .as_ref()
                .map_err(Fault::clone)
                .and_then(|snapshot| snapshot.judge(target))
                .unwrap_or_else(Observation::Fault)
        };
        round.report(places.iter().copied().zip(targets.iter().copied().map(judge)));
    }
}

/// What one round has learnt of one DAG.
struct DagSnapshot {
    runs: HashMap<RunSelector, AirflowRun>,
    /// The task instances, by run id.
    instances: HashMap<String, Vec<AirflowTask>>,
    /// The DAG's task ids, where a wait names tasks.
    task_ids: Vec<String>,
}

struct DagReader<'a> {
    airflow: pitot_connect::Airflow,
    endpoint: &'a Endpoint,
    dag: &'a str,
}

fn selector(target: &states::Target) -> Option<&RunSelector> {
    if let Runs::One(selector) = &target.runs { Some(selector) } else { None }
}

impl DagReader<'_> {
    async fn snapshot(&self, targets: &[&states::Target]) -> Result<DagSnapshot, Fault> {
        let runs = self.runs(targets.iter().copied().filter_map(selector).collect()).await?;
        let for_tasks = Vec::from_iter(targets.iter().filter(|target| !target.is_for_whole_runs()));
        let run_ids = BTreeSet::from_iter(
            for_tasks.iter().filter_map(|target| Some(runs.get(selector(target)?)?.run_id.clone())),
        );
        let mut snapshot = DagSnapshot { runs, instances: HashMap::new(), task_ids: Vec::new() };
        if !for_tasks.is_empty() {
            snapshot.task_ids = self.endpoint.request(self.airflow.dag_tasks(self.dag)).await?;
            let named = snapshot.task_ids.iter().filter(|id| for_tasks.iter().any(|target| target.names_task(id)));
            for instance in self.instances(Vec::from_iter(run_ids), named.cloned().collect()).await? {
                snapshot.instances.entry(instance.run_id.clone()).or_default().push(instance);
            }
        }
        Ok(snapshot)
    }

    async fn runs(
        &self,
        selectors: std::collections::HashSet<&RunSelector>,
    ) -> Result<HashMap<RunSelector, AirflowRun>, Fault> {
        let dates = selectors
            .iter()
            .filter_map(|selector| if let RunSelector::Date(date) = selector { Some(*date) } else { None });
        let dates = Vec::from_iter(BTreeSet::from_iter(dates));
        let mut found = HashMap::new();
        let ranges = Vec::from_iter(
            dates.chunk_by(|a, b| *b - *a <= RANGE_GAP).map(|near| RunFilter::Between(near[0], near[near.len() - 1])),
        );
        for range in ranges {
            let runs = self.endpoint.request(self.airflow.runs(self.dag, &range)).await?;
            found.extend(runs.into_iter().filter_map(|run| Some((RunSelector::Date(run.logical_date?), run))));
        }
        for selector in selectors {
            let run = match selector {
                RunSelector::Date(_) => None,
                RunSelector::Id(id) => self.endpoint.request(self.airflow.run(self.dag, id)).await?,
                RunSelector::Latest => {
                    self.endpoint.request(self.airflow.runs(self.dag, &RunFilter::Latest)).await?.pop()
                }
                RunSelector::Partition(name) => {
                    self.endpoint.request(self.airflow.runs(self.dag, &RunFilter::Partition(name.clone()))).await?.pop()
                }
            };
            found.extend(run.map(|run| (selector.clone(), run)));
        }
        Ok(found)
    }

    async fn instances(&self, run_ids: Vec<String>, tasks: Vec<String>) -> Result<Vec<AirflowTask>, Fault> {
        if run_ids.len() > SINGLE_RUNS {
            return self.endpoint.request(self.airflow.task_instances_of_runs(self.dag, &run_ids, &tasks)).await;
        }
        let mut instances = Vec::new();
        for run_id in &run_ids {
            instances.extend(self.endpoint.request(self.airflow.task_instances(self.dag, run_id)).await?);
        }
        Ok(instances)
    }
}

/// Converts Airflow's name of a state. One that Pitot lacks, such as `restarting`, counts as running.
fn state(name: Option<&str>) -> TaskState {
    name.map_or(TaskState::None, |name| name.parse().unwrap_or(TaskState::Running))
}

impl DagSnapshot {
    fn judge(&self, target: &states::Target) -> Result<Observation, Fault> {
        let selector =
            selector(target).ok_or_else(|| permanent("an outside Airflow's runs cannot be matched by interval"))?;
        if let Some(unknown) = target.tasks.iter().find(|task| !self.task_ids.contains(task)) {
            let hint = suggest(unknown, self.task_ids.iter().map(String::as_str));
            return Err(permanent(format!("Airflow's DAG {} has no task {unknown:?}{hint}", target.dag)));
        }
        let named = Vec::from_iter(self.task_ids.iter().filter(|id| target.names_task(id)));
        if let Some(group) = target.group.as_ref().filter(|_| named.is_empty()) {
            return Err(permanent(format!("Airflow's DAG {} has no group {group:?}", target.dag)));
        }
        let Some(run) = self.runs.get(selector) else {
            let dated = self.runs.values().filter_map(|run| run.logical_date).max();
            let hint = dated.map(|date| format!("; it has one for {}", time::show(date))).unwrap_or_default();
            return Ok(Observation::unmet(format!("{} has no {}{hint}", target.dag, target.runs)));
        };
        let mut tasks = Vec::new();
        for id in named {
            let instances =
                self.instances.get(&run.run_id).into_iter().flatten().filter(|instance| instance.task_id == *id);
            let label = |instance: &AirflowTask| {
                if instance.map_index < 0 { id.clone() } else { format!("{id}[{}]", instance.map_index) }
            };
            let states = Vec::from_iter(instances.map(|instance| (label(instance), state(instance.state.as_deref()))));
            tasks.extend(if states.is_empty() { vec![(id.clone(), TaskState::None)] } else { states });
        }
        let run_states = RunStates {
            run_id: run.run_id.clone(),
            logical_date: run.logical_date,
            state: state(Some(&run.state)),
            tasks,
        };
        Ok(target.judge(&[run_states], None))
    }
}
