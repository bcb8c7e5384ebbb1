//! What a try's templates gave, kept so that people can see what ran.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Attempt;
use crate::{JsonMap, Name};

/// The most bytes that are kept of one setting.
const FIELD_BYTES: usize = 32 * 1024;
/// No further setting is kept once those before it have this many bytes.
const TOTAL_BYTES: usize = 64 * 1024;
const MOST_LINKS: usize = 20;
/// The most bytes in a link's name and address together.
const LINK_BYTES: usize = 8 * 1024;

/// A link from a task instance to a page of another service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskLink {
    /// The text to show.
    pub name: String,
    /// It begins with `http://` or `https://`.
    pub url: String,
}

/// Whether an address leads to a web page. No other kind is shown as a link, since it might run a script.
pub fn is_web_address(url: &str) -> bool {
    let scheme = url.split_once("://").map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

/// The settings of one try, as its templates gave them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rendering {
    /// The texts by dotted name.
    pub fields: JsonMap,
    /// The links that an Airflow operator has given.
    pub links: Vec<TaskLink>,
}

impl Rendering {
    /// Returns what may be stored and shown. Texts are masked before they are cut, so that no part of a secret stays.
    pub fn fit_to_show(self, mask: impl Fn(&str) -> String) -> Self {
        let count = self.fields.len();
        let mut fields = JsonMap::new();
        let mut bytes = 0;
        for (place, (name, value)) in self.fields.into_iter().enumerate() {
            if bytes >= TOTAL_BYTES {
                fields.insert("…".to_owned(), format!("{} more settings were not kept", count - place).into());
                break;
            }
            let name = cut(mask(&name));
            let text = cut(match value {
                Value::String(text) => mask(&text),
                other => mask(&other.to_string()),
            });
            bytes += name.len() + text.len();
            fields.insert(name, text.into());
        }
        let links = self.links.iter().map(|link| TaskLink { name: mask(&link.name), url: mask(link.url.trim()) });
        let links = links.filter(|link| is_web_address(&link.url) && link.name.len() + link.url.len() <= LINK_BYTES);
        Self { fields, links: links.take(MOST_LINKS).collect() }
    }

    /// Returns the settings' texts and the links' addresses, for a change in place.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let fields = self.fields.values_mut().filter_map(|value| match value {
            Value::String(text) => Some(text),
            _ => None,
        });
        fields.chain(self.links.iter_mut().map(|link| &mut link.url))
    }

    /// Returns the size of its texts.
    pub fn bytes(&self) -> usize {
        let fields = self.fields.iter().map(|(name, value)| name.len() + value.as_str().map_or(0, str::len));
        fields.chain(self.links.iter().map(|link| link.name.len() + link.url.len())).sum()
    }
}

/// Shortens a text that is past the limit, between two words if it can. A pod does not know every secret, and the
/// server could not mask one that was cut in two.
fn cut(mut text: String) -> String {
    const ENDING: &str = " … (the rest was not kept)";
    if text.len() > FIELD_BYTES {
        let end = text.floor_char_boundary(FIELD_BYTES - ENDING.len());
        let end = text[..end].rfind(char::is_whitespace).unwrap_or(end);
        text.truncate(end);
        text += ENDING;
        text.shrink_to_fit();
    }
    text
}

/// A [`Rendering`], with the try that it belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct TryRendering {
    /// The attempt that rendered the templates. A later attempt of the same try replaces what an earlier one has left.
    pub attempt: Attempt,
    /// The task's id.
    pub task: Name,
    /// Set for an instance of a mapped task.
    pub map_index: Option<u32>,
    /// The number of the try.
    pub try_number: u32,
    /// What the templates gave.
    pub rendering: Rendering,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_is_masked_and_bounded_and_links_only_to_web_pages() {
        let long = format!("{}hunter2{}", "é".repeat(FIELD_BYTES / 2 - 16), "é".repeat(100));
        let fields = JsonMap::from_iter((0..10).map(|number| (number.to_string(), long.clone().into())));
        let link = |url: &str| TaskLink { name: "job".to_owned(), url: url.to_owned() };
        let links = vec![link("javascript://%0Aalert(1)"), link("/dags"), link("HTTPS://example.com/?key=hunter2")];

        let shown = Rendering { fields, links }.fit_to_show(|text| text.replace("hunter2", "***"));

        assert!(shown.bytes() < TOTAL_BYTES + 2 * FIELD_BYTES);
        let first = shown.fields["0"].as_str().unwrap();
        assert!(first.ends_with("(the rest was not kept)") && !first.contains("hu"));
        assert!(shown.fields["…"].as_str().unwrap().ends_with("more settings were not kept"));
        assert_eq!(shown.links, [link("HTTPS://example.com/?key=***")]);
    }
}
