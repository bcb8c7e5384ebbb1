//! `wait_airflow`. The waits on one outside DAG share the requests of a round.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use chrono::TimeDelta;
use futures::StreamExt;
use pitot_connect::{AirflowRun, AirflowTask, Fault, OwnDates, RunFilter};
use pitot_model::definition::{RunMatch, TaskWait};
use pitot_model::record::TaskState;
use pitot_model::text::suggest;
use pitot_model::time::{self, Interval, Time};
use pitot_store::RunSelector;

use super::Rendering;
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
    /// The waiting run's dates, if the date that is sought comes from them. Airflow may date its runs in another way.
    pub own_dates: Option<OwnDates>,
}

impl Target {
    pub fn new(conn: &str, wait: &TaskWait, rendering: &Rendering) -> Result<Self, Fault> {
        let context = rendering.context;
        let is_relative = matches!(wait.run, RunMatch::Delta(_)) && !context.is_from_airflow();
        let own_dates = is_relative.then(|| OwnDates::of(&context.run));
        Ok(Self { conn: conn.into(), sought: states::Target::new(wait, rendering)?, own_dates })
    }

    fn selector(&self) -> Option<&RunSelector> {
        if let Runs::One(selector) = &self.sought.runs { Some(selector) } else { None }
    }

    /// Returns the waiting run's dates, and the date that the wait derives from them.
    fn relative_date(&self) -> Option<(OwnDates, Time)> {
        if let RunSelector::Date(asked) = self.selector()? { Some((self.own_dates?, *asked)) } else { None }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let caveat = if self.own_dates.is_some() { ", as Pitot dates it," } else { "" };
        write!(out, "{}{caveat} in the Airflow at {}", self.sought, self.conn)
    }
}

impl Source for Airflow {
    const STYLE: Style = Style::PolledTogether;
    type Target = Target;

    fn name(&self) -> &'static str {
        "airflow"
    }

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
        let targets = Vec::from_iter(places.iter().map(|&at| round.target(at)));
        let snapshot = match self.0.clients.airflow(&round.target(places[0]).conn).await {
            Ok(airflow) => {
                DagReader { airflow, endpoint: round.endpoint(), dag: &targets[0].sought.dag }.snapshot(&targets).await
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
    /// The data interval of the next scheduled run, where a wait needs it.
    next_interval: Option<Interval>,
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

impl DagReader<'_> {
    async fn snapshot(&self, targets: &[&Target]) -> Result<DagSnapshot, Fault> {
        let asked = HashSet::from_iter(targets.iter().copied().filter_map(Target::selector));
        let runs = self.runs(asked).await?;
        let mut snapshot = DagSnapshot { runs, next_interval: None, instances: HashMap::new(), task_ids: Vec::new() };
        // This request also tells a DAG without runs from one that does not exist.
        if snapshot.runs.is_empty() || targets.iter().any(|target| target.own_dates.is_some()) {
            snapshot.next_interval = self.endpoint.request(self.airflow.next_interval(self.dag)).await?;
        }
        let redated = Vec::from_iter(
            targets
                .iter()
                .filter_map(|target| snapshot.selector(target).ok().filter(|run| Some(run) != target.selector())),
        );
        let redated_runs = self.runs(HashSet::from_iter(&redated)).await?;
        snapshot.runs.extend(redated_runs);

        let for_tasks = Vec::from_iter(targets.iter().filter(|target| !target.sought.is_for_whole_runs()));
        let run_ids = BTreeSet::from_iter(
            for_tasks
                .iter()
                .filter_map(|target| Some(snapshot.runs.get(&snapshot.selector(target).ok()?)?.run_id.clone())),
        );
        if !for_tasks.is_empty() {
            snapshot.task_ids = self.endpoint.request(self.airflow.dag_tasks(self.dag)).await?;
            let named =
                snapshot.task_ids.iter().filter(|id| for_tasks.iter().any(|target| target.sought.names_task(id)));
            for instance in self.instances(Vec::from_iter(run_ids), named.cloned().collect()).await? {
                snapshot.instances.entry(instance.run_id.clone()).or_default().push(instance);
            }
        }
        Ok(snapshot)
    }

    async fn runs(&self, selectors: HashSet<&RunSelector>) -> Result<HashMap<RunSelector, AirflowRun>, Fault> {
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
    /// Returns which run a wait means, by Airflow's dates.
    fn selector(&self, target: &Target) -> Result<RunSelector, Fault> {
        let Some((own_dates, asked)) = target.relative_date() else {
            let selector = target.selector().cloned();
            return selector.ok_or_else(|| permanent("an outside Airflow's runs cannot be matched by interval"));
        };
        // A run of that time tells more than the next one, since an upgrade of Airflow changes how it dates runs.
        let of_that_time = self.runs.get(&RunSelector::Date(asked)).and_then(AirflowRun::scheduled_interval);
        own_dates.of_awaited_run(asked, of_that_time.or(self.next_interval)).map(RunSelector::Date)
    }

    /// Names a date that the DAG does have, which shows a schedule or a time zone that is not the expected one.
    fn other_date(&self) -> Option<String> {
        match self.next_interval {
            Some(next) => Some(format!("; its next scheduled run will have {}", time::show(next.start))),
            None => {
                let newest = self.runs.values().filter_map(|run| run.logical_date).max()?;
                Some(format!("; it has one for {}", time::show(newest)))
            }
        }
    }

    fn judge(&self, wait: &Target) -> Result<Observation, Fault> {
        let selector = self.selector(wait)?;
        let target = &wait.sought;
        if let Some(unknown) = target.tasks.iter().find(|task| !self.task_ids.contains(task)) {
            let hint = suggest(unknown, self.task_ids.iter().map(String::as_str));
            return Err(permanent(format!("Airflow's DAG {} has no task {unknown:?}{hint}", target.dag)));
        }
        let named = Vec::from_iter(self.task_ids.iter().filter(|id| target.names_task(id)));
        if let Some(group) = target.group.as_ref().filter(|_| named.is_empty()) {
            return Err(permanent(format!("Airflow's DAG {} has no group {group:?}", target.dag)));
        }
        let Some(run) = self.runs.get(&selector) else {
            let hint = self.other_date().unwrap_or_default();
            return Ok(Observation::unmet(format!("{} has no {}{hint}", target.dag, Runs::One(selector))));
        };
        if let Some((own_dates, asked)) = wait.relative_date() {
            own_dates.check_interval(asked, run)?;
        }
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
