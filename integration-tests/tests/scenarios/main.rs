//! Black-box scenarios against the real binary and real servers, in one test binary so that it is linked once.

mod airflow;
mod basics;
mod cluster;
mod interfaces;
mod operating;
mod projects;
mod scheduling;
mod sources;
mod tutorial;
mod user_mistakes;
