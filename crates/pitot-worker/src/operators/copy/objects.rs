//! Copies the rows of objects in a bucket.

use pitot_connect::{Bucket, Fault, Listing, Object, Page};
use pitot_model::ObjectStore;
use pitot_model::definition::{FileFormat, Match, ObjectSource};
use pitot_model::pattern::{self, KeyPattern, PatternError, is_staging};
use pitot_model::text::{Piece, join};

use super::csv;
use super::download::{self, Retries};
use super::json_lines::JsonLoad;
use super::loader::Loader;
use crate::operators::{Halt, Job, Result};

/// How the files of a copy are to be read, as the task's `from` and `columns` say.
pub struct Layout<'a> {
    pub format: Option<FileFormat>,
    pub delimiter: char,
    pub header: bool,
    pub columns: &'a [String],
}

/// Loads every object that `source` matches, and returns how many there were.
pub async fn copy(
    job: &Job<'_>,
    store: ObjectStore,
    source: &ObjectSource,
    columns: &[String],
    loader: &mut Loader,
) -> Result<u64> {
    let layout = &Layout { format: source.format, delimiter: source.delimiter, header: source.header, columns };
    let (bucket, pattern) = bucket_and_pattern(store, &job.scope.pieces(&source.key)?, source.matching)?;
    let bucket = job.clients().bucket(store, source.conn.as_deref(), &bucket).await?;
    let mut listing = Listing { prefix: pattern.prefix().into_owned(), ..Listing::default() };
    let mut count = 0;
    let mut json = JsonLoad::new(layout.columns);
    loop {
        let Page { objects, next, .. } = next_matches(&bucket, &pattern, &listing).await?;
        for object in objects {
            let url = bucket.url(&object.key);
            let before = loader.added;
            load(&bucket, &object, layout, &mut json, loader).await.map_err(|halt| match halt {
                Halt::Failed(cause) => Halt::Failed(format!("{url}: {cause}")),
                other => other,
            })?;
            job.log.note(format!("Rows read from {url}: {}", loader.added - before)).await;
            count += 1;
        }
        match next {
            Some(token) => listing.token = Some(token),
            None if count == 0 => return Err(format!("no object matches {}", bucket.url(pattern.source())).into()),
            None => return json.finish().map(|()| count),
        }
    }
}

/// Splits the rendered URL. Outside text may supply any part of it, but in the key it matches only itself.
fn bucket_and_pattern(
    store: ObjectStore,
    pieces: &[Piece],
    matching: Match,
) -> std::result::Result<(String, KeyPattern), PatternError> {
    let url = join(pieces, str::to_owned);
    let (bucket, key) = store.split_url(&url)?;
    let mut before_key = url.len() - key.len();
    let mut source = String::new();
    for piece in pieces {
        let (skipped, text) = piece.text().split_at(before_key.min(piece.text().len()));
        before_key -= skipped.len();
        match piece {
            Piece::Own(_) => source += text,
            Piece::Outside { .. } => source += &pattern::escape(text, matching),
        }
    }
    Ok((bucket.to_owned(), KeyPattern::new(&source, matching)?))
}

async fn next_matches(bucket: &Bucket, pattern: &KeyPattern, listing: &Listing) -> Result<Page> {
    let mut retries = Retries::default();
    loop {
        match list_matches(bucket, pattern, listing).await {
            Ok(page) => return Ok(page),
            Err(fault) => retries.pause_after(fault).await?,
        }
    }
}

async fn list_matches(bucket: &Bucket, pattern: &KeyPattern, listing: &Listing) -> std::result::Result<Page, Fault> {
    if let Some(key) = pattern.literal() {
        return Ok(Page {
            objects: Vec::from_iter(bucket.head(&key).await?.filter(|object| !object.is_folder)),
            ..Page::default()
        });
    }
    let mut page = bucket.list(listing).await?;
    let folder = &listing.prefix[..listing.prefix.rfind('/').map_or(0, |slash| slash + 1)];
    let is_data = |key: &str| !key.ends_with('/') && !is_staging(key.strip_prefix(folder).unwrap_or(key));
    page.objects.retain(|object| !object.is_folder && pattern.matches(&object.key) && is_data(&object.key));
    Ok(page)
}

async fn load(
    bucket: &Bucket,
    object: &Object,
    layout: &Layout<'_>,
    json: &mut JsonLoad,
    loader: &mut Loader,
) -> Result<()> {
    // An empty object may be a marker such as `_SUCCESS`, which has no format.
    if object.size == 0 {
        return Ok(());
    }
    let format = layout.format.or_else(|| format_of(&object.key));
    let format = format.ok_or("its name does not tell its format; set `format` to csv or jsonl")?;
    match format {
        FileFormat::Csv => csv::load(download::open(bucket, object), layout, loader).await?,
        FileFormat::Jsonl => json.load(bucket, object, loader).await?,
    }
    Ok(loader.flush().await?)
}

fn format_of(key: &str) -> Option<FileFormat> {
    match key.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "csv" => Some(FileFormat::Csv),
        "jsonl" | "ndjson" | "json" => Some(FileFormat::Jsonl),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn outside_text_in_a_key_matches_only_itself() {
        let outside = Piece::Outside { text: "my-lake.eu/a*[1]".into(), value: Value::Null };
        for (matching, rest) in [(Match::Glob, "/*.csv"), (Match::Regex, r"/.*\.csv")] {
            let pieces = [Piece::Own("s3://".into()), outside.clone(), Piece::Own(rest.into())];
            let (bucket, pattern) = bucket_and_pattern(ObjectStore::S3, &pieces, matching).unwrap();
            assert_eq!(bucket, "my-lake.eu");
            assert!(pattern.matches("a*[1]/x.csv") && !pattern.matches("aa1/x.csv"));
        }
    }
}
