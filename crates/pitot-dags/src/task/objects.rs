//! Reads the keys of objects and file paths, and the conditions that sensors put on what matches them.

use pitot_model::ObjectStore;
use pitot_model::definition::{Match, ObjectWait};
use pitot_model::pattern::{Exclusions, KeyPattern};
use pitot_model::text::Template;

use crate::data::claim_in_yaml;
use crate::read::{Field, Fields};
use crate::report::Diagnostic;
use crate::schema::{Key, Keys, Type};

const MATCH: Type = Type::choice::<Match>("match");

pub const BUCKET: Key = Key::new("bucket", Type::Text, "The bucket of plain keys.");
pub const STORE_CONN: Key = Key::new("conn", Type::Text, "The store's connection. Default: the cloud's default chain.");
pub const MATCH_KEY: Key = Key::new("match", MATCH, "How the key is matched. Default: exact.");
pub const MATCH_PATH: Key = Key::new("match", MATCH, "How the path is matched. Default: glob.");
pub const EXCLUDE: Key = Key::new("exclude", Type::Texts, "Globs of keys or paths to leave out.");
pub const MIN_SIZE: Key = Key::new("min_size", Type::Size, "Leave out what is smaller, such as 1024, 10KB or 5MiB.");
pub const NEWER_THAN: Key =
    Key::new("newer_than", Type::Text, "Leave out what is older: an instant, or a duration before the wait's start.");
/// The conditions that every sensor of objects or files can put on its matches.
pub const CONDITIONS: Keys = Keys::List(&[
    EXCLUDE,
    MIN_SIZE,
    Key::new("min_objects", Type::integer_from(1), "How many must match. Default: 1."),
    Key::new("quiet_for", Type::Duration, "How long the matches must have stayed the same."),
    NEWER_THAN,
]);

/// Reads the paths under `key`, each with `path`, and the [`CONDITIONS`]. `default` is the default of `match`.
pub fn wait(fields: &Fields, key: &str, default: Match, path: impl Fn(Field, Match) -> Option<Template>) -> ObjectWait {
    let matching = fields.optional("match", Field::choice).unwrap_or(default);
    let exclusion = |glob: Field| {
        glob.template().filter(|template| !template.is_plain() || check_exclusion(glob, &template.0).is_some())
    };
    ObjectWait {
        paths: fields.required(key, |paths| paths.at_least_one(|field| path(field, matching))),
        bucket: None,
        matching,
        exclude: fields.or_default("exclude", |globs| globs.each(exclusion)),
        min_size: fields.or_default("min_size", Field::size),
        min_objects: fields.optional("min_objects", |count| count.integer(1..=u32::MAX)).unwrap_or(1),
        quiet_for: fields.optional("quiet_for", Field::delay).filter(|quiet| !quiet.is_zero()),
        newer_than: fields.optional("newer_than", Field::instant_or_age),
        is_prefix: false,
        pushes_xcom: false,
    }
}

pub fn local_path(field: Field, matching: Match) -> Option<Template> {
    path(field, matching).inspect(|path| claim_in_yaml(field, &path.0, matching))
}

fn path(field: Field, matching: Match) -> Option<Template> {
    let path = field.template()?;
    check_written_part(field, &path.0, matching).map(|()| path)
}

pub fn absolute_path(field: Field, matching: Match) -> Option<Template> {
    match path(field, matching)? {
        path if path.0.starts_with(['/', '{']) => Some(path),
        _ => field.fail(field.mismatch("an absolute path").help("start it with `/`; `conn` names the server")),
    }
}

/// Reads an object's key as a URL, whether it is written as one or lies in `bucket`.
pub fn url(field: Field, store: ObjectStore, bucket: Option<&Template>, matching: Match) -> Option<Template> {
    let url = Template(join_url(field, store, bucket.map(|bucket| bucket.0.as_str()), field.template()?.0)?);
    let written = &url.0[..["{{", "{%"].iter().filter_map(|opener| url.0.find(opener)).min().unwrap_or(url.0.len())];
    let is_bucket_computed =
        !url.is_plain() && written.split_once("://").map_or(written.is_empty(), |(_, rest)| !rest.contains('/'));
    if is_bucket_computed {
        return check_written_part(field, &url.0, matching).map(|()| url);
    }
    let (_, key) = split(field, store, written)?;
    match &url.0[written.len() - key.len()..] {
        "" => {
            let diagnostic = Diagnostic::new(format!("the {store} address has no key"));
            field.fail(diagnostic.help("for any object, use `**` with `match: glob`"))
        }
        key => check_written_part(field, key, matching).map(|()| url.clone()),
    }
}

pub fn join_url(field: Field, store: ObjectStore, bucket: Option<&str>, key: String) -> Option<String> {
    match bucket {
        None => Some(key),
        Some(_) if store.split_url(&key).is_ok() => {
            field.fail(Diagnostic::new("the key is a URL, so `bucket` is not needed").help("remove one of them"))
        }
        Some(bucket) if store.split_url(bucket).is_ok() => {
            field.fail(Diagnostic::new("`bucket` is a URL").help("give only its name, or write the whole URL as `key`"))
        }
        Some(bucket) => Some(store.url(bucket, &key)),
    }
}

pub fn split<'a>(field: Field, store: ObjectStore, url: &'a str) -> Option<(&'a str, &'a str)> {
    field.check(store.split_url(url).map_err(|error| error.to_string()))
}

pub fn check_exclusion(field: Field, glob: &str) -> Option<()> {
    field.check(Exclusions::new(&[glob.to_owned()]).map(drop).map_err(|error| format!("bad pattern: {error}")))
}

pub fn check_pattern(field: Field, pattern: &str, matching: Match) -> Option<()> {
    warn_of_shell_habits(field, pattern, matching);
    field.check(KeyPattern::new(pattern, matching).map(drop).map_err(|error| format!("bad pattern: {error}")))
}

/// Checks a pattern. One that holds a template can be compiled only once it is rendered, so it can only draw warnings.
fn check_written_part(field: Field, pattern: &str, matching: Match) -> Option<()> {
    if Template::from(pattern).is_plain() {
        return check_pattern(field, pattern, matching);
    }
    let outside_braces = pattern.split('{').map(|part| part.rsplit_once('}').map(|(_, after)| after));
    let written: String = pattern.split('{').take(1).chain(outside_braces.flatten()).collect();
    warn_of_shell_habits(field, &written, matching);
    Some(())
}

fn warn_of_shell_habits(field: Field, pattern: &str, matching: Match) {
    if pattern.starts_with("~/") {
        field.warning(
            Diagnostic::new(format!("`~` in {} is not the home folder", field.name())).help("write the whole path"),
        );
    }
    if matching == Match::Exact && pattern.contains('*') {
        let message = format!("{} holds `*`, but is matched exactly", field.name());
        field.warning(Diagnostic::new(message).help("add `match: glob`, or Airflow's `match: wildcard`"));
    }
}
