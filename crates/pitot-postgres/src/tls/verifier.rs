//! Verifies the server's certificate for rustls.
//!
//! rustls's own verifier is made for the web. It refuses what PostgreSQL's manual tells people to make: certificates of
//! X.509 version 1, self-signed ones, and ones whose only name is the common name.

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{chain, host_name, parse};

#[derive(Debug)]
pub(super) struct Verifier {
    /// The trusted root certificates. With `None`, any certificate is accepted.
    roots: Option<Vec<CertificateDer<'static>>>,
    /// The host that the certificate must name, or `None` if names are not checked.
    host: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        roots: Option<Vec<CertificateDer<'static>>>,
        host: Option<String>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        Self { roots, host, algorithms }
    }

    fn verify(&self, own: &CertificateDer<'_>, offered: &[CertificateDer<'_>], now: UnixTime) -> Result<(), String> {
        let Some(roots) = &self.roots else { return Ok(()) };
        let certificate = parse(own)?;
        let trusted: Vec<_> = roots.iter().filter_map(|der| parse(der).ok()).collect();
        let intermediates: Vec<_> = offered.iter().filter_map(|der| parse(der).ok()).collect();
        let chain = chain::build(&certificate, &intermediates, &trusted, self.algorithms.all)?;
        let is_constrained = chain.iter().any(|link| !matches!(link.name_constraints(), Ok(None)));
        if is_constrained {
            let links: Vec<_> = chain.iter().map(|link| CertificateDer::from(link.as_raw())).collect();
            self.check_name_constraints(&links, now).map_err(|error| error.to_string())?;
        }
        match &self.host {
            // Only the alternative names were checked against the constraints, so the common name cannot count then.
            Some(host) => host_name::check(&certificate, host, !is_constrained),
            None => Ok(()),
        }
    }

    /// Has rustls verify a chain whose authorities may vouch only for certain names.
    fn check_name_constraints(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Error> {
        let [own, intermediates @ .., root] = chain else { return Ok(()) };
        let mut roots = RootCertStore::empty();
        roots.add(root.clone())?;
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(&own, &roots, intermediates, now, self.algorithms.all)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        offered: &[CertificateDer<'_>],
        _announced_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.verify(own, offered, now) {
            Ok(()) => Ok(ServerCertVerified::assertion()),
            Err(problem) => Err(Error::General(format!("the server's certificate is refused: {problem}"))),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let signer = parse(certificate).map_err(Error::General)?;
        let mut schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        match schemes.any(|(_, algorithms)| chain::has_signed(&signer, message, signed.signature(), algorithms)) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let signer = parse(certificate).map_err(Error::General)?;
        let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
