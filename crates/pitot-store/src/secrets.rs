//! Connections and variables. The store sees them encrypted only.

use std::collections::{BTreeMap, HashMap};

use pitot_model::record::{Attempt, AuditAction, Author, RunKey, Sealed, SecretKind};
use pitot_model::{digest, time};
use serde_json::Value;

use crate::sql::{Row, listed, params};
use crate::{Namespace, Result, Store, audit};

/// How many secrets are remembered once they have been changed or deleted.
const RETIRED_SECRETS: usize = 1_000;
/// The namespace of task state that belongs to a run as a whole. Its keys are the secrets that the run has used.
const USED_SECRETS: &str = "used secrets";

fn entries_for_storing(secrets: &[Sealed], author: &Author) -> Vec<pitot_model::record::AuditEntry> {
    let now = time::now();
    let entry = |secret: &Sealed| match secret.kind {
        SecretKind::Connection => author.entry(AuditAction::SetConnection, &*secret.key, now),
        SecretKind::Variable => author.entry(AuditAction::SetVariable, &*secret.key, now),
    };
    secrets.iter().map(entry).collect()
}

impl Store {
    /// Returns every connection and variable, still encrypted, by kind and key.
    pub async fn secrets(&self) -> Result<Vec<Sealed>> {
        let read = |row: &mut Row| Ok(Sealed { kind: row.parsed()?, key: row.get()?, sealed: row.get()? });
        self.database
            .read()
            .await?
            .all("SELECT kind, key, sealed FROM secrets ORDER BY kind, key", params![], read)
            .await
    }

    /// Stores all or none. Of two with the same key, the later wins.
    pub async fn put_secrets(&self, secrets: &[Sealed], author: &Author) -> Result<()> {
        let latest = BTreeMap::from_iter(
            secrets.iter().map(|secret| ((<&str>::from(secret.kind), &*secret.key), &*secret.sealed)),
        );
        let rows = latest.into_iter().map(|((kind, key), sealed)| params![kind, key, sealed]).collect();
        let mut session = self.database.write().await?;
        let sql = "INSERT INTO secrets VALUES {} ON CONFLICT (kind, key) DO UPDATE SET sealed = excluded.sealed";
        session.each(sql, params![], rows).await?;
        audit::write(&mut session, &entries_for_storing(secrets, author)).await?;
        session.commit().await
    }

    /// Stores `new` only if its key still holds `old` or, without `old`, is free. Returns whether it did.
    pub async fn replace_secret(&self, old: Option<&Sealed>, new: &Sealed, author: &Author) -> Result<bool> {
        let sql = match old {
            Some(_) => "UPDATE secrets SET sealed = ? WHERE kind = ? AND key = ? AND sealed = ? RETURNING key",
            None => "INSERT INTO secrets (sealed, kind, key) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING key",
        };
        let mut params = params![&*new.sealed, <&str>::from(new.kind), &*new.key];
        params.extend(old.map(|old| crate::sql::Param::from(old.sealed.as_str())));
        let entries = entries_for_storing(std::slice::from_ref(new), author);
        self.write_audited(sql, params, entries.first()).await
    }

    /// Deletes a connection or variable. Returns whether there was one.
    pub async fn delete_secret(&self, kind: SecretKind, key: &str, author: &Author) -> Result<bool> {
        let action = match kind {
            SecretKind::Connection => AuditAction::DeleteConnection,
            SecretKind::Variable => AuditAction::DeleteVariable,
        };
        let entry = author.entry(action, key.trim(), time::now());
        // A row stored with space around its name is listed without it, and would take the place of the deleted one.
        let sql = "DELETE FROM secrets WHERE kind = ? AND (key = ? OR TRIM(key) = ?) RETURNING key";
        self.write_audited(sql, params![<&str>::from(kind), key, key.trim()], Some(&entry)).await
    }

    /// Remembers the secrets that are in force, and returns those that no longer are, newest first.
    pub async fn remember_secrets(&self, in_force: &[String]) -> Result<Vec<String>> {
        let sql = "SELECT sealed, retired_at FROM known_secrets";
        let read = |row: &mut Row| Ok((row.get::<String>()?, row.optional::<time::Time>()?));
        let known = self.database.read().await?.all(sql, params![], read).await?;
        let known = HashMap::<_, _>::from_iter(known);

        let now = time::now();
        let mut wanted =
            BTreeMap::from_iter(known.iter().map(|(sealed, retired_at)| (sealed, retired_at.or(Some(now)))));
        wanted.extend(in_force.iter().map(|sealed| (sealed, None)));
        let mut retired =
            Vec::from_iter(wanted.iter().filter_map(|(sealed, at)| Some(((*at)?, String::clone(sealed)))));
        retired.sort();
        retired.reverse();
        let forgotten = retired.split_off(retired.len().min(RETIRED_SECRETS));

        let changed = wanted.into_iter().filter(|(sealed, retired_at)| known.get(*sealed) != Some(retired_at));
        let rows = Vec::from_iter(changed.map(|(sealed, at)| params![digest([sealed.as_str()]), sealed.as_str(), at]));
        if !rows.is_empty() {
            let mut session = self.database.write().await?;
            let sql = "INSERT INTO known_secrets VALUES {} ON CONFLICT (digest) DO UPDATE SET retired_at = excluded.retired_at";
            session.each(sql, params![], rows).await?;
            let digests = listed(forgotten.iter().map(|(_, sealed)| digest([sealed.as_str()])));
            session.each("DELETE FROM known_secrets WHERE digest IN ({})", params![], digests).await?;
            session.commit().await?;
        }
        Ok(retired.into_iter().map(|(_, sealed)| sealed).collect())
    }

    /// Notes a secret that an attempt has used, so that it is masked in all of the run.
    pub async fn note_used_secret(&self, by: Attempt, sealed: &str) -> Result<()> {
        let namespace = Namespace { run: by.run, task: "", map_index: None, name: USED_SECRETS };
        self.set_task_state(by, namespace, sealed, &Value::Null).await
    }

    /// What has been noted for each of `runs`.
    pub async fn used_secrets(&self, runs: &[RunKey]) -> Result<HashMap<RunKey, Vec<String>>> {
        let sql = "SELECT run, key FROM stash WHERE task = '' AND shelf = ? AND run IN ({})";
        let mut session = self.database.look_up().await?;
        let mut used = HashMap::<_, Vec<_>>::new();
        for mut row in session.each(sql, params![USED_SECRETS], listed(runs.iter().copied())).await? {
            used.entry(row.get()?).or_default().push(row.get()?);
        }
        Ok(used)
    }
}
