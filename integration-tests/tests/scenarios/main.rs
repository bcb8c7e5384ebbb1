//! Black-box scenarios against the real binary and real servers, in one test binary so that it is linked once.

mod airflow;
mod cluster;
mod daily;
mod operating;
mod scheduling;
mod slips;
mod sources;
mod spine;
