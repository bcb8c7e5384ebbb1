//! Checks a server's certificate against the authorities that a connection's `verify` names.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// Builds TLS settings that trust only the certificates at `path`. `identity` is empty, or holds the client's
/// certificate and key in PEM.
pub(super) fn tls_config(path: &str, identity: &[u8]) -> Result<ClientConfig, String> {
    let trusted = read(Path::new(path)).map_err(|error| format!("cannot read {path}, which verify names: {error}"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build();
    let chains = chains.map_err(|_| format!("{path}, which verify names, holds no certificate in PEM"))?;

    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { chains, trusted }));
    if identity.is_empty() {
        return Ok(builder.with_no_client_auth());
    }
    let chain = CertificateDer::pem_slice_iter(identity).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(identity).map_err(|error| error.to_string())?;
    builder.with_client_auth_cert(chain, key).map_err(|error| format!("its cert is not valid: {error}"))
}

/// Reads the certificates in a file, or in the files of a folder.
fn read(path: &Path) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    if !path.is_dir() {
        return CertificateDer::pem_file_iter(path)?.collect();
    }
    let files = path.read_dir().map_err(pem::Error::Io)?.flatten().map(|entry| entry.path());
    Ok(files.filter(|file| file.is_file()).flat_map(|file| read(&file).unwrap_or_default()).collect())
}

#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_trusted = self.trusted.iter().any(|trusted| trusted[..] == certificate[..]);
        match self.chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority. OpenSSL lets a server present one
            // that is trusted, while rustls refuses it after it has checked the dates and before it checks the name.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if is_trusted => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
