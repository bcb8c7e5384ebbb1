//! Notifications of Google Cloud Storage, as a push subscription of Pub/Sub sends them.

use pitot_model::ObjectStore;
use pitot_model::record::ObjectNotification;

use super::{NotificationError, json, text};

/// Returns the objects that a message says were created. Other events name none.
pub fn parse(body: &[u8]) -> Result<Vec<ObjectNotification>, NotificationError> {
    let push = json(body)?;
    let (bucket, key) = if push["message"].is_object() {
        if text(&push, "/message/attributes/eventType")? != "OBJECT_FINALIZE" {
            return Ok(Vec::new());
        }
        (text(&push, "/message/attributes/bucketId")?, text(&push, "/message/attributes/objectId")?)
    } else if push["kind"] == "storage#object" {
        // An unwrapped message is just the object, whatever has happened to it. The check shows whether it is there.
        (text(&push, "/bucket")?, text(&push, "/name")?)
    } else {
        return Err(NotificationError::UnknownShape("it is neither a message of Pub/Sub nor an object of GCS"));
    };
    Ok(vec![ObjectNotification { store: ObjectStore::Gcs, bucket: bucket.into(), key: key.into() }])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::parse;

    fn keys(message: Value) -> Result<Vec<String>, String> {
        let objects = parse(message.to_string().as_bytes()).map_err(|error| error.to_string())?;
        Ok(objects.iter().map(|object| format!("{}/{}", object.bucket, object.key)).collect())
    }

    #[test]
    fn only_a_new_object_counts_and_its_name_is_not_decoded() {
        let push =
            |event| json!({"message": {"attributes": {"eventType": event, "bucketId": "b", "objectId": "a+%20"}}});
        assert_eq!(keys(push("OBJECT_FINALIZE")).unwrap(), ["b/a+%20"]);
        assert_eq!(keys(push("OBJECT_METADATA_UPDATE")), Ok(vec![]));
        assert_eq!(keys(json!({"kind": "storage#object", "bucket": "b", "name": "a"})).unwrap(), ["b/a"]);
        assert!(keys(json!({"message": {"data": ""}})).unwrap_err().contains("message.attributes.eventType"));
        assert!(keys(json!({"Records": []})).unwrap_err().contains("not a bucket notification"));
    }
}
