//! Copies the rows of objects in a bucket.

use pitot_connect::{Bucket, Fault, Listing, Object, Page};
use pitot_model::ObjectStore;
use pitot_model::definition::{FileFormat, ObjectSource};
use pitot_model::pattern::{KeyPattern, is_staging};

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
    let (bucket, key) = store.split_rendered(&job.scope.pieces(&source.key)?, source.matching)?;
    let pattern = KeyPattern::new(&key, source.matching)?;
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
