//! Sorts the databases' errors.

use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::postgres::PgDatabaseError;

use crate::Fault;
use crate::fault::root_cause;

const MYSQL_SYNTAX: u16 = 1064;

pub(super) fn sort(error: sqlx::Error) -> Fault {
    match &error {
        sqlx::Error::Database(error) => match (error.try_downcast_ref(), error.try_downcast_ref()) {
            (Some(error), _) => postgres(error),
            (_, Some(error)) => mysql(error),
            _ => sqlite(error.as_ref()),
        },
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            Fault::passing("the database closed the connection")
        }
        sqlx::Error::Io(error) => Fault::of_transport(error),
        sqlx::Error::WorkerCrashed => Fault::passing(error.to_string()),
        _ => Fault::lasting(root_cause(&error)),
    }
}

/// A parameter where a name belongs is a syntax error that makes little sense on its own.
pub(super) fn of_statement(error: sqlx::Error, has_params: bool) -> Fault {
    let is_syntax = error.as_database_error().is_some_and(|error| {
        error.try_downcast_ref::<MySqlDatabaseError>().is_some_and(|error| error.number() == MYSQL_SYNTAX)
            || error.message().contains("syntax error")
    });
    let mut fault = sort(error);
    if is_syntax && has_params {
        fault.message += " (outside text is bound as a value; to use it as a name, quote it as one)";
    }
    fault
}

fn postgres(error: &PgDatabaseError) -> Fault {
    let parts = [Some(error.message()), error.detail(), error.hint(), error.r#where()];
    let message = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    match (error.code().get(..2).unwrap_or_default(), error.code()) {
        ("28", _) | (_, "42501") => Fault::denied(message),
        // Lost connections, deadlocks, scarce resources, timeouts and restarts, system errors; lock timeouts.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "55P03" | "25P03") => Fault::passing(message),
        _ => Fault::lasting(message),
    }
}

fn mysql(error: &MySqlDatabaseError) -> Fault {
    let message = error.message();
    match error.number() {
        1044 | 1045 | 1130 | 1142 | 1143 | 1227 | 1370 | 1698 => Fault::denied(message),
        // Too many connections, or a server that is starting or stopping.
        1040 | 1203 | 1226 | 1047 | 1053 => Fault::passing(message),
        // Lost or killed connections.
        1158..=1161 | 1317 | 1927 | 4031 => Fault::passing(message),
        // Locks and timeouts.
        1205 | 1213 | 1969 | 3024 => Fault::passing(message),
        _ => Fault::lasting(message),
    }
}

fn sqlite(error: &dyn DatabaseError) -> Fault {
    const BUSY: u32 = 5;
    const LOCKED: u32 = 6;
    const INTERRUPT: u32 = 9;
    // The low byte of an extended code is the primary one.
    match error.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code & 0xff) {
        Some(BUSY | LOCKED | INTERRUPT) => Fault::passing(error.message()),
        _ => Fault::lasting(error.message()),
    }
}
