//! Builds trees from the parser's events. A typed deserializer would stop at the first error, and lose the written
//! text.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput, Tag};

use super::{Kind, Node, Style, syntax};
use crate::limits;
use crate::report::{Diagnostic, Position, Report};

/// Yields each document, and whether it parsed without error. One that could not be parsed is `Kind::Invalid`.
pub struct Documents<'a> {
    parser: Parser<'a, StrInput<'a>>,
    source: syntax::Source<'a>,
    report: &'a Report,
    anchors: HashMap<usize, Node>,
    is_finished: bool,
}

impl<'a> Documents<'a> {
    pub fn new(source: &'a str, report: &'a Report) -> Self {
        let parser = Parser::new_from_str(source);
        let source = syntax::Source::new(source);
        Self { parser, source, report, anchors: HashMap::new(), is_finished: false }
    }

    fn document(&mut self) -> Option<Node> {
        self.anchors.clear();
        let mut root = Node::scalar(Position::START, "", Style::Plain);
        loop {
            match self.event()? {
                (Event::StreamEnd { .. }, _) => {
                    self.is_finished = true;
                    return Some(root);
                }
                (Event::DocumentEnd { .. }, _) => return Some(root),
                (event, span) if event.is_node() => root = self.node(event, span, 0)?,
                _ => {}
            }
        }
    }

    fn event(&mut self) -> Option<(Event<'a>, Span)> {
        let error = match self.parser.next()? {
            Ok(event) => return Some(event),
            Err(error) => error,
        };
        let (at, diagnostic) = self.source.explain(&error, position(error.marker()));
        self.fail(at, diagnostic)
    }

    /// Builds the node that begins with `event`. `depth` counts the lists and mappings around it. `None` abandons the
    /// document.
    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Option<Node> {
        let at = position(&span.start);
        self.report.count_size(limits::VALUE_BYTES + event.scalar().map_or(0, |(text, _)| text.len()), at)?;
        let mut node = match &event {
            Event::Scalar { value, style, tag, .. } => scalar(value, *style, tag.is_some(), &span),
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id, at, depth)?,
            _ if depth == limits::NESTING => return self.fail(at, syntax::too_deep()),
            Event::SequenceStart { .. } => Node::list(at, self.children(depth)?),
            _ => {
                let children = self.children(depth)?;
                self.mapping(at, children)
            }
        };
        if let Some(tag) = event.tag().filter(|tag| !is_harmless(tag)) {
            self.report.error(at, syntax::tag(&tag.original()));
            node = Node::invalid(at);
        }
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, node.clone());
        }
        Some(node)
    }

    fn children(&mut self, depth: usize) -> Option<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            match self.event()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Some(children),
                (event, span) if event.is_node() => children.push(self.node(event, span, depth + 1)?),
                _ => {}
            }
        }
    }

    fn alias(&self, id: usize, at: Position, depth: usize) -> Option<Node> {
        let Some(node) = self.anchors.get(&id) else {
            return self.fail(at, Diagnostic::new("an alias cannot lie inside its own anchor"));
        };
        if depth + node.depth > limits::NESTING {
            return self.fail(at, syntax::too_deep());
        }
        self.report.count_size(node.weight, at)?;
        Some(node.clone())
    }

    fn mapping(&self, at: Position, children: Vec<Node>) -> Node {
        let mut children = children.into_iter();
        let pairs = std::iter::from_fn(|| children.next().zip(children.next()));
        let is_merge = |key: &Node| matches!(&key.kind, Kind::Scalar { text, style: Style::Plain } if &**text == "<<");
        let (merges, own): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| is_merge(key));
        // To YAML, `{{ x }}` is a mapping whose one key is a mapping.
        if matches!(&own[..], [(Node { kind: Kind::Map(_), .. }, value)] if value.is_null()) {
            self.report.error(at, syntax::bare_template());
            return Node::invalid(at);
        }
        let entries = if merges.is_empty() { own } else { self.merge(&merges, &own) };
        Node::map(at, entries, self.report)
    }

    /// Applies `<<`. A mapping's own keys win, and then those of the earlier source.
    fn merge(&self, merges: &[(Node, Node)], own: &[(Node, Node)]) -> Vec<(Node, Node)> {
        let mut taken: HashSet<&str> = own.iter().filter_map(|(key, _)| key.text()).collect();
        let mut entries = Vec::new();
        for (key, value) in merges {
            let sources = if let Kind::List(items) = &value.kind { items } else { std::slice::from_ref(value) };
            if sources.iter().any(|source| !matches!(source.kind, Kind::Map(_) | Kind::Invalid)) {
                self.report.error(key.at, Diagnostic::new("`<<` must be a mapping or a list of mappings"));
            }
            let offered = sources.iter().flat_map(Node::entries);
            entries.extend(offered.filter(|(key, _)| key.text().is_some_and(|key| taken.insert(key))).cloned());
        }
        entries.extend_from_slice(own);
        entries
    }

    fn fail<T>(&self, at: Position, diagnostic: Diagnostic) -> Option<T> {
        self.report.error(at, diagnostic);
        None
    }
}

impl Iterator for Documents<'_> {
    type Item = (Node, bool);

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_finished || self.report.is_too_large() {
            return None;
        }
        let errors = self.report.errors();
        let document = self.document().unwrap_or_else(|| {
            self.is_finished = !self.parser.proceed_next_document().unwrap_or(false);
            Node::invalid(Position::START)
        });
        Some((document, self.report.errors() == errors))
    }
}

fn scalar(text: &str, style: ScalarStyle, is_tagged: bool, span: &Span) -> Node {
    let at = position(&span.start);
    match style {
        _ if is_tagged => Node::scalar(at, text, Style::Quoted),
        style if style.is_omitted() => Node::scalar(at, "", Style::Plain),
        style if style.is_plain() => Node::scalar(at, text, Style::Plain),
        style if style.is_literal() => Node::scalar(at, text, Style::Literal),
        _ => Node::scalar(at, text, Style::Quoted),
    }
}

fn is_harmless(tag: &Tag) -> bool {
    matches!(tag.core_suffix(), Some("str" | "seq" | "map"))
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line() as u32, column: marker.col() as u32 + 1 }
}
