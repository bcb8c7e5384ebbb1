//! TLS with libpq's files. They are read for each session, so a renewed certificate needs no restart.

mod chain;
mod host_name;
mod verifier;

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ClientConfig, version};
use x509_parser::certificate::X509Certificate;

use crate::settings::Host;
use crate::wire::Socket;
use crate::{Error, Result, Settings};
use verifier::Verifier;

/// Returns the encrypted socket, and the fingerprint of the server's certificate if it has one.
pub(crate) async fn encrypt(socket: Socket, settings: &Settings, host: &Host) -> Result<(Socket, Option<Vec<u8>>)> {
    let connector = TlsConnector::from(Arc::new(configure(settings, host)?));
    // This name is only announced to the server, and an address never is.
    let unannounced = ServerName::from(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
    let name = ServerName::try_from(host.name.clone()).unwrap_or(unannounced);
    let stream = connector.connect(name, socket).await?;
    let certificates = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let fingerprint = certificates.first().and_then(fingerprint_of);
    let socket: Socket = Box::new(stream);
    Ok((socket, fingerprint))
}

fn configure(settings: &Settings, host: &Host) -> Result<ClientConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let host_name = (settings.ssl_mode() == "verify-full").then(|| host.name.clone());
    if host_name.as_deref() == Some("") {
        return Err(Error::Refused("sslmode=verify-full needs a host beside hostaddr".into()));
    }
    let verifier = Verifier::new(roots(settings)?, host_name, provider.signature_verification_algorithms);
    let identity = client_identity(settings, &provider)?;
    let mut versions = Vec::new();
    if settings.get("ssl_max_protocol_version") != Some("TLSv1.2") {
        versions.push(&version::TLS13);
    }
    if settings.get("ssl_min_protocol_version") != Some("TLSv1.3") {
        versions.push(&version::TLS12);
    }
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .map_err(|_| Error::Refused("ssl_min_protocol_version is above ssl_max_protocol_version".into()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = settings.get("sslsni") != Some("0");
    Ok(config)
}

/// Returns the root certificates to trust, if any. As in libpq, the server is verified in every mode if their file
/// exists.
fn roots(settings: &Settings) -> Result<Option<Vec<CertificateDer<'static>>>> {
    if settings.trusts_the_system() {
        return Ok(Some(rustls_native_certs::load_native_certs().certs));
    }
    let path = settings.file("sslrootcert", ".postgresql/root.crt");
    let revocations = settings.file("sslcrl", ".postgresql/root.crl");
    match path.exists() {
        true if revocations.exists() => Err(unusable(&revocations, "lists of revoked certificates are not supported")),
        true => read_certificates(&path).map(Some),
        false if settings.ssl_mode().starts_with("verify") => Err(Error::Refused(format!(
            "the root certificate file {} does not exist; name it with sslrootcert, or write sslrootcert=system",
            path.display()
        ))),
        false => Ok(None),
    }
}

fn client_identity(settings: &Settings, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let path = settings.file("sslcert", ".postgresql/postgresql.crt");
    if !path.exists() {
        return Ok(None);
    }
    let certificates = read_certificates(&path)?;
    let certificate = parse(&certificates[0]).map_err(|problem| unusable(&path, problem))?;
    let key_path = settings.file("sslkey", ".postgresql/postgresql.key");
    let bytes = std::fs::read(&key_path).map_err(|error| unusable(&key_path, error))?;
    let key = PrivateKeyDer::from_pem_slice(&bytes).or_else(|_| PrivateKeyDer::try_from(bytes));
    let key = key.map_err(|_| unusable(&key_path, "it holds no key without a password"))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(&key_path, error))?;
    if key.public_key().is_some_and(|public| public[..] != *certificate.public_key().raw) {
        return Err(unusable(&key_path, "it is not the key of the client certificate"));
    }
    Ok(Some(CertifiedKey::new(certificates.clone(), key)))
}

/// Reads the certificates of a PEM file, and fails if it has none.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    let mut certificates = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(&bytes) {
        certificates.push(certificate.map_err(|error| unusable(path, error))?);
    }
    if certificates.is_empty() { Err(unusable(path, "it holds no certificate in PEM form")) } else { Ok(certificates) }
}

fn unusable(path: &Path, problem: impl Display) -> Error {
    Error::Refused(format!("cannot use {}: {problem}", path.display()))
}

fn parse(der: &[u8]) -> std::result::Result<X509Certificate<'_>, String> {
    match x509_parser::parse_x509_certificate(der) {
        Ok((_, certificate)) => Ok(certificate),
        Err(error) => Err(format!("a certificate cannot be read: {error}")),
    }
}

/// Returns the hash of RFC 5929's `tls-server-end-point`, whose algorithm follows that of the certificate's signature.
fn fingerprint_of(der: &CertificateDer<'_>) -> Option<Vec<u8>> {
    let der: &[u8] = der;
    let algorithm = parse(der).ok()?.signature_algorithm.algorithm.to_id_string();
    // Each arm has the ids of the RSA and the ECDSA signature. The first is for SHA-1, which the RFC replaces by
    // SHA-256.
    match algorithm.as_str() {
        "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" => Some(Sha256::digest(der).to_vec()),
        "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" => Some(Sha256::digest(der).to_vec()),
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => Some(Sha384::digest(der).to_vec()),
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => Some(Sha512::digest(der).to_vec()),
        _ => None,
    }
}
