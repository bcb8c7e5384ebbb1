//! Raises alerts for tasks and runs. Each goes to the feed, and to the store once for each of its senders.

use super::Engine;
use super::active_run::ActiveRun;
use pitot_model::DagId;
use pitot_model::definition::Sender;
use pitot_model::record::{Alert, AlertKind, Delivery, FeedItem, InstanceIndex, RunKey, RunKind, RunState, TaskState};
use pitot_model::time::{Time, later, show_duration};

/// How many tasks an alert names.
const NAMED: usize = 5;

impl ActiveRun {
    /// When the run was due, which its SLAs count from. Runs that make up for the past count from their making.
    fn sla_base(&self) -> Option<Time> {
        match self.record.kind {
            _ if self.record.backfill.is_some() => None,
            RunKind::Scheduled if !self.plan.dag.catchup => Some(self.record.interval.end),
            _ => Some(self.record.created_at),
        }
    }

    /// The SLAs that have not been judged yet, each with its deadline, nearest first.
    fn open_slas(&self) -> impl Iterator<Item = (Time, std::time::Duration, Option<u32>)> {
        let base = self.sla_base();
        let judged = self.record.detail.slas_judged;
        let first = self.plan.slas.partition_point(|&(sla, _)| base.map(|base| later(base, sla)) <= judged);
        self.plan.slas[first..].iter().map_while(move |&(sla, task)| Some((later(base?, sla), sla, task)))
    }
}

impl Engine {
    pub(super) fn new_alert(&self, kind: AlertKind, title: String, message: String) -> Alert {
        Alert {
            kind,
            time: self.now,
            title,
            message,
            dag: None,
            run_id: None,
            task: None,
            try_number: None,
            dataset: None,
        }
    }

    pub(super) fn raise(
        &mut self,
        alert: Alert,
        senders: &[Sender],
        run: Option<RunKey>,
        instance_index: Option<InstanceIndex>,
    ) {
        let deliveries =
            senders.iter().map(|sender| Delivery { alert: alert.clone(), sender: sender.clone(), run, instance_index });
        self.batch.changes.deliveries.extend(deliveries);
        // The feed tells of ends and retries already, as changes of state.
        if matches!(alert.kind, AlertKind::SlaMiss | AlertKind::Late | AlertKind::Expired) {
            self.batch.changes.feed.push(FeedItem::Alert(Box::new(alert)));
        }
    }

    fn raise_for(&mut self, key: RunKey, instance_index: Option<InstanceIndex>, alert: Alert, senders: &[Sender]) {
        let run = self.run(key);
        let instance = instance_index.filter(|_| run.has_started());
        let alert = Alert {
            dag: Some(run.record.dag.clone()),
            run_id: Some(run.record.run_id.clone()),
            task: instance
                .map(|instance_index| run.label(instance_index))
                .or_else(|| instance_index.map(|task| run.plan.dag.tasks[task as usize].id.clone())),
            try_number: instance.map(|instance_index| run.instance(instance_index).try_number),
            ..alert
        };
        self.raise(alert, senders, Some(key), instance);
    }

    pub(super) fn alert_task(&mut self, key: RunKey, instance_index: InstanceIndex, kind: AlertKind) {
        let run = self.run(key);
        let alerts = &run.task(instance_index).alerts;
        let (senders, verb) = match kind {
            AlertKind::Success => (&alerts.on_success, "succeeded"),
            AlertKind::Skip => (&alerts.on_skip, "was skipped"),
            AlertKind::Retry => (&alerts.on_retry, "failed and will be retried"),
            _ => (&alerts.on_failure, "failed"),
        };
        if !senders.is_empty() {
            let title = format!("Task {} of {} {verb}", run.label(instance_index), run.record.dag);
            let alert = self.new_alert(
                kind,
                title,
                run.instance(instance_index).note.as_deref().unwrap_or_default().to_owned(),
            );
            self.raise_for(key, Some(instance_index), alert, &senders.clone());
        }
    }

    pub(super) fn alert_run_end(&mut self, key: RunKey) {
        let run = self.run(key);
        let (kind, senders, verb) = match run.record.state {
            RunState::Success => (AlertKind::Success, &run.plan.dag.alerts.on_success, "succeeded"),
            _ => (AlertKind::Failure, &run.plan.dag.alerts.on_failure, "failed"),
        };
        if senders.is_empty() {
            return;
        }
        let failed = run
            .all_slots()
            .filter(|&instance_index| run.instance(instance_index).state == TaskState::Failed)
            .take(NAMED);
        let causes = failed.map(|instance_index| {
            format!("{}: {}", run.label(instance_index), run.instance(instance_index).note.as_deref().unwrap_or(""))
        });
        let message = Vec::from_iter(run.record.detail.note.as_deref().map(str::to_owned).into_iter().chain(causes));
        let alert = self.new_alert(kind, format!("A run of {} {verb}", run.record.dag), message.join("\n"));
        self.raise_for(key, None, alert, &senders.clone());
    }

    pub(super) fn alert_dropped(&mut self, dag: &DagId, message: String) {
        let plan = self.dags[dag].plan.clone();
        let alert = self.new_alert(AlertKind::Expired, format!("Events for {dag} were dropped"), message);
        self.raise(Alert { dag: Some(dag.clone()), ..alert }, &plan.dag.alerts.on_failure, None, None);
    }

    pub(super) fn next_sla(&self, key: RunKey) -> Option<Time> {
        self.run(key).open_slas().next().map(|(deadline, ..)| deadline)
    }

    pub(super) fn judge_slas(&mut self, key: RunKey) {
        let now = self.now;
        let plan = self.run(key).plan.clone();
        for (_, sla, task) in Vec::from_iter(self.run(key).open_slas().take_while(|(deadline, ..)| *deadline <= now)) {
            let run = self.run_to_change(key);
            run.record.detail.slas_judged = Some(now);
            let instance = task.and_then(|task| run.instances.get(task as usize)).map(|instance| instance.record.state);
            if instance.is_some_and(TaskState::is_finished) {
                continue;
            }
            let standing =
                instance.map_or_else(|| format!("the run is {}", run.record.state), |state| format!("it is {state}"));
            let task_definition = task.map(|task| &plan.dag.tasks[task as usize]);
            let subject = task_definition.map_or("A run".to_owned(), |task| format!("Task {}", task.id));
            let own = task_definition.map(|task| &task.alerts.on_sla_miss).filter(|senders| !senders.is_empty());
            let message = format!("Not finished {} after the run was due; {standing}", show_duration(sla));
            let alert =
                self.new_alert(AlertKind::SlaMiss, format!("{subject} of {} missed its SLA", plan.dag.id), message);
            self.raise_for(key, task, alert, own.unwrap_or(&plan.dag.alerts.on_sla_miss));
        }
    }
}
