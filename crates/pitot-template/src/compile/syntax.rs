//! Parses templates within the limits, and walks the syntax tree.

use minijinja::machinery::ast::{CallArg, Expr, Stmt};
use minijinja::machinery::{self, Token};

use crate::error::{Result, TemplateError};
use crate::limits;

pub fn parse(source: &str) -> Result<Stmt<'_>> {
    check_size(source, false)?;
    Ok(machinery::parse(source, "template", Default::default())?)
}

pub fn parse_expression(source: &str) -> Result<Expr<'_>> {
    check_size(source, true)?;
    Ok(machinery::parse_expr(source)?)
}

/// The parser bounds brackets and blocks, but not chains of operators or of `elif`s, which nest just as deeply.
fn check_size(source: &str, in_expression: bool) -> Result<()> {
    if source.len() > limits::SOURCE_BYTES {
        let message = format!("the template is {} bytes long; the limit is {}", source.len(), limits::SOURCE_BYTES);
        return Err(TemplateError::new(message, None));
    }
    let mut in_tag = 0;
    let mut opens_block = false;
    let mut open_ifs = Vec::new();
    for (token, span) in machinery::tokenize(source, in_expression, Default::default()).map_while(Result::ok) {
        match (&token, opens_block, open_ifs.last_mut()) {
            (Token::VariableStart | Token::BlockStart, ..) => in_tag = 0,
            (Token::Ident("if"), true, enclosing) => {
                let depth = enclosing.map_or(0, |depth| *depth);
                open_ifs.push(depth);
            }
            (Token::Ident("elif"), true, Some(depth)) => *depth += 1,
            (Token::Ident("endif"), true, _) => drop(open_ifs.pop()),
            (Token::Comma | Token::Colon | Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Float(_), ..) => {}
            _ => in_tag += 1,
        }
        opens_block = matches!(token, Token::BlockStart);
        let excess = match open_ifs.last() {
            _ if in_tag > limits::TAG_TOKENS => {
                format!("a tag has more than {} names and operators", limits::TAG_TOKENS)
            }
            Some(depth) if *depth > limits::BRANCHES => format!("an `if` has more than {} `elif`s", limits::BRANCHES),
            _ => continue,
        };
        return Err(TemplateError::new(excess + ", which is the limit", Some(span.start_line.into())));
    }
    Ok(())
}

/// Jinja reads Windows line ends as plain ones.
pub fn literal_text(raw: &str) -> String {
    raw.replace("\r\n", "\n")
}

pub fn argument<'a, 's>(arg: &'a CallArg<'s>) -> &'a Expr<'s> {
    match arg {
        CallArg::Pos(expr) | CallArg::Kwarg(_, expr) | CallArg::PosSplat(expr) | CallArg::KwargSplat(expr) => expr,
    }
}

/// Returns the expressions directly within `expr`.
pub fn children<'a, 's>(expr: &'a Expr<'s>) -> Vec<&'a Expr<'s>> {
    let with_args = |first: Option<&'a Expr<'s>>, args: &'a [CallArg<'s>]| {
        first.into_iter().chain(args.iter().map(argument)).collect()
    };
    match expr {
        Expr::Var(_) | Expr::Const(_) => Vec::new(),
        Expr::Slice(slice) => {
            [&slice.expr].into_iter().chain([&slice.start, &slice.stop, &slice.step].into_iter().flatten()).collect()
        }
        Expr::UnaryOp(unary) => vec![&unary.expr],
        Expr::BinOp(binary) => vec![&binary.left, &binary.right],
        Expr::Compare(chain) => [&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr)).collect(),
        Expr::IfExpr(choice) => [&choice.test_expr, &choice.true_expr].into_iter().chain(&choice.false_expr).collect(),
        Expr::Filter(filter) => with_args(filter.expr.as_ref(), &filter.args),
        Expr::Test(test) => with_args(Some(&test.expr), &test.args),
        Expr::GetAttr(get) => vec![&get.expr],
        Expr::GetItem(get) => vec![&get.expr, &get.subscript_expr],
        Expr::Call(call) => with_args(Some(&call.expr), &call.args),
        Expr::List(list) => list.items.iter().collect(),
        Expr::Tuple(tuple) => tuple.items.iter().collect(),
        Expr::Map(map) => map.keys.iter().chain(&map.values).collect(),
    }
}
