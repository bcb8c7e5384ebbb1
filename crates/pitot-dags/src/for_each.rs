//! Makes one document for each entry of a `for_each`.

use serde_json::{Value, json};

use crate::limits;
use crate::read::{Field, Reader};
use crate::report::{Diagnostic, Position, Report, quote};
use crate::schema::{Definitions, Key, Keys, Shape, Type};
use crate::yaml::{Documents, Kind, Node, Style};

/// The `for_each` key, which DAGs and datasets both have.
pub const FOR_EACH: Key = Key::new(
    "for_each",
    Type::Custom(entries_schema),
    "Makes one document for each entry of a list, or of the list in `{file: …}`. `${{ name }}` stands \
         for that key of the entry.",
);
const FROM_FILE: Shape = Shape::new(
    "entriesFile",
    &[Keys::List(&[
        Key::new("file", Type::Text, "A YAML or JSON file that holds the list, relative to this one.").required()
    ])],
);

fn entries_schema(definitions: &mut Definitions) -> Value {
    let from_file = definitions.schema_of(Type::Mapping(&FROM_FILE));
    json!({"if": {"type": "array"}, "else": from_file})
}

/// Calls `each` with every document that `document` stands for, without its `for_each` and `x-` keys.
pub fn expand(document: &Node, reader: &Reader, mut each: impl FnMut(&Node)) {
    let report = &reader.report;
    let is_kept = |key: &Node| key.text().is_some_and(|key| key != "for_each" && !key.starts_with("x-"));
    let kept = document.entries().iter().filter(|(key, _)| is_kept(key)).cloned().collect();
    let pattern = Node::map(document.at, kept, report);
    let Some(source) = Field::document(document, reader).peek("for_each") else { return each(&pattern) };
    let Some(entries) = read_entries(source) else { return };
    if report.count_size(pattern.weight.saturating_mul(entries.items().len()), source.at()).is_none() {
        return;
    }
    for (index, entry) in entries.items().iter().enumerate().take_while(|_| !report.is_too_large()) {
        let errors = report.errors();
        let generated = Substitution { entry, number: index + 1, reader }.node(&pattern);
        if generated.depth > limits::NESTING {
            report.error(entry.at, crate::yaml::too_deep());
        } else if report.errors() == errors {
            each(&generated);
        }
    }
}

fn read_entries(source: Field) -> Option<Node> {
    let entries = match source.node.kind {
        Kind::List(_) => source.node.clone(),
        Kind::Map(_) => source.mapping(&FROM_FILE).required("file", |file| Some(read_file(file)))?,
        _ => return source.expected("a list or `{file: …}`"),
    };
    match entries.items().len() {
        count if count > limits::GENERATED => {
            source.fail(format!("`for_each` has {count} entries; the limit is {}", limits::GENERATED))
        }
        _ => Some(entries),
    }
}

fn read_file(file: Field) -> Option<Node> {
    let (name, text) = file.side_file()?;
    let report = Report::new(&name);
    let documents: Vec<Node> =
        Documents::new(&text, &report).map(|(document, _)| document).filter(|document| !document.is_null()).collect();
    let problems = report.into_problems();
    for problem in &problems {
        let message = format!("{name}:{}:{}: {}", problem.line, problem.column, problem.message);
        file.error(Diagnostic { message, help: problem.suggestion.clone() });
    }
    match &documents[..] {
        _ if !problems.is_empty() => None,
        [list @ Node { kind: Kind::List(_), .. }] => {
            file.reader.report.count_size(list.weight, file.at())?;
            Some(list.moved_to(file.at()))
        }
        _ => file.fail(format!("{} must hold one list", quote(&name))),
    }
}

struct Substitution<'a> {
    entry: &'a Node,
    number: usize,
    reader: &'a Reader,
}

impl Substitution<'_> {
    fn node(&self, node: &Node) -> Node {
        match &node.kind {
            Kind::Scalar { text, .. } if text.contains("${{") => {
                self.scalar(text, node.at).unwrap_or_else(|| Node::invalid(node.at))
            }
            Kind::List(items) => Node::list(node.at, items.iter().map(|item| self.node(item)).collect()),
            Kind::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| (self.node(key), self.node(value)));
                Node::map(node.at, entries.collect(), &self.reader.report)
            }
            _ => node.clone(),
        }
    }

    fn scalar(&self, source: &str, at: Position) -> Option<Node> {
        let mut text = String::new();
        let mut rest = source;
        while let Some((before, after)) = rest.split_once("${{") {
            if let Some(before) = before.strip_suffix('$') {
                text.extend([before, "${{"]);
                rest = after;
                continue;
            }
            let Some((name, after)) = after.split_once("}}") else {
                return self.fail(at, Diagnostic::new("a `${{` has no closing `}}`"));
            };
            let value = self.value(name.trim(), at)?;
            self.reader.report.count_size(value.weight, at)?;
            if rest.len() == source.len() && before.is_empty() && after.is_empty() {
                return Some(value.clone());
            }
            let Some(value) = value.text() else {
                let message = format!("{} is {}, which cannot be part of a text", quote(name.trim()), value.describe());
                return self.fail(at, Diagnostic::new(message).help("make the placeholder the whole value"));
            };
            text.extend([before, value]);
            rest = after;
        }
        Some(Node::scalar(at, &(text + rest), Style::Quoted))
    }

    fn value(&self, name: &str, at: Position) -> Option<&Node> {
        let mut path = name.split('.').peekable();
        path.next_if(|first| *first == "item" && self.entry.get("item").is_none());
        self.entry.get(name).or_else(|| path.try_fold(self.entry, Node::get)).or_else(|| {
            let keys = self.entry.entries().iter().filter_map(|(key, _)| key.text());
            let help = match (self.reader.speller.nearest(name, keys), &self.entry.kind) {
                (Some(nearest), _) => format!("it has {}; spell the two alike", quote(nearest)),
                (None, Kind::Map(_)) => "add it to the entry, or write `$${{` for a literal `${{`".to_owned(),
                (None, _) => "an entry that is not a mapping is `${{ item }}`".to_owned(),
            };
            self.fail(
                at,
                Diagnostic::new(format!("entry {} of `for_each` has no {}", self.number, quote(name))).help(help),
            )
        })
    }

    fn fail<T>(&self, at: Position, diagnostic: Diagnostic) -> Option<T> {
        self.reader.report.error(at, diagnostic);
        None
    }
}
