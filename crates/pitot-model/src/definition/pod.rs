//! What a task asks of the pod that the Kubernetes executor makes for it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A task's own settings for its pod. Each pod here is in the JSON form of Kubernetes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodSettings {
    /// A pod that takes the place of the executor's template.
    pub template: Option<Value>,
    /// A pod that is merged over the template.
    pub overrides: Option<Value>,
    /// Why Pitot cannot make the pod that an Airflow file asks for. The executor fails the task with this reason.
    pub refusal: Option<String>,
}

/// Why some JSON cannot be part of a task's pod.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidPod {
    /// The part at this path has the wrong type.
    #[error("{path} must be {expected}")]
    WrongType {
        /// The keys that lead to the part, such as `spec.containers`.
        path: String,
        /// What it should have been.
        expected: &'static str,
    },
    /// This key stands at the top of the pod.
    #[error("a pod has `metadata` and `spec`, but no `{0}`")]
    UnknownKey(String),
    /// The object is of this other kind.
    #[error("its kind is {0}, and must be Pod")]
    OtherKind(Value),
    /// The task's container has arguments of its own.
    #[error("the first container has `args`, but those are Pitot's, since they start the task")]
    HasArguments,
}

/// Checks the parts of a pod that Pitot merges. Kubernetes checks the rest when the pod is created.
pub fn check_pod(pod: &Value) -> Result<(), InvalidPod> {
    let Value::Object(keys) = pod else { return Err(wrong_type("a pod", "a mapping")) };
    if let Some(kind) = keys.get("kind").filter(|kind| *kind != "Pod") {
        return Err(InvalidPod::OtherKind(kind.clone()));
    }
    if let Some(key) = keys.keys().find(|key| !["apiVersion", "kind", "metadata", "spec"].contains(&key.as_str())) {
        return Err(InvalidPod::UnknownKey(key.clone()));
    }
    for path in ["metadata", "metadata.labels", "metadata.annotations", "spec"] {
        if !matches!(path.split('.').fold(pod, |part, key| &part[key]), Value::Null | Value::Object(_)) {
            return Err(wrong_type(path, "a mapping"));
        }
    }
    for list in ["containers", "initContainers"] {
        for container in mappings(&pod["spec"][list], &format!("spec.{list}"))? {
            mappings(&container["env"], &format!("`env` in spec.{list}"))?;
        }
    }
    Ok(())
}

/// Like [`check_pod`], for a pod that is merged over the template.
pub fn check_pod_overrides(pod: &Value) -> Result<(), InvalidPod> {
    check_pod(pod)?;
    match pod["spec"]["containers"][0]["args"].as_array() {
        Some(arguments) if !arguments.is_empty() => Err(InvalidPod::HasArguments),
        _ => Ok(()),
    }
}

fn mappings<'a>(list: &'a Value, path: &str) -> Result<&'a [Value], InvalidPod> {
    match list {
        Value::Null => Ok(&[]),
        Value::Array(items) if items.iter().all(Value::is_object) => Ok(items),
        _ => Err(wrong_type(path, "a list of mappings")),
    }
}

fn wrong_type(path: &str, expected: &'static str) -> InvalidPod {
    InvalidPod::WrongType { path: path.to_owned(), expected }
}

/// Returns the first container of a pod that has passed [`check_pod`], which runs the task. A missing one is added.
pub fn task_container(pod: &mut Value) -> &mut Value {
    let containers = &mut pod["spec"]["containers"];
    if containers[0].is_null() {
        *containers = serde_json::json!([{}]);
    }
    &mut containers[0]
}

/// Reads an amount as Kubernetes writes it, such as `2`, `500m` or `1.5Gi`.
pub fn parse_quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "n" => 1e-9,
        "u" => 1e-6,
        "m" => 1e-3,
        suffix => {
            let power =
                |suffixes: [&str; 6]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32 + 1);
            let decimal = power(["k", "M", "G", "T", "P", "E"]).map(|power| 1000_f64.powi(power));
            decimal.or(power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1024_f64.powi(power)))?
        }
    };
    number.parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| number * factor)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        for (text, amount) in [("2", 2.0), ("500m", 0.5), ("1.5Ki", 1536.0), ("2G", 2e9), ("1e3", 1000.0)] {
            assert_eq!(parse_quantity(text), Some(amount), "{text}");
        }
        for text in ["", "1GB", "1K", "1 Gi", "Gi", "-1", "inf", "1é"] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }

    #[test]
    fn a_pod_that_cannot_be_merged_is_refused() {
        for (pod, message) in [
            (json!([]), "a pod must be a mapping"),
            (json!({"kind": "Job"}), r#"its kind is "Job", and must be Pod"#),
            (json!({"containers": []}), "a pod has `metadata` and `spec`, but no `containers`"),
            (json!({"metadata": {"labels": ["a"]}}), "metadata.labels must be a mapping"),
            (json!({"spec": {"containers": ["base"]}}), "spec.containers must be a list of mappings"),
            (
                json!({"spec": {"containers": [{"env": {"A": "b"}}]}}),
                "`env` in spec.containers must be a list of mappings",
            ),
        ] {
            assert_eq!(check_pod(&pod).unwrap_err().to_string(), message);
        }
    }
}
