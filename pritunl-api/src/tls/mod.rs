//! A cluster's certificates.

mod authority;
pub(crate) mod files;
mod identity;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

pub use self::authority::Authority;
pub(crate) use self::files::{clean, read};
pub use self::identity::Identity;

const IDLE_BEFORE_PROBES: Duration = Duration::from_secs(30);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

/// A certificate, key, token or URL that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// A file could not be read or written.
    #[error("cannot {action} {}", path.display())]
    #[non_exhaustive]
    File {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// It is malformed, or does not go with the rest.
    #[error("{0}")]
    Invalid(String),
}

/// For `map_err`.
fn because<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> TlsError {
    move |error| TlsError::Invalid(format!("{what}: {error}"))
}

#[allow(deprecated, reason = "the other provider is minutes of C to compile")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(pem: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let all = all.ok().filter(|it| !it.is_empty());
    all.ok_or_else(|| TlsError::Invalid(format!("{file} is not a certificate in PEM")))
}

/// These authorities, and none of the host's.
pub(crate) fn roots(pem: &str, file: &str) -> Result<Arc<RootCertStore>, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem, file)? {
        roots.add(certificate).map_err(because(&format!("{file} is damaged")))?;
    }
    Ok(Arc::new(roots))
}

pub(crate) fn client_trusting(
    roots: Arc<RootCertStore>,
) -> Result<ConfigBuilder<ClientConfig, rustls::client::WantsClientCert>, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_protocol_versions(&[&rustls::version::TLS13]);
    Ok(builder.map_err(because("cannot set up TLS"))?.with_root_certificates(roots))
}

/// Keystrokes go out at once, and a quiet stream finds out if its other end has vanished.
pub(crate) fn tune(stream: &tokio::net::TcpStream) -> std::io::Result<()> {
    let probes = socket2::TcpKeepalive::new().with_time(IDLE_BEFORE_PROBES);
    socket2::SockRef::from(stream).set_tcp_keepalive(&probes.with_interval(PROBE_INTERVAL))?;
    stream.set_nodelay(true)
}
