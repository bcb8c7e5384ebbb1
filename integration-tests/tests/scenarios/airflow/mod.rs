//! Airflow's DAG files, on the real Airflow libraries.

mod airflow2;
mod assets;
mod callbacks;
mod data;
mod examples;
mod loading;
mod masking;
mod providers;
mod rules;
mod running;
mod support;
mod translating;
mod waiting;
mod watchers;
