//! Bucket notifications from AWS (directly, through SNS or through EventBridge) and MinIO.

use pitot_model::ObjectStore;
use pitot_model::record::ObjectNotification;
use serde_json::Value;

use super::{NotificationError, json, text};
use crate::aws::form_decode;

/// Returns the objects that a notification says were created. Other events, and test events, name none.
pub fn parse(body: &[u8]) -> Result<Vec<ObjectNotification>, NotificationError> {
    let message = json(body)?;
    match message["Type"].as_str() {
        Some("Notification") => created_objects(&json(text(&message, "/Message")?.as_bytes())?),
        Some("SubscriptionConfirmation") => {
            let url: String =
                text(&message, "/SubscribeURL")?.chars().filter(|c| !c.is_control()).take(1_500).collect();
            Err(NotificationError::Unconfirmed(url))
        }
        Some("UnsubscribeConfirmation") => Ok(Vec::new()),
        _ => created_objects(&message),
    }
}

fn created_objects(message: &Value) -> Result<Vec<ObjectNotification>, NotificationError> {
    if let Some(records) = message["Records"].as_array() {
        return records.iter().filter_map(|record| from_record(record).transpose()).collect();
    }
    match message["detail-type"].as_str() {
        Some("Object Created") => from_event_bridge(message),
        Some(_) => Ok(Vec::new()),
        None if message["Event"] == "s3:TestEvent" => Ok(Vec::new()),
        None => Err(NotificationError::UnknownShape("it has neither Records nor detail-type")),
    }
}

fn from_record(record: &Value) -> Result<Option<ObjectNotification>, NotificationError> {
    // MinIO's event names keep the `s3:` prefix that AWS drops.
    if !text(record, "/eventName")?.trim_start_matches("s3:").starts_with("ObjectCreated:") {
        return Ok(None);
    }
    let key = form_decode(text(record, "/s3/object/key")?);
    Ok(Some(ObjectNotification { store: ObjectStore::S3, bucket: text(record, "/s3/bucket/name")?.into(), key }))
}

/// Reads an EventBridge event. AWS does not say whether its keys are encoded. A notification only prompts a check, so
/// the key is returned both as it is and decoded.
fn from_event_bridge(event: &Value) -> Result<Vec<ObjectNotification>, NotificationError> {
    let bucket = text(event, "/detail/bucket/name")?;
    let key = text(event, "/detail/object/key")?;
    let mut keys = vec![key.to_owned(), form_decode(key)];
    keys.dedup();
    Ok(keys.into_iter().map(|key| ObjectNotification { store: ObjectStore::S3, bucket: bucket.into(), key }).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(event: &str, key: &str) -> Value {
        json!({"eventName": event, "s3": {"bucket": {"name": "lake"}, "object": {"key": key}}})
    }

    fn keys(message: &Value) -> Result<Vec<String>, String> {
        let objects = parse(message.to_string().as_bytes()).map_err(|error| error.to_string())?;
        Ok(objects.iter().map(|object| format!("{}/{}", object.bucket, object.key)).collect())
    }

    #[test]
    fn only_created_objects_count_and_their_keys_are_decoded() {
        let records = [
            record("ObjectCreated:Put", "a+b%2Bc.csv"),
            record("ObjectRemoved:Delete", "gone"),
            record("s3:ObjectCreated:CompleteMultipartUpload", "dt%3D1%2F%C3%A9%0A"),
        ];
        let message = json!({"Records": records});
        assert_eq!(keys(&message).unwrap(), ["lake/a b+c.csv", "lake/dt=1/é\n"]);
        assert_eq!(keys(&json!({"Type": "Notification", "Message": message.to_string()})), keys(&message));
    }

    #[test]
    fn an_event_bridge_key_is_returned_as_it_is_and_decoded() {
        let event = |kind, key| json!({"detail-type": kind, "detail": record("", key)["s3"]});
        assert_eq!(keys(&event("Object Created", "a/b")).unwrap(), ["lake/a/b"]);
        assert_eq!(keys(&event("Object Created", "a+b")).unwrap(), ["lake/a+b", "lake/a b"]);
        assert_eq!(keys(&event("Object Deleted", "a")), Ok(vec![]));
    }

    #[test]
    fn a_test_event_gives_nothing() {
        assert_eq!(keys(&json!({"Service": "Amazon S3", "Event": "s3:TestEvent"})), Ok(vec![]));
    }

    #[test]
    fn a_subscription_is_left_to_the_operator() {
        let message = json!({"Type": "SubscriptionConfirmation", "SubscribeURL": "https://sns.example/?Token=1"});
        assert!(keys(&message).unwrap_err().ends_with("open https://sns.example/?Token=1"));
    }

    #[test]
    fn other_input_is_refused_with_the_reason() {
        assert!(matches!(parse(b"{"), Err(NotificationError::NotJson(_))));
        assert!(keys(&json!([1])).unwrap_err().contains("not a bucket notification"));
        assert!(keys(&json!({"Records": [record("ObjectCreated:Put", "")]})).unwrap_err().contains("s3.object.key"));
    }
}
