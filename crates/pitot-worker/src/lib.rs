//! Runs tasks and sends alerts.
