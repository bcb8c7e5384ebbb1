//! Shows how long a task has taken over time, and marks the tries that stand out.

use axum::Json;
use pitot_client::api::{TaskDuration, TaskDurations, Unusual};
use pitot_model::record::{Run, TaskState};
use pitot_model::text::suggest;
use pitot_model::{DagId, Name, time};
use pitot_store::RunFilter;

use super::State;
use crate::extract::Path;
use crate::problem::{Answer, Problem};

/// How many of the DAG's newest runs are looked at.
const RUNS: usize = 100;
/// With fewer successful tries than this, none counts as unusual.
const LEAST_SUCCESSES: usize = 5;
/// A smaller difference from the usual duration says more about the machine than about the task.
const LEAST_SECONDS: f64 = 1.0;
/// How many median deviations away an unusual duration is. For normal data, that is about 3.4 standard deviations.
const LEAST_DEVIATIONS: f64 = 5.0;

pub async fn show(server: State, Path((dag, task)): Path<(DagId, Name)>) -> Answer<TaskDurations> {
    let (_, definition) = server.dag(&dag).await?;
    let filter = RunFilter { dag: Some(dag.to_string()), ..RunFilter::default() };
    let runs = server.store.runs(&filter, RUNS).await?;
    let mut instances = server.store.instances_of_task(&runs, &task).await?;
    if instances.is_empty() && definition.task_index(&task).is_none() {
        let hint = suggest(&task, definition.tasks.iter().map(|task| &*task.id));
        return Err(Problem::not_found(format!("DAG {dag} has no task {task:?}{hint}")));
    }
    let duration = |run: Run| {
        let instance = instances.remove(&run.key).filter(|instance| instance.state.is_finished())?;
        let seconds = time::between(instance.started_at?, instance.ended_at?).as_secs_f64();
        let Run { run_id, logical_date, .. } = run;
        Some(TaskDuration { run_id, logical_date, state: instance.state, seconds, unusual: None })
    };
    let mut items = Vec::from_iter(runs.into_iter().filter_map(duration));
    let successes = items.iter().filter(|item| item.state == TaskState::Success);
    let usual = Usual::of(successes.map(|item| item.seconds).collect());
    for item in &mut items {
        item.unusual = usual.and_then(|usual| usual.judge(item.seconds, item.state));
    }
    Ok(Json(TaskDurations { usual_seconds: usual.map(|usual| usual.seconds), items }))
}

/// What a task's successful tries take. Medians are used, since the unusual tries would shift a mean.
#[derive(Clone, Copy)]
struct Usual {
    seconds: f64,
    /// The median distance of a try from `seconds`.
    deviation: f64,
    count: usize,
}

impl Usual {
    fn of(durations: Vec<f64>) -> Option<Self> {
        let seconds = median(durations.clone())?;
        let deviation = median(durations.iter().map(|duration| (duration - seconds).abs()).collect())?;
        Some(Self { seconds, deviation, count: durations.len() })
    }

    fn judge(self, seconds: f64, state: TaskState) -> Option<Unusual> {
        let least_difference = LEAST_SECONDS.max(LEAST_DEVIATIONS * self.deviation);
        if self.count < LEAST_SUCCESSES || (seconds - self.seconds).abs() < least_difference {
            return None;
        }
        if seconds >= 2.0 * self.seconds {
            return Some(Unusual::Slow);
        }
        // It is no surprise that a failure or a skip comes early.
        (state == TaskState::Success && seconds <= self.seconds / 2.0).then_some(Unusual::Fast)
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_duration_far_from_a_steady_one_is_unusual() {
        let judge = |past: &[f64], seconds, state| Usual::of(past.to_vec()).unwrap().judge(seconds, state);
        let steady = [58.0, 60.0, 61.0, 63.0, 600.0];
        assert_eq!(judge(&steady, 600.0, TaskState::Success), Some(Unusual::Slow));
        assert_eq!(judge(&steady, 100.0, TaskState::Success), None);
        assert_eq!(judge(&steady, 2.0, TaskState::Success), Some(Unusual::Fast));
        assert_eq!(judge(&steady, 2.0, TaskState::Failed), None);
        assert_eq!(judge(&steady[1..], 600.0, TaskState::Success), None);
        assert_eq!(judge(&[10.0, 30.0, 60.0, 100.0, 150.0], 150.0, TaskState::Success), None);
        assert_eq!(judge(&[0.01; 5], 0.5, TaskState::Success), None);
    }
}
