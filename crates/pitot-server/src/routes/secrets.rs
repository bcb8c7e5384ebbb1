//! Connections and variables. No reply holds a secret in the clear.

use std::time::Duration;

use axum::Json;
use pitot_bus::Notice;
use pitot_client::api::{Done, Page, SealedSecret, VariableValue};
use pitot_connect::{Connection, Fault, SecretName, parse_variables};
use pitot_model::limits::{self, SECRET_BYTES};
use pitot_model::record::{DefinedIn, ListedConnection, ListedVariable, Sealed, SecretKind};
use pitot_model::scheduling::{Expected, Refusal};
use pitot_model::sealed::MASK;
use pitot_model::text::{check_name, suggest};
use serde_json::Value;

use super::State;
use crate::Server;
use crate::extract::{Body, Path, Raw};
use crate::problem::{Answer, Problem};
use crate::terms::Condition;

/// A test gives up before the page and most proxies do, so that its answer can name the connection as the cause.
const TEST_TIMEOUT: Duration = Duration::from_secs(20);

fn text(body: &[u8]) -> Result<&str, Problem> {
    str::from_utf8(body).map_err(|error| Problem::invalid(format!("the body is not UTF-8: {error}")))
}

/// Returns the item that a request means by `wanted`. `key` returns an item's name, and where it is defined.
fn find<T>(kind: SecretKind, wanted: &str, mut listed: Vec<T>, key: impl Fn(&T) -> (&str, DefinedIn)) -> Answer<T> {
    let is_stored_as_given = listed.iter().any(|item| key(item).0 == wanted);
    let wanted = if is_stored_as_given { wanted } else { wanted.trim() };
    // The environment's names have no case.
    let in_environment =
        |(name, source): (&str, _)| source == DefinedIn::Environment && name.eq_ignore_ascii_case(wanted);
    let exact = listed.iter().position(|item| key(item).0 == wanted);
    match exact.or_else(|| listed.iter().position(|item| in_environment(key(item)))) {
        Some(at) => Ok(Json(listed.swap_remove(at))),
        None => Err(Problem::not_found(format!(
            "there is no {kind} {wanted:?}{}",
            suggest(wanted, listed.iter().map(|item| key(item).0))
        ))),
    }
}

pub async fn connections(server: State) -> Json<Page<ListedConnection>> {
    Json(Page { items: server.clients.vault().connections(), next: None })
}

pub async fn connection(server: State, Path(id): Path<String>) -> Answer<ListedConnection> {
    find(SecretKind::Connection, &id, server.clients.vault().connections(), |listed| (&listed.id, listed.source))
}

/// The body is a URI, or a JSON object.
pub async fn set_connection(
    server: State,
    Path(id): Path<String>,
    Condition(expected): Condition,
    Raw(body, _): Raw<Value>,
) -> Answer<Done> {
    let connection = Connection::parse(id.trim(), text(&body)?).map_err(Problem::invalid)?;
    if !matches!(expected, Some(Expected::Tag(_))) {
        check_unmasked(&connection)?;
    }
    let vault = server.clients.vault();
    let typed = vault.seal_connection(&connection);
    let Some(expected) = expected else { return server.store_secrets(vec![typed]).await };
    let edit = |stored: &Sealed| vault.edit_connection(stored, &connection).map(|kept| vault.seal_connection(&kept));
    server.store_secret_if(expected, typed, edit).await
}

pub async fn import_connections(server: State, Raw(body, _): Raw<Value>) -> Answer<Done> {
    let connections = Connection::parse_export(text(&body)?).map_err(Problem::invalid)?;
    connections.iter().try_for_each(check_unmasked)?;
    server
        .store_secrets(
            connections.iter().map(|connection| server.clients.vault().seal_connection(connection)).collect(),
        )
        .await
}

pub async fn delete_connection(server: State, Path(id): Path<String>) -> Answer<Done> {
    server.delete_secret(SecretKind::Connection, &id).await
}

pub async fn test_connection(server: State, Path(id): Path<String>) -> Answer<Done> {
    // The outside source's connections are in no listing. If the source is down, the test says so.
    if server.clients.vault().is_in_source(&SecretName::new(SecretKind::Connection, &id)).await == Ok(false) {
        _ = connection(server.clone(), Path(id.clone())).await?;
    }
    let mask = |text: &str| server.clients.vault().mask(text).into_owned();
    let silence = format!("connection {id:?} did not answer within {} s", TEST_TIMEOUT.as_secs());
    let outcome = tokio::time::timeout(TEST_TIMEOUT, server.clients.test(&id)).await;
    match outcome.map_or(Err(silence), |outcome| outcome.map_err(|fault| fault.to_string())) {
        Ok(answer) => Ok(Json(Done { message: mask(&answer) })),
        Err(cause) => Err(Problem::new(axum::http::StatusCode::FAILED_DEPENDENCY, mask(&cause))),
    }
}

pub async fn variables(server: State) -> Json<Page<ListedVariable>> {
    Json(Page { items: server.clients.vault().variables(), next: None })
}

pub async fn variable(server: State, Path(key): Path<String>) -> Answer<ListedVariable> {
    find(SecretKind::Variable, &key, server.clients.vault().variables(), |listed| (&listed.key, listed.source))
}

pub async fn set_variable(
    server: State,
    Path(key): Path<String>,
    Condition(expected): Condition,
    Body(VariableValue { value }): Body<VariableValue>,
) -> Answer<Done> {
    let value = if let Value::String(text) = value { text } else { value.to_string() };
    let vault = server.clients.vault();
    let typed = vault.seal_variable(key.trim(), &value);
    if let Some(expected) = expected {
        let edit =
            |stored: &Sealed| vault.edit_variable(stored, &value).map(|kept| vault.seal_variable(key.trim(), &kept));
        return server.store_secret_if(expected, typed, edit).await;
    }
    let stored = server.stored_namesake(&typed).await?;
    let hides_a_secret = |stored: &Sealed| vault.edit_variable(stored, &value).is_ok_and(|kept| kept != value);
    if value.contains(MASK) && stored.as_ref().is_some_and(hides_a_secret) {
        return Err(mask_for_a_secret(SecretKind::Variable, key.trim()));
    }
    // Without a condition any other text replaces the value, so broken JSON gets only a warning.
    let fault = stored.and_then(|stored| vault.breaks_json(&stored, &value));
    let Json(mut done) = server.store_secrets(vec![typed]).await?;
    done.message.extend(fault.map(|fault| format!("; {fault}")));
    Ok(Json(done))
}

pub async fn import_variables(server: State, Raw(body, _): Raw<Value>) -> Answer<Done> {
    let variables = parse_variables(text(&body)?).map_err(Problem::invalid)?;
    server
        .store_secrets(variables.iter().map(|(key, value)| server.clients.vault().seal_variable(key, value)).collect())
        .await
}

pub async fn delete_variable(server: State, Path(key): Path<String>) -> Answer<Done> {
    server.delete_secret(SecretKind::Variable, &key).await
}

/// Lists the stored secrets, encrypted, for export. Only a caller who also has the secret key can open them.
pub async fn sealed(server: State) -> Answer<Page<SealedSecret>> {
    let secrets = server.store.secrets().await?.into_iter();
    let items = secrets.map(|Sealed { kind, key, sealed }| SealedSecret { kind, key, sealed }).collect();
    Ok(Json(Page { items, next: None }))
}

/// Refuses a connection that was copied from a listing, with the mask in place of a secret.
fn check_unmasked(connection: &Connection) -> Result<(), Problem> {
    if connection.password.as_deref() == Some(MASK) || connection.extra.values().any(holds_a_mask) {
        return Err(mask_for_a_secret(SecretKind::Connection, &connection.id));
    }
    Ok(())
}

fn holds_a_mask(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_a_mask),
        Value::Object(fields) => fields.values().any(holds_a_mask),
        scalar => scalar.as_str() == Some(MASK),
    }
}

fn mask_for_a_secret(kind: SecretKind, name: &str) -> Problem {
    Problem::invalid(format!(
        "{kind} {name} has {MASK} in place of a secret; give the secret itself, or keep the stored one with If-Match"
    ))
}

fn check_limits(Sealed { kind, key, sealed }: &Sealed) -> Result<(), Problem> {
    check_name(&format!("the name of a {kind}"), key, limits::NAME_BYTES).map_err(Problem::invalid)?;
    if sealed.len() > SECRET_BYTES {
        return Err(Problem::invalid(format!("{kind} {key} is past the limit of {SECRET_BYTES} bytes, encrypted")));
    }
    Ok(())
}

impl Server {
    async fn store_secrets(&self, secrets: Vec<Sealed>) -> Answer<Done> {
        secrets.iter().try_for_each(check_limits)?;
        let stored = self.store.secrets().await?;
        let changed = self.clients.vault().changed_among(&secrets, &stored);
        if !changed.is_empty() {
            self.store.put_secrets(&changed, &self.author_of(&secrets)).await?;
        }
        self.announce_stored(secrets).await
    }

    /// Returns the stored record that is in force under the name of `secret`.
    async fn stored_namesake(&self, secret: &Sealed) -> Result<Option<Sealed>, Problem> {
        let stored = self.store.secrets().await?.into_iter();
        let namesakes = stored.filter(|stored| stored.kind == secret.kind && stored.key.trim() == secret.key);
        Ok(namesakes.max_by_key(|stored| stored.key == secret.key))
    }

    /// Stores a connection or variable, unless the stored one is not what the caller expects. `edit` returns what
    /// `typed` becomes with the secrets that it keeps from a stored record.
    async fn store_secret_if(
        &self,
        expected: Expected,
        typed: Sealed,
        edit: impl FnOnce(&Sealed) -> Result<Sealed, Fault>,
    ) -> Answer<Done> {
        let what = format!("{} {}", typed.kind, typed.key);
        // This server must mask what the server masked that the caller read from.
        self.secrets.refresh().await?;
        let stored = self.stored_namesake(&typed).await?;
        let new = match (&expected, &stored) {
            (Expected::Tag(_), Some(stored)) => edit(stored),
            _ => Ok(typed),
        };
        // Storing what is there already undoes nothing, so a request whose reply was lost can be repeated.
        if let (Some(stored), Ok(new)) = (&stored, &new)
            && self.clients.vault().hold_the_same(stored, new)
        {
            return self.announce_stored(vec![new.clone()]).await;
        }
        expected.check(&what, stored.as_ref().map(Sealed::version).as_deref())?;
        let new = new.map_err(Problem::invalid)?;
        check_limits(&new)?;
        let old = stored.filter(|stored| stored.key == new.key);
        let author = self.author_of(std::slice::from_ref(&new));
        if !self.store.replace_secret(old.as_ref(), &new, &author).await? {
            return Err(Refusal::Changed(format!("{what} has just been changed, so nothing was stored")).into());
        }
        self.announce_stored(vec![new]).await
    }

    /// Puts stored secrets in force. The answer says where another source takes precedence.
    async fn announce_stored(&self, secrets: Vec<Sealed>) -> Answer<Done> {
        self.secrets_changed().await?;
        let vault = self.clients.vault();
        let connections =
            vault.connections().into_iter().map(|listed| (SecretKind::Connection, listed.id, listed.source));
        let variables = vault.variables().into_iter().map(|listed| (SecretKind::Variable, listed.key, listed.source));
        let overrides = connections.chain(variables).filter(|(kind, key, source)| {
            *source == DefinedIn::Environment
                && secrets.iter().any(|secret| secret.kind == *kind && secret.key.eq_ignore_ascii_case(key))
        });
        let mut warnings: String =
            overrides.map(|(kind, key, _)| format!("; the environment's {kind} {key} stays in force")).collect();
        if let ([only], Some(source)) = (&secrets[..], vault.source_label())
            && vault.is_in_source(&SecretName::new(only.kind, &only.key)).await == Ok(true)
        {
            warnings = format!("; the {} {} of {source} stays in force", only.kind, only.key);
        }
        let stored =
            if let [only] = &secrets[..] { format!("{} {}", only.kind, only.key) } else { secrets.len().to_string() };
        Ok(Json(Done { message: format!("stored {stored}{warnings}") }))
    }

    async fn delete_secret(&self, kind: SecretKind, given: &str) -> Answer<Done> {
        let stored = self.store.secrets().await?;
        let stored_keys = stored.iter().filter(|secret| secret.kind == kind).map(|secret| secret.key.as_str());
        let keys = keys_to_delete(given, stored_keys.collect());
        let mut is_deleted = false;
        for key in keys {
            is_deleted |= self.store.delete_secret(kind, key, &self.author()).await?;
        }
        let key = given.trim();
        if !is_deleted {
            return Err(Problem::not_found(format!("the store has no {kind} {key:?}")));
        }
        self.secrets_changed().await.map(|()| Json(Done { message: format!("deleted {kind} {key}") }))
    }

    async fn secrets_changed(&self) -> Result<(), Problem> {
        self.bus.notify(Notice::SecretsChanged);
        Ok(self.secrets.refresh().await?)
    }
}

/// Returns the stored keys that deleting `given` removes. The vault lists a key that an earlier version stored with
/// space under its trimmed name, so every spelling of the name goes, or an old value would come back into force.
/// A name with space that is stored exactly so removes only itself.
fn keys_to_delete<'a>(given: &str, mut stored: Vec<&'a str>) -> Vec<&'a str> {
    if given != given.trim() && stored.contains(&given) {
        stored.retain(|key| *key == given);
    } else {
        stored.retain(|key| key.trim() == given.trim());
    }
    stored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_was_stored_with_space_can_be_deleted() {
        assert_eq!(keys_to_delete("a", vec!["a ", "b"]), ["a "]);
        assert_eq!(keys_to_delete("a", vec!["a", "a ", "b"]), ["a", "a "]);
        assert_eq!(keys_to_delete("a ", vec!["a", "a ", "b"]), ["a "]);
        assert_eq!(keys_to_delete(" b", vec!["a", "b"]), ["b"]);
    }
}
