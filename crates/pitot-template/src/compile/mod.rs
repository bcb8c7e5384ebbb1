//! Compiles an author's source into a template that can tell outside text from the author's.
//!
//! The source is parsed, searched for the names that can flow into each `{{ }}`, and written out again in a form that
//! uses Python's operators and reports each chunk of output with the place that it came from.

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
use environment::{Printed, Recorder};

/// A name of the scope, and the keys below it that are read, as in `dag_run.conf.day`.
pub type Path = Vec<String>;

/// A place in a template that prints a value.
pub struct PrintSite {
    line: usize,
    /// The names of the scope that can flow into the printed value.
    reads: Vec<Path>,
    escaped: Escaped,
    /// The kind of block, if the site prints a whole block in which the author's text and outside text are already
    /// mixed.
    block: Option<&'static str>,
}

/// How the author's last filter has already escaped a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Escaped {
    No,
    Html,
    Url,
}

/// A run of rendered text that is either all the author's, or one value from outside.
pub struct Chunk {
    pub text: String,
    pub outside: Option<Outside>,
}

/// What is known of a chunk that came from outside the definition.
pub struct Outside {
    pub value: Value,
    pub line: usize,
    pub escaped: Escaped,
}

/// A template that is ready to render.
pub struct Compiled {
    /// A compiled template borrows its source, and an environment is what can own both. Filters stay shared.
    holder: Environment<'static>,
    sites: Vec<PrintSite>,
    /// Whether the template is exactly one `{{ expression }}`.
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

    fn render(&self, names: Value) -> Result<Vec<Printed>> {
        let mut captured = self.holder.get_template("template")?.render_captured(names)?;
        let recorder = captured.with_state_mut(|state| state.get_extension_mut::<Recorder>().map(std::mem::take));
        Ok(recorder.unwrap_or_default().records)
    }

    pub fn text(&self, names: Value) -> Result<String> {
        Ok(self.render(names)?.into_iter().map(|record| record.text).collect())
    }

    /// Returns the value of a template that is one expression, or else the rendered text.
    pub fn value(&self, names: Value) -> Result<Value> {
        match self.single {
            true => Ok(self.render(names)?.pop().map(|record| record.value).unwrap_or_default()),
            false => self.text(names).map(Value::from),
        }
    }

    /// Renders the template into chunks. Each outside value is a chunk, and the author's text between them is joined.
    pub fn chunks(&self, names: Value, is_outside: impl Fn(&[String]) -> bool) -> Result<Vec<Chunk>> {
        let mut chunks: Vec<Chunk> = Vec::new();
        for Printed { text, site, value } in self.render(names)? {
            let site = site.and_then(|site| self.sites.get(site));
            // An `if` without an `else` printed nothing, which is not the same as an empty text.
            let site = site.filter(|site| !value.is_undefined() && site.reads.iter().any(|path| is_outside(path)));
            match (site, chunks.last_mut()) {
                (Some(PrintSite { block: Some(block), line, .. }), _) => {
                    let message = format!(
                        "outside text in a {block} cannot be kept apart from the text around it; \
                         move it out of the block, or mark it `| safe` if you trust it"
                    );
                    return Err(TemplateError::new(message, Some(*line)));
                }
                (Some(&PrintSite { line, escaped, .. }), _) => {
                    chunks.push(Chunk { text, outside: Some(Outside { value, line, escaped }) });
                }
                (None, Some(Chunk { text: own, outside: None })) => own.push_str(&text),
                (None, _) if text.is_empty() => {}
                (None, _) => chunks.push(Chunk { text, outside: None }),
            }
        }
        Ok(chunks)
    }
}
