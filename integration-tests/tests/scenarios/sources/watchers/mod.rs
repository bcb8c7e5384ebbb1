//! Scenarios for watchers, which turn outside changes into dataset events.

mod folder;
mod http;
mod notifications;
mod s3;
mod s3_requests;
mod sql;
mod sql_commits;
