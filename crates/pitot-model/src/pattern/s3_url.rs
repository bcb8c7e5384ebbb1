//! Splits an address of the form `s3://bucket/key`.

use super::PatternError;

/// The bucket and the key, which may be empty. The key is taken as written: `#`, `?` and `%` are ordinary.
///
/// Errors do not repeat the address, since a mistaken one may hold credentials.
pub fn split_s3_url(url: &str) -> Result<(&str, &str), PatternError> {
    let is_s3 = |scheme: &str| ["s3", "s3a", "s3n"].iter().any(|known| known.eq_ignore_ascii_case(scheme));
    let Some((_, rest)) = url.split_once("://").filter(|(scheme, _)| is_s3(scheme)) else {
        return Err(PatternError::S3Url("does not start with s3://, s3a:// or s3n://"));
    };
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.is_empty() {
        return Err(PatternError::S3Url("has no bucket"));
    }
    if !bucket.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter)) {
        return Err(PatternError::S3Url("has a bucket name with more than letters, digits, '.', '-' and '_'"));
    }
    Ok((bucket, key))
}
