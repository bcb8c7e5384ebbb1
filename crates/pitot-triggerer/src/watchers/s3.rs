//! Watches a bucket. Notifications make it instant, polling catches what they miss, and both give the same event.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{SubsecRound, TimeDelta};
use futures::{StreamExt, TryStreamExt};
use pitot_connect::{Fault, Object};
use pitot_core::definition::ObjectFilter;
use pitot_core::record::Landing;
use pitot_core::time::Time;
use tokio::sync::mpsc;

use super::census::Census;
use super::filter::Filter;
use super::ledger::{Identity, Ledger, News, Unknown};
use super::watcher::{Round, Watcher};
use crate::endpoint::Metered;
use crate::objects::is_staged_object;
use crate::objects::s3::{self, Lookup, MeteredBucket, Objects};

const LANDINGS_PER_BATCH: usize = 512;
const HEADS_IN_FLIGHT: usize = 16;

pub struct Scope {
    conn: Option<String>,
    bucket: String,
    filter: Filter,
    /// The URL of the SQS queue that brings its notifications.
    pub queue: Option<String>,
}

impl Scope {
    pub fn new(
        conn: Option<String>,
        bucket: String,
        objects: &ObjectFilter,
        queue: Option<String>,
    ) -> Result<Self, Fault> {
        Ok(Self { conn, bucket, filter: Filter::new(objects)?, queue })
    }

    pub fn covers(&self, landing: &Landing) -> bool {
        landing.bucket == self.bucket && self.covers_key(&landing.key)
    }

    fn covers_key(&self, key: &str) -> bool {
        self.filter.covers(key, is_staged_object)
    }

    fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }
}

struct Watching<'a> {
    watcher: &'a Watcher,
    scope: &'a Scope,
    ledger: Ledger<'a>,
    /// Cleared once the baseline is known to be recorded.
    may_need_baseline: AtomicBool,
}

pub async fn watch(watcher: Arc<Watcher>, scope: Result<Arc<Scope>, Fault>, landings: mpsc::Receiver<String>) {
    let (scope, ledger) = match scope.and_then(|scope| Ok((scope, Ledger::new(&watcher, false)?))) {
        Ok(parts) => parts,
        Err(fault) => return watcher.give_up(fault).await,
    };
    watcher.seeks(scope.url(scope.filter.pattern.source()));
    let watching = Watching { watcher: &watcher, scope: &scope, ledger, may_need_baseline: true.into() };
    futures::join!(watching.poll(), watching.follow(landings));
}

impl Watching<'_> {
    fn meter(&self) -> Metered {
        Metered::new(
            self.watcher.services.endpoint("s3", s3::endpoint_name(self.scope.conn.as_deref(), &self.scope.bucket)),
        )
    }

    async fn open<'m>(&self, meter: &'m Metered) -> Result<MeteredBucket<'m>, Fault> {
        Ok(MeteredBucket {
            bucket: self.watcher.services.clients.s3(self.scope.conn.as_deref(), &self.scope.bucket).await?,
            meter,
        })
    }

    async fn in_baseline(&self) -> Result<bool, Fault> {
        let needed = self.may_need_baseline.load(Ordering::Relaxed) && self.ledger.needs_baseline().await?;
        self.may_need_baseline.fetch_and(needed, Ordering::Relaxed);
        Ok(needed)
    }

    async fn poll(&self) {
        let (meter, mut census) = (self.meter(), Census::default());
        loop {
            let round = self.round(&meter, &mut census).await;
            tokio::time::sleep_until(self.watcher.after_round(round)).await;
        }
    }

    async fn round(&self, meter: &Metered, census: &mut Census) -> Result<Round, Fault> {
        let (bucket, baseline) = (self.open(meter).await?, self.in_baseline().await?);
        meter.take_count();
        census.begin();
        let mut pages =
            s3::matching(&bucket, &self.scope.filter.pattern, if baseline { Lookup::List } else { Lookup::Head })
                .boxed();
        while let Some(mut objects) = pages.try_next().await? {
            objects.retain(|object| self.counts(object));
            objects.iter().for_each(|object| census.saw(|| self.scope.url(&object.key)));
            census.rejected(self.take(objects, baseline).await?);
        }
        if baseline {
            self.ledger.record(Vec::new(), vec![self.ledger.baseline_note()]).await;
        }
        let root = self.scope.url("");
        let (count, trouble) = census
            .end(&self.ledger, |url| url.strip_prefix(&root).is_some_and(|key| self.scope.covers_key(key)))
            .await?;
        Ok(Round { seen: format!("matching objects: {count}"), trouble, requests: meter.take_count() })
    }

    async fn follow(&self, mut landings: mpsc::Receiver<String>) {
        let (meter, mut keys) = (self.meter(), Vec::new());
        while landings.recv_many(&mut keys, LANDINGS_PER_BATCH).await > 0 {
            // The next round finds whatever this fails to, and shows the fault if it lasts.
            _ = self.check_keys(&meter, std::mem::take(&mut keys)).await;
        }
    }

    async fn check_keys(&self, meter: &Metered, mut keys: Vec<String>) -> Result<(), Fault> {
        let mut distinct = std::collections::HashSet::new();
        keys.retain(|key| distinct.insert(key.clone()));
        let (bucket, baseline) = (&self.open(meter).await?, self.in_baseline().await?);
        let heads =
            futures::stream::iter(keys).map(|key| async move { bucket.head(&key).await }).buffered(HEADS_IN_FLIGHT);
        let found =
            heads.filter_map(|head| std::future::ready(head.ok().flatten().filter(|object| self.counts(object))));
        self.take(found.collect().await, baseline).await.map(drop)
    }

    fn counts(&self, object: &Object) -> bool {
        object.size >= self.scope.filter.min_size && self.scope.covers_key(&object.key)
    }

    /// Gives the keys that yield no event.
    async fn take(&self, objects: Vec<Object>, baseline: bool) -> Result<Vec<String>, Fault> {
        let identify = |object: &Object| Identity { key: self.scope.url(&object.key), version: s3::version(object) };
        let mut compared = self.ledger.compare(objects, identify).await?;
        let news = compared.unknown.into_iter().map(|Unknown { item: object, identity, is_first_version }| News {
            identity,
            silent: baseline && is_first_version && existed(object.modified, self.watcher.since),
            extra: Ok(s3::describe(&self.scope.bucket, &object)),
            label: object.key,
        });
        compared.rejected.extend(self.ledger.record(news.collect(), Vec::new()).await);
        Ok(compared.rejected)
    }
}

/// Where the server's time is too coarse to tell, the object counts as new, since a lost event is the worse mistake.
fn existed(modified: Time, watched_since: Time) -> bool {
    let vagueness = if modified == modified.trunc_subsecs(0) { TimeDelta::seconds(1) } else { super::CLOCK_TICK };
    modified + vagueness <= watched_since
}
