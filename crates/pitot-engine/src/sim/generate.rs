//! Random definitions and commands, drawn from few names so that they often concern the same things.

use std::collections::BTreeMap;

use fastrand::Rng;
use pitot_model::rollup::{PeriodKind, Rollup};
use pitot_model::time::Zone;
use strum::VariantNames;

use crate::tests::*;

pub const DAGS: [&str; 3] = ["x", "y", "z"];
pub const POOL: &str = "narrow";
/// Schedules end here, so that every world can come to rest.
pub const LAST_TICK: Duration = minutes(3);
/// The dataset that requirements without a cut-off wait for. It triggers nothing, so sending it makes no more work.
pub const REQUIRED: &str = "fx";
const DATASETS: [&str; 3] = ["a", "b", "c"];

pub fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

pub fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

/// Returns an event as `World::store_events` takes it: `dataset` or `dataset@partition`.
pub fn event(rng: &mut Rng) -> String {
    let partitions = ["", "", "", "", "@2026-03-01", "@20260301", "@2026-02-28", "@2026-02-28T05", "@eu"];
    format!("{}{}", pick(rng, &DATASETS), pick(rng, &partitions))
}

/// Returns a DAG with one plain task, and a random way of turning events into runs.
pub fn listener(rng: &mut Rng, id: &str) -> Dag {
    let window = Grouping::Window { window: seconds(rng.u64(1..20)), max: rng.u32(1..5) };
    let condition = pick(rng, &["a", "b", "c", "a | b", "a & b", "b & c", "a & b | c", "a & b & c"]);
    Dag {
        triggered_by: on(condition),
        rollup: (!condition.contains('|') && one_in(rng, 4)).then(|| daily_rollup(rng)),
        grouping: pick(rng, &[Grouping::Each, Grouping::Each, window]),
        expire_after: pick(rng, &[seconds(15), minutes(1), days(30)]),
        max_active_runs: pick(rng, &[Some(1), Some(1), Some(2), None]),
        ..dag(id, [job("t0")])
    }
}

fn daily_rollup(rng: &mut Rng) -> Rollup {
    let then = pick(rng, &[AtCutoff::Fail, AtCutoff::Run, AtCutoff::Skip]);
    let cutoff = rng.bool().then(|| Cutoff { after: seconds(rng.u64(1..20)), then });
    Rollup { period: PeriodKind::Day, timezone: Zone::UTC, cutoff, airflow_keys: None }
}

pub fn any_dag(rng: &mut Rng, id: &str) -> Dag {
    let base = listener(rng, id);
    let first = rng.usize(..2);
    let steps = Vec::from_iter((first..first + rng.usize(1..6)).map(|index| any_step(rng, first..index)));
    let schedule = timetable(pick(rng, &["30s", "45s", "@once"]), Some(START - minutes(2)), Some(START + LAST_TICK));
    Dag {
        tasks: if one_in(rng, 3) { like_airflow(rng, dag(id, steps).tasks) } else { dag(id, steps).tasks },
        triggered_by: base.triggered_by.clone().filter(|_| !one_in(rng, 4)),
        grouping: if one_in(rng, 4) { pick(rng, &[Grouping::Coalesce, Grouping::LikeAirflow]) } else { base.grouping },
        while_paused: pick(rng, &[WhilePaused::Keep, WhilePaused::Latest, WhilePaused::Drop]),
        requires: Vec::from_iter(std::iter::from_fn(|| one_in(rng, 5).then(|| requirement(rng)))),
        timetable: schedule.filter(|_| one_in(rng, 3)),
        catchup: rng.bool(),
        max_active_tasks: pick(rng, &[Some(1), Some(2), None]),
        dagrun_timeout: one_in(rng, 6).then(|| seconds(rng.u64(5..60))),
        sla: one_in(rng, 4).then(|| seconds(rng.u64(1..60))),
        alerts: all_alerts(),
        rules: RunRules { fail_fast: one_in(rng, 5), ..RunRules::default() },
        ..base
    }
}

/// Adds what only Airflow's files have: setups, teardowns, a mapped group, end dates, and caps on a task's instances.
fn like_airflow(rng: &mut Rng, mut tasks: Vec<Task>) -> Vec<Task> {
    let mut setups = Vec::new();
    let group = rng.usize(..3)..rng.usize(..6);
    for (index, task) in tasks.iter_mut().enumerate() {
        task.role = pick(rng, &[Role::Work, Role::Work, Role::Setup, Role::Teardown]);
        task.max_active_per_dag = one_in(rng, 4).then_some(1);
        task.max_active_per_run = one_in(rng, 4).then_some(1);
        // A task's setups must be among its ancestors, so only its direct upstream tasks are chosen.
        task.setups = task.upstream.iter().copied().filter(|parent| setups.contains(parent)).collect();
        task.rules.end_date = one_in(rng, 10).then_some(START);
        if task.role == Role::Setup {
            setups.push(index as u32);
        }
        if group.contains(&index) {
            task.mapped_group = Some("group".into());
            task.expand = Some(pitot_model::text::JsonTemplate(().into()));
        }
    }
    tasks
}

fn requirement(rng: &mut Rng) -> Requirement {
    let latest = RequirementMatch::Latest { max_age: None };
    let recent = RequirementMatch::Latest { max_age: Some(seconds(5)) };
    let matching = pick(rng, &[latest, recent, RequirementMatch::Partition, RequirementMatch::New]);
    let cutoff =
        Cutoff { after: seconds(rng.u64(..30)), then: pick(rng, &[AtCutoff::Fail, AtCutoff::Run, AtCutoff::Skip]) };
    match matching == RequirementMatch::Partition || rng.bool() {
        true => Requirement { dataset: pick(rng, &DATASETS).into(), matching, cutoff: Some(cutoff) },
        false => Requirement { dataset: REQUIRED.into(), matching, cutoff: None },
    }
}

/// Returns a random task, whose upstream tasks are chosen from those numbered `earlier`.
fn any_step(rng: &mut Rng, earlier: std::ops::Range<usize>) -> Step {
    let id = format!("t{}", earlier.end);
    let timeout = seconds(rng.u64(5..60));
    let circuit = Decision::ShortCircuit { ignore_downstream_trigger_rules: rng.bool() };
    let plain =
        pick(rng, &[job(&id), job(&id), empty(&id), sensor(&id, timeout), wait_command(&id, seconds(2), timeout)]);
    let step = match rng.u32(..10) {
        0 => job(&id).decides(pick(rng, &[Decision::Branch, circuit])),
        1 | 2 => plain.mapped(),
        _ => plain,
    };
    let step = if one_in(rng, 6) { step.outlet(pick(rng, &DATASETS)) } else { step };
    let step = if one_in(rng, 4) { step.pool(POOL, rng.u32(1..3)) } else { step };
    let step = if one_in(rng, 5) { step.queue("gpu") } else { step };
    let step = if one_in(rng, 3) { step.rule(pick(rng, TriggerRule::VARIANTS).parse().unwrap()) } else { step };
    let upstream = Vec::from_iter(earlier.filter(|_| rng.bool()).map(|index| format!("t{index}")));
    step.after(&upstream.join(" ")).retries(rng.u32(..3), seconds(rng.u64(..5))).alerting().with(|task| {
        task.depends_on_past = one_in(rng, 10);
        task.wait_for_downstream = one_in(rng, 20);
        task.priority_weight = rng.i32(-2..5);
        task.wait_policy.soft_fail = rng.bool();
        task.sla = one_in(rng, 8).then(|| seconds(rng.u64(1..60)));
    })
}

pub fn command(rng: &mut Rng, world: &World) -> Command {
    let recent = Vec::from_iter(world.store.runs.values().rev().take(6).chain(world.store.unfinished().take(4)));
    match recent.is_empty() || rng.bool() {
        true => dag_command(rng, world),
        false => {
            let run = pick(rng, &recent);
            run_command(rng, run)
        }
    }
}

fn dag_command(rng: &mut Rng, world: &World) -> Command {
    let dag = pitot_model::DagId::from(pick(rng, &DAGS));
    let dry_run = one_in(rng, 8);
    match rng.u32(..16) {
        0..3 => {
            let logical_date = rng.bool().then(|| START - seconds(30 * rng.u64(..5)));
            let run_id = rng.bool().then(|| format!("mine{}", rng.u8(..3)).into());
            // The conf tells this trigger's run from any other.
            let conf = Some(JsonMap::from_iter([("sent".to_owned(), rng.u64(..).into())]));
            Command::Trigger { dag, run: Trigger { run_id, logical_date, conf, ..Trigger::default() } }
        }
        3..7 => Command::Pause { dag, paused: one_in(rng, 3) },
        7 => Command::Cancel { dag, run_id: None, dry_run },
        8 | 9 => {
            let reprocess = pick(rng, &[Reprocess::None, Reprocess::Failed, Reprocess::Completed]);
            let from = START - minutes(2);
            let to = START + minutes(rng.u64(..2));
            let max_active_runs = rng.u32(1..3);
            let backfill = BackfillRequest {
                from,
                to,
                reprocess,
                max_active_runs,
                backwards: one_in(rng, 3),
                conf: None,
                dry_run,
            };
            Command::Backfill { dag, backfill }
        }
        10 => {
            let under_way = world.store.unfinished().find_map(|run| Some((run.dag.clone(), run.backfill?.id)));
            let (dag, id) = under_way.unwrap_or((dag, 1));
            Command::CancelBackfill { dag, id, dry_run }
        }
        11 => Command::Discard { dag, discard: Discard { dataset: Some("a".into()), dry_run, ..Discard::default() } },
        12 => Command::SetPool(Pool {
            name: POOL.into(),
            slots: pick(rng, &[Some(0), Some(1), Some(3), None]),
            description: None,
        }),
        13 => pick(rng, &[Command::DeletePool { name: POOL.into() }, Command::ListPools]),
        14 => Command::DeleteDag { dag },
        _ => Command::Why { dag, run_id: None, task: None },
    }
}

fn run_command(rng: &mut Rng, run: &Run) -> Command {
    let dag = run.dag.clone();
    let run_id = run.run_id.clone();
    let dry_run = one_in(rng, 8);
    let task = |rng: &mut Rng| Name::from(format!("t{}{}", rng.u8(..4), pick(rng, &["", "", "", "[0]", "[1]"])));
    let tasks = Vec::from_iter((0..rng.u8(..3)).map(|_| task(rng)));
    match rng.u32(..11) {
        0..4 => {
            let upstream = one_in(rng, 4);
            let downstream = rng.bool();
            let only_failed = one_in(rng, 4);
            let latest_version = rng.bool();
            Command::Clear {
                dag,
                run_id,
                clear: Clear { tasks, upstream, downstream, only_failed, latest_version, dry_run },
            }
        }
        4..7 => {
            let mark = Mark { state: pick(rng, &[RunState::Success, RunState::Failed]), tasks, dry_run };
            Command::Mark { dag, run_id, mark, outlets: BTreeMap::new() }
        }
        7 => Command::Cancel { dag, run_id: Some(run_id), dry_run },
        8 => Command::DeleteRun { dag, run_id, dry_run },
        _ => Command::Why { dag, run_id: Some(run_id), task: tasks.first().cloned() },
    }
}
