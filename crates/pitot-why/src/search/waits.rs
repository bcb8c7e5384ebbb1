//! Goes from a run or task that waits to what it waits for, where that is in Pitot too.

use chrono::TimeDelta;
use pitot_model::definition::{Dag, DatasetWait, RunMatch, Sensor, Task, TaskWait};
use pitot_model::record::{InstanceIndex, Run, RunState, Trouble};
use pitot_model::scheduling::Need;
use pitot_model::{DatasetName, Name, partition, time};

use super::{Demand, Lead, Search, need};
use crate::catalog::{sensor_of, started_dag};
use crate::finding::Route;
use crate::{Records, Runs};

impl<R: Records> Search<'_, R> {
    /// Adds a lead for each event of a run's `requires` that does not exist. Returns whether there is one.
    pub(super) async fn add_unmet_requirements(
        &mut self,
        run: &Run,
        dag: &Dag,
        route: &Route,
    ) -> Result<bool, R::Error> {
        let mut has_needs = false;
        for requirement in &dag.requires {
            let need = Need::of_requirement(requirement, run, dag);
            if self.read(1).arrival(&need, &run.dag).await?.is_none() {
                self.add_lead(Lead::Event { need, consumer: run.dag.clone(), demand: Demand::Wait }, route);
                has_needs = true;
            }
        }
        Ok(has_needs)
    }

    /// Adds a lead for what an instance waits for, or waited for until it failed. Returns whether there is one.
    pub(super) async fn add_awaited(
        &mut self,
        run: &Run,
        dag: &Dag,
        task: &Task,
        index: InstanceIndex,
        trouble: Trouble,
        route: &Route,
    ) -> Result<bool, R::Error> {
        let has_waited = matches!(trouble, Trouble::Deferred | Trouble::UpForRetry | Trouble::Failed);
        let lead = match sensor_of(task) {
            _ if trouble == Trouble::Queued && (task.depends_on_past || task.wait_for_downstream) => {
                let tasks = if task.wait_for_downstream { Vec::new() } else { vec![task.id.clone()] };
                Some(Lead::Runs { dag: run.dag.clone(), which: Runs::Before(run.logical_date), tasks })
            }
            Some(Sensor::WaitDataset(wait)) if has_waited => self.awaited_event(run, index, wait).await?,
            Some(Sensor::WaitTask(wait)) if has_waited => self.awaited_runs(run, dag, index, wait).await?,
            None if trouble == Trouble::Deferred => started_dag(task).map(|started| Lead::Runs {
                dag: started,
                which: Runs::InState(RunState::Running),
                tasks: Vec::new(),
            }),
            _ => None,
        };
        let Some(lead) = lead else { return Ok(false) };
        self.add_lead(lead, route);
        Ok(true)
    }

    async fn awaited_event(
        &mut self,
        run: &Run,
        index: InstanceIndex,
        wait: &DatasetWait,
    ) -> Result<Option<Lead>, R::Error> {
        let Some(dataset) = self.render(run, index, &wait.dataset).await? else { return Ok(None) };
        let mut partitions = Vec::new();
        if let Some(template) = &wait.partition {
            let Some(name) = self.render(run, index, template).await? else { return Ok(None) };
            partitions.push(partition::canonical(&name));
        }
        let need = need(&DatasetName::from(dataset), &partitions, None);
        // The event may have come after the wait gave up.
        if wait.newer_than.is_none() && self.read(1).arrival(&need, &run.dag).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(Lead::Event { need, consumer: run.dag.clone(), demand: Demand::Wait }))
    }

    async fn awaited_runs(
        &mut self,
        run: &Run,
        dag: &Dag,
        index: InstanceIndex,
        wait: &TaskWait,
    ) -> Result<Option<Lead>, R::Error> {
        let Some(other) = self.render(run, index, &wait.dag).await? else { return Ok(None) };
        let which = match &wait.run {
            RunMatch::Latest => Some(Runs::Latest),
            RunMatch::Interval => {
                Some(Runs::Between(run.interval.start, run.interval.end - TimeDelta::microseconds(1)))
            }
            RunMatch::Delta(micros) => {
                run.logical_date.checked_sub_signed(TimeDelta::microseconds(*micros)).map(Runs::Date)
            }
            RunMatch::Date(date) => {
                let text = self.render(run, index, date).await?;
                text.and_then(|text| time::parse(&text, dag.timezone).ok()).map(Runs::Date)
            }
            RunMatch::RunId(id) => self.render(run, index, id).await?.map(|id| Runs::Id(id.into())),
            RunMatch::Partition(Some(name)) => {
                self.render(run, index, name).await?.map(|name| Runs::Partition(partition::canonical(&name)))
            }
            RunMatch::Partition(None) => run.partition.as_deref().map(partition::canonical).map(Runs::Partition),
        };
        let mut tasks = Vec::new();
        for template in [wait.tasks.as_slice(), wait.group.as_slice()].concat() {
            tasks.extend(self.render(run, index, &template).await?.map(Name::from));
        }
        Ok(which.map(|which| Lead::Runs { dag: other.into(), which, tasks }))
    }
}
