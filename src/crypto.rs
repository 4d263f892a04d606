//! One cryptography library serves TLS and makes requests.

use rustls::crypto::CryptoProvider;
use ureq::tls::{TlsConfig, TlsConfigBuilder};

pub fn provider() -> CryptoProvider {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, which metrics can do without"
    )]
    rustls::crypto::ring::default_provider()
}

pub fn client() -> TlsConfigBuilder {
    TlsConfig::builder().unversioned_rustls_crypto_provider(provider().into())
}
