//! Puts the most telling cause first.

use std::cmp::Reverse;
use std::collections::HashSet;

use chrono::TimeDelta;
use pitot_model::record::Trouble;
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName};

use crate::Subject;
use crate::finding::{Bearing, Finding};

/// A failure or skip that is older than this gives way to what has happened since.
const NEWS_FOR: TimeDelta = TimeDelta::days(1);

/// The kinds of cause, with the most telling one first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// Nothing goes on until somebody acts.
    Stopped,
    /// A task could work, and does not.
    Held,
    /// A task works, or a task or run waits for the world outside.
    UnderWay,
    /// Something has gone wrong, but perhaps does no harm.
    Doubtful,
    /// A dataset is late, and nothing in Pitot explains that.
    Late,
    /// The data will not come by itself, since no run will be made for its date.
    PassedOver,
    /// Nothing has gone wrong. The data has not come yet.
    NotYet,
    /// It waits for one of the other findings.
    Consequence,
}

/// The DAGs with a waiting run, and the datasets, behind which the search has found something.
struct Explained<'a> {
    dags: HashSet<&'a DagId>,
    datasets: HashSet<&'a DatasetName>,
}

impl<'a> Explained<'a> {
    fn by(findings: &'a [Finding]) -> Self {
        let routes = || findings.iter().filter(|finding| !is_aside(finding)).map(|finding| &finding.route);
        Self {
            dags: routes().flat_map(|route| &route.waiting_dags).collect(),
            datasets: routes().flat_map(|route| &route.datasets).collect(),
        }
    }

    fn includes(&self, finding: &Finding) -> bool {
        match &finding.dag {
            Some(dag) => finding.follows && self.dags.contains(dag),
            None => finding.dataset.as_ref().is_some_and(|dataset| self.datasets.contains(dataset)),
        }
    }
}

fn weight(finding: &Finding, explained: &Explained, subject: &Subject) -> Weight {
    match finding.trouble {
        _ if finding.is_doubtful => Weight::Doubtful,
        Trouble::Missing | Trouble::Paused | Trouble::Broken | Trouble::Failed => Weight::Stopped,
        Trouble::UpForRetry | Trouble::Scheduled | Trouble::Skipped => Weight::Held,
        Trouble::Deferred | Trouble::Queued | Trouble::Late if explained.includes(finding) => Weight::Consequence,
        Trouble::Running | Trouble::Deferred | Trouble::Queued => Weight::UnderWay,
        Trouble::Dropped => Weight::Doubtful,
        Trouble::Late => Weight::Late,
        Trouble::Pending if finding.is_in(subject) => Weight::Consequence,
        Trouble::Pending if finding.is_passed_over => Weight::PassedOver,
        Trouble::Pending => Weight::NotYet,
    }
}

/// Whether a finding does not hold the subject up at present.
fn is_aside(finding: &Finding) -> bool {
    match finding.route.bearing {
        Bearing::Direct => false,
        Bearing::Arrived => finding.run.is_none(),
        Bearing::Future => true,
    }
}

/// Returns the weight of the least telling finding that a past one must come after, if there is such a finding.
fn gives_way_to(past: &Finding, all: &[(Weight, &Finding)], now: Time) -> Option<Weight> {
    let happened = past.since.filter(|_| past.is_past())?;
    let dag = past.dag.as_ref()?;
    let is_old = now - happened > NEWS_FOR;
    let goes_first = |weight: Weight, other: &Finding| {
        let explains_it = past.follows && other.route.waiting_dags.contains(dag) && weight <= Weight::Held;
        // A dataset that is late or lacking downstream of the failure is its consequence, however new that is.
        let is_news = other.since > past.since && (other.route.dags.contains(dag) || weight <= Weight::UnderWay);
        !is_aside(other) && (explains_it || (is_old && is_news))
    };
    all.iter().filter(|(weight, other)| goes_first(*weight, other)).map(|(weight, _)| *weight).max()
}

/// A finding's place in the answer. The fields count in their order, and the lowest place comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_aside: bool,
    weight: Weight,
    gives_way: bool,
    is_queued: bool,
    goes_on_in_subject: Reverse<bool>,
    /// A trouble without a time, such as a pause, counts as the newest.
    since: Reverse<Time>,
}

fn places(findings: &[Finding], subject: &Subject, now: Time) -> Vec<Place> {
    let explained = Explained::by(findings);
    let weighed = Vec::from_iter(findings.iter().map(|finding| (weight(finding, &explained, subject), finding)));
    let place = |&(weight, finding): &(Weight, &Finding)| {
        let gives_way = gives_way_to(finding, &weighed, now);
        Place {
            is_aside: is_aside(finding),
            weight: gives_way.map_or(weight, |other| other.max(weight)),
            gives_way: gives_way.is_some(),
            is_queued: finding.trouble == Trouble::Queued,
            goes_on_in_subject: Reverse(finding.is_in(subject) && !finding.is_past()),
            since: Reverse(finding.since.unwrap_or(Time::MAX_UTC)),
        }
    };
    weighed.iter().map(place).collect()
}

/// Orders the findings, and keeps one of those that were reached by several routes.
pub fn rank(findings: Vec<Finding>, subject: &Subject, now: Time) -> Vec<Finding> {
    let places = places(&findings, subject, now);
    let mut placed = Vec::from_iter(places.into_iter().zip(findings));
    placed.sort_by_key(|(place, _)| *place);
    let mut seen = HashSet::new();
    let is_first = |finding: &Finding| {
        let Finding { trouble, dag, run, dataset, partition, .. } = finding;
        let run = run.as_ref().map(|run| run.key);
        let missing = run.is_none().then(|| (dataset.clone(), partition.clone()));
        seen.insert((*trouble, dag.clone(), run, missing))
    };
    placed.into_iter().map(|(_, finding)| finding).filter(is_first).collect()
}
