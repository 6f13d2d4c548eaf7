//! The certificates that a connection to etcd trusts and shows.

use std::fmt;
use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, Error, RootCertStore};

use super::fault::Fault;

/// In PEM.
#[derive(Clone)]
pub(super) struct Tls {
    pub authority: Vec<u8>,
    /// A certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tls").finish_non_exhaustive()
    }
}

impl Tls {
    pub(super) fn connector(&self) -> Result<TlsConnector, Fault> {
        let refuse = |what: &str, error: Error| Fault::Refused(format!("{what}: {error}"));
        let mut roots = RootCertStore::empty();
        for certificate in certificates(&self.authority, "the CA")? {
            roots.add(certificate).map_err(|error| refuse("the CA cannot be used", error))?;
        }
        #[allow(deprecated, reason = "the other provider is minutes of C to compile")]
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| refuse("TLS cannot be set up", error))?
            .with_root_certificates(roots);
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let chain = certificates(chain, "the client certificate")?;
                // The parser's own error can quote the key.
                let key = PrivateKeyDer::from_pem_slice(&tidy(key)).map_err(|_| {
                    Fault::Refused("the client key is not an unencrypted key in PEM".into())
                })?;
                builder.with_client_auth_cert(chain, key).map_err(|error| {
                    refuse("the client certificate cannot be used with the client key", error)
                })?
            }
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let all = CertificateDer::pem_slice_iter(&tidy(pem)).collect::<Result<Vec<_>, _>>();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Fault::Refused(format!("{what} is not a certificate in PEM")))
}

/// Without the byte order marks and the spaces around lines that editors leave.
pub(super) fn tidy(pem: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(pem).replace('\u{feff}', "");
    text.lines().flat_map(|line| line.trim().bytes().chain([b'\n'])).collect()
}
