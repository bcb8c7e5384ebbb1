//! Whether a certificate names a host, by libpq's rules.

use std::net::IpAddr;

use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

/// The common name counts only if no alternative name is of the host's kind, which is an address or a DNS name.
pub(super) fn check(certificate: &X509Certificate<'_>, host: &str, allows_common_name: bool) -> Result<(), String> {
    let address = host.parse::<IpAddr>().ok();
    let mut names: Vec<String> = Vec::new();
    let mut has_own_kind = false;
    let alternatives = certificate.subject_alternative_name().map_err(|error| error.to_string())?;
    for name in alternatives.iter().flat_map(|extension| &extension.value.general_names) {
        match name {
            GeneralName::DNSName(name) => {
                has_own_kind |= address.is_none();
                names.push(String::from(*name));
            }
            GeneralName::IPAddress(bytes) => {
                has_own_kind |= address.is_some();
                names.extend(read_address(bytes).map(|address| address.to_string()));
            }
            _ => {}
        }
    }
    if allows_common_name && !has_own_kind {
        let common_name = certificate.subject().iter_common_name().next();
        names.extend(common_name.and_then(|name| name.as_str().ok()).map(String::from));
    }
    let host = address.map_or_else(|| host.to_owned(), |address| address.to_string());
    if names.iter().any(|name| covers(name, &host)) {
        return Ok(());
    }
    Err(format!("it is for {names:?}, and not for the host {host}"))
}

fn read_address(bytes: &[u8]) -> Option<IpAddr> {
    let version_4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    version_4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// A leading `*` stands for one whole label.
fn covers(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => !label.is_empty() && domain.eq_ignore_ascii_case(rest),
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_covers_one_label() {
        assert!(covers("*.example.com", "DB.Example.com"));
        for host in ["example.com", "a.db.example.com", ".example.com", "db.example.com.au"] {
            assert!(!covers("*.example.com", host), "{host}");
        }
    }
}
