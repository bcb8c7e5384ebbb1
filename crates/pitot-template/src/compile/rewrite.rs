//! Writes a template out again so that all of its output passes through `__print`, which notes where it came from.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{Expr, ForLoop, IfCond, Macro, Stmt};

use super::flow::Analysis;
use super::lower::{escape_literal, lower, lower_call};
use super::syntax::literal_text;
use super::{Escaped, PrintSite};
use crate::error::{Result, TemplateError};

pub struct Rewritten {
    pub source: String,
    pub sites: Vec<PrintSite>,
    pub single: bool,
}

pub fn rewrite<'s>(tree: &Stmt<'s>, analysis: &Analysis<'s>) -> Result<Rewritten> {
    let mut writer = Writer { analysis, out: String::new(), line: 1, sites: Vec::new() };
    writer.statement(tree, Context { direct: "true", can_leave_loop: false })?;
    let single = matches!(tree, Stmt::Template(template) if matches!(template.children[..], [Stmt::EmitExpr(_)]));
    Ok(Rewritten { source: writer.out, sites: writer.sites, single })
}

#[derive(Clone, Copy)]
struct Context {
    /// An expression that tells whether what is printed here goes straight to the final output.
    direct: &'static str,
    can_leave_loop: bool,
}

const GATHERED: Context = Context { direct: "false", can_leave_loop: false };

struct Writer<'a, 's> {
    analysis: &'a Analysis<'s>,
    out: String,
    line: usize,
    sites: Vec<PrintSite>,
}

impl<'s> Writer<'_, 's> {
    /// Keeps each statement on the author's line, for error messages.
    fn move_to(&mut self, span: Span) {
        let lacking = usize::from(span.start_line).saturating_sub(self.line);
        if lacking > 0 {
            self.out += &format!("{{#{}#}}", "\n".repeat(lacking));
            self.line += lacking;
        }
    }

    fn tag(&mut self, content: &str) {
        self.out.extend(["{% ", content, " %}"]);
    }

    fn open(&mut self, span: Span, content: &str) {
        self.move_to(span);
        self.tag(content);
    }

    /// minijinja lets a macro see an outer namespace only if the macro reads it, which assigning to it does not count as.
    fn mention(&mut self, target: &Expr) {
        if let Expr::GetAttr(attribute) = target {
            self.tag(&format!("set __ = {}", lower(&attribute.expr)));
        }
    }

    fn block(&mut self, body: &[Stmt<'s>], context: Context, end: &str) -> Result<()> {
        body.iter().try_for_each(|statement| self.statement(statement, context))?;
        if !end.is_empty() {
            self.tag(end);
        }
        Ok(())
    }

    fn print(&mut self, value: &str, span: Span, escaped: Escaped, block: Option<&'static str>, context: Context) {
        self.out += &format!("{{{{ {value}|__print({}, {}) }}}}", self.sites.len(), context.direct);
        self.sites.push(PrintSite {
            line: span.start_line.into(),
            reads: self.analysis.printed_by(span),
            escaped,
            block,
        });
    }

    /// Gathers a block whose parts cannot be reported one by one, and prints it as a whole.
    fn whole(
        &mut self,
        kind: &'static str,
        span: Span,
        context: Context,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.open(span, "set __block");
        write(self)?;
        self.tag("endset");
        self.print("__block", span, Escaped::No, Some(kind), context);
        Ok(())
    }

    fn statement(&mut self, statement: &Stmt<'s>, context: Context) -> Result<()> {
        let refuse = |span: Span, message| Err(TemplateError::new(message, Some(span.start_line.into())));
        match statement {
            Stmt::Template(template) => return self.block(&template.children, context, ""),
            Stmt::EmitRaw(raw) => {
                let text = escape_literal(&literal_text(raw.raw));
                self.out += &format!("{{{{ \"{text}\"|__print(none, {}) }}}}", context.direct);
            }
            Stmt::EmitExpr(emit) => self.expression(&emit.expr, emit.span(), context),
            Stmt::IfCond(choice) => return self.choice("if", choice, choice.span(), context),
            Stmt::ForLoop(each) if each.recursive => {
                return self.whole("recursive loop", each.span(), context, |writer| {
                    writer.for_loop(each, each.span(), GATHERED)
                });
            }
            Stmt::ForLoop(each) => return self.for_loop(each, each.span(), context),
            Stmt::Set(set) => {
                let changes = match &set.target {
                    Expr::Var(var) => self.analysis.is_changed(var.id),
                    target => matches!(target, Expr::GetAttr(_)),
                };
                self.mention(&set.target);
                let filter = if changes { "|__mutable" } else { "" };
                self.open(set.span(), &format!("set {} = {}{filter}", target(&set.target), lower(&set.expr)));
            }
            Stmt::Do(statement) => {
                self.open(statement.span(), &format!("set __ = {}", lower_call(&statement.call, None)))
            }
            Stmt::Break(_) if context.can_leave_loop => self.tag("break"),
            Stmt::Continue(_) if context.can_leave_loop => self.tag("continue"),
            Stmt::Break(jump) => return refuse(jump.span(), "`break` can only leave `if` blocks and its loop"),
            Stmt::Continue(jump) => return refuse(jump.span(), "`continue` can only leave `if` blocks and its loop"),
            Stmt::AutoEscape(block) => return refuse(block.span(), "`autoescape` is not supported; use `| escape`"),
            _ => return self.enclosing(statement, context),
        }
        Ok(())
    }

    fn enclosing(&mut self, statement: &Stmt<'s>, context: Context) -> Result<()> {
        match statement {
            Stmt::WithBlock(with) => {
                let assignments =
                    with.assignments.iter().map(|(name, value)| format!("{} = {}", target(name), lower(value)));
                self.open(with.span(), &format!("with {}", assignments.collect::<Vec<_>>().join(", ")));
                self.block(&with.body, Context { can_leave_loop: false, ..context }, "endwith")
            }
            Stmt::SetBlock(set) => {
                let filter = set.filter.as_ref().map(|filter| format!(" | {}", lower(filter))).unwrap_or_default();
                self.mention(&set.target);
                self.open(set.span(), &format!("set {}{filter}", target(&set.target)));
                self.block(&set.body, GATHERED, "endset")
            }
            Stmt::Macro(declared) => {
                self.open(declared.span(), &format!("macro {}({}__direct=false)", declared.name, parameters(declared)));
                self.block(&declared.body, Context { direct: "__direct", ..GATHERED }, "endmacro")
            }
            Stmt::FilterBlock(block) => self.whole("filter block", block.span(), context, |writer| {
                writer.tag(&format!("filter {}", lower(&block.filter)));
                writer.block(&block.body, GATHERED, "endfilter")
            }),
            Stmt::CallBlock(block) => self.whole("call block", block.span(), context, |writer| {
                writer.tag(&format!("call({}) {}", parameters(&block.macro_decl), lower_call(&block.call, None)));
                writer.block(&block.macro_decl.body, GATHERED, "endcall")
            }),
            _ => Ok(()),
        }
    }

    fn expression(&mut self, expr: &Expr<'s>, span: Span, context: Context) {
        self.move_to(span);
        let escaped = match expr {
            // A macro whose result is printed as it is reports its own parts.
            Expr::Call(call) if matches!(&call.expr, Expr::Var(var) if self.analysis.is_macro(var.id)) => {
                self.out += &format!("{{{{ {} }}}}", lower_call(call, Some(format!("__direct={}", context.direct))));
                return;
            }
            Expr::Filter(last) if matches!(last.name, "e" | "escape" | "forceescape") => Escaped::Html,
            Expr::Filter(last) if last.name == "urlencode" => Escaped::Url,
            _ => Escaped::No,
        };
        self.print(&lower(expr), span, escaped, None, context);
    }

    fn choice(&mut self, keyword: &str, choice: &IfCond<'s>, span: Span, context: Context) -> Result<()> {
        self.open(span, &format!("{keyword} {}", lower(&choice.expr)));
        self.block(&choice.true_body, context, "")?;
        if let [Stmt::IfCond(next)] = &choice.false_body[..] {
            return self.choice("elif", next, next.span(), context);
        }
        self.tag("else");
        self.block(&choice.false_body, context, "endif")
    }

    fn for_loop(&mut self, each: &ForLoop<'s>, span: Span, context: Context) -> Result<()> {
        let filter = each.filter_expr.as_ref().map(|filter| format!(" if {}", lower(filter))).unwrap_or_default();
        let recursive = if each.recursive { " recursive" } else { "" };
        self.open(span, &format!("for {} in {}|__looped{filter}{recursive}", target(&each.target), lower(&each.iter)));
        self.block(&each.body, Context { can_leave_loop: true, ..context }, "else")?;
        self.block(&each.else_body, context, "endfor")
    }
}

fn target(expr: &Expr) -> String {
    match expr {
        Expr::List(list) => format!("({})", list.items.iter().map(|item| target(item) + ", ").collect::<String>()),
        _ => lower(expr),
    }
}

/// Writes a macro's parameters, each with its default and a comma.
fn parameters(declared: &Macro) -> String {
    let without_default = declared.args.len().saturating_sub(declared.defaults.len());
    let defaults = std::iter::repeat_n(String::new(), without_default);
    let defaults = defaults.chain(declared.defaults.iter().map(|default| format!("={}", lower(default))));
    declared.args.iter().zip(defaults).map(|(name, default)| format!("{}{default}, ", lower(name))).collect()
}
