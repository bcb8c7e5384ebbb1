//! Goes from a DAG that has a `rollup` to the hours and days that its periods lack.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pitot_model::record::{PendingInput, Trouble};
use pitot_model::rollup::{Hours, Missing, Period, Rollup};
use pitot_model::time::Time;
use pitot_model::{DatasetName, partition};

use super::events::MOST_PARTITIONS;
use super::{Demand, Lead, Search, need};
use crate::finding::{Bearing, Finding, Route};
use crate::{KnownDag, Records};

/// How many pending events are read. A month has up to 745 hours, in each input.
const PARTS_READ: usize = 10_000;
/// A read of that many events counts as this many reads.
const PARTS_READS: usize = 10;
/// How many of the partitions that one input lacks in one period are followed. Failures in the others are found all the same.
const MOST_FOLLOWED: usize = 3;

/// The pending events of one period.
struct OpenPeriod {
    period: Period,
    covered: Vec<(DatasetName, Hours)>,
    /// When the newest of the events was stored, if there is one.
    since: Option<Time>,
}

impl OpenPeriod {
    fn without_events(period: Period) -> Self {
        Self { period, covered: Vec::new(), since: None }
    }

    fn hours_of(&self, dataset: &DatasetName) -> Vec<Hours> {
        self.covered.iter().filter(|(own, _)| own == dataset).map(|(_, hours)| *hours).collect()
    }
}

/// Groups pending events by period. The period with the newest event comes first.
fn open_periods(rollup: &Rollup, pending: Vec<PendingInput>) -> Vec<OpenPeriod> {
    let mut periods = BTreeMap::<Time, OpenPeriod>::new();
    for PendingInput { dataset, partition, stored_at } in pending {
        let Ok(part) = rollup.part(&dataset, partition.as_deref()) else { continue };
        let open = periods.entry(part.period.interval.start).or_insert_with(|| OpenPeriod::without_events(part.period));
        open.covered.push((dataset, part.hours));
        open.since = open.since.max(Some(stored_at));
    }
    let mut periods = Vec::from_iter(periods.into_values());
    periods.sort_by_key(|open| Reverse(open.since));
    periods
}

impl<R: Records> Search<'_, R> {
    /// Adds leads for what `dag` lacks in the period that one of `partitions` names, or else in its pending periods.
    pub(super) async fn follow_periods(
        &mut self,
        dag: &KnownDag,
        rollup: &Rollup,
        partitions: &[String],
        route: &Route,
    ) -> Result<(), R::Error> {
        let pending = self.read(PARTS_READS).pending(dag.id(), PARTS_READ).await?;
        let has_read_all = pending.len() < PARTS_READ;
        let mut periods = open_periods(rollup, pending);
        if !has_read_all {
            // Any hour may be among the unread events, so none can be called missing.
            self.unread.insert(dag.id().clone());
            if let Some(newest) = periods.first() {
                self.note_lack(dag, rollup, newest, "some of its data", &route.through(dag.id(), Bearing::Direct));
            }
            periods.clear();
        } else if let Some(wanted) = partitions.iter().find_map(|name| rollup.period_named(name)) {
            let open = periods.into_iter().find(|open| open.period == wanted);
            let open = open.unwrap_or_else(|| OpenPeriod::without_events(wanted));
            self.add_missing_parts(dag, rollup, &open, &route.through(dag.id(), Bearing::Direct));
            return Ok(());
        }
        for dataset in dag.definition.inputs() {
            self.add_next_event(dag, &dataset, &route.through(dag.id(), Bearing::Direct));
        }
        // A gap in a period that is over tells more than the hours that today has still to bring.
        let latest = periods.first().and_then(|newest| newest.since);
        let is_over = |open: &OpenPeriod| Some(open.period.interval.end) <= latest;
        let has_one_over = periods.iter().any(is_over);
        for open in periods.iter().take(MOST_PARTITIONS) {
            let bearing = if has_one_over && !is_over(open) { Bearing::Future } else { Bearing::Direct };
            self.add_missing_parts(dag, rollup, open, &route.through(dag.id(), bearing));
        }
        self.add_other_inputs(dag, route).await
    }

    fn add_missing_parts(&mut self, dag: &KnownDag, rollup: &Rollup, open: &OpenPeriod, route: &Route) {
        let inputs = dag.definition.inputs();
        let claimed = &dag.record.claimed_hours;
        let missing = Missing::of(rollup, open.period, &inputs, claimed, |dataset| open.hours_of(dataset));
        if missing.is_empty() {
            return;
        }
        self.note_lack(dag, rollup, open, &missing.to_string(), route);
        for (dataset, name) in missing.first_partitions(MOST_FOLLOWED) {
            let need = need(&dataset, &[partition::canonical(&name)], None);
            self.add_lead(Lead::Event { need, consumer: dag.id().clone(), demand: Demand::Join(open.since) }, route);
        }
    }

    /// Notes what a period of the subject lacks. Any other DAG is explained by what is found upstream of it.
    fn note_lack(&mut self, dag: &KnownDag, rollup: &Rollup, open: &OpenPeriod, lacking: &str, route: &Route) {
        if dag.id() == self.subject.dag.id() {
            self.findings.push(Finding {
                partition: Some(rollup.partition_of(&open.period)),
                predicate: Some(format!("lacks {lacking}")),
                since: open.since,
                ..Finding::of_dag(Trouble::Pending, dag.id(), route)
            });
        }
    }
}
