//! Counts waits by what they watch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use pitot_bus::Inquiry;
use pitot_model::definition::Task;
use pitot_model::record::WaitGroup;

use super::wait_search::{self, Filter};
use crate::Server;
use crate::problem::Problem;

/// How many waits are counted for a caller who may read only some projects.
const MOST_COUNTED_ONE_BY_ONE: usize = 10_000;

/// Returns the `source` of a wait that a worker checks: `command`, or `rescheduled` for a task of any other kind.
pub fn source_on_worker(task: &Task) -> &'static str {
    if task.kind() == "wait_command" { "command" } else { "rescheduled" }
}

/// Returns the groups: first those with failing waits, and then the largest.
pub async fn count(server: &Server) -> Result<Vec<WaitGroup>, Problem> {
    let shares = if server.is_limited() { shares_of_caller(server).await? } else { all_shares(server).await? };
    let mut merged = BTreeMap::new();
    for share in shares {
        let add = |group: &mut WaitGroup| {
            group.waits += share.waits;
            group.checks += share.checks;
            group.failing += share.failing;
            group.error = group.error.take().or_else(|| share.error.clone());
        };
        merged.entry((share.source.clone(), share.place.clone())).and_modify(add).or_insert(share);
    }
    let mut groups = Vec::from_iter(merged.into_values());
    groups.sort_by_key(|group| Reverse((group.failing, group.waits)));
    Ok(groups)
}

/// Returns each triggerer's share of the groups, and a share for each task whose waits workers check.
async fn all_shares(server: &Server) -> Result<Vec<WaitGroup>, Problem> {
    let mut shares = server.inquire_all(Inquiry::Groups).await?.groups;
    for (version, task, waits) in server.store.rescheduled_counts().await? {
        if let Some(task) = server.store.version(&version).await?.tasks.get(task as usize) {
            let source = source_on_worker(task).to_owned();
            shares.push(WaitGroup { source, waits, checks: waits, ..WaitGroup::default() });
        }
    }
    Ok(shares)
}

/// Returns a share for each wait that the caller may read. The triggerers' own counts include other projects.
async fn shares_of_caller(server: &Server) -> Result<Vec<WaitGroup>, Problem> {
    let waits = wait_search::find(server, &Filter::default(), None, MOST_COUNTED_ONE_BY_ONE).await?.rows;
    let mut checks = HashSet::new();
    let shares = waits.into_iter().filter(|wait| !wait.source.is_empty()).map(|wait| {
        let is_new = wait.shared_by == 1 || checks.insert((wait.source.clone(), wait.place.clone(), wait.check.seeks));
        WaitGroup {
            source: wait.source,
            place: wait.place,
            waits: 1,
            checks: is_new.into(),
            failing: wait.check.error.is_some().into(),
            error: wait.check.error,
        }
    });
    Ok(shares.collect())
}
