//! The pods of tasks.
