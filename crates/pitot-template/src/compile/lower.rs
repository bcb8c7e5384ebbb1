//! Writes an expression out again, with filters in place of the operators that must behave as Python's.

use minijinja::Value;
use minijinja::machinery::ast::{BinOp, BinOpKind, Call, CallArg, Compare, CompareOpKind, Expr, UnaryOpKind};

use super::syntax::argument;

/// The filters of minijinja that would not say which value is undefined.
const VAGUE_FILTERS: [&str; 7] = ["abs", "list", "max", "min", "pprint", "round", "sort"];
/// The filters for which Python needs something to go through, where minijinja takes `None` too.
const LIST_FILTERS: [&str; 13] =
    ["batch", "first", "groupby", "join", "last", "list", "max", "min", "reverse", "slice", "sort", "sum", "unique"];

/// How tightly a written expression binds. Brackets are added only where needed, since the parser limits their depth.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Loose,
    Or,
    And,
    /// A filter can follow without brackets.
    Filtered,
    /// An attribute, an index or a call can follow without brackets.
    Atom,
}

/// A callback that returns the text to write in place of an expression, or `None` to write the expression itself.
pub type Substitute<'a> = &'a mut dyn FnMut(&Expr) -> Option<String>;

/// Writes the expression in a form that a filter can follow.
pub fn lower(expr: &Expr) -> String {
    lower_with(expr, &mut |_| None)
}

pub fn lower_with(expr: &Expr, substitute: Substitute) -> String {
    Lowering(substitute).at_least(Precedence::Filtered, expr)
}

/// Writes the call, with `extra` as a last argument.
pub fn lower_call(call: &Call, extra: Option<String>) -> String {
    Lowering(&mut |_| None).call(call, extra)
}

/// Escapes text for the inside of a string literal with either kind of quotes.
pub fn escape_literal(text: &str) -> String {
    let mut out = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => out.extend(['\\', character]),
            _ if character.is_control() => out += &format!("\\u{:04x}", u32::from(character)),
            _ => out.push(character),
        }
    }
    out
}

fn constant(value: &Value) -> (Precedence, String) {
    match value.as_str() {
        Some(text) => (Precedence::Atom, format!("\"{}\"", escape_literal(text))),
        None => (Precedence::Filtered, format!("{value:?}")),
    }
}

struct Lowering<'a>(Substitute<'a>);

impl Lowering<'_> {
    fn at_least(&mut self, needed: Precedence, expr: &Expr) -> String {
        match (self.0)(expr).map_or_else(|| self.write(expr), |name| (Precedence::Atom, name)) {
            (precedence, text) if precedence < needed => format!("({text})"),
            (_, text) => text,
        }
    }

    fn any(&mut self, expr: &Expr) -> String {
        self.at_least(Precedence::Loose, expr)
    }

    fn operand(&mut self, expr: &Expr) -> String {
        self.at_least(Precedence::Filtered, expr)
    }

    fn atom(&mut self, expr: &Expr) -> String {
        self.at_least(Precedence::Atom, expr)
    }

    fn write(&mut self, expr: &Expr) -> (Precedence, String) {
        match expr {
            Expr::Const(constant_expr) => constant(&constant_expr.value),
            Expr::BinOp(binary) => self.binary(binary),
            Expr::Compare(chain) => (Precedence::Filtered, self.chain(chain)),
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => (Precedence::Loose, format!("not {}", self.operand(&unary.expr))),
                UnaryOpKind::Neg => (Precedence::Filtered, format!("{}|__negate", self.operand(&unary.expr))),
            },
            Expr::IfExpr(choice) => {
                let then = self.operand(&choice.true_expr);
                let test = self.operand(&choice.test_expr);
                let otherwise = choice.false_expr.as_ref().map(|otherwise| format!(" else {}", self.any(otherwise)));
                (Precedence::Loose, format!("{then} if {test}{}", otherwise.unwrap_or_default()))
            }
            Expr::Filter(filter) => {
                let defined = if VAGUE_FILTERS.contains(&filter.name) { "|__defined" } else { "" };
                let iterable = if LIST_FILTERS.contains(&filter.name) { "|__iterable" } else { "" };
                // In a filter block, the first filter has no subject.
                let subject = filter
                    .expr
                    .as_ref()
                    .map(|subject| self.operand(subject) + defined + iterable + "|")
                    .unwrap_or_default();
                (
                    Precedence::Filtered,
                    format!("{subject}{}({})", filter.name, self.arguments(&filter.args, "").join(", ")),
                )
            }
            Expr::Test(test) => {
                let subject = self.operand(&test.expr);
                (
                    Precedence::Loose,
                    format!("{subject} is {}({})", test.name, self.arguments(&test.args, "").join(", ")),
                )
            }
            _ => (Precedence::Atom, self.postfix(expr)),
        }
    }

    fn postfix(&mut self, expr: &Expr) -> String {
        match expr {
            Expr::Var(var) => var.id.to_owned(),
            Expr::GetAttr(get) => format!("{}.{}", self.atom(&get.expr), get.name),
            Expr::GetItem(get) => format!("{}[{}]", self.atom(&get.expr), self.any(&get.subscript_expr)),
            Expr::Call(call) => self.call(call, None),
            Expr::Slice(slice) => {
                let whole = self.operand(&slice.expr);
                let bounds =
                    [&slice.start, &slice.stop, &slice.step].map(|bound| bound.as_ref().map(|bound| self.any(bound)));
                format!("({whole}|__iterable)[{}]", bounds.map(Option::unwrap_or_default).join(":"))
            }
            Expr::List(list) => format!("[{}]", self.items(&list.items)),
            Expr::Tuple(tuple) => format!("({})", self.items(&tuple.items)),
            Expr::Map(map) => {
                let entries = map
                    .keys
                    .iter()
                    .zip(&map.values)
                    .map(|(key, value)| format!("{}: {}, ", self.any(key), self.any(value)));
                format!("{{ {}}}", entries.collect::<String>())
            }
            _ => self.atom(expr),
        }
    }

    fn items(&mut self, items: &[Expr]) -> String {
        items.iter().map(|item| self.any(item) + ", ").collect()
    }

    fn binary(&mut self, binary: &BinOp) -> (Precedence, String) {
        let (precedence, infix) = match binary.op {
            BinOpKind::ScOr => (Precedence::Or, "or"),
            BinOpKind::ScAnd => (Precedence::And, "and"),
            BinOpKind::In => (Precedence::Loose, "in"),
            BinOpKind::Pow => (Precedence::Loose, "**"),
            other => {
                let (filter, operator) = as_filter(other);
                let left = self.operand(&binary.left);
                let right = self.any(&binary.right);
                return (Precedence::Filtered, format!("{left}|{filter}('{operator}', {right})"));
            }
        };
        let needed = if precedence == Precedence::Loose { Precedence::Filtered } else { precedence };
        let left = self.at_least(needed, &binary.left);
        (precedence, format!("{left} {infix} {}", self.operand(&binary.right)))
    }

    /// Writes `a < b < c` as one filter, so that `b` is evaluated once.
    fn chain(&mut self, chain: &Compare) -> String {
        let first = self.operand(&chain.expr);
        let links = chain.ops.iter().map(|link| {
            let operator = match link.op {
                CompareOpKind::In => "in",
                CompareOpKind::NotIn => "not in",
                CompareOpKind::Eq => "==",
                CompareOpKind::Ne => "!=",
                CompareOpKind::Lt => "<",
                CompareOpKind::Lte => "<=",
                CompareOpKind::Gt => ">",
                CompareOpKind::Gte => ">=",
            };
            format!("'{operator}', {}, ", self.any(&link.expr))
        });
        format!("{first}|__chain({})", links.collect::<String>())
    }

    fn call(&mut self, call: &Call, extra: Option<String>) -> String {
        // A method is not a value of its own, so nothing can be substituted for it.
        let (callee, keyword_filter) = match &call.expr {
            Expr::GetAttr(_) => (self.postfix(&call.expr), ""),
            Expr::Var(var) if var.id == "namespace" => (var.id.to_owned(), "|__mutable"),
            other => (self.atom(other), ""),
        };
        let mut arguments = self.arguments(&call.args, keyword_filter);
        arguments.extend(extra);
        format!("{callee}({})", arguments.join(", "))
    }

    fn arguments(&mut self, args: &[CallArg], keyword_filter: &str) -> Vec<String> {
        let written = args.iter().map(|arg| match (arg, self.operand(argument(arg))) {
            (CallArg::Pos(_), value) => value,
            (CallArg::Kwarg(name, _), value) => format!("{name}={value}{keyword_filter}"),
            (CallArg::PosSplat(_), value) => format!("*{value}"),
            (CallArg::KwargSplat(_), value) => format!("**{value}"),
        });
        written.collect()
    }
}

fn as_filter(operator: BinOpKind) -> (&'static str, &'static str) {
    match operator {
        BinOpKind::Eq => ("__compare", "=="),
        BinOpKind::Ne => ("__compare", "!="),
        BinOpKind::Lt => ("__compare", "<"),
        BinOpKind::Lte => ("__compare", "<="),
        BinOpKind::Gt => ("__compare", ">"),
        BinOpKind::Gte => ("__compare", ">="),
        BinOpKind::Add => ("__compute", "+"),
        BinOpKind::Sub => ("__compute", "-"),
        BinOpKind::Mul => ("__compute", "*"),
        BinOpKind::Div => ("__compute", "/"),
        BinOpKind::FloorDiv => ("__compute", "//"),
        BinOpKind::Rem => ("__compute", "%"),
        _ => ("__compute", "~"),
    }
}
