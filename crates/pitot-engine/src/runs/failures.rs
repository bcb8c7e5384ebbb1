//! What a failure leads to under `fail_fast` and `max_consecutive_failed_dag_runs`.

use pitot_model::definition::Role;
use pitot_model::record::{EndedBy, InstanceIndex, RunKey, RunState, TaskState};
use pitot_model::scheduling::Question;

use crate::Engine;

impl Engine {
    /// Stops a run's other tasks, except its teardowns, if the instance has failed and its DAG has `fail_fast`.
    pub(crate) fn fail_fast(&mut self, key: RunKey, failed: InstanceIndex) {
        let run = &self.runs[key];
        let has_failed = run.instance(failed).state == TaskState::Failed;
        if !has_failed || !run.plan.dag.rules.fail_fast || run.record.state != RunState::Running {
            return;
        }
        let note = format!("stopped, since {} failed (fail_fast)", run.label(failed));
        let failed_task = run.instance(failed).task;
        // Mapped instances have the highest indices, and must end before the instance that stands for them all.
        for index in run.indices().rev() {
            let run = &self.runs[key];
            let instance = run.instance(index);
            let is_teardown = matches!(run.task(index).role, Role::Teardown | Role::VitalTeardown);
            if instance.state.is_finished() || instance.task == failed_task || is_teardown {
                continue;
            }
            let has_failed = |&mapped: &InstanceIndex| run.instance(mapped).state == TaskState::Failed;
            let was_running = instance.is_on_a_worker() || run.mapped_instances(index).iter().any(has_failed);
            let state = if was_running { TaskState::Failed } else { TaskState::Skipped };
            self.kill_if_running(key, index);
            self.set_task_state(key, index, state, Some(&note));
            self.runs.edit_instance(key, index).ended_by = Some(EndedBy::RunStop);
        }
        self.runs.get_mut(key).recount();
        self.resume_tasks(key);
        self.finish_if_done(key);
    }

    /// Asks the store about the runs before one that has just failed, if its DAG pauses itself after failures.
    pub(super) fn count_failures(&mut self, key: RunKey) {
        let run = &self.runs[key];
        if let Some(count) = run.plan.dag.rules.pause_after_failures {
            self.batch.ask(Question::LatestRunsFailed { dag: run.record.dag.clone(), count: count.get() });
        }
    }
}
