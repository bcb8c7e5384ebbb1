//! Pitot as a process on a machine: its memory, files, connections and standard streams, and what is put around it.

mod alert_rules;
mod audit;
mod connections;
mod file_limit;
mod large_backlogs;
mod large_requests;
mod privacy;
mod proxy;
mod restarts;
mod standard_streams;
