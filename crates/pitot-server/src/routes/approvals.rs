//! Shows what a task asks of a person, and takes the answer.

use axum::Json;
use axum::http::StatusCode;
use pitot_client::api::{Approval, Done, NewAnswer};
use pitot_model::definition::{Action, OnReject, Sensor};
use pitot_model::record::{
    APPROVE, ApprovalAnswer, ApprovalRequest, Assignee, Attempt, AuditAction, Author, KeptApproval, Outcome, REJECT,
    TaskContext, TaskState,
};
use pitot_model::scheduling::{Command, GivenAnswer};
use pitot_model::{JsonMap, time};
use pitot_template::Scope;
use serde_json::json;

use super::State;
use super::tasks::{FoundInstance, TaskPath, find};
use crate::Server;
use crate::extract::{Body, Path};
use crate::problem::{Answer, Problem};

/// The limit of a question together with its answer. Each may be as large as an output.
const ANSWERED_BYTES: usize = 2 * pitot_model::limits::SHORT_OUTPUT_BYTES;
/// How many of a run's newest audit entries are searched for a task's answer.
const ENTRIES_SEARCHED: usize = 1_000;

/// A task instance that waits for a person.
struct Asking {
    attempt: Attempt,
    /// Its secrets are in the clear.
    context: TaskContext,
    /// Its secrets are sealed.
    request: ApprovalRequest,
    /// `None` for a Python task, which decides itself what an answer means.
    on_reject: Option<OnReject>,
}

pub async fn show(server: State, path: TaskPath) -> Answer<Approval> {
    let Asking { attempt, request, .. } = Asking::find(&server, path).await?;
    Ok(Json(Approval { id: attempt.serial, request }))
}

pub async fn approve(server: State, path: TaskPath, Body(mut answer): Body<NewAnswer>) -> Answer<Done> {
    let asking = Asking::find(&server, path).await?;
    if answer.options.is_empty() {
        let offered = &asking.request.options;
        answer.options = if offered.len() == 1 { offered.clone() } else { vec![APPROVE.to_owned()] };
    }
    asking.answer(&server, answer).await
}

pub async fn reject(server: State, path: TaskPath, Body(answer): Body<NewAnswer>) -> Answer<Done> {
    if !answer.options.is_empty() {
        return Err(Problem::invalid("a rejection takes no options; give them to `approve`"));
    }
    let answer = NewAnswer { options: vec![REJECT.to_owned()], ..answer };
    Asking::find(&server, path).await?.answer(&server, answer).await
}

fn conflict(detail: String) -> Problem {
    Problem::new(StatusCode::CONFLICT, detail)
}

/// Says who has last answered a task instance, and how, if the audit trail knows.
async fn last_answer(server: &Server, dag: &str, run_id: &str, label: &str) -> Result<Option<String>, Problem> {
    let run = server.run(dag, run_id).await?.run;
    let target = format!("{}/{}/{label}", run.dag, run.run_id);
    let entries = server.store.audit_of_run(&run, ENTRIES_SEARCHED).await?;
    Ok(entries.iter().filter(|entry| entry.target == target).find_map(|entry| {
        let how = match entry.action {
            AuditAction::ApproveTask => "approved it".to_owned(),
            AuditAction::RejectTask => "rejected it".to_owned(),
            AuditAction::AnswerTask => format!("answered {}", entry.detail.as_deref().unwrap_or(label)),
            _ => return None,
        };
        Some(format!("{} {how} at {}", entry.actor, time::show(entry.time)))
    }))
}

impl Asking {
    async fn find(server: &Server, path: TaskPath) -> Result<Self, Problem> {
        let Path((dag, run_id, label)) = path;
        let found = find(server, Path((dag.clone(), run_id.clone(), label.clone()))).await?;
        if let Some(asking) = Self::of(server, &found).await? {
            return Ok(asking);
        }
        let answer = last_answer(server, &dag, &run_id, &label).await?;
        let answer = answer.map(|answer| format!("; {answer}")).unwrap_or_default();
        Err(conflict(format!(
            "{} is not waiting for a person; its state is {}{answer}",
            found.id, found.instance.state
        )))
    }

    /// Returns `None` if the instance is not waiting for a person.
    async fn of(server: &Server, found: &FoundInstance) -> Result<Option<Self>, Problem> {
        let Some((instance_index, task)) = &found.defined else { return Ok(None) };
        let attempt = Attempt { run: found.run, instance_index: *instance_index, serial: found.instance.serial };
        let Some((_, stored)) = server.store.task_contexts(&[attempt], TaskState::Deferred).await?.pop() else {
            return Ok(None);
        };
        let vault = server.vault_of_run(attempt.run).await?;
        let context = vault.open_context(&stored).map_err(Problem::invalid)?;
        if let Action::Wait(sensor) = &task.action
            && let Sensor::WaitApproval(wait) = &**sensor
        {
            let scope = Scope::task(&context, vault.clone()).frozen_at(context.wait_started_at());
            let message =
                scope.text(&wait.message).map_err(|error| Problem::invalid(vault.mask(&error.to_string())))?;
            let request = ApprovalRequest {
                message: vault.mask(&message).into_owned(),
                options: vec![APPROVE.to_owned(), REJECT.to_owned()],
                deadline: Some(context.deadline()),
                ..ApprovalRequest::default()
            };
            return Ok(Some(Self { attempt, context, request, on_reject: Some(wait.on_reject) }));
        }
        let kept = stored.output.as_ref().and_then(KeptApproval::read);
        Ok(kept.map(|kept| Self { attempt, context, request: kept.request, on_reject: None }))
    }

    async fn answer(self, server: &Server, NewAnswer { id, options, params }: NewAnswer) -> Answer<Done> {
        let task = self.context.label();
        let author = server.author();
        let now = time::now();
        if id.is_some_and(|id| id != self.attempt.serial) {
            return Err(conflict(format!("{task} has asked anew since; read its question again")));
        }
        if let Some(deadline) = self.request.deadline.filter(|deadline| *deadline < now) {
            return Err(conflict(format!("{task} took an answer only until {}", time::show(deadline))));
        }
        let by = self.respondent(&author)?;
        self.request.check_choice(&options).map_err(Problem::invalid)?;
        let params = self.request.complete_params(params).map_err(Problem::invalid)?;
        let message = match &options[..] {
            [only] if only == APPROVE => format!("approved {task}"),
            [only] if only == REJECT => format!("rejected {task}"),
            chosen => format!("answered {task} with {}", chosen.join(", ")),
        };

        let vault = server.vault_of_run(self.attempt.run).await?;
        let mut kept = None;
        let outcome = match self.on_reject {
            None => {
                let answer = Some(ApprovalAnswer { options: options.clone(), params, by, at: now });
                let mut output = KeptApproval { request: self.request, answer }.to_output();
                pitot_model::text::check_json("the answer with its question", &output, ANSWERED_BYTES)
                    .map_err(Problem::invalid)?;
                vault.seal(&mut output);
                kept = Some(output);
                Outcome::Resumed
            }
            Some(_) if options[0] == APPROVE => {
                let output = json!({"approved_by": author.actor, "approved_at": now, "note": author.note});
                let success =
                    Scope::task(&self.context, vault.clone()).success(self.context.task(), output, JsonMap::new());
                // The approval stands even if its outlets cannot be rendered. The try then fails, as any wait's would.
                success.map_or_else(Outcome::failed, Outcome::Success)
            }
            Some(on_reject) => {
                let why = author.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
                let reason = format!("rejected by {}{why}", author.actor);
                match on_reject {
                    OnReject::Fail => Outcome::FailedWithAdvice { reason, retry_after: None },
                    OnReject::Skip => Outcome::Skipped { reason },
                }
            }
        };
        let outcome = vault.seal_outcome(outcome, Some(&self.context));
        let decision = Box::new(GivenAnswer { task, attempt: self.attempt, chosen: options, kept, outcome });
        let run = &self.context.run.run;
        server.command(Command::Decide { dag: run.dag.clone(), run_id: run.run_id.clone(), decision }).await?;
        Ok(Json(Done { message }))
    }

    /// Returns the author as Airflow's operator names them. Refuses one to whom the task is not assigned.
    fn respondent(&self, Author { actor, .. }: &Author) -> Result<Assignee, Problem> {
        if self.request.assignees.is_empty() {
            return Ok(Assignee { id: actor.clone(), name: actor.clone() });
        }
        self.request.assignee(actor).cloned().ok_or_else(|| {
            let names = Vec::from_iter(self.request.assignees.iter().map(|assignee| assignee.name.as_str())).join(", ");
            Problem::new(StatusCode::FORBIDDEN, format!("the task is assigned to {names}, and you are {actor}"))
        })
    }
}
