//! Scenarios for sensors, the tasks that wait for something.

mod airflow;
mod approval;
mod command;
mod dataset;
mod file;
mod hdfs;
mod http;
mod s3;
mod s3_access;
mod s3_many;
mod s3_requests;
mod sql;
mod sql_sessions;
mod standalone;
mod task;
mod task_matching;
mod time;
