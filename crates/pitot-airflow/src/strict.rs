//! Deserializes JSON from Python so that an unknown or missing key is an error, at any depth.
//!
//! `deny_unknown_fields` alone cannot do that. It lets a missing `Option` pass, and the model's types must not have it,
//! since they are also read from a store that another release may have written. So the result is serialized again, and
//! its keys are compared with those given. A type that skips a field when it is serialized cannot be read this way.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// How some JSON differs from the type that it should have.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Mismatch {
    /// Serde itself refused it.
    #[error(transparent)]
    Refused(#[from] serde_json::Error),
    #[error("the key {0} is unknown")]
    UnknownKey(String),
    #[error("the key {0} is missing")]
    MissingKey(String),
}

pub(crate) fn parse<T: Serialize + DeserializeOwned>(given: &Value) -> Result<T, Mismatch> {
    let parsed = T::deserialize(given)?;
    compare_keys(given, &serde_json::to_value(&parsed)?)?;
    Ok(parsed)
}

fn compare_keys(given: &Value, expected: &Value) -> Result<(), Mismatch> {
    if let (Value::Object(given), Value::Object(expected)) = (given, expected) {
        for (key, value) in given {
            let counterpart = expected.get(key).ok_or_else(|| Mismatch::UnknownKey(key.clone()))?;
            compare_keys(value, counterpart)?;
        }
        if let Some(key) = expected.keys().find(|key| !given.contains_key(key.as_str())) {
            return Err(Mismatch::MissingKey(key.clone()));
        }
    }
    if let (Value::Array(given), Value::Array(expected)) = (given, expected) {
        for (item, counterpart) in given.iter().zip(expected) {
            compare_keys(item, counterpart)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use pitot_model::definition::Outlet;
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_checked_in_types_that_stay_lenient_for_the_store() {
        let outlets = json!([{"dataset": "a", "partition": null, "extra": {"any key": 1}}]);
        assert!(parse::<Vec<Outlet>>(&outlets).is_ok());

        for (outlets, message) in [
            (json!([{"dataset": "a", "partiton": null, "extra": null}]), "the key partiton is unknown"),
            (json!([{"dataset": "a", "extra": null}]), "the key partition is missing"),
        ] {
            assert_eq!(parse::<Vec<Outlet>>(&outlets).unwrap_err().to_string(), message);
            assert!(serde_json::from_value::<Vec<Outlet>>(outlets).is_ok());
        }
    }
}
