//! Events of Azure Blob Storage, as Event Grid delivers them in its own schema or as CloudEvents.

use pitot_model::ObjectStore;
use pitot_model::record::ObjectNotification;
use serde_json::Value;

use super::{NotificationError, json, text};

/// What one request of Event Grid holds.
#[derive(Debug, PartialEq)]
pub enum Delivery {
    /// The blobs that were written or renamed. Other events name none.
    Objects(Vec<ObjectNotification>),
    /// Event Grid starts a subscription only if the reply repeats this code.
    Validation(String),
}

/// Reads one event, or a list of them.
pub fn parse(body: &[u8]) -> Result<Delivery, NotificationError> {
    let events = match json(body)? {
        Value::Array(events) => events,
        event => vec![event],
    };
    let mut objects = Vec::new();
    for event in &events {
        let kind = event["eventType"].as_str().or(event["type"].as_str());
        match kind.ok_or(NotificationError::UnknownShape("it has neither eventType nor type"))? {
            "Microsoft.EventGrid.SubscriptionValidationEvent" => {
                return Ok(Delivery::Validation(text(event, "/data/validationCode")?.to_owned()));
            }
            // These calls make an empty file, and another event follows once its content is there.
            _ if matches!(event["data"]["api"].as_str(), Some("CreateFile" | "SftpCreate")) => {}
            "Microsoft.Storage.BlobCreated" | "Microsoft.Storage.BlobRenamed" => objects.push(blob_of(event)?),
            _ => {}
        }
    }
    Ok(Delivery::Objects(objects))
}

fn blob_of(event: &Value) -> Result<ObjectNotification, NotificationError> {
    let path = text(event, "/subject")?.strip_prefix("/blobServices/default/containers/");
    let names = path.and_then(|path| path.split_once('/'));
    match names.and_then(|(container, rest)| Some((container, rest.strip_prefix("blobs/")?))) {
        Some((container, key)) => {
            Ok(ObjectNotification { store: ObjectStore::Azure, bucket: container.into(), key: key.into() })
        }
        None => Err(NotificationError::UnknownShape("its subject names no blob")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Delivery, parse};

    #[test]
    fn only_finished_blobs_count_in_either_schema() {
        let subject = |key: &str| format!("/blobServices/default/containers/blobs/blobs/{key}");
        let events = json!([
            {"eventType": "Microsoft.Storage.BlobCreated", "subject": subject("a/blobs/b +%20")},
            {"eventType": "Microsoft.Storage.BlobCreated", "subject": subject("open"), "data": {"api": "CreateFile"}},
            {"eventType": "Microsoft.Storage.BlobDeleted", "subject": subject("gone")},
            {"specversion": "1.0", "type": "Microsoft.Storage.BlobRenamed", "subject": subject("moved")},
        ]);
        let Ok(Delivery::Objects(objects)) = parse(events.to_string().as_bytes()) else { panic!("it is refused") };
        let names = Vec::from_iter(objects.iter().map(|object| format!("{}: {}", object.bucket, object.key)));
        assert_eq!(names, ["blobs: a/blobs/b +%20", "blobs: moved"]);

        let elsewhere = json!({"type": "Microsoft.Storage.BlobCreated", "subject": "/fileServices/default/a"});
        assert!(parse(elsewhere.to_string().as_bytes()).unwrap_err().to_string().contains("names no blob"));
    }
}
