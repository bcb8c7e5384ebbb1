//! The audit trail, which says who has changed what.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::time::Time;
use crate::{DagId, RunId};

/// Who asks for a change, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    /// The name of a person, a token or a task.
    pub actor: String,
    /// What the actor has said about the change, with secrets masked.
    pub note: Option<String>,
}

impl Author {
    /// Returns an author who has given no note.
    pub fn named(actor: impl Into<String>) -> Self {
        Self { actor: actor.into(), note: None }
    }

    /// Returns the entry for a change that concerns no single DAG.
    pub fn entry(&self, action: AuditAction, target: impl Into<String>, time: Time) -> AuditEntry {
        let Self { actor, note } = self.clone();
        AuditEntry { time, actor, action, target: target.into(), dag: None, run_id: None, detail: None, note }
    }
}

/// One change. An entry names what was changed, and never holds a value that was stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// When the change was made.
    pub time: Time,
    /// The name of the person or the token, `root` for the installation's own token, or `task DAG/RUN/TASK`.
    pub actor: String,
    /// What the actor did.
    pub action: AuditAction,
    /// What was changed, such as `DAG`, `DAG/RUN`, `DAG/RUN/TASK`, or the name of a setting.
    pub target: String,
    /// The DAG that the change concerns, if it concerns one.
    pub dag: Option<DagId>,
    /// The run that the change concerns, if it concerns one. The run may have been deleted since.
    pub run_id: Option<RunId>,
    /// More about the change, written for people, such as the tasks that were cleared.
    pub detail: Option<String>,
    /// What the actor has said about the change.
    pub note: Option<String>,
}

impl AuditEntry {
    /// Returns the entry with `detail`, cut to the length of a note. An empty one counts as none.
    pub fn with_detail(self, detail: &str) -> Self {
        Self { detail: (!detail.is_empty()).then(|| crate::text::note(detail).into()), ..self }
    }

    /// Returns the target by which entries name a backfill.
    pub fn backfill_target(dag: &str, id: u64) -> String {
        format!("{dag}/backfill {id}")
    }
}

/// What an actor can do.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditAction {
    /// Started a run.
    TriggerRun,
    /// Had tasks of a run run again.
    ClearRun,
    /// Ended a run, or tasks of it, by hand.
    MarkRun,
    /// Cancelled a run.
    CancelRun,
    /// Deleted a run.
    DeleteRun,
    /// Approved a task that waited for a person.
    ApproveTask,
    /// Rejected a task that waited for a person.
    RejectTask,
    /// Chose among the other options of a task that waited for a person.
    AnswerTask,
    /// Paused a DAG.
    PauseDag,
    /// Unpaused a DAG.
    UnpauseDag,
    /// Began to move a DAG from the linked Airflow to Pitot.
    AdoptDag,
    /// Began to hand a DAG back to the linked Airflow.
    ReleaseDag,
    /// Cancelled a DAG's runs and backlog.
    CancelDag,
    /// Deleted a DAG with its history.
    DeleteDag,
    /// Started a backfill.
    StartBackfill,
    /// Cancelled a backfill.
    CancelBackfill,
    /// Published events of a dataset.
    PublishEvents,
    /// Published a copy of an event.
    ReplayEvent,
    /// Dropped a DAG's pending events.
    DiscardEvents,
    /// Created a standalone wait.
    CreateWait,
    /// Cancelled a standalone wait.
    CancelWait,
    /// Made or sized a pool.
    SetPool,
    /// Deleted a pool.
    DeletePool,
    /// Stored a connection.
    SetConnection,
    /// Deleted a connection.
    DeleteConnection,
    /// Stored a variable.
    SetVariable,
    /// Deleted a variable.
    DeleteVariable,
    /// Made a token.
    CreateToken,
    /// Revoked a token, or ended somebody's session.
    RevokeToken,
    /// Made a link that signs a browser in.
    CreateSignInCode,
    /// Began a session.
    SignIn,
    /// Ended their own session.
    SignOut,
}

impl AuditAction {
    /// The actions on what only an admin may list. Only an admin sees their entries.
    pub const FOR_ADMINS: [Self; 9] = [
        Self::SetConnection,
        Self::DeleteConnection,
        Self::SetVariable,
        Self::DeleteVariable,
        Self::CreateToken,
        Self::RevokeToken,
        Self::CreateSignInCode,
        Self::SignIn,
        Self::SignOut,
    ];
}
