//! Reads the certificates and the key of a port that speaks TLS.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use crate::Tls;
use crate::secrets::{self, Renewed};

/// Shakes hands under the latest files. `protocols` are ALPN's names, the best first.
pub(crate) fn follow(tls: &Tls, protocols: &'static [&str]) -> io::Result<Renewed<TlsAcceptor>> {
    let files = [&tls.certificate, &tls.key].into_iter().chain(&tls.client_authorities);
    let (files, tls) = (files.cloned().collect(), tls.clone());
    Renewed::follow("the files for TLS", files, move || acceptor(&tls, protocols))
}

fn acceptor(tls: &Tls, protocols: &[&str]) -> io::Result<TlsAcceptor> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = match &tls.client_authorities {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let mut authorities = RootCertStore::empty();
            for certificate in read::<CertificateDer<'_>>(path, "certificate")? {
                authorities.add(certificate).map_err(|error| unusable(path, error))?;
            }
            WebPkiClientVerifier::builder_with_provider(authorities.into(), provider.clone())
                .build()
                .map_err(|error| unusable(path, error))?
        }
    };
    let chain = read::<CertificateDer<'_>>(&tls.certificate, "certificate")?;
    let key = read::<PrivateKeyDer<'_>>(&tls.key, "unencrypted private key")?.swap_remove(0);
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map_err(|error| unusable(&tls.certificate, format!("with {:?}: {error}", tls.key)))?;
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    Ok(Arc::new(config).into())
}

/// Every `T` in a PEM file, of which there is at least one.
fn read<T: PemObject>(path: &Path, kind: &str) -> io::Result<Vec<T>> {
    let text = secrets::read_text(path).map_err(|error| unusable(path, error))?;
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => Err(unusable(path, format!("it has no {kind} in PEM format"))),
        // The parser's own message may quote a line of a key.
        outcome => outcome.map_err(|_| unusable(path, "its PEM format is damaged")),
    }
}

fn unusable(path: &Path, cause: impl Display) -> io::Error {
    io::Error::other(format!("cannot use {path:?} for TLS: {cause}"))
}
