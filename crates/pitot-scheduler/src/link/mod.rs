//! Keeps Pitot and a running Airflow in step, for as long as this scheduler leads.
//!
//! Each pass reads what has changed in Airflow, sends what has changed here, and takes the DAGs that are moving one step
//! further. Both sides ignore what they have seen, so a pass that fails is simply made again. The engine decides what
//! becomes of each run, in `pitot-engine/src/link`.

mod events;
mod moves;
mod outline;
mod runs;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use pitot_bus::{Bus, Notice, Outage};
use pitot_connect::plugin::{ListedDag, Outline};
use pitot_connect::{Airflow, Clients, Fault};
use pitot_model::record::{Author, DagRecord, Home, LinkProgress};
use pitot_model::scheduling::{Command, LinkStep, Refusal};
use pitot_model::time::{self, Time};
use pitot_model::{DagId, Name};
use pitot_store::{Store, Term};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::{Scheduler, SchedulerState};

/// How often Airflow is read while its listener is silent.
const READ_INTERVAL: Duration = Duration::from_secs(10);
/// How often it is read while a DAG moves, and how soon after a ring it is read once more. A listener may ring before
/// Airflow has committed the change.
const SHORT_INTERVAL: Duration = Duration::from_secs(1);
/// After a pass, the link rests for as long as that took, and at least this long. That bounds its load on Airflow.
const SHORTEST_REST: Duration = Duration::from_millis(250);
/// A change is read for this long, since Airflow dates a change before it commits it, and by any of its machines' clocks.
const OVERLAP: Duration = Duration::from_secs(60);
/// How long adopted DAGs wait for Airflow's first answer when a scheduler starts.
const FIRST_ANSWER: Duration = Duration::from_secs(5);

/// The Airflow that a scheduler is linked to.
#[derive(Clone)]
pub struct LinkedAirflow {
    /// The id of the connection to its web server.
    pub conn: String,
    /// Where the connection is looked up.
    pub clients: Arc<Clients>,
}

/// Why a pass has failed.
#[derive(Debug, thiserror::Error)]
enum LinkError {
    #[error("{}", .0.message)]
    Airflow(#[from] Fault),
    #[error(transparent)]
    Store(#[from] pitot_store::Error),
    #[error(transparent)]
    Bus(#[from] pitot_bus::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("Airflow no longer has DAG {0}, so it cannot take it back; `pitot airflow adopt {0}` keeps it here")]
    NoWayBack(DagId),
}

/// Whether Airflow has understood a request and will not serve it, whoever asks and whenever.
fn is_refusal(fault: &Fault) -> bool {
    !fault.is_transient() && !fault.is_denied()
}

type Result<T> = std::result::Result<T, LinkError>;

/// The link, for the length of one term.
struct Link {
    linked: LinkedAirflow,
    store: Store,
    bus: Bus,
    /// Reaches the engine within this process, since a run may be larger than a message of the broker's.
    to_engine: Bus,
    /// How long runs are kept here after their end.
    retention: Duration,
    progress: LinkProgress,
    /// The DAGs that Airflow had at the last look, each with its version there.
    dags: BTreeMap<DagId, Option<String>>,
    /// The version in Airflow of each DAG whose outline has been read in this term.
    outlined: HashMap<DagId, Option<String>>,
    /// The names and URIs of Airflow's assets. Events of other datasets are not sent.
    assets: HashSet<String>,
    /// The digests of the runs that the last pass has read, which the overlap brings again.
    copied: HashSet<Name>,
    rounds: moves::Rounds,
}

/// Returns only if the scheduler is linked to no Airflow.
pub async fn run(scheduler: Scheduler, term: Term, to_engine: Bus) {
    let Scheduler { airflow, store, bus, retention, scheduler_state, .. } = scheduler;
    let mut saved = Outage::retry_forever("read the link's progress", || store.link_progress()).await;
    let Some(linked) = airflow else {
        if saved.is_some_and(|progress| progress != LinkProgress::default()) {
            // A later link starts afresh, and does not start runs for the events of the time between.
            tracing::warn!(
                "Pitot has started without --airflow, which ends its link; no run or event passes between the two now"
            );
            let unlinked = LinkProgress::default();
            Outage::retry_forever("end the link", || store.set_link_progress(term, &unlinked)).await;
        }
        return;
    };
    let mut notices = bus.notices();
    let mut rings = bus.notices();
    _ = scheduler_state.subscribe().wait_for(|state| *state == SchedulerState::Leading).await;
    let mut link = Link {
        linked,
        store,
        bus,
        to_engine,
        retention: retention.runs,
        progress: saved.clone().unwrap_or_default(),
        dags: BTreeMap::new(),
        outlined: HashMap::new(),
        assets: HashSet::new(),
        copied: HashSet::new(),
        rounds: moves::Rounds::default(),
    };
    link.take_first_look().await;
    let mut outage = Outage::of("keep in step with Airflow");
    let mut read_at = Instant::now();
    let mut last_ring = Instant::now();
    loop {
        let began = Instant::now();
        let outcome = if began >= read_at { link.full_pass().await } else { link.send_news().await };
        link.progress.trouble = outcome.as_ref().err().map(|error| link.describe(error));
        if saved.as_ref() != Some(&link.progress) && link.store.set_link_progress(term, &link.progress).await.is_ok() {
            saved = Some(link.progress.clone());
        }
        match outcome {
            Ok(is_busy) => {
                outage.end();
                if is_busy || began < last_ring + SHORT_INTERVAL {
                    read_at = Instant::now() + SHORT_INTERVAL;
                } else if began >= read_at {
                    read_at = Instant::now() + READ_INTERVAL;
                }
            }
            Err(error) => {
                outage.pause(link.describe(&error)).await;
                sleep(rest_after(began)).await;
                read_at = Instant::now();
                continue;
            }
        }
        sleep(rest_after(began)).await;
        tokio::select! {
            () = sleep_until(read_at) => {}
            () = notices.until(|notice| matches!(notice, Notice::AirflowChanged | Notice::FeedGrew)) => {}
        }
        notices.skip_arrived();
        if rings.arrived(|notice| *notice == Notice::AirflowChanged) {
            last_ring = Instant::now();
            read_at = last_ring;
        }
    }
}

fn rest_after(pass_began: Instant) -> Duration {
    pass_began.elapsed().clamp(SHORTEST_REST, READ_INTERVAL)
}

impl Link {
    /// Lets the engine go on with the DAGs that it holds back at a start, whether or not Airflow answers.
    async fn take_first_look(&mut self) {
        let look = async {
            let first_page = self.airflow().await?.changes(None, None).await?;
            Ok::<_, LinkError>(first_page.dags.into_iter().map(|dag| (dag.dag_id, dag.paused)).collect())
        };
        let dags: Vec<_> = timeout(FIRST_ANSWER, look).await.ok().and_then(Result::ok).unwrap_or_default();
        Outage::retry_forever("tell the scheduler of Airflow", || self.tell(LinkStep::Seen(dags.clone()))).await;
    }

    /// Returns whether there is more to do soon.
    async fn full_pass(&mut self) -> Result<bool> {
        let airflow = self.airflow().await?;
        self.read_changes(&airflow).await?;
        self.send_events(&airflow).await?;
        self.send_changed_runs(&airflow).await?;
        self.advance_dags(&airflow).await
    }

    /// Sends what has changed here. That costs no request unless it concerns Airflow.
    async fn send_news(&mut self) -> Result<bool> {
        let airflow = self.airflow().await?;
        self.send_events(&airflow).await?;
        self.send_changed_runs(&airflow).await?;
        Ok(false)
    }

    async fn read_changes(&mut self, airflow: &Airflow) -> Result<()> {
        let since = self.progress.read_since;
        let mut page = airflow.changes(since, None).await?;
        let now = page.now;
        if since.is_none() {
            // What happened here before the link existed is not news to Airflow.
            self.progress.sent_event = self.store.last_event().await?;
            self.progress.sent_feed = self.store.feed_end().await?;
            // The copies of an earlier link may be out of date, and runs may have been requested since it ended.
            self.rounds.out_of_step = page.dags.iter().map(|dag| dag.dag_id.clone()).collect();
        }
        self.assets = std::mem::take(&mut page.assets).into_iter().collect();
        self.take_dags(airflow, std::mem::take(&mut page.dags)).await?;
        let mut copied = HashSet::new();
        loop {
            for run in page.runs.into_iter().filter(|run| self.dags.contains_key(&run.dag_id)) {
                let digest: Name = pitot_model::digest([serde_json::json!(run).to_string().as_str()]).into();
                if !self.copied.contains(&digest) {
                    self.copy_run(run).await?;
                }
                copied.insert(digest);
            }
            // A task that an event starts may look for the run that produced it, so the runs go first.
            self.copy_events(page.events).await?;
            let Some(more) = page.more else { break };
            page = airflow.changes(since, Some(more)).await?;
        }
        self.copied = copied;
        self.progress.read_since = Some(since.map_or(now, |since| since.max(time::earlier(now, OVERLAP))).min(now));
        Ok(())
    }

    /// Tells the engine of the DAGs that are new in Airflow, or that were paused or unpaused there.
    async fn take_dags(&mut self, airflow: &Airflow, listed: Vec<ListedDag>) -> Result<()> {
        let records = self.records().await?;
        let mut news = Vec::new();
        for dag in &listed {
            let record = records.get(&dag.dag_id);
            let has_no_file = record.is_none_or(|record| record.missing_since.is_some());
            if has_no_file && (record.is_none() || self.outlined.get(&dag.dag_id) != Some(&dag.version)) {
                let outline = match airflow.history(&dag.dag_id, time::now(), 0, None).await {
                    Ok(history) => history.dag,
                    // The DAG may have gone since it was listed. One DAG must not hold up all others.
                    Err(fault) if is_refusal(&fault) => Outline { tasks: Vec::new() },
                    Err(fault) => return Err(fault.into()),
                };
                self.tell(LinkStep::Outline(outline::definition(&dag.dag_id, outline).into())).await?;
                self.outlined.insert(dag.dag_id.clone(), dag.version.clone());
            }
            let link = record.and_then(|record| record.link.as_ref());
            if link.is_none_or(|link| link.is_paused_there != dag.paused) {
                if !dag.paused && record.is_some_and(|record| !record.paused && record.home() != Some(Home::Releasing))
                {
                    tracing::warn!("DAG {} is unpaused in Airflow, so Pitot leaves it to Airflow", dag.dag_id);
                }
                news.push((dag.dag_id.clone(), dag.paused));
            }
        }
        if !news.is_empty() {
            self.tell(LinkStep::Seen(news)).await?;
        }
        self.dags = listed.into_iter().map(|dag| (dag.dag_id, dag.version)).collect();
        Ok(())
    }

    async fn records(&self) -> Result<BTreeMap<DagId, DagRecord>> {
        let dags = self.store.dags("", usize::MAX).await?;
        Ok(dags.into_iter().map(|(record, _)| (record.id.clone(), record)).collect())
    }

    async fn airflow(&self) -> Result<Airflow> {
        Ok(self.linked.clients.airflow(&self.linked.conn).await?)
    }

    async fn tell(&self, step: LinkStep) -> Result<()> {
        self.to_engine.command(Command::Link(step), Author::named("the link to Airflow")).await??;
        Ok(())
    }

    fn vault(&self) -> &pitot_connect::Vault {
        self.linked.clients.vault()
    }

    fn describe(&self, error: &LinkError) -> String {
        self.vault().mask(&error.to_string()).into_owned()
    }

    /// Returns the time, by Airflow's clock, from which its changes are still to be read.
    fn read_since(&self) -> Time {
        self.progress.read_since.unwrap_or_else(time::now)
    }
}
