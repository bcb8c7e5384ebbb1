//! The tasks that wait for a person: `wait_approval`, and Airflow's operators of that kind.
//!
//! An answer goes straight to the scheduler. So the triggerer only explains these waits, and ends them at their
//! deadlines.

use std::fmt;

use pitot_model::record::ApprovalRequest;
use pitot_model::text::note;
use pitot_model::time::{self, Time};

use crate::poller::{Observation, Round, Source, Style};

pub struct Approvals;

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    message: Box<str>,
    /// When a Python task goes on without an answer, to take its defaults or to raise its own error.
    resumes_at: Option<Time>,
}

impl Target {
    pub fn new(message: &str) -> Self {
        Self { message: note(message), resumes_at: None }
    }

    pub fn of_python(request: &ApprovalRequest) -> Self {
        Self { resumes_at: request.deadline, ..Self::new(&request.message) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a person's answer to \"{}\"", self.message)?;
        self.resumes_at.map_or(Ok(()), |end| write!(out, ", until {}", time::show(end)))
    }
}

impl Source for Approvals {
    const STYLE: Style = Style::Pushed;
    type Target = Target;

    fn name(&self) -> &'static str {
        "approval"
    }

    fn endpoint(&self, _: &Target) -> String {
        String::new()
    }

    async fn check(&self, round: &Round<Self>) {
        let now = time::now();
        round.report((0..round.len()).map(|at| match round.target(at).resumes_at {
            None => (at, Observation::unmet("nobody has answered")),
            Some(end) if end > now => (at, Observation::NotBefore(end)),
            Some(_) => (at, Observation::Resume),
        }));
    }
}
