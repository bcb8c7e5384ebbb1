//! Escapes outside text for HTML and for URLs.

use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::compile::{Chunk, Escaped};
use crate::error::{Result, TemplateError};

pub const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
pub const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub fn html(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&#34;"), ('\'', "&#39;")];
    entities.iter().fold(text.to_owned(), |text, (character, entity)| text.replace(*character, entity))
}

pub fn page(chunks: &[Chunk]) -> String {
    let escaped = chunks.iter().map(|chunk| match &chunk.outside {
        Some(outside) if outside.escaped != Escaped::Html => html(&chunk.text),
        _ => chunk.text.clone(),
    });
    escaped.collect()
}

pub fn url(chunks: &[Chunk]) -> Result<String> {
    let mut url = String::new();
    let mut in_query = false;
    let mut before_query = Vec::new();
    for Chunk { text, outside } in chunks {
        let start = url.len();
        match outside {
            Some(outside) if outside.escaped != Escaped::Url => {
                url.extend(utf8_percent_encode(text, if in_query { IN_QUERY } else { IN_PATH }));
            }
            _ => url.push_str(text),
        }
        match outside {
            Some(outside) if !in_query => before_query.push((start..url.len(), outside.line)),
            Some(_) => {}
            None => in_query |= text.contains(['?', '#']),
        }
    }
    let origin = origin_length(&url);
    let dots = dot_segments(&url);
    for (range, line) in before_query {
        let next_dots = dots.get(dots.partition_point(|dots| dots.end < range.start));
        let reason = match range.start <= origin {
            true => "would choose the URL's scheme or host; put it after a `/`",
            false if next_dots.is_some_and(|dots| dots.start <= range.end) => {
                "would put a `.` or `..` segment into the URL's path; move it to the query"
            }
            false => continue,
        };
        return Err(TemplateError::new(
            format!("outside text {reason}, or mark it `| safe` if you trust it"),
            Some(line),
        ));
    }
    Ok(url)
}

/// Joins the chunks of an `endpoint` as they are. Airflow puts it after a connection's URL, so it cannot choose a host.
pub fn endpoint(chunks: &[Chunk]) -> Result<String> {
    let endpoint = String::from_iter(chunks.iter().map(|chunk| chunk.text.as_str()));
    let dots = dot_segments(&endpoint);
    let mut start = 0;
    for Chunk { text, outside } in chunks {
        let end = start + text.len();
        let steps_up = |dots: &Range<usize>| !text.is_empty() && dots.start < end && start < dots.end;
        if let Some(outside) = outside.as_ref().filter(|_| dots.iter().any(steps_up)) {
            let message = "outside text would put a `.` or `..` segment into the URL's path; move it to the query, \
                           or mark it `| safe` if you trust it";
            return Err(TemplateError::new(message, Some(outside.line)));
        }
        start = end;
    }
    Ok(endpoint)
}

/// Returns the offset at which a URL's scheme and host end. It reads as loosely as a URL parser does: any run of
/// slashes may follow the scheme.
fn origin_length(url: &str) -> usize {
    let is_gap = |character: char| matches!(character, '/' | '\\') || character <= ' ';
    let start = url.trim_start_matches(|character| character <= ' ');
    let host = match start.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '\\', '?', '#'])) {
        Some((_, rest)) => rest,
        None if start.chars().take(2).filter(|character| is_gap(*character)).count() == 2 => start,
        None => return url.len() - start.len(),
    };
    let host = host.trim_start_matches(is_gap);
    url.len() - host.len() + host.find(['/', '\\', '?', '#']).unwrap_or(host.len())
}

fn dot_segments(url: &str) -> Vec<Range<usize>> {
    let path = url.split(['?', '#']).next().unwrap_or_default().trim_end();
    let mut start = 0;
    let mut found = Vec::new();
    for segment in path.split(['/', '\\']) {
        if matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..") {
            found.push(start..start + segment.len());
        }
        start += segment.len() + 1;
    }
    found
}
