//! Follows a server's certificate to a trusted root, by the rules that OpenSSL applies for libpq.

use tokio_rustls::rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use webpki::RawPublicKeyEntity;
use x509_parser::certificate::X509Certificate;
use x509_parser::error::X509Error;
use x509_parser::x509::{X509Name, X509Version};

const LONGEST_CHAIN: usize = 10;
/// The extensions that are checked: key usage, alternative names, basic constraints, name constraints and extended key
/// usage.
const CHECKED_EXTENSIONS: [&str; 5] = ["2.5.29.15", "2.5.29.17", "2.5.29.19", "2.5.29.30", "2.5.29.37"];
/// The extensions about policies and about where revocations are listed, which libpq does not act on.
const IGNORED_EXTENSIONS: [&str; 5] = ["2.5.29.31", "2.5.29.32", "2.5.29.33", "2.5.29.36", "2.5.29.54"];

type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

/// Returns the chain from `own` to a self-signed certificate in `trusted`, which may be `own` itself.
pub(super) fn build<'a>(
    own: &'a X509Certificate<'a>,
    offered: &'a [X509Certificate<'a>],
    trusted: &'a [X509Certificate<'a>],
    algorithms: Algorithms,
) -> Result<Vec<&'a X509Certificate<'a>>, String> {
    let mut chain = vec![own];
    for depth in 0..LONGEST_CHAIN {
        let link = chain[depth];
        let is_trusted = trusted.iter().any(|known| known.as_raw() == link.as_raw());
        let is_root = is_trusted && is_same_name(link.subject(), link.issuer());
        check(link, depth, is_root).map_err(|problem| format!("\"{}\" {problem}", link.subject()))?;
        if is_root {
            return Ok(chain);
        }
        let issuer = trusted
            .iter()
            .chain(offered)
            .filter(|candidate| chain.iter().all(|used| used.as_raw() != candidate.as_raw()))
            .filter(|candidate| has_issued(candidate, link, algorithms))
            // A file can hold an authority's expired certificate beside the renewed one.
            .min_by_key(|candidate| !candidate.validity().is_valid());
        let Some(issuer) = issuer else {
            return Err(format!("no root certificate in sslrootcert vouches for its issuer \"{}\"", link.issuer()));
        };
        chain.push(issuer);
    }
    Err(format!("its chain is longer than {LONGEST_CHAIN}"))
}

pub(super) fn has_signed(signer: &X509Certificate<'_>, text: &[u8], signature: &[u8], algorithms: Algorithms) -> bool {
    let der = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    let Ok(key) = RawPublicKeyEntity::try_from(&der) else { return false };
    algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, text, signature).is_ok())
}

fn has_issued(issuer: &X509Certificate<'_>, certificate: &X509Certificate<'_>, algorithms: Algorithms) -> bool {
    is_same_name(issuer.subject(), certificate.issuer())
        && has_signed(issuer, certificate.tbs_certificate.as_ref(), &certificate.signature_value.data, algorithms)
}

/// Compares names as text, since one name can be encoded in several ways.
fn is_same_name(one: &X509Name<'_>, other: &X509Name<'_>) -> bool {
    one.to_string().eq_ignore_ascii_case(&other.to_string())
}

/// Checks that a certificate may stand at `depth` in a chain. The server's own is at 0.
fn check(certificate: &X509Certificate<'_>, depth: usize, is_root: bool) -> Result<(), String> {
    let validity = certificate.validity();
    if !validity.is_valid() {
        return Err(format!("has expired or is not yet valid ({} to {})", validity.not_before, validity.not_after));
    }
    for extension in certificate.extensions() {
        let id = extension.oid.to_id_string();
        let is_understood = match CHECKED_EXTENSIONS.contains(&id.as_str()) {
            true => extension.parsed_extension().error().is_none(),
            false => !extension.critical || IGNORED_EXTENSIONS.contains(&id.as_str()),
        };
        if !is_understood {
            return Err(format!("has the extension {id}, which cannot be checked"));
        }
    }
    let unreadable = |error: X509Error| format!("cannot be read: {error}");
    let purposes = certificate.extended_key_usage().map_err(unreadable)?;
    let usage = certificate.key_usage().map_err(unreadable)?.map(|usage| usage.value);
    let constraints = certificate.basic_constraints().map_err(unreadable)?.map(|constraints| constraints.value);
    if purposes.is_some_and(|purposes| !purposes.value.server_auth) {
        return Err("is not meant for servers".into());
    }
    if depth == 0 {
        let fits = usage.is_none_or(|key| key.digital_signature() || key.key_encipherment() || key.key_agreement());
        return if fits { Ok(()) } else { Err("has a key that is not meant for TLS".into()) };
    }
    let is_authority = match constraints {
        Some(constraints) => constraints.ca && constraints.path_len_constraint.is_none_or(|n| depth - 1 <= n as usize),
        None => is_root && (certificate.version() == X509Version::V1 || usage.is_some()),
    };
    let may_issue = is_authority && usage.is_none_or(|key| key.key_cert_sign());
    if may_issue { Ok(()) } else { Err("may not issue the certificate below it".into()) }
}
