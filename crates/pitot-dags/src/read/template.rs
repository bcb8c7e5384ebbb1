//! Reads templates and JSON values.

use pitot_model::text::{JsonTemplate, Template};
use serde_json::Value;

use super::{Field, Language};
use crate::report::{Diagnostic, Position};
use crate::yaml::{Kind, Style};

/// The names that a condition on an HTTP reply has beyond those of a run.
pub const REPLY_NAMES: &[&str] = &["status", "headers", "body", "json"];

impl Field<'_> {
    pub fn template(self) -> Option<Template> {
        self.checked(Template(self.text()?))
    }

    /// Reads a template that renders to a name, and drops the space around it.
    pub fn name_template(self) -> Option<Template> {
        self.template().map(|template| template.0.trim().into())
    }

    /// Reads a template that may be empty.
    pub fn any_template(self) -> Option<Template> {
        self.checked(self.written()?.into())
    }

    /// Reads one template or a list of them.
    pub fn templates(self) -> Option<Vec<Template>> {
        self.each(Field::template)
    }

    /// Reads the template in the file that this value names.
    pub fn template_file(self) -> Option<Template> {
        let (name, text) = self.side_file()?;
        let template = Template::from(&*text);
        match self.compile(&template) {
            Ok(()) if text.trim().is_empty() => self.fail(format!("{name} is empty")),
            Ok(()) => Some(template),
            Err(error) => self.fail(format!("{name}:{}: bad template: {error}", error.line().unwrap_or(1))),
        }
    }

    /// Reads a Jinja expression over an HTTP reply.
    pub fn reply_expression(self) -> Option<Template> {
        let expression = Template(self.text()?);
        self.note_outputs(&expression);
        let checked = pitot_template::check_expression(&expression, REPLY_NAMES);
        self.check(checked.map_err(|error| format!("bad expression in {}: {error}", self.name()))).map(|()| expression)
    }

    fn checked(self, template: Template) -> Option<Template> {
        let Err(error) = self.compile(&template) else { return Some(template) };
        let mut at = self.at();
        if let (Kind::Scalar { style: Style::Literal, .. }, Some(line)) = (&self.node.kind, error.line()) {
            at = Position { line: at.line + line.saturating_sub(1) as u32, ..at };
        }
        self.reader.report.error(at, Diagnostic::new(format!("bad template in {}: {error}", self.name())));
        None
    }

    fn compile(self, template: &Template) -> Result<(), pitot_template::TemplateError> {
        if template.is_plain() {
            return Ok(());
        }
        self.note_outputs(template);
        let names = self.extra_names;
        self.reader.compile_once(Language::Template(names), &template.0, || pitot_template::check(template, names))
    }

    fn note_outputs(self, template: &Template) {
        self.reader.reads_outputs.set(self.reader.reads_outputs.get() || pitot_template::reads_outputs(template));
    }

    /// Reads JSON whose strings are plain text.
    pub fn json(self) -> Option<Value> {
        self.json_with(|field| field.written().map(Value::from))
    }

    pub fn json_template(self) -> Option<JsonTemplate> {
        self.json_with(|field| field.any_template().map(|template| template.0.into())).map(JsonTemplate)
    }

    pub fn list_template(self) -> Option<JsonTemplate> {
        if self.is_list() || self.is_template() { self.json_template() } else { self.expected("a list") }
    }

    pub fn mapping_template(self) -> Option<JsonTemplate> {
        if self.is_mapping() || self.is_template() { self.json_template() } else { self.expected("a mapping") }
    }

    pub fn is_template(self) -> bool {
        self.node.text().is_some_and(|text| !Template::from(text).is_plain())
    }

    fn json_with(self, string: fn(Self) -> Option<Value>) -> Option<Value> {
        match self.node.kind {
            Kind::List(_) => self.each(|item| item.json_with(string)).map(Value::Array),
            Kind::Map(_) => {
                let entry = |entry: Self| match entry.key {
                    key if key.contains('\0') => entry.fail("a key holds a NUL character".to_owned()),
                    key => Some((key.to_owned(), entry.json_with(string)?)),
                };
                self.pairs(entry).map(Value::from_iter)
            }
            Kind::Scalar { ref text, style: Style::Plain } if ["no", "off"].contains(&&*text.to_lowercase()) => {
                let diagnostic = Diagnostic::new(format!("`{text}` is text here, which templates take as true"));
                self.warning(diagnostic.help("write `false`, or quote it"));
                string(self)
            }
            Kind::Scalar { ref text, style: Style::Plain } if &**text == "None" => {
                let diagnostic = Diagnostic::new("`None` is text here, which templates take as true");
                self.warning(diagnostic.help("write `null`, or quote it"));
                string(self)
            }
            _ => self.node.typed().or_else(|| string(self)),
        }
    }
}
