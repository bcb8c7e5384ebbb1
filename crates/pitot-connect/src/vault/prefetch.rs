//! Lets templates, which render synchronously, read an outside source without blocking a thread.
//!
//! A lookup that would need a request fails the rendering instead, and its name is noted. The caller waits for that
//! entry, and renders again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pitot_model::JsonMap;
use pitot_model::record::{Lookup, SecretKind, TaskContext, UnreadableSecret};
use pitot_model::text::Template;
use pitot_template::Scope;
use serde_json::{Value, json};

use super::Vault;
use super::source::{Answer, SecretName, SecretVersion};
use crate::{Connection, Fault, lock};

/// The most entries that are fetched for one task, alert or request.
const MAX_ENTRIES: usize = 1_000;

/// A [`Lookup`] for the templates of one task, wait or alert. It keeps the source's answers that it has given.
pub struct Prefetch {
    vault: Arc<Vault>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mode: Mode,
    answers: HashMap<SecretName, Answer>,
    /// The first entry for which the latest rendering had no answer.
    missing: Option<SecretName>,
    /// What templates have read.
    versions: Vec<SecretVersion>,
}

/// What a lookup does when this `Prefetch` has no answer for it.
#[derive(Clone, Copy, Default)]
enum Mode {
    /// It takes an answer from the cache, and fails without one.
    #[default]
    Cached,
    /// It fails, so that a recent answer is fetched.
    Recent,
    /// It blocks its thread until the source answers.
    Blocking,
}

impl Prefetch {
    /// Makes a lookup that never blocks. What it reads is noted in `vault`.
    pub fn new(vault: Arc<Vault>) -> Arc<Self> {
        Arc::new(Self { vault, state: Mutex::default() })
    }

    /// Fetches the connections that a task names and the entries that its templates read, and returns the lookup for
    /// those templates. A transient fault means an outage of the source.
    ///
    /// A name that depends on the task's own output cannot be known yet. Its lookup blocks.
    pub async fn for_task(vault: &Arc<Vault>, context: &TaskContext) -> Result<Arc<Self>, Fault> {
        let prefetch = Self::new(vault.clone());
        let task = context.task();
        // Python asks for what it needs itself.
        if vault.source.is_some() && task.in_airflow().is_none() {
            lock(&prefetch.state).mode = Mode::Recent;
            let expand = task.expand.as_ref().filter(|_| context.instance.is_mapping(task));
            let settings = json!([task.action, expand, task.outlets]);
            let scope = Scope::task(context, prefetch.clone());
            prefetch.render(|| prefetch.read_names_in(&settings, &scope)).await?;
            vault.note_task(task);
        }
        lock(&prefetch.state).mode = Mode::Blocking;
        Ok(prefetch)
    }

    /// Calls `render` until every lookup that it makes through `self` has had an answer, and returns its last result.
    /// A transient fault means an outage of the source.
    pub async fn render<T>(&self, mut render: impl FnMut() -> T) -> Result<T, Fault> {
        let Some(source) = &self.vault.source else { return Ok(render()) };
        for _ in 0..=MAX_ENTRIES {
            let rendered = render();
            let Some(name) = self.take_missing() else { return Ok(rendered) };
            match source.recent_answer(&name).await {
                Err(fault) if fault.is_transient() => return Err(fault),
                answer => _ = lock(&self.state).answers.insert(name, answer),
            }
        }
        Err(Fault::permanent(format!("the templates read more than {MAX_ENTRIES} connections and variables")))
    }

    /// Returns the first entry for which a lookup has had no answer. Whatever was rendered then must not be used.
    pub fn missing(&self) -> Option<SecretName> {
        lock(&self.state).missing.clone()
    }

    /// Returns the source's entries that templates have read, including those that the source lacked.
    pub fn versions(&self) -> Vec<SecretVersion> {
        lock(&self.state).versions.clone()
    }

    /// Does what [`Vault::fetch_connection`] does, as a part of a rendering.
    pub fn resolve(&self, id: &str) -> Result<Arc<Connection>, Fault> {
        let name = SecretName::new(SecretKind::Connection, id);
        self.vault.required_connection(&name, self.ask_source(&name))
    }

    fn take_missing(&self) -> Option<SecretName> {
        lock(&self.state).missing.take()
    }

    /// Looks up every name in a task's settings. Other errors are left for the task to meet when it runs.
    fn read_names_in(&self, settings: &Value, scope: &Scope) {
        match settings {
            Value::String(text) if text.contains("var") || text.contains("conn") => {
                // The setting may be a template or a condition.
                let template = Template::from(text.as_str());
                _ = scope.text(&template);
                _ = scope.expression(&template);
            }
            Value::Array(items) => items.iter().for_each(|item| self.read_names_in(item, scope)),
            Value::Object(map) => {
                if let Some(id) = map.get("conn").and_then(Value::as_str) {
                    _ = self.resolve(id);
                }
                map.values().for_each(|item| self.read_names_in(item, scope));
            }
            _ => {}
        }
    }

    fn ask_source(&self, name: &SecretName) -> Answer {
        let Some(source) = &self.vault.source else { return Ok(None) };
        let mode = {
            let state = lock(&self.state);
            if let Some(answer) = state.answers.get(name) {
                return answer.clone();
            }
            state.mode
        };
        let answer = match mode {
            Mode::Cached => source.answer_if_cached(name),
            Mode::Recent => None,
            Mode::Blocking => Some(source.answer_blocking(name)),
        };
        let answer = answer.unwrap_or_else(|| Err(Fault::secrets_outage(format!("{name} has not been fetched yet"))));
        let mut state = lock(&self.state);
        match &answer {
            Err(fault) if fault.is_transient() => _ = state.missing.get_or_insert_with(|| name.clone()),
            _ => _ = state.answers.insert(name.clone(), answer.clone()),
        }
        answer
    }

    fn ask_source_for_template(&self, name: &SecretName) -> Answer {
        let entry = self.ask_source(name)?;
        if self.vault.source.is_some() {
            let version = SecretVersion::new(name, entry.as_ref());
            let mut state = lock(&self.state);
            if !state.versions.contains(&version) {
                state.versions.push(version);
            }
        }
        Ok(entry)
    }
}

impl Lookup for Prefetch {
    fn variable(&self, key: &str) -> Option<Result<String, UnreadableSecret>> {
        let name = SecretName::new(SecretKind::Variable, key);
        self.vault.variable_for_template(&name, self.ask_source_for_template(&name))
    }

    fn connection(&self, id: &str) -> Option<Result<JsonMap, UnreadableSecret>> {
        let name = SecretName::new(SecretKind::Connection, id);
        self.vault.connection_for_template(&name, self.ask_source_for_template(&name))
    }
}
