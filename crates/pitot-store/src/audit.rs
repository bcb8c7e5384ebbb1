//! The audit trail. An entry is written by the transaction that makes its change, and outlasts what it names.

use pitot_model::record::{AuditAction, AuditEntry, Run, RunKey};
use pitot_model::time::Time;
use pitot_model::{DagId, RunId};

use crate::events::all_of;
use crate::sql::{Param, Row, Session, params};
use crate::{Result, Store};

const COLUMNS: &str = "time, actor, action, target, dag, run_id, detail, note";

/// Selects entries. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    /// The actor's whole name.
    pub actor: Option<String>,
    /// What the actor did.
    pub action: Option<AuditAction>,
    /// The id of the DAG that the change concerns.
    pub dag: Option<String>,
    /// The id of the run that the change concerns.
    pub run_id: Option<String>,
    /// Part of the actor, the action, the target, the detail or the note, in lower case.
    pub text: Option<String>,
    /// The earliest time.
    pub since: Option<Time>,
    /// Only entries from before this time.
    pub until: Option<Time>,
    /// Only entries with a lower number, for paging.
    pub before: Option<u64>,
    /// Whether the entries of [`AuditAction::FOR_ADMINS`] are included.
    pub for_admin: bool,
}

impl Store {
    /// Returns up to `limit` entries that pass `filter`, newest first, each with its number.
    pub async fn audit(&self, filter: AuditFilter, limit: usize) -> Result<Vec<(u64, AuditEntry)>> {
        let anywhere = |text: String| format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let (mut conditions, mut params) = all_of([
            ("actor = ?", filter.actor.map(Param::from)),
            ("action = ?", filter.action.map(|action| Param::from(action.to_string()))),
            ("dag = ?", filter.dag.map(Param::from)),
            ("run_id = ?", filter.run_id.map(Param::from)),
            ("words LIKE ? ESCAPE '!'", filter.text.map(anywhere).map(Param::from)),
            ("time >= ?", filter.since.map(Param::from)),
            ("time < ?", filter.until.map(Param::from)),
            ("id < ?", filter.before.map(Param::from)),
        ]);
        if !filter.for_admin {
            let hidden = AuditAction::FOR_ADMINS.map(|action| format!("'{action}'")).join(", ");
            conditions += &format!(" AND action NOT IN ({hidden})");
        }
        params.push(limit.into());
        let sql = format!("SELECT id, {COLUMNS} FROM audit WHERE {conditions} ORDER BY id DESC LIMIT ?");
        self.database.read().await?.all(&sql, params, |row| Ok((row.get()?, read(row)?))).await
    }

    /// Returns the newest `limit` entries about a run, newest first. Beside those that name the run, these are the
    /// start of its backfill, and a command on its whole DAG or backfill that has ended it.
    pub async fn audit_of_run(&self, run: &Run, limit: usize) -> Result<Vec<AuditEntry>> {
        // Entries from before the run was made are about a deleted run that had the same id.
        let sql = format!(
            "SELECT {COLUMNS}, id FROM audit WHERE dag = ? AND run_id = ? AND time >= ? \
             UNION ALL SELECT {COLUMNS}, id FROM audit WHERE dag = ? AND run_id IS NULL \
             AND (time = ? OR (action = '{}' AND target = ?)) ORDER BY id DESC LIMIT ?",
            AuditAction::StartBackfill
        );
        let backfill = run.backfill.as_ref().map(|backfill| AuditEntry::backfill_target(&run.dag, backfill.id));
        let params = params![&*run.dag, &*run.run_id, run.created_at, &*run.dag, run.ended_at, backfill, limit];
        self.database.read().await?.all(&sql, params, read).await
    }

    /// Returns the ids by which people know a run, unless it has been deleted.
    pub async fn ids_of_run(&self, run: RunKey) -> Result<Option<(DagId, RunId)>> {
        let sql = "SELECT dag, run_id FROM runs WHERE key = ?";
        Ok(self.database.look_up().await?.all(sql, params![run], |row| Ok((row.get()?, row.get()?))).await?.pop())
    }

    /// Runs one statement that returns the rows it changes. If there are any, `entry` is written along with them.
    /// Returns whether there were any.
    pub(crate) async fn write_audited(
        &self,
        sql: &str,
        params: Vec<Param>,
        entry: Option<&AuditEntry>,
    ) -> Result<bool> {
        let mut session = self.database.write().await?;
        let has_changed = !session.rows(sql, params).await?.is_empty();
        if let Some(entry) = entry.filter(|_| has_changed) {
            write(&mut session, std::slice::from_ref(entry)).await?;
        }
        session.commit().await?;
        Ok(has_changed)
    }
}

fn read(row: &mut Row) -> Result<AuditEntry> {
    Ok(AuditEntry {
        time: row.get()?,
        actor: row.get()?,
        action: row.parsed()?,
        target: row.get()?,
        dag: row.optional()?,
        run_id: row.optional()?,
        detail: row.optional()?,
        note: row.optional()?,
    })
}

pub(crate) async fn write(session: &mut Session, entries: &[AuditEntry]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let rows = entries.iter().map(|AuditEntry { time, actor, action, target, dag, run_id, detail, note }| {
        let action = <&str>::from(*action);
        let texts = [Some(actor.as_str()), Some(action), Some(target.as_str()), detail.as_deref(), note.as_deref()];
        // SQLite knows the lower case of ASCII only, so what a search reads is lowered here.
        let words = Vec::from_iter(texts.into_iter().flatten()).join("\n").to_lowercase();
        let dag = dag.as_deref();
        params![*time, &**actor, action, &**target, dag, run_id.as_deref(), detail.as_deref(), note.as_deref(), words]
    });
    let rows = rows.collect();
    session.insert(&format!("INSERT INTO audit ({COLUMNS}, words) VALUES {{}}"), rows).await
}
