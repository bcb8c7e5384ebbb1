//! Merges one pod over another, by the rules of `PodGenerator.reconcile_pods` in Airflow's cncf-kubernetes provider.
//!
//! A field that both pods have is taken whole from the upper one. The exceptions are named here.

use serde_json::Value;

/// The lists of a container that are joined.
const CONTAINER_LISTS: [&str; 5] = ["volumeMounts", "env", "envFrom", "ports", "volumeDevices"];

/// What becomes of a value such as `false`, `0` or `[]` in the upper pod, where the lower pod has that field too.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EmptyValues {
    Win,
    /// The lower pod's value stays, as it does in Airflow.
    Yield,
}

/// Both pods must have passed [`pitot_model::definition::check_pod`].
pub(crate) fn merge(lower: &Value, upper: &Value, empty_values: EmptyValues) -> Value {
    let fields = |lower: &Value, upper: &Value, joined: &[&str]| merge_fields(lower, upper, joined, empty_values);
    let container = |lower: &Value, upper: &Value| fields(lower, upper, &CONTAINER_LISTS);

    let mut metadata = fields(&lower["metadata"], &upper["metadata"], &[]);
    for key in ["labels", "annotations"] {
        let entries = [lower, upper].into_iter().filter_map(|pod| pod["metadata"][key].as_object()).flatten();
        metadata[key] = entries.map(|(name, value)| (name.clone(), value.clone())).collect();
    }

    let mut spec = fields(&lower["spec"], &upper["spec"], &["volumes"]);

    // Containers are matched by their position.
    let mut containers = items(&lower["spec"]["containers"]).to_vec();
    for (position, own) in items(&upper["spec"]["containers"]).iter().enumerate() {
        match containers.get_mut(position) {
            Some(inherited) => *inherited = container(inherited, own),
            None => containers.push(own.clone()),
        }
    }
    spec["containers"] = containers.into();

    // Init containers are matched by their name.
    let mut init_containers = items(&lower["spec"]["initContainers"]).to_vec();
    for own in items(&upper["spec"]["initContainers"]) {
        match init_containers.iter_mut().find(|inherited| inherited["name"] == own["name"]) {
            Some(inherited) => *inherited = container(inherited, own),
            None => init_containers.push(own.clone()),
        }
    }
    spec["initContainers"] = init_containers.into();

    serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn merge_fields(lower: &Value, upper: &Value, joined: &[&str], empty_values: EmptyValues) -> Value {
    let mut merged = lower.as_object().cloned().unwrap_or_default();
    for (key, value) in upper.as_object().into_iter().flatten() {
        match (merged.get_mut(key), value) {
            (_, Value::Null) => {}
            (Some(Value::Array(inherited)), Value::Array(own)) if joined.contains(&key.as_str()) => {
                inherited.extend(own.iter().cloned());
            }
            (Some(inherited), _) if empty_values == EmptyValues::Yield && is_empty(value) && !inherited.is_null() => {}
            _ => drop(merged.insert(key.clone(), value.clone())),
        }
    }
    merged.into()
}

/// Whether Python takes the value as false. It takes an object of the Kubernetes client as true, even an empty one.
fn is_empty(value: &Value) -> bool {
    *value == false || *value == 0 || *value == "" || value.as_array().is_some_and(Vec::is_empty)
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn false_overrides_true_except_in_an_airflow_file() {
        let lower = json!({"spec": {"hostNetwork": true}});
        let upper = json!({"spec": {"hostNetwork": false, "automountServiceAccountToken": false}});
        for (empty_values, host_network) in [(EmptyValues::Win, false), (EmptyValues::Yield, true)] {
            let spec = &merge(&lower, &upper, empty_values)["spec"];
            assert_eq!(spec["hostNetwork"], host_network);
            assert_eq!(spec["automountServiceAccountToken"], false);
        }
    }
}
