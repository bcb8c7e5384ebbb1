//! The forms in which a dataset event may be published: Pitot's own, a CloudEvent, or an array of either.

use axum::http::StatusCode;
use base64::Engine;
use percent_encoding::percent_decode_str;
use pitot_model::record::NewEvent;
use pitot_model::text::suggest;
use pitot_model::{JsonMap, limits, time};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::extract::{bad_json, parse_json, without_byte_order_mark};
use crate::problem::Problem;
use crate::value_count::{self, VALUES_PER_EVENT};

const FIELDS: [&str; 6] = ["dataset", "id", "source", "partition", "time", "extra"];
/// The source of an event that names none. It is the same over HTTP and NATS, so that a repeated id is a duplicate on
/// both.
const DEFAULT_SOURCE: &str = "api";
const RESERVED_SOURCES: &str = "pitot:";
/// The limit of one event's text, less its white space. The largest `extra` fits, even if each of its characters is
/// escaped.
const EVENT_TEXT_BYTES: usize = 8 * limits::EXTRA_BYTES;

/// Reads all events of a message, or none. `headers` have lower-case names. An event without an id gets one made of
/// `identity`, which must differ between messages.
pub fn parse(body: &[u8], headers: &[(String, String)], identity: &str) -> Result<Vec<NewEvent>, Problem> {
    let is_structured = media_type(headers, "content-type").is_some_and(|it| it.starts_with("application/cloudevents"));
    if !is_structured && headers.iter().any(|(name, _)| name == "ce-specversion") {
        let event = read(from_headers(body, headers)?, identity)?;
        return Ok(vec![event]);
    }
    if !without_byte_order_mark(body).trim_ascii_start().starts_with(b"[") {
        return Ok(vec![parse_one(body, identity)?]);
    }
    let numbered = array_items(without_byte_order_mark(body))?.into_iter().enumerate().map(|(index, item)| {
        parse_one(item.get().as_bytes(), &format!("{identity}-{index}"))
            .map_err(|cause| Problem::invalid(format!("the event at index {index}: {}; none was stored", cause.detail)))
    });
    numbered.collect()
}

/// Splits a JSON array into the text of its items, without parsing them.
fn array_items(array: &[u8]) -> Result<Vec<&RawValue>, Problem> {
    // Counting takes no memory, however many items there are.
    let count = serde_json::from_slice::<Vec<IgnoredAny>>(array).map_err(|error| bad_json(array, error))?.len();
    if count > limits::EVENTS_PER_REQUEST {
        let detail = format!("the array holds {count} events; the limit is {}", limits::EVENTS_PER_REQUEST);
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    serde_json::from_slice(array).map_err(|error| bad_json(array, error))
}

fn parse_one(text: &[u8], default_id: &str) -> Result<NewEvent, Problem> {
    refuse_oversized(text)?;
    read(parse_json(text)?, default_id)
}

/// Refuses, before it is parsed, a text that cannot be one event within the limits.
fn refuse_oversized(text: &[u8]) -> Result<(), Problem> {
    let fits_in_any_case = text.len() < VALUES_PER_EVENT;
    let is_too_long = || text.iter().filter(|byte| !byte.is_ascii_whitespace()).nth(EVENT_TEXT_BYTES).is_some();
    if !fits_in_any_case && (is_too_long() || value_count::at_most(text) > VALUES_PER_EVENT) {
        return Err(Problem::invalid(format!(
            "the event is {} bytes long; the limit of its extra is {} bytes of JSON",
            text.len(),
            limits::EXTRA_BYTES
        )));
    }
    Ok(())
}

/// The value of a header such as `Content-Type`, in lower case and without its parameters.
fn media_type(headers: &[(String, String)], header: &str) -> Option<String> {
    let (_, value) = headers.iter().find(|(name, _)| name == header)?;
    Some(percent_decode_str(value).decode_utf8_lossy().split(';').next()?.trim().to_lowercase())
}

/// Makes a structured CloudEvent of one in binary mode.
fn from_headers(body: &[u8], headers: &[(String, String)]) -> Result<Value, Problem> {
    let attributes = headers.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix("ce-")?.to_owned(), Value::from(percent_decode_str(value).decode_utf8_lossy())))
    });
    let mut event = JsonMap::from_iter(attributes);
    if !body.is_empty() {
        refuse_oversized(body)?;
        // The first header is that of NATS, and the second that of HTTP.
        let declared = media_type(headers, "ce-datacontenttype").or_else(|| media_type(headers, "content-type"));
        let (attribute, data) = read_data(body, &declared.unwrap_or_default())?;
        event.insert(attribute.to_owned(), data);
    }
    Ok(event.into())
}

/// Returns the data of a binary CloudEvent, with the attribute that holds such data in a structured one.
fn read_data(body: &[u8], media_type: &str) -> Result<(&'static str, Value), Problem> {
    let is_json = media_type.ends_with("/json") || media_type.ends_with("+json");
    // curl sends the second when it is given no type.
    let is_undeclared = ["", "application/x-www-form-urlencoded"].contains(&media_type);
    let opens_an_object = without_byte_order_mark(body).trim_ascii_start().starts_with(b"{");
    match parse_json::<Value>(body) {
        // Many clients label JSON as text unless they are told otherwise, so an object counts under any type.
        Ok(json) if is_json || is_undeclared || json.is_object() => return Ok(("data", json)),
        Err(problem) if is_json || (is_undeclared && opens_an_object) => return Err(problem),
        _ => {}
    }
    Ok(match str::from_utf8(body) {
        Ok(text) if media_type != "application/octet-stream" && !text.contains('\0') => ("data", text.into()),
        _ => ("data_base64", base64::prelude::BASE64_STANDARD.encode(body).into()),
    })
}

fn read(value: Value, default_id: &str) -> Result<NewEvent, Problem> {
    let Value::Object(mut fields) = value else {
        return Err(Problem::invalid(r#"an event is an object, such as {"dataset": "orders"}"#));
    };
    if fields.contains_key("specversion") {
        fields = from_cloud_event(fields)?;
    }
    if let Some(unknown) = fields.keys().find(|key| !FIELDS.contains(&key.as_str())) {
        let suggestion = suggest(unknown, FIELDS);
        let hint = if suggestion.is_empty() { "; put your own under extra" } else { suggestion.as_str() };
        return Err(Problem::invalid(format!("{unknown:?} is no field of an event{hint}")));
    }
    let time = take_text(&mut fields, "time")?
        .map(|text| time::parse(&text, chrono_tz::UTC).map_err(|error| Problem::invalid(format!("time: {error}"))));
    let event = NewEvent {
        dataset: take_text(&mut fields, "dataset")?.ok_or_else(|| Problem::invalid("dataset is missing"))?.into(),
        source: take_text(&mut fields, "source")?.unwrap_or_else(|| DEFAULT_SOURCE.to_owned()),
        id: take_text(&mut fields, "id")?.unwrap_or_else(|| default_id.to_owned()),
        partition: take_text(&mut fields, "partition")?,
        time: time.transpose()?,
        extra: match fields.remove("extra") {
            None | Some(Value::Null) => Default::default(),
            Some(Value::Object(extra)) => extra.into(),
            Some(_) => return Err(Problem::invalid("extra must be an object")),
        },
        origin: Default::default(),
    };
    if event.source.starts_with(RESERVED_SOURCES) {
        return Err(Problem::invalid(format!(
            "sources that start with {RESERVED_SOURCES} are kept for Pitot's own events"
        )));
    }
    event.check().map_err(Problem::invalid)?;
    Ok(event)
}

/// Removes a field that holds text, and returns it without the space around it.
fn take_text(fields: &mut JsonMap, name: &str) -> Result<Option<String>, Problem> {
    match fields.remove(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.trim().to_owned())),
        Some(Value::Number(number)) if !number.is_f64() && ["id", "partition"].contains(&name) => {
            Ok(Some(number.to_string()))
        }
        Some(_) => Err(Problem::invalid(format!("{name} must be a string"))),
    }
}

/// Converts a CloudEvent to the fields of Pitot's own form. The CloudEvent's data is either an event in that form, or
/// the `extra` of the event that its attributes describe.
fn from_cloud_event(mut event: JsonMap) -> Result<JsonMap, Problem> {
    event.retain(|_, value| !value.is_null());
    if event.get("specversion").and_then(Value::as_str) != Some("1.0") {
        return Err(Problem::invalid(r#"a CloudEvent's specversion must be "1.0""#));
    }
    if let Some(missing) = ["id", "source", "type"].iter().find(|name| !event.contains_key(**name)) {
        return Err(Problem::invalid(format!("a CloudEvent needs the attribute {missing}")));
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
    let dataset = dataset.ok_or_else(|| {
        Problem::invalid("a CloudEvent names its dataset in subject, in the extension dataset, or in data.dataset")
    })?;
    let partition = event.remove("partition").or_else(|| data.shift_remove("partition"));
    if data.get("extra").is_some_and(Value::is_object)
        && let Some(Value::Object(extra)) = data.shift_remove("extra")
    {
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
            .map(|events| events[0].clone())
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
    fn space_around_an_events_names_is_dropped() {
        let plain = one(json!({"dataset": "d", "id": "7", "source": "s", "partition": "p"})).unwrap();
        let padded = json!({"dataset": "d\r\n", "id": " 7\r", "source": "\ts ", "partition": "p\n"});
        assert_eq!(one(padded).unwrap(), plain);

        let structured = json!({
            "specversion": "1.0", "type": "t", "id": "7 ", "source": " s", "subject": "d\n", "partition": "p\r"
        });
        assert_eq!(one(structured).unwrap(), plain);

        let attributes = [
            ("specversion", "1.0"),
            ("type", "t"),
            ("id", "7%20"),
            ("source", "s%0D"),
            ("subject", "d%0A"),
            ("partition", "p%0D%0A"),
        ];
        let headers = attributes.map(|(name, value)| (format!("ce-{name}"), value.to_owned()));
        assert_eq!(parse(b"", &headers, "made"), Ok(vec![plain]));
    }

    #[test]
    fn the_data_of_a_binary_cloud_event_is_read_by_its_type() {
        let extra = |content_type: &str, body: &[u8]| {
            let attributes = ["specversion", "id", "source", "type", "subject"];
            let mut headers = Vec::from_iter(attributes.map(|name| (format!("ce-{name}"), "1.0".to_owned())));
            headers.push(("content-type".to_owned(), content_type.to_owned()));
            parse(body, &headers, "made").ok().map(|events| Value::from(events[0].clone().extra))
        };
        assert_eq!(extra("text/plain; charset=utf-8", b"42"), Some(json!({"data": "42"})));
        assert_eq!(extra("text/plain", br#"{"n": 1}"#), Some(json!({"n": 1})));
        assert_eq!(extra("text/plain", b"{n}"), Some(json!({"data": "{n}"})));
        assert_eq!(extra("text/plain", b"\xFF"), Some(json!({"data_base64": "/w=="})));
        assert_eq!(extra("application/octet-stream", b"abc"), Some(json!({"data_base64": "YWJj"})));
        assert_eq!(extra("Application/Vnd.Shop+JSON", b"42"), Some(json!({"data": 42})));
        assert_eq!(extra("", b"done"), Some(json!({"data": "done"})));
        assert_eq!(extra("", br#"{"n": "#), None);
        assert_eq!(extra("application/json", b"done"), None);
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
            (json!({"dataset": "d", "id": " \r\n"}), "id is empty"),
            (json!({"dataset": "d", "partition": "a\nb"}), "control character"),
            (json!({"dataset": "d", "source": " pitot:replay"}), "kept for Pitot's own events"),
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
