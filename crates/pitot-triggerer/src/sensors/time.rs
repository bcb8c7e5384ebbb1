//! `wait_time`. The instant follows from what the store holds of the run and the task, so a restart cannot move it.

use std::fmt;

use chrono::{Datelike, NaiveTime};
use pitot_connect::Fault;
use pitot_model::definition::{TimeBase, TimeWait};
use pitot_model::time::{self, Time};
use serde_json::{Value, json};

use super::Rendering;
use crate::permanent;
use crate::poller::{Observation, Round, Source, Style};

pub struct Clock;

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    instant: Time,
    /// Airflow's sensors have no output.
    has_output: bool,
}

impl Target {
    pub fn new(wait: &TimeWait, rendering: &Rendering) -> Result<Self, Fault> {
        Ok(Self { instant: Self::instant(wait, rendering)?, has_output: !rendering.context.is_from_airflow() })
    }

    fn instant(wait: &TimeWait, rendering: &Rendering) -> Result<Time, Fault> {
        let context = rendering.context;
        let run = &rendering.context.run.run;
        let base = |from: &TimeBase| match from {
            TimeBase::IntervalEnd => run.interval.end,
            TimeBase::IntervalStart => run.interval.start,
            TimeBase::RunStart => run.started_at.unwrap_or(run.created_at),
            TimeBase::TaskStart => context.wait_started_at(),
        };
        let (at, weekdays, from) = match wait {
            TimeWait::Delta { delta, from } => return Ok(time::later(base(from), *delta)),
            TimeWait::At { at, weekdays, from } => {
                (at.as_ref().map(|at| rendering.text(at)).transpose()?, weekdays, from)
            }
        };
        let zone = context.run.dag.timezone;
        let time_of_day = match at.as_deref().map(|text| (text, time::parse_time_of_day(text))) {
            None => NaiveTime::MIN,
            Some((_, Some(time_of_day))) => time_of_day,
            Some((text, None)) if weekdays.is_empty() => return time::parse(text, zone).map_err(permanent),
            Some((text, None)) => {
                return Err(permanent(format!("beside weekday, `at` must be a time of day, not {text:?}")));
            }
        };
        let mut days = base(from).with_timezone(&zone).date_naive().iter_days();
        let day = days.find(|day| weekdays.is_empty() || weekdays.contains(&day.weekday())).unwrap_or_default();
        Ok(time::from_local(day.and_time(time_of_day), zone))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the time {}", time::show(self.instant))
    }
}

impl Source for Clock {
    const STYLE: Style = Style::Pushed;
    type Target = Target;

    fn name(&self) -> &'static str {
        "time"
    }

    fn endpoint(&self, _: &Target) -> String {
        String::new()
    }

    async fn check(&self, round: &Round<Self>) {
        let now = time::now();
        round.report((0..round.len()).map(|at| match *round.target(at) {
            Target { instant, .. } if instant > now => (at, Observation::NotBefore(instant)),
            Target { instant, has_output: true } => (at, Observation::Met(json!({"target": instant}))),
            Target { has_output: false, .. } => (at, Observation::Met(Value::Null)),
        }));
    }
}
