//! Renders the kinds of field that sensors share.

use std::sync::Arc;

use pitot_connect::{Fault, Prefetch, Vault};
use pitot_model::definition::Match;
use pitot_model::partition;
use pitot_model::pattern::{self, KeyPattern};
use pitot_model::record::TaskContext;
use pitot_model::text::{self, JsonTemplate, Template};
use pitot_model::time::{self, Time};
use pitot_template::Scope;
use serde_json::Value;

use crate::permanent;
use crate::standalone::is_standalone;

pub struct Rendering<'a> {
    pub context: &'a TaskContext,
    pub scope: Scope,
    /// The lookup of `scope`. It never blocks, and knows whether the rendering has lacked a secret.
    pub secrets: Arc<Prefetch>,
}

impl<'a> Rendering<'a> {
    /// Templates see the wait's start as the present, so that a restart renders them the same.
    pub fn new(context: &'a TaskContext, vault: Arc<Vault>) -> Self {
        let secrets = Prefetch::new(vault);
        let scope = Scope::task(context, secrets.clone()).frozen_at(context.wait_started_at());
        Self { context, scope: if is_standalone(context) { scope.verbatim() } else { scope }, secrets }
    }

    pub fn text(&self, template: &Template) -> Result<String, Fault> {
        self.scope.text(template).map_err(permanent)
    }

    /// Renders one text or, if the template is one expression that gives a list, each of its texts.
    pub fn texts(&self, what: &str, template: &Template) -> Result<Vec<String>, Fault> {
        let items = match self.scope.json(&JsonTemplate(template.0.as_str().into())).map_err(permanent)? {
            Value::Array(items) => items,
            one => vec![one],
        };
        let refuse = |item: &Value| permanent(format!("{what} must be a text or a list of texts, but has {item}"));
        items.iter().map(|item| item.as_str().map(str::to_owned).ok_or_else(|| refuse(item))).collect()
    }

    /// Renders the name of a dataset, DAG, task, group or run, and drops the space around it.
    pub fn name(&self, what: &str, template: &Template) -> Result<String, Fault> {
        checked_name(what, self.text(template)?.trim())
    }

    /// Renders a partition in its canonical form. Space is kept, since an event's partition may have some.
    pub fn partition(&self, template: &Template) -> Result<String, Fault> {
        Ok(partition::canonical(&checked_name("partition", &self.text(template)?)?))
    }

    /// Renders the text of a pattern. Outside text is escaped, so that it matches only itself.
    pub fn pattern_source(&self, template: &Template, mode: Match) -> Result<String, Fault> {
        match mode {
            Match::Exact => self.text(template),
            _ => Ok(text::join(&self.scope.pieces(template).map_err(permanent)?, |outside| {
                pattern::escape(outside, mode)
            })),
        }
    }

    pub fn patterns(&self, templates: &[Template], mode: Match) -> Result<Box<[KeyPattern]>, Fault> {
        templates
            .iter()
            .map(|template| KeyPattern::new(&self.pattern_source(template, mode)?, mode).map_err(permanent))
            .collect()
    }

    /// Renders a `newer_than`, which is an instant or a duration before the wait's start.
    pub fn threshold(&self, template: &Template) -> Result<Time, Fault> {
        let text = self.text(template)?;
        time::parse(&text, self.context.run.dag.timezone).or_else(|not_a_time| {
            let span = time::parse_duration(&text)
                .map_err(|_| permanent(format!("newer_than: {not_a_time}; or a duration")))?;
            Ok(time::earlier(self.context.wait_started_at(), span))
        })
    }
}

fn checked_name(what: &str, name: &str) -> Result<String, Fault> {
    text::check_name(what, name, pitot_model::limits::EVENT_FIELD_BYTES).map_err(permanent)?;
    Ok(name.to_owned())
}

/// Writes the first few of `paths` as a list in prose.
pub fn write_all(out: &mut std::fmt::Formatter<'_>, paths: &[impl std::fmt::Display]) -> std::fmt::Result {
    const NAMED: usize = 5;
    let named = Vec::from_iter(paths.iter().take(NAMED).map(ToString::to_string));
    out.write_str(&named.join(" and "))?;
    if paths.len() > NAMED { write!(out, " and {} more", paths.len() - NAMED) } else { Ok(()) }
}
