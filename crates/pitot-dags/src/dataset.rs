//! Reads a `dataset:` document.

use pitot_model::DatasetName;
use pitot_model::definition::Dataset;
use serde_json::{Value, json};

use crate::cross_file::NameKind;
use crate::for_each::FOR_EACH;
use crate::read::Field;
use crate::schema::{Key, Keys, PLACEHOLDER, Shape, Type};
use crate::task::{self, ALERTS};
use crate::watch;

pub const DATASET: Shape = Shape::new("dataset", &[Keys::List(DATASET_KEYS)]).overriding(dataset_overrides);
const DATASET_KEYS: &[Key] = &[
    Key::new("dataset", Type::Text, "The dataset's name: any text, such as `dwh.orders` or `s3://lake/orders`."),
    Key::new("description", Type::Text, "Shown in listings."),
    Key::new(
        "watch",
        Type::Mapping(&watch::WATCH),
        "Turns changes in a bucket, a folder, a database or a URL into events.",
    ),
    Key::new("freshness", Type::Duration, "How long it may go without an event."),
    Key::new("on_late", ALERTS, "Sent when `freshness` passes without an event."),
    FOR_EACH,
];

/// Allows `x-` keys, which hold anchors.
fn dataset_overrides() -> Value {
    json!({"patternProperties": {"^x-": true, PLACEHOLDER: true}})
}

pub fn read(document: Field) -> Option<Dataset> {
    let fields = document.titled_mapping("a dataset", &DATASET);
    if fields.get("freshness").is_none() {
        fields.refuse_without("freshness", &["on_late"]);
    }
    Some(Dataset {
        project: document.reader.project.clone(),
        folder: document.reader.relative_folder(),
        description: fields.optional("description", task::description),
        watch: fields.optional("watch", watch::read),
        freshness: fields.optional("freshness", Field::duration),
        on_late: fields.or_default("on_late", task::alert_senders),
        asset: None,
        name: fields.required("dataset", |name| {
            Some(name.define(NameKind::Dataset, name.dataset_name()?.as_name().clone()).map(DatasetName::from))
        })?,
    })
}
