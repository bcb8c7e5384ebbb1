//! Puts tokens in place of the secrets in data on its way to the bus or the store. Limits apply to the data as it was
//! given, so they are checked first.
//!
//! A token holds its secret encrypted, so that a task can get it back. Masking, which is used for reasons, loses it.

use pitot_model::definition::Dag;
use pitot_model::record::{Emission, NewEvent, Outcome, Rendering, Success, TaskContext};
use pitot_model::sealed::{self, OPENER, Part};
use pitot_model::text::{check_json, note};
use pitot_model::{JsonMap, PackedMap, limits};
use serde_json::Value;

use super::mask::Masker;
use super::{Vault, as_value, each_scalar};
use crate::Fault;

/// A text whose tokens would add more than this, and more than its own length, becomes a single token.
const GROWTH_BYTES: usize = 16 * 1024;

impl Vault {
    /// Replaces each secret in unsealed data with a token. Text that only looks like a token is escaped: an empty
    /// token takes the place of its opener.
    pub fn seal(&self, value: &mut Value) {
        sealed::edit_texts(value, &mut |text| text.contains(OPENER).then(|| text.replace(OPENER, &sealed::token(""))));
        self.seal_again(value);
    }

    /// Seals data that already has tokens. Stored data may hold a secret that was not known as one when it was sealed.
    pub fn seal_again(&self, value: &mut Value) {
        // The maskers find the long secrets, Pitot's tokens, and the short secrets that this handle has noted as used.
        for masker in self.maskers() {
            sealed::edit_texts(value, &mut |text| masker.finds_any(text).then(|| self.seal_text(text, &masker)));
            each_scalar(value, &mut |scalar| {
                if scalar.is_number() && masker.is_secret(&scalar.to_string()) {
                    *scalar = sealed::token(&self.key.seal_number(&scalar.to_string())).into();
                }
            });
        }
    }

    /// Returns one token for all of `text`, which may hold secrets that the vault does not know. Equal texts give equal
    /// tokens, and [`Self::open`] opens them.
    pub fn seal_whole(&self, text: &str) -> String {
        sealed::token(&self.key.seal_text(text))
    }

    /// Encrypts every text of a rendering. Variables are stored encrypted, and a rendered text may hold any of them.
    pub fn seal_rendering(&self, mut rendering: Rendering) -> Rendering {
        for text in rendering.texts_mut() {
            *text = self.key.seal_text(text);
        }
        rendering
    }

    /// Does what [`Self::seal_again`] does, for a stored `conf` or `extra`.
    pub fn seal_map_again(&self, map: &mut PackedMap) {
        map.edit(|map| as_value(map, |value| self.seal_again(value)));
    }

    /// Seals the secrets in an event's `extra`, keys included. Its dataset, source, id and partition stay as they are.
    pub fn seal_event(&self, mut event: NewEvent) -> NewEvent {
        if !event.extra.is_empty() {
            event.extra.edit(|extra| self.seal_map(extra));
        }
        event
    }

    /// Applies [`Self::seal_event`] to each event, and keeps their order.
    pub fn seal_events(&self, events: Vec<NewEvent>) -> Vec<NewEvent> {
        events.into_iter().map(|event| self.seal_event(event)).collect()
    }

    /// Seals the secrets in the `extra` of each event that a task emits.
    pub fn seal_emissions(&self, mut emissions: Vec<Emission>) -> Vec<Emission> {
        for emission in &mut emissions {
            self.seal_map(&mut emission.extra);
        }
        emissions
    }

    /// Seals a run's `conf`. The engine cannot check one that has tokens, so it is checked here against the size limit
    /// and, if there is a `dag`, against its params.
    pub fn seal_conf(&self, conf: Option<JsonMap>, dag: Option<&Dag>) -> Result<Option<JsonMap>, Fault> {
        let Some(given) = conf else { return Ok(None) };
        let mut conf = given.clone();
        self.seal_map(&mut conf);
        if sealed::is_in_map(&conf) {
            check_json("conf", &Value::Object(given.clone()), limits::EXTRA_BYTES).map_err(Fault::permanent)?;
            let verdict = dag.map_or(Ok(()), |dag| dag.check_params(Some(&given)));
            verdict.map_err(|cause| Fault::permanent(self.mask(&cause.to_string()).into_owned()))?;
        }
        Ok(Some(conf))
    }

    /// Applies the limits, seals the data and masks the reasons. A task that may be a branch needs its `context`.
    pub fn seal_outcome(&self, outcome: Outcome, context: Option<&TaskContext>) -> Outcome {
        let mut outcome = outcome.within_limits();
        match &mut outcome {
            Outcome::Success(Success { output, outlets, events, .. }) => {
                if !context.is_some_and(|context| is_a_choice(output, context)) {
                    self.seal(output);
                }
                let emissions = outlets.iter_mut().chain(events.iter_mut().flatten().map(|(_, emission)| emission));
                for emission in emissions {
                    self.seal_map(&mut emission.extra);
                }
            }
            Outcome::Expanded { items } => items.iter_mut().for_each(|item| self.seal(item)),
            Outcome::Deferred { output } => self.seal(output),
            // The text is masked before it is cut short, or the cut could leave the start of a secret.
            Outcome::Skipped { reason: text }
            | Outcome::Failed { reason: text }
            | Outcome::Postponed { reason: text }
            | Outcome::FailedWithAdvice { reason: text, .. }
            | Outcome::TimedOut { last_seen: text, .. }
            | Outcome::NotYet { seen: text } => *text = note(&self.mask(text)).into(),
            Outcome::Rescheduled { .. } | Outcome::NothingToExpand | Outcome::Resumed => {}
        }
        outcome
    }

    fn seal_map(&self, map: &mut JsonMap) {
        if !map.is_empty() {
            as_value(map, |value| self.seal(value));
        }
    }

    /// Replaces the secrets that `masker` finds with tokens, and leaves the tokens that the text has already.
    fn seal_text(&self, text: &str, masker: &Masker) -> String {
        let token = |secret: &str| sealed::token(&self.key.seal_text(secret));
        let seal_clear = |clear: &str| match masker.replace(clear, token) {
            replaced if replaced.len() > 2 * clear.len() + GROWTH_BYTES => token(clear),
            replaced => replaced.into_owned(),
        };
        let parts = sealed::parts(text).into_iter().map(|part| match part {
            Part::Clear(clear) => seal_clear(clear),
            Part::Opener => sealed::token(""),
            Part::Secret(body) => sealed::token(body),
        });
        parts.collect()
    }
}

/// Whether the output only names the tasks that a branch chooses. The engine must read those, and they are no secret.
fn is_a_choice(output: &Value, context: &TaskContext) -> bool {
    if context.task().decides.is_none() {
        return false;
    }
    let text = output.as_str().map_or_else(|| output.to_string(), str::to_owned);
    let mut names = text.split(|c: char| c.is_whitespace() || ",[]'\"".contains(c));
    // A branch may name a group, or leave out its own group, so any part of a task id is accepted.
    // A branch may name a task without its group, or a whole group.
    let is_in = |id: &str, name: &str| format!(".{id}.").contains(&format!(".{name}."));
    names.all(|name| name.is_empty() || context.run.dag.tasks.iter().any(|task| is_in(&task.id, name)))
}
