//! Inserts rows that hold the error value of a MySQL `enum`, which reads as `''`.
//!
//! Only a session outside strict mode can store that value, and such a session also cuts any other value that does not
//! fit. Each error value causes exactly one warning, so a further warning shows that something else was changed.

use super::table::{Column, text};
use crate::Fault;
use crate::sql::convert::ColumnKind;
use crate::sql::driver::Session;
use crate::sql::statement::{Part, Purpose};

/// MariaDB keeps the text of only 64 warnings by default, and one of them may have to name the cause of a refusal.
pub(super) const MAX_PER_BATCH: usize = 32;

const LEAVE_STRICT_MODE: &str = "SET @pitot_sql_mode = @@sql_mode, SESSION sql_mode = \
    REPLACE(REPLACE(REPLACE(@@sql_mode, 'STRICT_ALL_TABLES', ''), 'STRICT_TRANS_TABLES', ''), 'TRADITIONAL', '')";
const RESTORE_MODE: &str = "SET SESSION sql_mode = @pitot_sql_mode";

/// Runs an `INSERT` with `error_values` such values. A failure leaves the mode lax, but it also ends the session.
pub(super) async fn insert(
    session: &mut Session,
    statement: &Part,
    error_values: usize,
    columns: &[Column],
) -> Result<(), Fault> {
    session.command(LEAVE_STRICT_MODE).await?;
    session.rows(statement).await?;
    let counted = session.rows(&Part::new("SHOW COUNT(*) WARNINGS", Purpose::Report)).await?;
    let count = counted.first().and_then(|row| row.values.first()?.as_u64());
    if count == Some(error_values as u64) {
        return session.command(RESTORE_MODE).await;
    }
    let warnings = session.rows(&Part::new("SHOW WARNINGS", Purpose::Report)).await?;
    let cause = warnings.iter().map(|row| text(row, 2)).find(|message| !names_an_enum(message, columns));
    Err(Fault::permanent(cause.unwrap_or("the database would change a value beside an enum's error value")))
}

fn names_an_enum(message: &str, columns: &[Column]) -> bool {
    let mut enums = columns.iter().filter(|column| matches!(column.kind, ColumnKind::Choice { is_set: false, .. }));
    enums.any(|column| message.contains(&format!("'{}'", column.name)))
}
