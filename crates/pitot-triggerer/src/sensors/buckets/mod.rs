//! Waits for objects in the buckets of any store, such as `wait_s3`.

mod as_in_airflow;
mod by_prefix;
mod dormant;
mod search;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use pitot_connect::{Bucket, Fault, Order};
use pitot_model::definition::{Match, ObjectWait};
use pitot_model::pattern::{KeyPattern, escape};
use pitot_model::record::ObjectNotification;
use pitot_model::text::Piece;
use pitot_model::{Name, ObjectStore};
use search::{SearchResult, search};
use serde_json::Value;

use super::Rendering;
use super::rendering::write_all;
use crate::endpoint::Metered;
use crate::objects::bucket::{MeteredBucket, describe, endpoint_name};
use crate::objects::tally::{Criteria, Seen, Tally, skips_staging};
use crate::objects::{fixed_folder, folder_of, is_staged_object};
use crate::poller::{FamilyRound, Keyed, Observation, Round, Source, Style, Topic, topic};
use crate::{Services, lock, permanent};

/// A round starts a family of dormant waits only if each of its requests has answered at least this many.
const WAITS_PER_REQUEST_TO_FOUND: u64 = 64;

/// The buckets of one store.
pub struct Buckets {
    store: ObjectStore,
    services: Arc<Services>,
    /// The distinct connections and buckets in use, so that a million waits share a few copies.
    places: Mutex<HashSet<Arc<Place>>>,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Place {
    store: ObjectStore,
    conn: Option<Name>,
    bucket: Name,
    /// Whether the waits here are the sensors of Airflow's files.
    is_from_airflow: bool,
    /// Whether those sensors return what they have found.
    pushes_xcom: bool,
}

impl Place {
    /// Returns the bucket's name as notifications have it.
    fn bare_bucket(&self) -> &str {
        ObjectStore::bare_bucket(&self.bucket)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Path {
    place: Arc<Place>,
    pattern: KeyPattern,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    paths: Box<[Path]>,
    criteria: Arc<Criteria>,
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.place.store.url(&self.place.bucket, self.pattern.source()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_all(out, &self.paths).and_then(|()| self.criteria.fmt(out))
    }
}

impl Target {
    pub fn matches(&self, notification: &ObjectNotification) -> bool {
        self.paths
            .iter()
            .any(|path| path.place.bare_bucket() == notification.bucket && path.pattern.matches(&notification.key))
    }
}

/// Returns the topics of a notification: its key, and each folder above that.
pub fn topics_of(ObjectNotification { bucket, key, .. }: &ObjectNotification) -> Vec<Topic> {
    let folders = key.match_indices('/').map(|(slash, _)| folder_of(&key[..=slash]));
    folders.chain(["", key]).map(|name| topic((bucket.as_str(), name))).collect()
}

impl Buckets {
    pub fn new(store: ObjectStore, services: Arc<Services>) -> Self {
        Self { store, services, places: Mutex::default() }
    }

    pub fn target(&self, conn: Option<&str>, wait: &ObjectWait, rendering: &Rendering) -> Result<Target, Fault> {
        let store = self.store;
        let is_from_airflow = rendering.context.is_from_airflow();
        let locations = if is_from_airflow {
            as_in_airflow::locations(store, wait, rendering)?
        } else {
            locations(store, wait, rendering)?
        };
        let matching = if wait.is_prefix { Match::Wildcard } else { wait.matching };
        let pushes_xcom = wait.pushes_xcom;
        let mut paths = Vec::with_capacity(locations.len());
        for (bucket, key) in locations {
            if matching == Match::Exact {
                store.check_key(&bucket, &key).map_err(permanent)?;
            }
            let source = if wait.is_prefix { format!("{}*", escape(&key, matching)) } else { key };
            let place =
                Place { store, conn: conn.map(Name::from), bucket: bucket.into(), is_from_airflow, pushes_xcom };
            paths.push(Path {
                place: self.share(place),
                pattern: KeyPattern::new(&source, matching).map_err(permanent)?,
            });
        }
        Ok(Target { paths: paths.into(), criteria: Criteria::render(wait, rendering)? })
    }

    async fn bucket(&self, place: &Place) -> Result<Bucket, Fault> {
        if let Some(conn) = place.conn.as_deref().filter(|_| place.is_from_airflow) {
            self.services.vault.fetch_connection(conn).await?.check_as_in_airflow()?;
        }
        self.services.clients.bucket(self.store, place.conn.as_deref(), &place.bucket).await
    }

    fn meter(&self, place: &Place) -> Metered {
        Metered::new(self.services.endpoint(self.name(), endpoint_name(place.conn.as_deref(), &place.bucket)))
    }

    fn share(&self, place: Place) -> Arc<Place> {
        let mut places = lock(&self.places);
        places.get(&place).cloned().unwrap_or_else(|| {
            if places.len() == places.capacity() {
                places.retain(|place| Arc::strong_count(place) > 1);
            }
            let place = Arc::new(place);
            places.insert(place.clone());
            place
        })
    }
}

impl Source for Buckets {
    const STYLE: Style = Style::PolledTogether;
    const KEYED: Option<Keyed<Target>> = Some(dormant::KEYED);
    type Target = Target;

    fn name(&self) -> &'static str {
        self.store.name()
    }

    fn endpoint(&self, target: &Target) -> String {
        target
            .paths
            .first()
            .map(|path| endpoint_name(path.place.conn.as_deref(), &path.place.bucket))
            .unwrap_or_default()
    }

    fn topics(target: &Target) -> Vec<Topic> {
        let about = |path: &Path| match path.pattern.literal() {
            Some(key) => topic((path.place.bare_bucket(), &*key)),
            None => topic((path.place.bare_bucket(), &*fixed_folder(&path.pattern))),
        };
        target.paths.iter().map(about).collect()
    }

    async fn check(&self, round: &Round<Self>) {
        let mut by_place = BTreeMap::<&Place, Vec<(u32, u32)>>::new();
        for at in 0..round.len() {
            for (number, path) in (0..).zip(&round.target(at).paths) {
                by_place.entry(&path.place).or_default().push((at as u32, number));
            }
        }
        let mut tallies = HashMap::<u32, Tally>::new();
        let mut listings_pay = true;
        for (place, wanted) in by_place {
            let patterns = Vec::from_iter(
                wanted.iter().map(|&(at, path)| &round.target(at as usize).paths[path as usize].pattern),
            );
            let mut take = |which: usize, finding: SearchResult| {
                let (at, path) = wanted[which];
                note(tallies.entry(at).or_default(), round.target(at as usize), path as usize, finding);
            };
            let meter = self.meter(place);
            match self.bucket(place).await {
                Ok(bucket) => {
                    listings_pay &= bucket.order() == Order::Bytewise;
                    search(&MeteredBucket { bucket, meter: &meter }, &patterns, meter.endpoint.max_requests, &mut take)
                        .await
                }
                Err(fault) => {
                    for which in 0..patterns.len() {
                        take(which, Err(&fault));
                    }
                }
            }
            listings_pay &= meter.take_count() * WAITS_PER_REQUEST_TO_FOUND <= round.len() as u64;
        }
        let may_be_dormant = |at: &usize| !tallies.contains_key(&(*at as u32)) && round.can_be_dormant(*at);
        let (absent, others): (Vec<_>, Vec<_>) = (0..round.len()).partition(may_be_dormant);
        round.report_absent(absent, &Tally::absent(), listings_pay).await;
        round.report(others.into_iter().map(|at| {
            let Target { paths, criteria } = round.target(at);
            let observation = Tally::judge(tallies.remove(&(at as u32)), criteria, paths);
            match paths.first() {
                Some(path) if path.place.is_from_airflow => {
                    (at, as_in_airflow::judge(observation, &path.place, path.pattern.mode()))
                }
                Some(_) => (at, observation),
                // Another task has given an empty list of keys, all of which are there.
                None => (at, Observation::Met(Value::Null)),
            }
        }));
    }

    async fn check_family(&self, round: &FamilyRound<Self>) {
        let Some(model) = round.model() else { return };
        let place = &model.paths[0].place;
        let meter = self.meter(place);
        let listed = match self.bucket(place).await {
            Ok(bucket) if bucket.order() != Order::Bytewise => Ok(false),
            Ok(bucket) => dormant::list_for(&MeteredBucket { bucket, meter: &meter }, round).await,
            Err(fault) => Err(fault),
        };
        match listed {
            Ok(true) => round.finish(Tally::absent()),
            Err(fault) if fault.is_transient() && !place.is_from_airflow => round.finish(fault.into()),
            // What any other fault means for a wait is for its own check to say.
            Ok(false) | Err(_) => round.wake_all().await,
        }
    }
}

/// Returns the bucket and the key, or the pattern of keys, of each of a wait's paths.
fn locations(store: ObjectStore, wait: &ObjectWait, rendering: &Rendering) -> Result<Vec<(String, String)>, Fault> {
    let mut locations = Vec::new();
    for template in &wait.paths {
        let pieces = match wait.matching {
            Match::Exact => vec![Piece::Own(rendering.text(template)?)],
            _ => rendering.scope.pieces(template).map_err(permanent)?,
        };
        locations.push(store.split_rendered(&pieces, wait.matching).map_err(permanent)?);
    }
    Ok(locations)
}

fn note(tally: &mut Tally, target: &Target, path: usize, finding: SearchResult) {
    let object = match finding {
        Ok(object) => object,
        Err(fault) => return tally.fail(fault.clone()),
    };
    let place = &target.paths[path].place;
    // Airflow's sensors take a folder for a blob.
    if object.is_folder && !place.is_from_airflow {
        // A pattern matches folders as a matter of course, so only one that the author has named is worth a mention.
        if target.paths[path].pattern.literal().is_some() {
            tally.note_folder(&object.key);
        }
        return;
    }
    if place.pushes_xcom {
        tally.keep_keys_for_xcom();
    }
    let counted =
        !target.paths[..path].iter().any(|earlier| earlier.place == *place && earlier.pattern.matches(&object.key));
    let is_staged =
        skips_staging(&target.paths[path].pattern) && is_staged_object(&target.paths[path].pattern, &object.key);
    let seen =
        Seen { key: &object.key, size: object.size, modified: object.modified, version: &object.version(), is_staged };
    tally.add(&target.criteria, path, counted, &seen, || describe(&place.bucket, object));
}
