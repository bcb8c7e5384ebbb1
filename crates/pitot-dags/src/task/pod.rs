//! The `pod` key, which says what a task asks of its pod under the Kubernetes executor.

use pitot_model::definition::{PodSettings, check_pod_overrides, parse_quantity, task_container};
use serde_json::{Value, json};

use crate::read::Field;
use crate::schema::{Definitions, Key, Keys, Shape, Type};

pub const POD: Shape = Shape::new("pod", &[Keys::List(POD_KEYS)]);
const POD_KEYS: &[Key] = &[
    Key::new("image", Type::Text, "The image in which the task runs. It must hold `pitot`."),
    Key::new("resources", Type::Mapping(&RESOURCES), "The requests and limits of the task's container."),
    Key::new(
        "template",
        Type::Custom(template_schema),
        "A pod, or the name of a file that holds one. It is merged over the executor's template.",
    ),
];
const RESOURCES: Shape = Shape::new("podResources", &[Keys::List(RESOURCES_KEYS)]);
const RESOURCES_KEYS: &[Key] = &[
    Key::new("requests", Type::Pairs, "What is set aside for the task, as in `{cpu: 500m, memory: 1Gi}`."),
    Key::new("limits", Type::Pairs, "The most that the task may use, as in `{memory: 2Gi}`."),
];

fn template_schema(_: &mut Definitions) -> Value {
    json!({"type": ["object", "string", "null"]})
}

/// The keys under `pod`. A task inherits each one that it does not set itself.
#[derive(Clone, Default)]
pub struct PodKeys {
    image: Option<String>,
    resources: Option<Value>,
    template: Option<Value>,
}

impl PodKeys {
    /// Overrides the keys that `pod` sets. Null undoes an inherited value.
    pub fn apply(&mut self, pod: Field) {
        for field in pod.mapping(&POD).iter() {
            let value = field.given();
            match field.key {
                "image" => self.image = value.and_then(Field::fixed_name),
                "resources" => self.resources = value.map(resources),
                "template" => self.template = value.and_then(template),
                _ => {}
            }
        }
    }

    pub fn to_settings(&self) -> PodSettings {
        let mut pod = self.template.clone().unwrap_or_else(|| json!({}));
        if let Some(image) = &self.image {
            task_container(&mut pod)["image"] = json!(image);
        }
        if let Some(resources) = &self.resources {
            task_container(&mut pod)["resources"] = resources.clone();
        }
        PodSettings { overrides: Some(pod), ..PodSettings::default() }
    }
}

fn resources(field: Field) -> Value {
    let amount = |resource: Field| {
        let check = |text: &str| parse_quantity(text).map(|_| text.to_owned());
        Some((resource.key.to_owned(), resource.parsed("an amount such as `2`, `500m` or `1Gi`", check)?))
    };
    let fields = field.mapping(&RESOURCES);
    let amounts = |list: Field| Some((list.key.to_owned(), Value::from_iter(list.given()?.pairs(amount)?)));
    fields.iter().filter_map(amounts).collect()
}

fn template(field: Field) -> Option<Value> {
    let pod = if field.is_mapping() {
        field.json()?
    } else {
        let (name, text) = field.side_file()?;
        field.check(parse_pod(&text).map_err(|error| format!("{name} is not valid YAML: {error}")))?
    };
    field.check(check_pod_overrides(&pod).map_err(|error| format!("the pod template is not valid: {error}")))?;
    Some(pod)
}

/// Reads the YAML of a pod as kubectl does, for which `0644` is an octal number.
pub fn parse_pod(yaml: &str) -> Result<Value, serde_saphyr::Error> {
    serde_saphyr::from_str_with_options(
        yaml,
        serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false },
    )
}
