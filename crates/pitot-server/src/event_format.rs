//! The forms in which a dataset event may be published: Pitot's own, a CloudEvent, or an array of either.

use axum::http::StatusCode;
use percent_encoding::percent_decode_str;
use pitot_core::record::NewEvent;
use pitot_core::text::suggest;
use pitot_core::{JsonMap, limits, time};
use serde_json::Value;

use crate::extract::parse_json;
use crate::problem::Problem;

const FIELDS: [&str; 6] = ["dataset", "id", "source", "partition", "time", "extra"];
/// The same over HTTP and NATS, so that an id means the same on both.
const DEFAULT_SOURCE: &str = "api";
const RESERVED_SOURCES: &str = "pitot:";

/// Reads all events of a message, or none. `headers` have lower-case names. An event without an id gets one made of
/// `identity`, which must differ between messages.
pub fn parse(body: &[u8], headers: &[(String, String)], identity: &str) -> Result<Vec<NewEvent>, Problem> {
    let binary_mode = headers.iter().any(|(name, _)| name == "ce-specversion");
    let items = match if binary_mode { from_headers(body, headers)? } else { parse_json(body)? } {
        Value::Array(items) => items,
        single => return read(single, identity).map(|event| vec![event]).map_err(Problem::invalid),
    };
    if items.len() > limits::EVENTS_PER_REQUEST {
        let detail = format!("the array holds {} events; the limit is {}", items.len(), limits::EVENTS_PER_REQUEST);
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    let numbered = items.into_iter().enumerate().map(|(index, item)| {
        read(item, &format!("{identity}-{index}"))
            .map_err(|cause| format!("the event at index {index}: {cause}; none was stored"))
    });
    numbered.collect::<Result<_, _>>().map_err(Problem::invalid)
}

fn from_headers(body: &[u8], headers: &[(String, String)]) -> Result<Value, Problem> {
    let attributes = headers.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix("ce-")?.to_owned(), Value::from(percent_decode_str(value).decode_utf8_lossy())))
    });
    let mut event = JsonMap::from_iter(attributes);
    if !body.is_empty() {
        event.insert("data".to_owned(), parse_json(body)?);
    }
    Ok(event.into())
}

fn read(value: Value, default_id: &str) -> Result<NewEvent, String> {
    let Value::Object(mut fields) = value else {
        return Err(r#"an event is an object, such as {"dataset": "orders"}"#.into());
    };
    if fields.contains_key("specversion") {
        fields = from_cloud_event(fields)?;
    }
    if let Some(unknown) = fields.keys().find(|key| !FIELDS.contains(&key.as_str())) {
        let hint = Some(suggest(unknown, FIELDS)).filter(|hint| !hint.is_empty());
        return Err(format!(
            "{unknown:?} is no field of an event{}",
            hint.unwrap_or("; put your own under extra".into())
        ));
    }
    let time = text(&mut fields, "time")?
        .map(|text| time::parse(&text, chrono_tz::UTC).map_err(|error| format!("time: {error}")));
    let event = NewEvent {
        dataset: text(&mut fields, "dataset")?.ok_or("dataset is missing")?.trim().into(),
        source: text(&mut fields, "source")?.unwrap_or_else(|| DEFAULT_SOURCE.to_owned()),
        id: text(&mut fields, "id")?.unwrap_or_else(|| default_id.to_owned()),
        partition: text(&mut fields, "partition")?,
        time: time.transpose()?,
        extra: match fields.remove("extra") {
            None | Some(Value::Null) => JsonMap::new(),
            Some(Value::Object(extra)) => extra,
            Some(_) => return Err("extra must be an object".to_owned()),
        },
        origin: Default::default(),
    };
    if event.source.starts_with(RESERVED_SOURCES) {
        return Err(format!("sources that start with {RESERVED_SOURCES} are kept for Pitot's own events"));
    }
    event.check().map(|()| event)
}

fn text(fields: &mut JsonMap, name: &str) -> Result<Option<String>, String> {
    match fields.remove(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(Value::Number(number)) if !number.is_f64() && ["id", "partition"].contains(&name) => {
            Ok(Some(number.to_string()))
        }
        Some(_) => Err(format!("{name} must be a string")),
    }
}

/// Its data is either an event in Pitot's own form, or the `extra` of one that its attributes describe.
fn from_cloud_event(mut event: JsonMap) -> Result<JsonMap, String> {
    event.retain(|_, value| !value.is_null());
    if event.get("specversion").and_then(Value::as_str) != Some("1.0") {
        return Err(r#"a CloudEvent's specversion must be "1.0""#.to_owned());
    }
    if let Some(missing) = ["id", "source", "type"].iter().find(|name| !event.contains_key(**name)) {
        return Err(format!("a CloudEvent needs the attribute {missing}"));
    }
    let mut data = match (event.remove("data"), event.remove("data_base64")) {
        (Some(Value::Object(data)), _) => data,
        (data, encoded) => JsonMap::from_iter(
            [("data", data), ("data_base64", encoded)]
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?))),
        ),
    };
    let dataset = event.remove("dataset").or_else(|| data.shift_remove("dataset")).or_else(|| event.remove("subject"));
    let dataset =
        dataset.ok_or("a CloudEvent names its dataset in subject, in the extension dataset, or in data.dataset")?;
    let partition = event.remove("partition").or_else(|| data.shift_remove("partition"));
    if let Some(Value::Object(extra)) = data.get("extra").cloned() {
        data.shift_remove("extra");
        data.extend(extra);
    }
    let attributes = ["id", "source", "time"].map(|name| (name, event.remove(name)));
    let fields = attributes.into_iter().chain([
        ("dataset", Some(dataset)),
        ("partition", partition),
        ("extra", Some(data.into())),
    ]);
    Ok(fields.filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn one(body: Value) -> Result<NewEvent, String> {
        parse(body.to_string().as_bytes(), &[], "made")
            .map(|mut events| events.remove(0))
            .map_err(|problem| problem.detail)
    }

    #[test]
    fn every_form_gives_the_same_event() {
        let plain = one(json!({"dataset": "d", "id": 7, "source": "s", "partition": "p", "extra": {"n": 1}})).unwrap();
        let cloud = |mut more: Value| {
            more.as_object_mut().unwrap().extend(
                [("specversion", "1.0"), ("id", "7"), ("source", "s"), ("type", "t")]
                    .map(|(name, value)| (name.to_owned(), value.into())),
            );
            one(more).unwrap()
        };
        assert_eq!(cloud(json!({"subject": "d", "partition": "p", "data": {"n": 1}})), plain);
        assert_eq!(
            cloud(json!({"subject": "x", "data": {"dataset": "d", "partition": "p", "extra": {"n": 1}}})),
            plain
        );

        let headers = [
            ("specversion", "1.0"),
            ("id", "7"),
            ("source", "%73"),
            ("type", "t"),
            ("subject", "d"),
            ("partition", "p"),
        ];
        let headers = headers.map(|(name, value)| (format!("ce-{name}"), value.to_owned()));
        assert_eq!(parse("\u{FEFF}{\"n\": 1}\r\n".as_bytes(), &headers, "made"), Ok(vec![plain]));
    }

    #[test]
    fn a_cloud_event_keeps_all_of_its_data() {
        let data = json!({"extra": "text", "rows": 3});
        let event =
            one(json!({"specversion": "1.0", "id": "1", "source": "s", "type": "t", "subject": "d", "data": data}));
        assert_eq!(Value::from(event.unwrap().extra), data);
    }

    #[test]
    fn a_faulty_event_is_refused_with_its_cause() {
        let cases = [
            (json!({}), "dataset is missing"),
            (json!({"dataset": "d", "partiton": "p"}), "did you mean partition?"),
            (json!({"dataset": "a\0b"}), "dataset holds a NUL"),
            (json!({"dataset": "d", "extra": {"k": ["\0"]}}), "extra holds a NUL"),
            (json!({"dataset": "d", "extra": []}), "extra must be an object"),
            (json!({"dataset": "d", "time": "01/02/2026"}), "write the year first"),
            (json!([{"dataset": "d"}, {"dataset": 1}]), "index 1: dataset must be a string"),
            (json!({"specversion": "1.0", "id": "1", "source": "s", "type": "t"}), "names its dataset"),
        ];
        for (body, cause) in cases {
            let detail = one(body).unwrap_err();
            assert!(detail.contains(cause), "{detail}");
        }
    }
}
