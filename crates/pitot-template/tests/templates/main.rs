//! The crate through its public API.

mod airflow;
mod check;
mod conformance;
mod expression;
mod fixture;
mod limits;
mod names;
mod outside;
mod places;
mod shell;
