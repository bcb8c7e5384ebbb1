//! Puts the secrets back into stored data on its way to a task. A handle from `Vault::noting` masks what it has opened.

use std::collections::BTreeSet;
use std::sync::Arc;

use pitot_model::record::{Attempt, Event, Rendering, Run, RunContext, RunEvents, TaskContext};
use pitot_model::sealed::{self, OPENER, Part};
use pitot_model::{Opened, PackedMap, Shared};
use serde_json::Value;

use super::{Vault, as_value, each_scalar};
use crate::Fault;

/// An opened secret is noted only up to this size. A longer one is a whole text, or is masked everywhere already.
const NOTED_BYTES: usize = 1024;
const WRONG_KEY: &str =
    "a secret in the run's data cannot be decrypted: set PITOT_SECRET_KEY to the key that it was stored with";

/// The secrets that opening has found in some data, and that its reader must mask.
type Found = BTreeSet<String>;

impl Vault {
    /// Replaces each token in `value` with its secret. Fails if a token was sealed with another key.
    pub fn open(&self, value: &mut Value) -> Result<(), Fault> {
        let mut found = Found::new();
        let opened = self.open_value(value, &mut found);
        self.note_opened(&found);
        opened
    }

    fn open_value(&self, value: &mut Value, found: &mut Found) -> Result<(), Fault> {
        if !sealed::is_in(value) {
            return Ok(());
        }
        each_scalar(value, &mut |scalar| {
            if let Some(number) = scalar.as_str().and_then(|text| self.open_number(text, found)) {
                *scalar = number;
            }
        });
        let mut is_whole = true;
        sealed::edit_texts(value, &mut |text| {
            let opened = text.contains(OPENER).then(|| self.open_text(text, found))?;
            is_whole &= opened.is_some();
            opened
        });
        if is_whole { Ok(()) } else { Err(Fault::permanent(WRONG_KEY)) }
    }

    /// Decrypts what [`Self::seal_rendering`] has encrypted.
    pub fn open_rendering(&self, mut rendering: Rendering) -> Result<Rendering, Fault> {
        for text in rendering.texts_mut() {
            *text = self.key.open_text(text).ok_or_else(|| Fault::permanent(WRONG_KEY))?;
        }
        Ok(rendering)
    }

    /// Decrypts the secrets in an event's `extra`.
    pub fn open_event(&self, mut event: Event) -> Result<Event, Fault> {
        self.open_packed(&mut event.body.extra).map(|()| event)
    }

    /// Decrypts the secrets in a run's `conf`.
    pub fn open_run(&self, mut run: Run) -> Result<Run, Fault> {
        if let Some(conf) = run.detail.conf.as_deref_mut() {
            self.open_packed(conf)?;
        }
        Ok(run)
    }

    /// Decrypts the secrets in a run's `conf`, events and outputs. A context without any is shared, not copied.
    pub fn open_run_context(&self, context: &Arc<RunContext>) -> Result<Arc<RunContext>, Fault> {
        let mut opened: Option<RunContext> = None;
        let copy = || RunContext::clone(context);
        if context.run.detail.conf.as_deref().is_some_and(|conf| conf.text().contains(OPENER)) {
            opened.get_or_insert_with(copy).run = self.open_run(context.run.clone())?;
        }
        if let Some(events) = self.open_shared(&context.events, Self::opened_events)? {
            opened.get_or_insert_with(copy).events = events;
        }
        for (name, output) in &context.outputs {
            if let Some(output) = self.open_shared(output, Self::opened_output)? {
                opened.get_or_insert_with(copy).outputs.insert(name.clone(), output);
            }
        }
        Ok(opened.map_or_else(|| context.clone(), Arc::new))
    }

    /// Returns `shared` in the clear, or `None` if it holds no secret. Only its first reader has to call `open`.
    fn open_shared<T>(
        &self,
        shared: &Shared<T>,
        open: impl FnOnce(&Self, &T, &mut Found) -> Result<Option<Shared<T>>, Fault>,
    ) -> Result<Option<Shared<T>>, Fault> {
        let opened = match shared.opened().get() {
            Some(opened) => opened,
            None => {
                let mut secrets = Found::new();
                let value = open(self, shared, &mut secrets)?;
                shared.opened().get_or_init(|| value.map(|value| Opened { value, secrets }))
            }
        };
        let Some(Opened { value, secrets }) = opened else { return Ok(None) };
        self.note_opened(secrets);
        Ok(Some(value.clone()))
    }

    fn opened_events(&self, events: &RunEvents, found: &mut Found) -> Result<Option<Shared<RunEvents>>, Fault> {
        let is_sealed = |event: &Event| event.body.extra.text().contains(OPENER);
        if !events.iter().any(is_sealed) {
            return Ok(None);
        }
        let mut opened = events.to_vec();
        for event in opened.iter_mut().filter(|event| is_sealed(event)) {
            event.body.extra.edit(|map| as_value(map, |value| self.open_value(value, found)))?;
        }
        Ok(Some(opened.into_iter().collect()))
    }

    fn opened_output(&self, output: &Value, found: &mut Found) -> Result<Option<Shared<Value>>, Fault> {
        if !sealed::is_in(output) {
            return Ok(None);
        }
        let mut opened = output.clone();
        self.open_value(&mut opened, found)?;
        Ok(Some(Shared::from(opened)))
    }

    /// Decrypts the secrets in all that a task reads: its run's context, its item and its own output.
    pub fn open_context(&self, context: &TaskContext) -> Result<TaskContext, Fault> {
        self.open_instance(TaskContext { run: self.open_run_context(&context.run)?, ..context.clone() })
    }

    /// Does what [`Self::open_context`] does for many attempts. Consecutive attempts of one run share the opened run.
    pub fn open_contexts(&self, contexts: Vec<(Attempt, TaskContext)>) -> Vec<(Attempt, Result<TaskContext, Fault>)> {
        let mut opened = Vec::with_capacity(contexts.len());
        for of_run in contexts.chunk_by(|(_, one), (_, next)| Arc::ptr_eq(&one.run, &next.run)) {
            let run = self.open_run_context(&of_run[0].1.run);
            for (attempt, context) in of_run {
                let context = run.clone().and_then(|run| self.open_instance(TaskContext { run, ..context.clone() }));
                opened.push((*attempt, context));
            }
        }
        opened
    }

    fn open_instance(&self, mut context: TaskContext) -> Result<TaskContext, Fault> {
        for value in context.item.iter_mut().chain(&mut context.output) {
            self.open(value)?;
        }
        Ok(context)
    }

    fn open_packed(&self, map: &mut PackedMap) -> Result<(), Fault> {
        if map.text().contains(OPENER) { map.edit(|map| as_value(map, |value| self.open(value))) } else { Ok(()) }
    }

    fn open_text(&self, text: &str, found: &mut Found) -> Option<String> {
        let parts = sealed::parts(text).into_iter().map(|part| match part {
            Part::Clear(clear) => Some(clear.to_owned()),
            Part::Opener => Some(OPENER.to_owned()),
            Part::Secret(body) => self.key.open_text(body).inspect(|secret| add_found(found, secret)),
        });
        parts.collect()
    }

    fn open_number(&self, text: &str, found: &mut Found) -> Option<Value> {
        let digits = self.key.open_number(text.strip_prefix(OPENER)?.strip_suffix('>')?)?;
        add_found(found, &digits);
        serde_json::from_str(&digits).ok()
    }

    fn note_opened(&self, found: &Found) {
        if !found.is_empty() {
            self.note_secrets(found.iter().cloned().collect());
        }
    }
}

fn add_found(found: &mut Found, secret: &str) {
    if secret.len() <= NOTED_BYTES {
        found.insert(secret.to_owned());
    }
}
