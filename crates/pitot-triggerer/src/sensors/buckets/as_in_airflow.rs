//! What is particular to Airflow's sensors of objects: how they read their arguments, what they return, and how they
//! take errors.

use pitot_connect::Fault;
use pitot_model::ObjectStore;
use pitot_model::definition::{Match, ObjectWait};
use pitot_model::limits::XCOM_BYTES;
use serde_json::Value;

use super::Place;
use crate::permanent;
use crate::poller::Observation;
use crate::sensors::Rendering;

/// Returns the bucket and the key, or the pattern of keys, of each object that the sensor waits for.
pub fn locations(store: ObjectStore, wait: &ObjectWait, rendering: &Rendering) -> Result<Vec<(String, String)>, Fault> {
    if store == ObjectStore::S3 {
        return s3_locations(wait, rendering);
    }
    // The sensors of the other stores take their arguments as they are.
    let bucket = wait.bucket.as_ref().map(|bucket| rendering.text(bucket)).transpose()?.unwrap_or_default();
    wait.paths.iter().map(|key| rendering.text(key).map(|key| (bucket.clone(), key))).collect()
}

/// Turns what a search has found into what the sensor would make of it.
pub(super) fn judge(observation: Observation, place: &Place, matching: Match) -> Observation {
    match observation {
        Observation::Met(output) if place.pushes_xcom => returned(output, matching),
        Observation::Fault(fault) if fault.is_transient() && !fault.is_secrets_outage() => {
            Observation::Setback(fault, tries(place.store))
        }
        // Airflow asks only for the key, and cannot tell that its bucket is missing too.
        Observation::Fault(fault) if fault.is_missing_bucket() && matching == Match::Exact => {
            Observation::unmet(fault.message)
        }
        Observation::Fault(fault) => fault.into(),
        other => other.without_output(),
    }
}

/// Turns a wait's output into the XCom of a sensor of GCS.
fn returned(mut output: Value, matching: Match) -> Observation {
    if matching == Match::Exact {
        return Observation::Met(true.into());
    }
    match output.get_mut("keys") {
        Some(keys) => Observation::Met(keys.take()),
        None => Observation::Fault(permanent(format!(
            "the objects' names are longer than the {XCOM_BYTES} bytes of an XCom; set do_xcom_push=False"
        ))),
    }
}

/// Returns how many transient faults in a row fail a try.
fn tries(store: ObjectStore) -> u8 {
    match store {
        // Airflow's AWS client makes as many attempts at one request.
        ObjectStore::S3 => 5,
        // These take the two minutes for which Google's library tries, and the minute of Azure's.
        ObjectStore::Gcs => 19,
        ObjectStore::Azure => 11,
    }
}

fn s3_locations(wait: &ObjectWait, rendering: &Rendering) -> Result<Vec<(String, String)>, Fault> {
    let bucket = wait.bucket.as_ref().map(|bucket| rendering.name("bucket_name", bucket)).transpose()?;
    let mut locations = Vec::new();
    for template in &wait.paths {
        for key in rendering.texts("bucket_key", template)? {
            locations.push(locate(bucket.as_deref(), &key)?);
        }
    }
    Ok(locations)
}

fn locate(bucket: Option<&str>, key: &str) -> Result<(String, String), Fault> {
    let Some(bucket) = bucket else {
        // Python reads the address as a URL, so a `?` ends the key, and line breaks are dropped.
        let url = key.replace(['\t', '\r', '\n'], "");
        let (bucket, key) = ObjectStore::S3.split_url(url.split('?').next().unwrap_or_default()).map_err(permanent)?;
        return Ok((bucket.to_owned(), key.trim_start_matches('/').to_owned()));
    };
    if looks_like_a_url(key) {
        return Err(permanent("beside bucket_name, bucket_key must be a bare key, but it starts as a URL does"));
    }
    Ok((bucket.to_owned(), key.to_owned()))
}

/// Whether Python's `urlsplit` finds a scheme or a host in the text.
fn looks_like_a_url(text: &str) -> bool {
    let is_scheme = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter))
    };
    let has_host = text.strip_prefix("//").is_some_and(|rest| rest.starts_with(|first: char| !"/?#".contains(first)));
    has_host || text.split_once(':').is_some_and(|(name, _)| is_scheme(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_as_airflow_reads_them() {
        let key = |bucket, key| locate(bucket, key).map(|(_, key)| key).ok();
        assert_eq!(key(None, "s3://lake//in/a#1.csv").as_deref(), Some("in/a#1.csv"));
        assert_eq!(key(None, "s3a://lake/part-?.csv").as_deref(), Some("part-"));
        assert_eq!(key(Some("lake"), "/in/10:00?.csv").as_deref(), Some("/in/10:00?.csv"));
        assert_eq!(
            [key(None, "in/a"), key(Some("lake"), "s3://lake/a"), key(Some("lake"), "//in/a")],
            [None, None, None]
        );
    }
}
