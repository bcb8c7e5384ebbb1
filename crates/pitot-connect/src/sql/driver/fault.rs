//! Classifies each database's errors as transient, permanent or denied.

use pitot_postgres::ServerError;
use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;

use crate::Fault;
use crate::fault::root_cause;

const MYSQL_SYNTAX: u16 = 1064;
const POSTGRES_SYNTAX: &str = "42601";
/// A parameter where a name belongs is a syntax error that makes little sense on its own.
const SYNTAX_HINT: &str = " (outside text is bound as a value; to use it as a name, quote it as one)";
/// PgBouncer uses one code for all its errors, so only the message shows which of them are permanent.
const POOLER_ERROR: &str = "08P01";
const POOLER_REFUSALS: [&str; 4] = ["unsupported", "no such", "not allowed", "required"];

pub(super) fn classify(error: sqlx::Error) -> Fault {
    match &error {
        sqlx::Error::Database(error) => match error.try_downcast_ref::<MySqlDatabaseError>() {
            Some(error) => mysql(error),
            None => sqlite(error.as_ref()),
        },
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            Fault::transient("the database closed the connection")
        }
        sqlx::Error::Io(error) => Fault::of_transport(error),
        sqlx::Error::WorkerCrashed => Fault::transient(error.to_string()),
        _ => Fault::permanent(root_cause(&error)),
    }
}

pub(super) fn of_statement(error: sqlx::Error, has_params: bool) -> Fault {
    let is_syntax = error.as_database_error().is_some_and(|error| {
        error.try_downcast_ref::<MySqlDatabaseError>().is_some_and(|error| error.number() == MYSQL_SYNTAX)
            || error.message().contains("syntax error")
    });
    let mut fault = classify(error);
    if is_syntax && has_params {
        fault.message += SYNTAX_HINT;
    }
    fault
}

pub(super) fn of_postgres(error: pitot_postgres::Error) -> Fault {
    match error {
        pitot_postgres::Error::Refused(message) => Fault::permanent(message),
        pitot_postgres::Error::Unavailable(message) => Fault::transient(message),
        pitot_postgres::Error::Server(error) => postgres(&error),
    }
}

pub(super) fn of_postgres_statement(error: pitot_postgres::Error, has_params: bool) -> Fault {
    let is_syntax = error.code() == Some(POSTGRES_SYNTAX);
    let mut fault = of_postgres(error);
    if is_syntax && has_params {
        fault.message += SYNTAX_HINT;
    }
    fault
}

fn postgres(error: &ServerError) -> Fault {
    let mut parts = vec![error.message.clone()];
    parts.extend_from_slice(&error.notes);
    let message = parts.join("; ");
    match (error.code.get(..2).unwrap_or_default(), error.code.as_str()) {
        ("28", _) | (_, "42501") => Fault::denied(message),
        (_, POOLER_ERROR) if message.contains("authentication failed") => Fault::denied(message),
        (_, POOLER_ERROR) if POOLER_REFUSALS.iter().any(|words| message.contains(words)) => Fault::permanent(message),
        // These are lost connections, deadlocks, scarce resources, timeouts, restarts, system errors and lock timeouts.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "55P03" | "25P03") => Fault::transient(message),
        _ => Fault::permanent(message),
    }
}

fn mysql(error: &MySqlDatabaseError) -> Fault {
    let message = error.message();
    match error.number() {
        1044 | 1045 | 1130 | 1142 | 1143 | 1227 | 1370 | 1698 => Fault::denied(message),
        // Too many connections, or a server that is starting or stopping.
        1040 | 1203 | 1226 | 1047 | 1053 => Fault::transient(message),
        // Lost or killed connections.
        1158..=1161 | 1317 | 1927 | 4031 => Fault::transient(message),
        // Locks and timeouts.
        1205 | 1213 | 1969 | 3024 => Fault::transient(message),
        _ => Fault::permanent(message),
    }
}

fn sqlite(error: &dyn DatabaseError) -> Fault {
    const BUSY: u32 = 5;
    const LOCKED: u32 = 6;
    const INTERRUPT: u32 = 9;
    // The low byte of an extended code is the primary one.
    match error.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code & 0xff) {
        Some(BUSY | LOCKED | INTERRUPT) => Fault::transient(error.message()),
        _ => Fault::permanent(error.message()),
    }
}
