//! Finds which of the scope's names can end up in each `{{ }}`.
//!
//! Values flow along the edges of a graph. A condition or an index makes no edge, since it only chooses among other
//! values. Where the exact flow is unclear, the graph has too many edges, never too few.

mod expression;

use std::collections::{HashMap, HashSet};

use minijinja::machinery::Span;
use minijinja::machinery::ast::{Expr, ForLoop, Macro, Stmt};

use super::Path;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Node<'s> {
    /// A name of the scope.
    Given(Path),
    /// A name that the template binds, in the frame with this number.
    Local(usize, &'s str),
    /// The values that calls of this name pass for one parameter.
    Argument(&'s str, Parameter<'s>),
    /// What is added to the list or dict with this name.
    Added(&'s str),
    /// All that is stored in any namespace, list or dict, since each may have other names.
    Stored,
    /// All names of the scope that the template reads.
    Anything,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Parameter<'s> {
    Position(usize),
    Keyword(&'s str),
    Unknown,
}

type Flow<'s> = Vec<Node<'s>>;

#[derive(Default)]
struct Frame<'s> {
    number: usize,
    /// Names that are surely bound by now, and so hide outer ones.
    surely_bound: HashSet<&'s str>,
    /// How many blocks that may not run enclose the current statement.
    conditional_depth: usize,
    is_macro: bool,
}

/// A use of a name that the template has not surely bound.
struct Read<'s> {
    name: &'s str,
    line: usize,
    frames: Vec<usize>,
}

#[derive(Default)]
pub struct Analysis<'s> {
    edges: HashMap<Node<'s>, Flow<'s>>,
    /// What each printing statement can print, keyed by its offset in the source.
    sites: HashMap<u32, Flow<'s>>,
    frames: Vec<Frame<'s>>,
    frames_made: usize,
    reads: Vec<Read<'s>>,
    guarded: HashSet<&'s str>,
    macros: HashSet<&'s str>,
    variables: HashSet<&'s str>,
    /// Each use of a filter or test: `filter` or `test`, its name and its line.
    pub builtins: Vec<(&'static str, &'s str, usize)>,
    /// The task ids in each call of `xcom_pull`, or `None` where they are computed.
    pub pulls: Vec<Option<Vec<String>>>,
}

pub fn analyse<'s>(tree: &Stmt<'s>) -> Analysis<'s> {
    let mut analysis = Analysis::default();
    analysis.framed(false, |analysis| analysis.statement(tree));
    analysis
}

pub fn analyse_expression<'s>(expr: &Expr<'s>) -> Analysis<'s> {
    let mut analysis = Analysis::default();
    analysis.value(expr);
    analysis
}

impl<'s> Analysis<'s> {
    /// Returns the names of the scope that the statement at `span` can print.
    pub fn printed_by(&self, span: Span) -> Vec<Path> {
        let mut pending: Vec<&Node> = self.sites.get(&span.start_offset).into_iter().flatten().collect();
        let mut seen = HashSet::new();
        let mut paths = Vec::new();
        while let Some(node) = pending.pop() {
            match node {
                _ if !seen.insert(node) => {}
                Node::Given(path) => paths.push(path.clone()),
                _ => pending.extend(self.edges.get(node).into_iter().flatten()),
            }
        }
        paths
    }

    /// Whether the name only ever stands for a macro.
    pub fn is_macro(&self, name: &str) -> bool {
        self.macros.contains(name) && !self.variables.contains(name)
    }

    /// Whether a method such as `append` is called on the name.
    pub fn is_changed(&self, name: &'s str) -> bool {
        self.edges.contains_key(&Node::Added(name))
    }

    /// Returns each name of the scope that may be read, with the keys below it as far as they are written out.
    pub fn paths_read(&self) -> impl Iterator<Item = &Path> {
        self.edges.get(&Node::Anything).into_iter().flatten().filter_map(|node| match node {
            Node::Given(path) => Some(path),
            _ => None,
        })
    }

    pub fn may_read(&self, name: &str) -> bool {
        self.reads.iter().any(|read| read.name == name)
    }

    /// Returns the names, with their lines, that only the scope could define and that no `default` or `is defined`
    /// guards.
    pub fn needed(&self) -> impl Iterator<Item = (&'s str, usize)> {
        let is_bound =
            |read: &Read<'s>| read.frames.iter().any(|frame| self.edges.contains_key(&Node::Local(*frame, read.name)));
        let unbound = self.reads.iter().filter(move |read| !is_bound(read) && !self.guarded.contains(read.name));
        unbound.map(|read| (read.name, read.line))
    }

    pub fn variables(&self) -> impl Iterator<Item = &'s str> {
        self.variables.union(&self.macros).copied()
    }

    fn link(&mut self, node: Node<'s>, from: impl IntoIterator<Item = Node<'s>>) {
        self.edges.entry(node).or_default().extend(from);
    }

    fn framed<T>(&mut self, is_macro: bool, walk: impl FnOnce(&mut Self) -> T) -> T {
        self.frames_made += 1;
        self.frames.push(Frame { number: self.frames_made, is_macro, ..Frame::default() });
        let outcome = walk(self);
        self.frames.pop();
        outcome
    }

    fn bind(&mut self, name: &'s str, flow: &[Node<'s>]) {
        let Some(frame) = self.frames.last_mut() else { return };
        if frame.conditional_depth == 0 {
            frame.surely_bound.insert(name);
        }
        let node = Node::Local(frame.number, name);
        self.link(node, flow.iter().cloned().chain([Node::Added(name)]));
    }

    fn assign(&mut self, target: &Expr<'s>, flow: &[Node<'s>]) {
        match target {
            Expr::Var(var) => {
                self.variables.insert(var.id);
                self.bind(var.id, flow);
            }
            Expr::List(list) => list.items.iter().for_each(|target| self.assign(target, flow)),
            attribute => {
                self.value(attribute);
                self.link(Node::Stored, flow.iter().cloned());
            }
        }
    }

    /// Returns what the statements print.
    fn block(&mut self, body: &[Stmt<'s>]) -> Flow<'s> {
        body.iter().flat_map(|statement| self.statement(statement)).collect()
    }

    /// Returns what a block prints that may not run, such as a branch of an `if`.
    fn conditional_block(&mut self, body: &[Stmt<'s>]) -> Flow<'s> {
        if let Some(frame) = self.frames.last_mut() {
            frame.conditional_depth += 1;
        }
        let printed = self.block(body);
        if let Some(frame) = self.frames.last_mut() {
            frame.conditional_depth -= 1;
        }
        printed
    }

    fn site(&mut self, span: Span, flow: Flow<'s>) -> Flow<'s> {
        self.sites.entry(span.start_offset).or_default().extend(flow.iter().cloned());
        flow
    }

    fn filtered(&mut self, body: &[Stmt<'s>], filter: Option<&Expr<'s>>) -> Flow<'s> {
        let printed = self.conditional_block(body);
        match filter {
            Some(Expr::Filter(last)) if last.name == "safe" => Vec::new(),
            _ => [printed, filter.map(|filter| self.value(filter)).unwrap_or_default()].concat(),
        }
    }

    fn statement(&mut self, statement: &Stmt<'s>) -> Flow<'s> {
        let (target, flow) = match statement {
            Stmt::Set(set) => (&set.target, self.value(&set.expr)),
            Stmt::SetBlock(set) => (&set.target, self.filtered(&set.body, set.filter.as_ref())),
            _ => return self.printing(statement),
        };
        self.assign(target, &flow);
        Vec::new()
    }

    fn printing(&mut self, statement: &Stmt<'s>) -> Flow<'s> {
        let (span, flow) = match statement {
            Stmt::EmitExpr(emit) => (emit.span(), self.value(&emit.expr)),
            Stmt::FilterBlock(block) => (block.span(), self.filtered(&block.body, Some(&block.filter))),
            Stmt::CallBlock(block) => {
                (block.span(), [self.call(&block.call), self.macro_body(&block.macro_decl, false)].concat())
            }
            Stmt::ForLoop(each) if each.recursive => (each.span(), self.for_loop(each)),
            Stmt::ForLoop(each) => return self.for_loop(each),
            Stmt::Template(template) => return self.block(&template.children),
            Stmt::IfCond(choice) => {
                self.value(&choice.expr);
                return [self.conditional_block(&choice.true_body), self.conditional_block(&choice.false_body)]
                    .concat();
            }
            Stmt::WithBlock(with) => {
                return self.framed(false, |analysis| {
                    for (target, expr) in &with.assignments {
                        let flow = analysis.value(expr);
                        analysis.assign(target, &flow);
                    }
                    analysis.block(&with.body)
                });
            }
            Stmt::Macro(declared) => {
                let printed = self.macro_body(declared, true);
                self.macros.insert(declared.name);
                self.bind(declared.name, &printed);
                return Vec::new();
            }
            Stmt::Do(statement) => {
                self.call(&statement.call);
                return Vec::new();
            }
            _ => return Vec::new(),
        };
        self.site(span, flow)
    }

    fn for_loop(&mut self, each: &ForLoop<'s>) -> Flow<'s> {
        let mut items = self.value(&each.iter);
        if each.recursive {
            items.extend([Parameter::Position(0), Parameter::Unknown].map(|place| Node::Argument("loop", place)));
        }
        let printed = self.framed(false, |analysis| {
            analysis.assign(&each.target, &items);
            if let Some(filter) = &each.filter_expr {
                analysis.value(filter);
            }
            analysis.bind("loop", &items);
            let printed = analysis.block(&each.body);
            if each.recursive {
                analysis.bind("loop", &printed);
            }
            printed
        });
        [printed, self.conditional_block(&each.else_body)].concat()
    }

    /// Returns what a macro prints. The body of a call block has no name under which its calls could be found.
    fn macro_body(&mut self, declared: &Macro<'s>, is_named: bool) -> Flow<'s> {
        self.framed(true, |analysis| {
            analysis.bind("caller", &[Node::Anything]);
            let defaults: Vec<Flow> = declared.defaults.iter().map(|default| analysis.value(default)).collect();
            let first_default = declared.args.len().saturating_sub(defaults.len());
            for (index, parameter) in declared.args.iter().enumerate() {
                let Expr::Var(var) = parameter else { continue };
                let places = [Parameter::Position(index), Parameter::Keyword(var.id), Parameter::Unknown];
                let mut flow = Vec::from(places.map(|place| Node::Argument(declared.name, place)));
                flow.extend((!is_named).then_some(Node::Anything));
                flow.extend(index.checked_sub(first_default).map(|index| defaults[index].clone()).unwrap_or_default());
                analysis.assign(parameter, &flow);
            }
            analysis.block(&declared.body)
        })
    }
}
