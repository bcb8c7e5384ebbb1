//! From an author's source to a compiled template.
//!
//! The source is parsed, searched for the names that can flow into each `{{ }}`, and written out again in a form that
//! uses Python's operators and reports each stretch of output with the place that it came from.

mod cache;
mod environment;
pub mod flow;
pub mod lower;
mod rewrite;
pub mod syntax;

pub use cache::compiled;
pub use environment::{LENIENT, STRICT};
use minijinja::{Environment, Value};
pub use rewrite::rewrite;

use crate::error::{Result, TemplateError};
use environment::{Record, Recorder};

/// A name of the scope, and the keys below it that are read, as in `dag_run.conf.day`.
pub type Path = Vec<String>;

/// A place in a template that prints a value.
pub struct Site {
    line: usize,
    /// What the value can be made of.
    reads: Vec<Path>,
    escaped: Escaped,
    /// The kind of block, if it prints one in which own and outside text can no longer be told apart.
    block: Option<&'static str>,
}

/// How the author's last filter has already escaped a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Escaped {
    No,
    Html,
    Url,
}

/// A stretch of rendered text.
pub struct Stretch {
    pub text: String,
    pub outside: Option<Outside>,
}

pub struct Outside {
    pub value: Value,
    pub line: usize,
    pub escaped: Escaped,
}

pub struct Compiled {
    /// A compiled template borrows its source, and an environment is what can own both. Filters stay shared.
    holder: Environment<'static>,
    sites: Vec<Site>,
    /// Whether it is exactly one `{{ expression }}`.
    single: bool,
}

impl Compiled {
    fn new(source: &str) -> Result<Self> {
        let tree = syntax::parse(source)?;
        let rewritten = rewrite(&tree, &flow::analyse(&tree))?;
        let mut holder = STRICT.clone();
        holder.add_template_owned("template", rewritten.source)?;
        Ok(Self { holder, sites: rewritten.sites, single: rewritten.single })
    }

    fn render(&self, names: Value) -> Result<Vec<Record>> {
        let mut captured = self.holder.get_template("template")?.render_captured(names)?;
        let recorder = captured.with_state_mut(|state| state.get_extension_mut::<Recorder>().map(std::mem::take));
        Ok(recorder.unwrap_or_default().records)
    }

    pub fn text(&self, names: Value) -> Result<String> {
        Ok(self.render(names)?.into_iter().map(|record| record.text).collect())
    }

    /// The value of a lone expression, or else the rendered text.
    pub fn value(&self, names: Value) -> Result<Value> {
        match self.single {
            true => Ok(self.render(names)?.pop().map(|record| record.value).unwrap_or_default()),
            false => self.text(names).map(Value::from),
        }
    }

    /// Renders it with outside text kept apart, and neighbouring own text joined.
    pub fn stretches(&self, names: Value, is_outside: impl Fn(&[String]) -> bool) -> Result<Vec<Stretch>> {
        let mut stretches: Vec<Stretch> = Vec::new();
        for Record { text, site, value } in self.render(names)? {
            let site = site.and_then(|site| self.sites.get(site));
            // An `if` without an `else` printed nothing, which is not the same as an empty text.
            let site = site.filter(|site| !value.is_undefined() && site.reads.iter().any(|path| is_outside(path)));
            match (site, stretches.last_mut()) {
                (Some(Site { block: Some(block), line, .. }), _) => {
                    let message = format!(
                        "outside text in a {block} cannot be kept apart from the text around it; \
                         move it out of the block, or mark it `| safe` if you trust it"
                    );
                    return Err(TemplateError::new(message, Some(*line)));
                }
                (Some(&Site { line, escaped, .. }), _) => {
                    stretches.push(Stretch { text, outside: Some(Outside { value, line, escaped }) });
                }
                (None, Some(Stretch { text: own, outside: None })) => own.push_str(&text),
                (None, _) => stretches.extend((!text.is_empty()).then_some(Stretch { text, outside: None })),
            }
        }
        Ok(stretches)
    }
}
