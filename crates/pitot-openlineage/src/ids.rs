//! The ids of runs and tries. They are those of Airflow's OpenLineage provider, so that its events and macros name the
//! same runs as Pitot's events.
//!
//! The provider makes an id from the logical date, which in Airflow belongs to one run. In Pitot, several runs may
//! share a date, so the run's own id goes into the hash too, unless the schedule has made the run. `openlineage.py` in
//! the crate `pitot-airflow` makes the provider do the same.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use pitot_model::record::Run;
use pitot_model::time::{Time, isoformat};
use uuid::Uuid;

/// How many bits of the hash an id holds.
const HASH_BITS: u32 = 76;
const VERSION: u128 = 7 << HASH_BITS;
const VARIANT_MASK: u128 = 0b11 << 62;
const VARIANT: u128 = 0b10 << 62;

/// Returns the id of a run that has been cleared `clear_number` times.
pub fn of_run(namespace: &str, run: &Run, clear_number: u64) -> Uuid {
    within(run, format!("{namespace}.{}.{clear_number}", run.dag))
}

/// Returns the id of one try of a task instance.
pub fn of_try(namespace: &str, run: &Run, task: &str, try_number: u32, map_index: Option<u32>) -> Uuid {
    let map_index = map_index.map_or(-1, i64::from);
    within(run, format!("{namespace}.{}.{task}.{try_number}.{map_index}", run.dag))
}

fn within(run: &Run, name: String) -> Uuid {
    let is_known_by_its_date = run.kind.is_timed() && run.partition.is_none();
    let name = if is_known_by_its_date { name } else { format!("{name}.{}", run.run_id) };
    static_uuid(run.logical_date, &name)
}

/// Returns what `generate_static_uuid` of OpenLineage's Python client returns: a UUID of version 7 with a hash in place
/// of its random bits.
fn static_uuid(instant: Time, name: &str) -> Uuid {
    // Python goes by way of seconds in a float, which can lose a millisecond.
    let milliseconds = (instant.timestamp_micros() as f64 / 1e6 * 1e3) as i64;
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, format!("{}{name}", isoformat(instant)).as_bytes());
    let hash_start = hash.as_ref().iter().take(16).fold(0_u128, |bits, byte| (bits << 8) | u128::from(*byte));
    let bits = ((milliseconds as u128) << 80) | VERSION | (hash_start >> (128 - HASH_BITS));
    Uuid::from_u128((bits & !VARIANT_MASK) | VARIANT)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ids are those of openlineage-python 1.56.0.
    #[test]
    fn ids_are_those_of_the_python_client() {
        let cases = [
            ("2026-03-01T00:00:00+00:00", "019ca6b1-dc00-730f-bd30-21f36ff27745"),
            ("2026-03-01T07:08:09.123456+00:00", "019ca839-d823-7fd0-981e-5b89d65de5d6"),
            ("2004-09-01T03:28:40.021000+00:00", "00feb809-7254-7449-b8e0-c8fb083621ab"),
            ("1969-07-20T00:00:00+00:00", "fffcae46-b400-7203-a348-e2e2371889f5"),
        ];
        for (instant, id) in cases {
            assert_eq!(static_uuid(instant.parse().unwrap(), "prod.café.0").to_string(), id, "{instant}");
        }
    }
}
