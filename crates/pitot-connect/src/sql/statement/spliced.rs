//! Writes outside text into SQL as Airflow does, but only where it cannot change what kind of SQL that is.

use pitot_model::text::Piece;

use super::lexer;
use super::token::{Form, Segment, Token};
use crate::Dialect;

const REFUSAL: &str = "outside text, from the run's conf or from an event, could act as SQL: it may be a name, numbers, \
                       or text without quotes and backslashes inside a string; pass it in `parameters`, or mark it \
                       `| safe` if you trust it";

/// Returns the SQL as one text.
pub(super) fn join(mut pieces: Vec<Piece>, dialect: Dialect) -> Result<String, String> {
    let mut sql = String::new();
    for piece in &mut pieces {
        let text = piece.text().to_owned();
        // A minus sign after another would start a comment.
        let starts_a_comment = sql.ends_with('-') && text.starts_with('-');
        sql += &text;
        if is_a_name_or_numbers(&text) && !starts_a_comment {
            *piece = Piece::Own(text);
        }
    }
    let needing_a_string = pieces.iter().filter(|piece| matches!(piece, Piece::Outside { .. })).count();
    let enders: &[char] = if dialect == Dialect::MySql { &['\'', '\\', '"'] } else { &['\'', '\\'] };
    let mut within_a_string = 0;
    for token in lexer::lex(&pieces, dialect)? {
        if let Token::Literal(literal) = token
            && literal.form == Form::Quoted
        {
            let stays_within = |segment: &&Segment| matches!(segment, Segment::Outside(text) if !text.contains(enders));
            within_a_string += literal.segments.iter().filter(stays_within).count();
        }
    }
    if within_a_string == needing_a_string { Ok(sql) } else { Err(REFUSAL.to_owned()) }
}

/// Whether the text is a name such as `raw.orders`, or one or more numbers such as `1, -2.5`.
fn is_a_name_or_numbers(text: &str) -> bool {
    let is_number = |item: &str| item.trim_matches(' ').parse::<f64>().is_ok_and(f64::is_finite);
    text.chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter)) || text.split(',').all(is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_is_spliced_or_refused() {
        for (sql, text, passes) in [
            ("select 1 from X", "raw.orders", true),
            ("select 1 in (X)", "1, -2", true),
            ("select date 'X'", "2026-03-01 10:00; --", true),
            ("select 'X'", "it's", false),
            ("select 1 where X", "1 = 1", false),
            ("select 1 -X", "-1", false),
            ("select 1 -- X", "a\nunion select 2", false),
            ("select $$X$$", "a b", false),
        ] {
            let (before, after) = sql.split_once('X').unwrap();
            let outside = Piece::Outside { text: text.into(), value: text.into() };
            let joined = join(vec![Piece::Own(before.into()), outside, Piece::Own(after.into())], Dialect::Postgres);
            assert_eq!(joined.ok(), passes.then(|| sql.replace('X', text)), "{sql}");
        }
    }
}
