//! TLS with ring and the platform's trust store.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

pub(super) fn config(extra_roots: Vec<CertificateDer<'static>>) -> Result<ClientConfig, Error> {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds without CMake"
    )]
    let provider = Arc::new(ring::default_provider());
    let verifier = Lazy {
        provider: provider.clone(),
        extra_roots,
        platform: OnceLock::new(),
    };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// The platform's verifier, set up at the first handshake: loading the trust store is slow, and
/// fails on a machine without one, which must not stop a client that only speaks plain HTTP.
#[derive(Debug)]
struct Lazy {
    provider: Arc<CryptoProvider>,
    extra_roots: Vec<CertificateDer<'static>>,
    platform: OnceLock<Result<Verifier, Error>>,
}

impl Lazy {
    fn load(&self) -> Result<Verifier, Error> {
        #[cfg(not(target_os = "android"))]
        if !self.extra_roots.is_empty() {
            return Verifier::new_with_extra_roots(self.extra_roots.clone(), self.provider.clone());
        }
        Verifier::new(self.provider.clone())
    }
}

impl ServerCertVerifier for Lazy {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let platform = self
            .platform
            .get_or_init(|| self.load())
            .as_ref()
            .map_err(Clone::clone)?;
        platform.verify_server_cert(end_entity, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}
