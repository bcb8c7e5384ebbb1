//! The record, on SQLite or PostgreSQL.
