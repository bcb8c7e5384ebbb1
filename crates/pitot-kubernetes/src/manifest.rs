//! Builds a task's pod from the executor's template, the task's own settings, and the fields that Pitot sets.

use pitot_model::definition::{PodSettings, task_container};
use pitot_model::digest;
use pitot_model::record::{Attempt, TaskContext};
use serde_json::{Value, json};

use crate::merge::{EmptyValues, items, merge};

/// The name of the container that runs the task, as in Airflow.
pub(crate) const TASK_CONTAINER: &str = "base";
/// The label by which an executor finds its own pods.
pub(crate) const OWNER_LABEL: &str = "pitot/executor";
pub(crate) const ATTEMPT_ANNOTATION: &str = "pitot/attempt";
const COMMAND: [&str; 2] = ["pitot", "run-attempt"];
/// The most characters in a label's value, and in the name of a pod that is also its host name.
const LABEL_LENGTH: usize = 63;
const DIGEST_LENGTH: usize = 12;

/// A pod that is ready to be created.
pub struct Manifest(pub(crate) Value);

/// Why no pod can be made for a task.
#[derive(Debug, thiserror::Error)]
pub enum Unbuildable {
    /// The task's file has settings that Pitot does not understand.
    #[error("{0}")]
    Refused(String),
    /// The task's settings name another namespace than the executor's.
    #[error("its pod settings name the namespace {asked}, and this executor creates pods only in {own}")]
    OtherNamespace {
        /// The namespace that the task names.
        asked: Value,
        /// The executor's namespace.
        own: String,
    },
    /// Neither the task nor the executor names an image.
    #[error("its pod has no image: give the task one, or start the executor with --pod-image")]
    NoImage,
}

/// What all pods of one executor have in common.
pub(crate) struct Blueprint {
    pub namespace: String,
    /// The value of [`OWNER_LABEL`].
    pub owner: String,
    pub template: Value,
}

impl Blueprint {
    /// Returns the name of an attempt's pod. It is the same after a restart, so that no attempt gets two pods.
    pub fn name(&self, attempt: Attempt, context: &TaskContext) -> String {
        let words = format!("{} {}", context.run.dag.id, context.label()).to_ascii_lowercase();
        let words = words.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let unique = digest([self.owner.as_str(), &json!(attempt).to_string()]);
        with_digest(&Vec::from_iter(words).join("-"), &unique)
    }

    /// `variables` are added to the environment of the task's container.
    pub fn build(
        &self,
        attempt: Attempt,
        context: &TaskContext,
        variables: &[(&str, &str)],
    ) -> Result<Manifest, Unbuildable> {
        let empty_values = if context.is_from_airflow() { EmptyValues::Yield } else { EmptyValues::Win };
        let mut pod = self.with_settings(context.task().pod.as_deref(), empty_values)?;

        let metadata = &mut pod["metadata"];
        metadata["name"] = self.name(attempt, context).into();
        metadata["namespace"] = self.namespace.as_str().into();
        for (key, value) in identity(context) {
            metadata["labels"][key] = label_value(&value).into();
            metadata["annotations"][key] = value.into();
        }
        metadata["labels"][OWNER_LABEL] = self.owner.as_str().into();
        metadata["annotations"][ATTEMPT_ANNOTATION] = json!(attempt).to_string().into();
        // The scheduler decides on retries.
        pod["spec"]["restartPolicy"] = "Never".into();

        let container = task_container(&mut pod);
        container["name"] = TASK_CONTAINER.into();
        // A command of the template's own is a wrapper, which gets Pitot's command as its arguments.
        if items(&container["command"]).is_empty() {
            container["command"] = json!(COMMAND);
            container["args"] = json!([]);
        } else {
            container["args"] = json!(COMMAND);
        }
        if container["terminationMessagePolicy"].is_null() {
            container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        }
        let added = variables.iter().map(|(name, value)| json!({"name": name, "value": value}));
        container["env"] = items(&container["env"]).iter().cloned().chain(added).collect();
        Ok(Manifest(pod))
    }

    fn with_settings(&self, settings: Option<&PodSettings>, empty_values: EmptyValues) -> Result<Value, Unbuildable> {
        if let Some(refusal) = settings.and_then(|settings| settings.refusal.clone()) {
            return Err(Unbuildable::Refused(refusal));
        }
        let template = settings.and_then(|settings| settings.template.as_ref()).unwrap_or(&self.template);
        let overrides = settings.and_then(|settings| settings.overrides.as_ref()).unwrap_or(&Value::Null);
        let asked = &overrides["metadata"]["namespace"];
        if !asked.is_null() && *asked != self.namespace {
            return Err(Unbuildable::OtherNamespace { asked: asked.clone(), own: self.namespace.clone() });
        }
        let mut pod = merge(template, overrides, empty_values);
        let image = &mut task_container(&mut pod)["image"];
        if image.is_null() || *image == "" {
            *image = self.template["spec"]["containers"][0]["image"].clone();
        }
        if image.is_null() {
            return Err(Unbuildable::NoImage);
        }
        Ok(pod)
    }
}

/// Returns the labels that tell people which task a pod runs. They have Airflow's names.
fn identity(context: &TaskContext) -> Vec<(&'static str, String)> {
    let mut labels = vec![
        ("dag_id", context.run.dag.id.to_string()),
        ("task_id", context.task().id.to_string()),
        ("run_id", context.run.run.run_id.to_string()),
        ("try_number", context.instance.try_number.to_string()),
    ];
    labels.extend(context.instance.map_index.map(|index| ("map_index", index.to_string())));
    labels
}

/// Returns `text` if a label can hold it, and otherwise what a label can hold of it, with a digest.
fn label_value(text: &str) -> String {
    let allowed: String =
        text.matches(|letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter)).collect();
    let allowed = allowed.trim_matches(['-', '_', '.']);
    if allowed == text && text.len() <= LABEL_LENGTH { text.to_owned() } else { with_digest(allowed, &digest([text])) }
}

/// Joins the start of some ASCII text and the start of a digest, within the length of a label.
fn with_digest(text: &str, digest: &str) -> String {
    let start = text[..text.len().min(LABEL_LENGTH - DIGEST_LENGTH - 1)].trim_end_matches('-');
    format!("{start}-{}", &digest[..DIGEST_LENGTH]).trim_start_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_a_valid_label_of_its_own() {
        assert_eq!(label_value("load.orders_2"), "load.orders_2");
        let texts = ["manual__2027-01-01T00:00:00+00:00", "загрузка", "выгрузка", "_x_", &"a".repeat(250)];
        let labels = texts.map(label_value);
        for label in &labels {
            let ends = [label.chars().next(), label.chars().last()];
            assert!(ends.iter().all(|end| end.is_some_and(|end| end.is_ascii_alphanumeric())), "{label}");
            assert!(label.len() <= LABEL_LENGTH && label.is_ascii() && !label.contains([':', '+']), "{label}");
        }
        assert_ne!(labels[1], labels[2]);
    }
}
