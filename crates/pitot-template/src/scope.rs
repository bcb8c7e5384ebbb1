//! `Scope` renders a template, with one method for each kind of place that the text can go.

use std::sync::Arc;

use pitot_model::JsonMap;
use pitot_model::definition::{Outlet, Process, Task};
use pitot_model::record::{Emission, Lookup, RunContext, Success, TaskContext};
use pitot_model::text::{JsonTemplate, Piece, Template};
use pitot_model::time::Time;
use serde_json::Value;

use crate::compile::syntax::literal_text;
use crate::compile::{Chunk, Compiled, compiled};
use crate::error::{Result, TemplateError};
use crate::names::Names;
use crate::python::json::to_json;
use crate::transcript::Form;
use crate::{Expression, Script, Transcript, escape, shell};

/// The names that templates see. Each value is computed when a template reads it, so a scope is cheap to make.
#[derive(Clone, Debug)]
pub struct Scope(pub(crate) Arc<Names>);

impl Scope {
    /// Makes the scope of a task instance, which has the names of its run too. `lookup` answers `var` and `conn`.
    pub fn task(context: &TaskContext, lookup: Arc<dyn Lookup>) -> Self {
        Self::new(lookup, Some(context.run.clone()), Some(Arc::new(context.clone())))
    }

    /// Makes the scope of a run, which lacks `task`, `ti` and `item`. `lookup` answers `var` and `conn`.
    pub fn run(context: Arc<RunContext>, lookup: Arc<dyn Lookup>) -> Self {
        Self::new(lookup, Some(context), None)
    }

    /// Makes a scope that belongs to no run, and has only `var`, `conn` and `macros`.
    pub fn bare(lookup: Arc<dyn Lookup>) -> Self {
        Self::new(lookup, None, None)
    }

    fn new(lookup: Arc<dyn Lookup>, run: Option<Arc<RunContext>>, task: Option<Arc<TaskContext>>) -> Self {
        Self(Arc::new(Names {
            lookup,
            run,
            task,
            extra: None,
            now: None,
            transcript: None,
            is_verbatim: false,
            keeps_value: false,
        }))
    }

    /// Adds a name, whose value counts as outside text.
    pub fn with_outside(mut self, name: &'static str, value: Value) -> Self {
        let extra = Arc::make_mut(&mut self.0).extra.get_or_insert_default();
        Arc::make_mut(extra).insert(name.to_owned(), value);
        self
    }

    /// Fixes the time that `macros.datetime.now()` and the like return.
    pub fn frozen_at(mut self, now: Time) -> Self {
        Arc::make_mut(&mut self.0).now = Some(now);
        self
    }

    /// Has each text without template syntax pass byte for byte, where Jinja would change its line ends.
    pub fn verbatim(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_verbatim = true;
        self
    }

    /// Has all that this scope renders noted in `transcript`.
    pub fn noted_in(mut self, transcript: Arc<Transcript>) -> Self {
        Arc::make_mut(&mut self.0).transcript = Some(transcript);
        self
    }

    /// Whether the templates are an Airflow file's, and so must give the text that Airflow would give.
    pub fn is_from_airflow(&self) -> bool {
        self.0.is_from_airflow()
    }

    /// Renders for a place that takes any text as it is, such as an environment variable.
    pub fn text(&self, template: &Template) -> Result<String> {
        let text = self.plain_text(template).map_or_else(|| self.render(&template.0, Compiled::text), Ok)?;
        self.note(Form::Text, template, || text.clone());
        Ok(text)
    }

    /// Renders into pieces, so that the caller can treat outside text differently from the author's.
    pub fn pieces(&self, template: &Template) -> Result<Vec<Piece>> {
        let pieces = self.noted_chunks(template)?.into_iter().map(|Chunk { text, outside }| match outside {
            Some(outside) => Ok(Piece::Outside { text, value: to_json(&outside.value)? }),
            None => Ok(Piece::Own(text)),
        });
        pieces.collect()
    }

    /// Renders every key and string. A string that is one `{{ expression }}` keeps that value's type.
    pub fn json(&self, template: &JsonTemplate) -> Result<Value> {
        self.within_json(&template.0)
    }

    /// Renders a bash script that reads outside text from environment variables. Fails if that text might run as code.
    ///
    /// The script of an Airflow file is just what Airflow would render. So that also fails if bash would read outside
    /// text as more than text.
    pub fn shell(&self, template: &Template, process: &Process) -> Result<Script> {
        let script = self.chunks(template)?;
        let environment = self.environment(process, std::slice::from_ref(&script))?;
        let script = match self.is_from_airflow() {
            true => shell::spliced_script(script, &environment)?,
            false => shell::script(&script, &environment)?,
        };
        if let Some(transcript) = &self.0.transcript {
            transcript.note_script_data(script.data.clone());
        }
        self.note(Form::Script, template, || script.source.clone());
        Ok(script)
    }

    /// Renders a program and its arguments, which are held to the same rules as a command in a script.
    pub fn command(&self, argv: &[Template], process: &Process) -> Result<Vec<String>> {
        let words = argv.iter().map(|argument| self.word(argument)).collect::<Result<Vec<_>>>()?;
        shell::check_command(&words, &self.environment(process, &words)?)?;
        let texts = Vec::from_iter(words.iter().map(|word| joined(word)));
        for (template, text) in argv.iter().zip(&texts) {
            self.note(Form::Text, template, || text.clone());
        }
        Ok(texts)
    }

    /// Renders a URL. Outside text is percent-encoded, and may not choose the scheme or host, or step out of its
    /// folder. In an Airflow file it is not encoded, since Airflow does not encode it.
    pub fn url(&self, template: &Template) -> Result<String> {
        let chunks = self.chunks(template)?;
        let url = if self.is_from_airflow() { escape::endpoint(&chunks)? } else { escape::url(&chunks)? };
        self.note(Form::Url, template, || url.clone());
        Ok(url)
    }

    /// Renders HTML, in which outside text is escaped.
    pub fn html(&self, template: &Template) -> Result<String> {
        let page = escape::page(&self.chunks(template)?);
        self.note(Form::Text, template, || page.clone());
        Ok(page)
    }

    /// Reads an expression without braces, which may hold `{{ templates }}` and names of this scope.
    pub fn expression(&self, template: &Template) -> Result<Expression> {
        Expression::new(self, &self.noted_chunks(template)?)
    }

    /// Returns the success of `task` with its outlets rendered. The outlets can read `output`, and `extra` is merged
    /// over their own `extra`.
    pub fn success(&self, task: &Task, output: Value, extra: JsonMap) -> Result<Success> {
        if task.outlets.is_empty() || (extra.is_empty() && !task.has_templated_outlets()) {
            return Ok(Success::of(output));
        }
        let scope = self.clone().with_outside("output", output.clone());
        let emissions = task.outlets.iter().map(|outlet| {
            let named = |error: TemplateError| error.followed_by(&format!(", in the outlet {}", outlet.dataset));
            scope.emission(outlet, &extra).map_err(named)
        });
        Ok(Success { outlets: emissions.collect::<Result<_>>()?, ..Success::of(output) })
    }

    fn emission(&self, outlet: &Outlet, added: &JsonMap) -> Result<Emission> {
        let mut extra = match outlet.extra.as_ref().map(|extra| self.json(extra)).transpose()? {
            Some(Value::Object(extra)) => extra,
            None | Some(Value::Null) => JsonMap::new(),
            Some(_) => return Err(TemplateError::new("`extra` must give an object", None)),
        };
        extra.extend(added.clone());
        // `{{ partition }}` in a run that has none must not make one called "None".
        let partition = outlet.partition.as_ref().map(|partition| self.value(&partition.0)).transpose()?;
        let partition = partition.filter(|value| !value.is_none() && !value.is_undefined());
        Ok(Emission { partition: partition.map(|value| value.to_string()), extra, through: None })
    }

    fn within_json(&self, json: &Value) -> Result<Value> {
        Ok(match json {
            Value::String(source) => to_json(&self.value(source)?)?,
            Value::Array(items) => items.iter().map(|item| self.within_json(item)).collect::<Result<_>>()?,
            Value::Object(map) => {
                let entries =
                    map.iter().map(|(key, item)| Ok((self.text(&key.as_str().into())?, self.within_json(item)?)));
                Value::Object(entries.collect::<Result<_>>()?)
            }
            scalar => scalar.clone(),
        })
    }

    pub(crate) fn value(&self, source: &str) -> Result<minijinja::Value> {
        let template = Template::from(source);
        let value =
            self.plain_text(&template).map_or_else(|| self.render(source, Compiled::value), |text| Ok(text.into()))?;
        self.note(Form::Text, &template, || match to_json(&value) {
            Ok(Value::String(text)) => text,
            Ok(json) => json.to_string(),
            Err(_) => value.to_string(),
        });
        Ok(value)
    }

    /// Returns what a text without template syntax gives in this scope, or `None` if the text has some.
    fn plain_text(&self, template: &Template) -> Option<String> {
        if self.0.is_verbatim { template.is_plain().then(|| template.0.clone()) } else { plain(template) }
    }

    /// Tells the transcript, if there is one, what a template has given.
    fn note(&self, form: Form, template: &Template, text: impl FnOnce() -> String) {
        if let Some(transcript) = self.0.transcript.as_ref().filter(|_| !template.is_plain()) {
            transcript.note(form, &template.0, text());
        }
    }

    fn noted_chunks(&self, template: &Template) -> Result<Vec<Chunk>> {
        let chunks = self.chunks(template)?;
        self.note(Form::Text, template, || joined(&chunks));
        Ok(chunks)
    }

    fn chunks(&self, template: &Template) -> Result<Vec<Chunk>> {
        match self.plain_text(template) {
            Some(text) => Ok(vec![Chunk { text, outside: None }]),
            None => self.render(&template.0, Compiled::chunks),
        }
    }

    /// Returns the environment variables through which a process that runs `code` may get outside text.
    fn environment<'a>(&self, process: &'a Process, code: &[Vec<Chunk>]) -> Result<Vec<(&'a str, Vec<Chunk>)>> {
        let mut variables = Vec::new();
        for (name, value) in &process.env {
            variables.push((name.as_str(), self.word(value)?));
        }
        if let Some(cwd) = &process.cwd {
            variables.push(("PWD", self.word(cwd)?));
        }
        for name in ["PITOT_RUN_ID", "AIRFLOW_CTX_DAG_RUN_ID"] {
            if code.iter().flatten().any(|chunk| chunk.text.contains(name)) {
                variables.push((name, self.chunks(&Template::from("{{ run_id }}"))?));
            }
        }
        Ok(variables)
    }

    /// Renders an argument or a variable's value. If the author's text cannot be kept apart, all of it counts as
    /// outside text.
    fn word(&self, template: &Template) -> Result<Vec<Chunk>> {
        self.chunks(template).or_else(|_| {
            let whole = self.clone().with_outside("whole", self.render(&template.0, Compiled::text)?.into());
            whole.chunks(&Template::from("{{ whole }}"))
        })
    }

    fn render<T>(&self, source: &str, render: impl FnOnce(&Compiled, &Arc<Names>) -> Result<T>) -> Result<T> {
        render(&*compiled(source)?, &self.0).map_err(|error| {
            let advice = error.undefined().map(|path| self.0.explain(path));
            error.followed_by(&advice.unwrap_or_default())
        })
    }
}

fn joined(chunks: &[Chunk]) -> String {
    chunks.iter().map(|chunk| chunk.text.as_str()).collect()
}

/// Returns what Jinja would render for a text without template syntax, or `None` if the text has some.
pub(crate) fn plain(template: &Template) -> Option<String> {
    let mut text = template.is_plain().then(|| literal_text(&template.0))?;
    if text.ends_with('\n') {
        text.pop();
    }
    Some(text)
}
