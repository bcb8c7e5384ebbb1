//! Checks each bound of PostgreSQL's ranges and multiranges of dates and times, as a value of its own.

use std::sync::LazyLock;

use regex::Regex;

use super::{Cell, ColumnKind, Fitted, TargetSettings, convert};
use crate::sql::statement::Param;

/// The groups are the opening bracket, the two bounds and the closing bracket.
static RANGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\[(])((?:"[^"]*"|[^,"])*),((?:"[^"]*"|[^\])"])*)([\])])"#).expect("a valid pattern")
});

/// Respells the bounds. The rest of the text, such as `empty` or a multirange's braces, is left to the server.
pub(super) fn fit(text: &str, bound_kind: &ColumnKind, settings: TargetSettings) -> Fitted {
    if RANGE.split(text).any(|between| between.contains(['[', '('])) {
        return Err("is not a range; write one as [2026-01-01,2026-02-01)".into());
    }
    let mut respelt = String::new();
    for (between, range) in RANGE.split(text).zip(RANGE.captures_iter(text)) {
        let lower = bound(&range[2], bound_kind, settings)?;
        let upper = bound(&range[3], bound_kind, settings)?;
        respelt += &format!("{between}{}{lower},{upper}{}", &range[1], &range[4]);
    }
    respelt += RANGE.split(text).last().unwrap_or_default();
    Ok(Param::Text(respelt))
}

/// An empty bound stands for no limit.
fn bound(written: &str, kind: &ColumnKind, settings: TargetSettings) -> Result<String, String> {
    if written.is_empty() {
        return Ok(String::new());
    }
    let cell = Cell::Text(written.trim().trim_matches('"').to_owned());
    let param = convert(&cell, kind, settings).map_err(|cause| format!("has a bound that does not fit: {cause}"))?;
    Ok(format!("\"{}\"", param.text().unwrap_or_default()))
}
