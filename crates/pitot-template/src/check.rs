//! Checks of a template that need no run.

use minijinja::machinery::ast::Stmt;
use pitot_model::text::{Template, suggest};

use crate::compile::flow::{Analysis, analyse, analyse_expression};
use crate::compile::syntax::{parse, parse_expression};
use crate::compile::{STRICT, rewrite};
use crate::error::{Result, TemplateError};
use crate::names;

/// Finds syntax errors, unknown filters and tests, and names that neither a scope nor `extra_names` has.
pub fn check(template: &Template, extra_names: &[&str]) -> Result<()> {
    if template.is_plain() {
        return Ok(());
    }
    let tree = parse(&template.0)?;
    let analysis = analyse(&tree);
    check_names(&analysis, extra_names)?;
    rewrite(&tree, &analysis).map(drop)
}

/// Checks an expression without braces. `extra_names` exist only when it is evaluated, so not within `{{ }}`.
pub fn check_expression(template: &Template, extra_names: &[&str]) -> Result<()> {
    check(template, &[]).map_err(|error| match check(template, extra_names) {
        Ok(()) => error.followed_by(" within `{{ }}`; write the expression without the braces"),
        Err(other) => other,
    })?;
    let check_with = |filler| match outline(template, filler)? {
        Some(source) => check_names(&analyse_expression(&parse_expression(&source)?), extra_names),
        None => Ok(()),
    };
    // A `{{ }}` mostly stands for a value, but the author's own may also give an operator or a whole clause.
    check_with("0").or_else(|error| check_with("==").or_else(|_| check_with("")).map_err(|_| error))
}

/// Whether a template or an expression may read other tasks' outputs.
pub fn reads_outputs(template: &Template) -> bool {
    let in_template = || parse(&template.0).is_ok_and(|tree| analyse(&tree).may_read("outputs"));
    let in_expression = || match outline(template, "0") {
        Ok(Some(source)) => parse_expression(&source).is_ok_and(|expr| analyse_expression(&expr).may_read("outputs")),
        _ => true,
    };
    template.0.contains("xcom_pull") || (template.0.contains("outputs") && (in_template() || in_expression()))
}

/// Returns the template's text with `filler` in place of each `{{ }}`, or `None` if it has `{% %}` blocks.
pub(crate) fn outline(template: &Template, filler: &str) -> Result<Option<String>> {
    let Stmt::Template(tree) = parse(&template.0)? else { return Ok(None) };
    let parts = tree.children.iter().map(|statement| match statement {
        Stmt::EmitRaw(raw) => Some(raw.raw),
        Stmt::EmitExpr(_) => Some(filler),
        _ => None,
    });
    Ok(parts.collect())
}

fn check_names(analysis: &Analysis, extra_names: &[&str]) -> Result<()> {
    let mut state = STRICT.empty_state();
    for &(kind, name, line) in &analysis.builtins {
        if !state.perform_test(kind, &[name.into()])? {
            let advice =
                if kind == "filter" { suggest(name, crate::python::filters::everyday()) } else { String::new() };
            return Err(TemplateError::new(format!("unknown {kind} `{name}`{advice}"), Some(line)));
        }
    }
    let known = || names::known().chain(extra_names.iter().copied()).chain(STRICT.globals().map(|(name, _)| name));
    let Some((name, line)) = analysis.needed().find(|(name, _)| known().all(|known| known != *name)) else {
        return Ok(());
    };
    let advice = match name {
        "conf" => "; did you mean dag_run.conf?".to_owned(),
        "dag_id" | "task_id" | "try_number" | "map_index" => format!("; did you mean ti.{name}?"),
        _ => suggest(name, known().chain(analysis.variables()).filter(|known| *known != name)),
    };
    Err(TemplateError::new(format!("`{name}` is undefined{advice}"), Some(line)))
}
