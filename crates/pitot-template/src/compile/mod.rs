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

use std::cell::LazyCell;
use std::sync::Arc;

pub use cache::compiled;
pub use environment::{KEEPS_VALUE, LENIENT, STRICT};
use minijinja::{Environment, Value};
pub use rewrite::rewrite;

use crate::error::{Result, TemplateError};
use crate::names::Names;
use crate::relayed::OutsideTexts;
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

/// Where the value of a name comes from, in the order of rising distrust.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Author,
    /// The value is an XCom in an Airflow file. It counts as the author's, but outside text may have been copied in.
    Relay,
    Outside,
}

/// A run of rendered text that is either all the author's, or one value from outside.
pub struct Chunk {
    pub text: String,
    pub outside: Option<Outside>,
}

impl Chunk {
    /// Makes a chunk of text that was found to be from outside only after it had been rendered.
    pub fn found(text: &str, line: usize) -> Self {
        let outside = Outside { value: text.into(), line, escaped: Escaped::No };
        Self { text: text.to_owned(), outside: Some(outside) }
    }

    /// Adds the author's text to the end of `chunks`, joined to any that is there.
    pub fn push_own(chunks: &mut Vec<Self>, text: &str) {
        match chunks.last_mut() {
            Some(Self { text: own, outside: None }) => own.push_str(text),
            _ if text.is_empty() => {}
            _ => chunks.push(Self { text: text.to_owned(), outside: None }),
        }
    }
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

    fn render(&self, names: &Arc<Names>) -> Result<Vec<Printed>> {
        let names = Value::from_dyn_object(names.clone());
        let mut captured = self.holder.get_template("template")?.render_captured(names)?;
        let recorder = captured.with_state_mut(|state| state.get_extension_mut::<Recorder>().map(std::mem::take));
        Ok(recorder.unwrap_or_default().records)
    }

    pub fn text(&self, names: &Arc<Names>) -> Result<String> {
        Ok(self.render(names)?.into_iter().map(|record| record.text).collect())
    }

    /// Returns the value of a template that is one expression, or else the rendered text.
    pub fn value(&self, names: &Arc<Names>) -> Result<Value> {
        if !self.single {
            return self.text(names).map(Value::from);
        }
        let names = Arc::new(Names { keeps_value: true, ..Names::clone(names) });
        Ok(self.render(&names)?.pop().map(|record| record.value).unwrap_or_default())
    }

    /// Renders the template into chunks. Each outside value is a chunk, and the author's text between them is joined.
    pub fn chunks(&self, names: &Arc<Names>) -> Result<Vec<Chunk>> {
        let outside_texts = LazyCell::new(|| names.run.as_deref().map(OutsideTexts::of_run).unwrap_or_default());
        let mut chunks: Vec<Chunk> = Vec::new();
        for Printed { text, site, value } in self.render(names)? {
            // An `if` without an `else` printed nothing, which is not the same as an empty text.
            let site = site.and_then(|site| self.sites.get(site)).filter(|_| !value.is_undefined());
            let Some(&PrintSite { line, ref reads, escaped, block }) = site else {
                Chunk::push_own(&mut chunks, &text);
                continue;
            };
            match (reads.iter().map(|path| names.origin(path)).max().unwrap_or(Origin::Author), block) {
                (Origin::Author, _) => Chunk::push_own(&mut chunks, &text),
                (Origin::Relay, _) => outside_texts.split(&text, line, &mut chunks),
                (Origin::Outside, None) => chunks.push(Chunk { text, outside: Some(Outside { value, line, escaped }) }),
                (Origin::Outside, Some(block)) => {
                    let message = format!(
                        "outside text in a {block} cannot be kept apart from the text around it; \
                         move it out of the block, or mark it `| safe` if you trust it"
                    );
                    return Err(TemplateError::new(message, Some(line)));
                }
            }
        }
        Ok(chunks)
    }
}
