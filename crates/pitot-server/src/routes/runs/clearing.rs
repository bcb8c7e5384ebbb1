//! Clears a run's tasks, and the tasks of other DAGs that its `ExternalTaskMarker`s and `SubDagOperator`s stand for.

use std::collections::{HashSet, VecDeque};

use axum::Json;
use pitot_model::definition::ClearTarget;
use pitot_model::record::{InstanceIndex, Run};
use pitot_model::scheduling::{Affected, Clear, Command, Expected, Refusal, Terms};
use pitot_model::text::Template;
use pitot_model::{DagId, Name, RunId, digest, time};
use pitot_store::RunSelector;
use pitot_template::Scope;

use crate::Server;
use crate::extract::{Body, Path};
use crate::problem::{Answer, Problem};
use crate::routes::State;
use crate::terms::CommandTerms;

/// In a clear's `preview`, this parts the first run's own from the digest of what is cleared in other runs.
const PREVIEW_SEPARATOR: char = '~';

/// What is to be cleared in one run.
struct Step {
    run: Run,
    clear: Clear,
    /// How many more DAGs the clear may pass through. The first marker on the way sets it.
    depth_left: Option<u32>,
    /// The tasks that it clears, as planning found them.
    tasks: Vec<Name>,
}

impl Step {
    async fn send(&self, server: &Server, terms: Terms, dry_run: bool) -> Result<Affected, Problem> {
        let clear = Clear { dry_run, ..self.clear.clone() };
        let command = Command::Clear { dag: self.run.dag.clone(), run_id: self.run.run_id.clone(), clear };
        server.execute_on(terms, command).await.map(|Json(affected)| affected)
    }
}

pub async fn clear(
    server: State,
    Path((dag, run_id)): Path<(DagId, RunId)>,
    CommandTerms(mut terms): CommandTerms,
    Body(clear): Body<Clear>,
) -> Answer<Affected> {
    let dry_run = clear.dry_run;
    let run = server.run(&dag, &server.resolve_run_id(&dag, &run_id).await?).await?.run;
    let steps = plan(&server, Step { run, clear, depth_left: None, tasks: Vec::new() }).await?;
    let elsewhere = Vec::from_iter(steps[1..].iter().map(|step| (step.run.key, &step.tasks)));
    let elsewhere = digest([serde_json::json!(elsewhere).to_string().as_str()]);
    if let Some(Expected::Tag(preview)) = &mut terms.expected {
        let own = preview.split_once(PREVIEW_SEPARATOR).filter(|(_, shown)| *shown == elsewhere);
        *preview = own.ok_or_else(Refusal::changed_since_preview)?.0.to_owned();
    }
    // The first run is cleared first, so that a sensor in another DAG does not see its old success.
    let mut total = steps[0].send(&server, terms.clone(), dry_run).await?;
    total.preview = total.preview.map(|own| format!("{own}{PREVIEW_SEPARATOR}{elsewhere}"));
    let mut runs = HashSet::from([steps[0].run.key]);
    for (number, step) in steps.iter().enumerate().skip(1) {
        let request = terms.request.as_ref().map(|request| format!("{request}.{number}").into());
        let affected = step.send(&server, Terms { expected: None, request }, dry_run).await?;
        total.runs += affected.runs * usize::from(runs.insert(step.run.key));
        total.tasks.extend(affected.tasks.iter().map(|task| Name::from(format!("{}/{task}", step.run.dag))));
    }
    Ok(Json(total))
}

/// Returns `first` and all the steps that follow from it. It changes nothing, so that a refusal leaves no half clear.
async fn plan(server: &Server, first: Step) -> Result<Vec<Step>, Problem> {
    let mut steps = Vec::new();
    let mut followed = HashSet::new();
    let mut unplanned = VecDeque::from([first]);
    while let Some(mut step) = unplanned.pop_front() {
        let dag = server.store.version(&step.run.version).await?;
        let is_alone = steps.is_empty() && dag.tasks.iter().all(|task| task.rules.also_clears.is_none());
        if !is_alone {
            step.tasks = step.send(server, Terms::default(), true).await?.tasks;
        }
        for (index, task) in (0..).zip(&dag.tasks) {
            if let Some(target) = &task.rules.also_clears
                && step.tasks.contains(&task.id)
                && followed.insert((step.run.key, index))
            {
                let refuse = |cause: Problem| {
                    let detail = format!("cannot clear through {} of {}: {}", task.id, dag.id, cause.detail);
                    Problem { detail, ..cause }
                };
                unplanned.extend(follow(server, &step, index, target).await.map_err(refuse)?);
            }
        }
        steps.push(step);
    }
    Ok(steps)
}

/// Returns the step for the marker at `index`, or `None` if the other DAG has no such run or task.
async fn follow(
    server: &Server,
    from: &Step,
    index: InstanceIndex,
    target: &ClearTarget,
) -> Result<Option<Step>, Problem> {
    let depth_left = from.depth_left.unwrap_or(target.max_depth).checked_sub(1);
    let depth_left = depth_left.ok_or_else(|| Problem::invalid("it is past the first marker's recursion_depth"))?;
    let Some(run_context) = server.store.run_context(from.run.key).await? else { return Ok(None) };
    let Some(context) = server.store.task_context(run_context, index).await? else { return Ok(None) };
    let vault = server.vault_of_run(from.run.key).await?;
    let (dag, task, date) = {
        let scope = Scope::task(&vault.open_context(&context).map_err(Problem::invalid)?, vault.clone());
        let render = |template: &Template| {
            scope.text(template).map_err(|error| Problem::invalid(vault.mask(&error.to_string())))
        };
        let task = target.task.as_ref().map(render).transpose()?;
        (render(&target.dag)?, task, target.logical_date.as_ref().map(render).transpose()?)
    };
    server.check_reach(Some(&dag))?;
    let date = date.map(|text| time::parse(&text, chrono_tz::UTC)).transpose().map_err(Problem::invalid)?;
    let selector = RunSelector::Date(date.unwrap_or(from.run.logical_date));
    let Some(run) = server.store.run(&dag, &selector).await? else { return Ok(None) };
    let definition = server.store.version(&run.version).await?;
    if task.as_ref().is_some_and(|task| definition.task_index(task).is_none()) {
        return Ok(None);
    }
    let tasks = Vec::from_iter(task.map(Name::from));
    let clear = Clear { tasks, upstream: false, downstream: true, ..from.clear.clone() };
    Ok(Some(Step { run, clear, depth_left: Some(depth_left), tasks: Vec::new() }))
}
