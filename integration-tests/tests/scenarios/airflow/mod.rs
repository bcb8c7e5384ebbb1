//! Airflow's DAG files, on the real Airflow libraries.

mod airflow2;
mod approvals;
mod assets;
mod callbacks;
mod daily;
mod data;
mod differential;
mod examples;
mod kubernetes;
mod large_folders;
mod loading;
mod masking;
mod native_bash;
mod native_on_airflow_2;
mod native_other_dags;
mod native_sensors;
mod not_translated;
mod on_airflow_2;
mod providers;
mod rules;
mod running;
mod secret_sources;
pub mod support;
mod timetables;
mod translating;
mod waiting;
mod watchers;
