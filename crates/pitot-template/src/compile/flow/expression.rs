//! Finds what flows into the value of an expression.

use minijinja::machinery::ast::{BinOpKind, Call, CallArg, Expr, Spanned, UnaryOpKind, Var};

use super::{Analysis, Flow, Node, Parameter, Read};
use crate::compile::syntax::{argument, children};
use crate::python::mutable;

const LOOP_COUNTERS: [&str; 10] =
    ["index", "index0", "revindex", "revindex0", "first", "last", "length", "depth", "depth0", "changed"];

impl<'s> Analysis<'s> {
    pub(super) fn value(&mut self, expr: &Expr<'s>) -> Flow<'s> {
        self.below(expr, &[])
    }

    /// Returns what flows into the part of `expr` that `keys` lead to.
    fn below(&mut self, expr: &Expr<'s>, keys: &[&str]) -> Flow<'s> {
        match expr {
            Expr::Var(var) if var.id == "loop" && keys.first().is_some_and(|key| LOOP_COUNTERS.contains(key)) => {
                self.name(var, keys);
                Vec::new()
            }
            Expr::Var(var) => {
                // A macro that is used as a value may be called under another name, with any arguments.
                self.link(Node::Argument(var.id, Parameter::Unknown), [Node::Anything]);
                self.name(var, keys)
            }
            Expr::GetAttr(get) => self.below(&get.expr, &[&[get.name], keys].concat()),
            Expr::GetItem(get) => self.indexed(&get.expr, &get.subscript_expr, keys),
            Expr::Call(call) => self.call(call),
            _ => {
                self.note_builtin(expr);
                let flows: Vec<Flow> = children(expr).into_iter().map(|child| self.value(child)).collect();
                flows
                    .into_iter()
                    .enumerate()
                    .filter(|(index, _)| passes_on(expr, *index))
                    .flat_map(|(_, flow)| flow)
                    .collect()
            }
        }
    }

    fn indexed(&mut self, container: &Expr<'s>, index: &Expr<'s>, keys: &[&str]) -> Flow<'s> {
        self.value(index);
        match index {
            Expr::Const(key) if let Some(key) = key.value.as_str() => self.below(container, &[&[key], keys].concat()),
            _ => self.value(container),
        }
    }

    fn name(&mut self, var: &Spanned<Var<'s>>, keys: &[&str]) -> Flow<'s> {
        let mut frames = Vec::new();
        let mut in_macro = false;
        for frame in self.frames.iter().rev() {
            frames.push(frame.number);
            // A macro does not always see the names around it.
            if frame.surely_bound.contains(var.id) && !in_macro {
                return frames.into_iter().map(|frame| Node::Local(frame, var.id)).collect();
            }
            in_macro |= frame.is_macro;
        }
        let given = Node::Given([var.id].iter().chain(keys).map(|key| (*key).to_owned()).collect());
        self.link(Node::Anything, [given.clone()]);
        let locals = frames.iter().map(|frame| Node::Local(*frame, var.id));
        let flow = locals.chain([given]).chain((var.id == "namespace").then_some(Node::Stored)).collect();
        self.reads.push(Read { name: var.id, line: var.span().start_line.into(), frames });
        flow
    }

    pub(super) fn call(&mut self, call: &Call<'s>) -> Flow<'s> {
        if let (Expr::GetAttr(method), [CallArg::Pos(key), rest @ ..]) = (&call.expr, call.args.as_slice())
            && method.name == "get"
        {
            let found = self.indexed(&method.expr, key, &[]);
            return rest.iter().flat_map(|default| self.value(argument(default))).chain(found).collect();
        }
        let passed: Vec<Flow> = call.args.iter().map(|arg| self.value(argument(arg))).collect();
        let callee = match &call.expr {
            Expr::Var(var) => {
                let is_spread = call.args.iter().any(|arg| matches!(arg, CallArg::PosSplat(_)));
                for (index, (arg, flow)) in call.args.iter().zip(&passed).enumerate() {
                    let place = match arg {
                        CallArg::Pos(_) if !is_spread => Parameter::Position(index),
                        CallArg::Kwarg(name, _) => Parameter::Keyword(name),
                        _ => Parameter::Unknown,
                    };
                    self.link(Node::Argument(var.id, place), flow.iter().cloned());
                }
                self.name(var, &[])
            }
            Expr::GetAttr(method) => {
                if method.name == "xcom_pull" {
                    self.pulls.push(pulled_tasks(&call.args));
                }
                if mutable::METHODS.contains(&method.name) {
                    self.link(Node::Stored, passed.concat());
                    if let Expr::Var(var) = &method.expr {
                        self.link(Node::Added(var.id), [Node::Stored]);
                    }
                }
                self.value(&method.expr)
            }
            other => self.value(other),
        };
        [callee, passed.concat()].concat()
    }

    fn note_builtin(&mut self, expr: &Expr<'s>) {
        let (kind, name, subject) = match expr {
            Expr::Filter(filter) => ("filter", filter.name, filter.expr.as_ref()),
            Expr::Test(test) => ("test", test.name, Some(&test.expr)),
            _ => return,
        };
        self.builtins.push((kind, name, expr.span().start_line.into()));
        if let (Some(Expr::Var(var)), "default" | "d" | "defined" | "undefined") = (subject, name) {
            self.guarded.insert(var.id);
        }
    }
}

/// Returns the task ids in the arguments of `xcom_pull`, if they are written out.
fn pulled_tasks(args: &[CallArg]) -> Option<Vec<String>> {
    let mut task_ids = None;
    for (index, arg) in args.iter().enumerate() {
        match arg {
            CallArg::PosSplat(_) | CallArg::KwargSplat(_) => return None,
            CallArg::Pos(expr) if index == 0 => task_ids = Some(expr),
            CallArg::Kwarg(name, expr) if *name == "task_ids" => task_ids = Some(expr),
            _ => {}
        }
    }
    match task_ids {
        None => Some(Vec::new()),
        Some(Expr::List(list)) => list.items.iter().map(written_text).collect(),
        Some(one) => written_text(one).map(|id| vec![id]),
    }
}

fn written_text(expr: &Expr) -> Option<String> {
    let Expr::Const(constant) = expr else { return None };
    constant.value.as_str().map(str::to_owned)
}

/// Whether the value of the child at `index` can become part of the value of `expr`.
fn passes_on(expr: &Expr, index: usize) -> bool {
    use BinOpKind::{Eq, Gt, Gte, In, Lt, Lte, Ne, ScAnd};
    match expr {
        Expr::Test(_) | Expr::Compare(_) => false,
        Expr::UnaryOp(unary) => matches!(unary.op, UnaryOpKind::Neg),
        // The left side of `and` is the result only when it is empty, zero or None.
        Expr::BinOp(binary) if matches!(binary.op, ScAnd) => index == 1,
        Expr::BinOp(binary) => !matches!(binary.op, Eq | Ne | Lt | Lte | Gt | Gte | In),
        Expr::IfExpr(_) => index > 0,
        Expr::Slice(_) => index == 0,
        Expr::Filter(filter) => filter.name != "safe",
        _ => true,
    }
}
