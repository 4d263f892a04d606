//! This module builds a rustls server from `tls_server_config`.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::config::{ConfigError, TlsConfig};

pub struct Tls {
    acceptor: TlsAcceptor,
    pub requires_certificate: bool,
    allowed_names: Option<Vec<String>>,
}

impl Tls {
    pub fn new(config: &TlsConfig) -> Result<Self, ConfigError> {
        let provider = Arc::new(provider(config)?);
        let verifier = verifier(config, &provider)?;
        let requires_certificate = verifier.client_auth_mandatory();
        check_allowed_names(config, requires_certificate)?;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions(config)?)
            .map_err(|error| invalid("cipher_suites", error))?
            .with_client_cert_verifier(verifier)
            .with_single_cert(
                certificates("cert", &config.cert)?,
                private_key(&config.key)?,
            )
            .map_err(|error| {
                invalid(
                    "key_file",
                    format!("it does not fit the certificate: {error}"),
                )
            })?;
        server.ignore_client_order = config
            .prefer_server_cipher_suites
            .is_none_or(|prefer| prefer.0);
        server.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        let allowed_names = config.client_allowed_sans.clone();
        Ok(Self {
            acceptor: Arc::new(server).into(),
            requires_certificate,
            allowed_names,
        })
    }

    pub async fn accept(&self, stream: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        let stream = self.acceptor.accept(stream).await?;
        if let Some(names) = &self.allowed_names {
            let leaf = stream
                .get_ref()
                .1
                .peer_certificates()
                .and_then(<[_]>::first);
            if !leaf.is_some_and(|leaf| names.iter().any(|name| has_name(leaf, name))) {
                return Err(std::io::Error::other(
                    "the certificate has none of client_allowed_sans",
                ));
            }
        }
        Ok(stream)
    }
}

/// The match is exact: a wildcard in the certificate stands for nothing but itself.
fn has_name(certificate: &CertificateDer, name: &str) -> bool {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else {
        return false;
    };
    match name.parse::<IpAddr>() {
        Ok(address) => certificate
            .verify_is_valid_for_subject_name(&ServerName::from(address))
            .is_ok(),
        Err(_) => certificate
            .valid_dns_names()
            .chain(certificate.valid_uri_names())
            .any(|own| own == name),
    }
}

fn invalid(key: &str, reason: impl ToString) -> ConfigError {
    super::config::invalid(format!("tls_server_config.{key}"), reason)
}

fn pem<'a>(name: &str, text: &'a Option<String>) -> Result<&'a [u8], ConfigError> {
    let missing = || {
        invalid(
            &format!("{name}_file"),
            format!("missing; set it, or `{name}`"),
        )
    };
    text.as_deref().map(str::as_bytes).ok_or_else(missing)
}

fn certificates(
    name: &str,
    text: &Option<String>,
) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem(name, text)?).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| {
        invalid(
            &format!("{name}_file"),
            "expected whole certificates in PEM format",
        )
    })
}

fn private_key(text: &Option<String>) -> Result<PrivateKeyDer<'static>, ConfigError> {
    PrivateKeyDer::from_pem_slice(pem("key", text)?).map_err(|_| {
        invalid(
            "key_file",
            "expected a private key in PEM format, with no passphrase",
        )
    })
}

fn verifier(
    config: &TlsConfig,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, ConfigError> {
    let optional = match config.client_auth_type.as_deref().unwrap_or_default() {
        "" | "NoClientCert" if config.client_ca.is_none() => {
            return Ok(WebPkiClientVerifier::no_client_auth());
        }
        "RequireAndVerifyClientCert" => false,
        "VerifyClientCertIfGiven" => true,
        other => {
            let reason = match other {
                "" | "NoClientCert" => "a client CA is set, but no certificate is asked for".into(),
                _ => format!("`{other}` is not supported"),
            };
            let remedy = "use RequireAndVerifyClientCert or VerifyClientCertIfGiven";
            return Err(invalid("client_auth_type", format!("{reason}; {remedy}")));
        }
    };
    let mut roots = RootCertStore::empty();
    for certificate in certificates("client_ca", &config.client_ca)? {
        roots
            .add(certificate)
            .map_err(|error| invalid("client_ca_file", error))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let builder = if optional {
        builder.allow_unauthenticated()
    } else {
        builder
    };
    builder
        .build()
        .map_err(|error| invalid("client_ca_file", error))
}

fn check_allowed_names(config: &TlsConfig, requires_certificate: bool) -> Result<(), ConfigError> {
    let reason = match &config.client_allowed_sans {
        Some(_) if !requires_certificate => {
            "it needs `client_auth_type: RequireAndVerifyClientCert`"
        }
        Some(names) if names.is_empty() => "an empty list would let nobody in",
        Some(names)
            if names
                .iter()
                .any(|name| name.contains('@') && !name.contains(':')) =>
        {
            "e-mail addresses are not supported; use a DNS name, an IP address or a URI"
        }
        _ => return Ok(()),
    };
    Err(invalid("client_allowed_sans", reason))
}

fn versions(config: &TlsConfig) -> Result<Vec<&'static SupportedProtocolVersion>, ConfigError> {
    let known = [
        ("TLS12", &rustls::version::TLS12),
        ("TLS13", &rustls::version::TLS13),
    ];
    let place = |key, name: &Option<String>, default| {
        let name = name.as_deref().unwrap_or(default);
        let unknown = || {
            invalid(
                key,
                format!("`{name}` is not supported; use TLS12 or TLS13"),
            )
        };
        known
            .iter()
            .position(|&(known, _)| known == name)
            .ok_or_else(unknown)
    };
    let min = place("min_version", &config.min_version, "TLS12")?;
    let max = place("max_version", &config.max_version, "TLS13")?;
    if min > max {
        return Err(invalid("min_version", "it is above max_version"));
    }
    Ok(known[min..=max]
        .iter()
        .map(|&(_, version)| version)
        .collect())
}

fn provider(config: &TlsConfig) -> Result<CryptoProvider, ConfigError> {
    use ring::kx_group::{SECP256R1, SECP384R1, X25519};
    let mut provider = crate::crypto::provider();
    let curves = [
        ("X25519", X25519),
        ("CurveP256", SECP256R1),
        ("CurveP384", SECP384R1),
    ];
    if let Some(chosen) = choose("curve_preferences", &config.curve_preferences, &curves)? {
        provider.kx_groups = chosen;
    }
    let go_name =
        |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
    let suites: Vec<_> = provider
        .cipher_suites
        .iter()
        .map(|suite| (go_name(suite), *suite))
        .collect();
    if let Some(mut chosen) = choose("cipher_suites", &config.cipher_suites, &suites)? {
        // As in Go, the list does not bear on TLS 1.3.
        chosen.retain(|suite| suite.tls13().is_none());
        provider
            .cipher_suites
            .retain(|suite| suite.tls13().is_some());
        provider.cipher_suites.extend(chosen);
    }
    Ok(provider)
}

/// Returns the named items, in the order of the names. Returns `None` when there are no names.
fn choose<T: Copy>(
    key: &str,
    names: &Option<Vec<String>>,
    known: &[(impl AsRef<str>, T)],
) -> Result<Option<Vec<T>>, ConfigError> {
    let find = |name: &String| {
        known
            .iter()
            .find(|(known, _)| known.as_ref() == name)
            .map(|&(_, item)| item)
            .ok_or_else(|| {
                let all: Vec<_> = known.iter().map(|(known, _)| known.as_ref()).collect();
                invalid(
                    key,
                    format!("`{name}` is not supported; choose from {}", all.join(", ")),
                )
            })
    };
    names
        .as_ref()
        .filter(|names| !names.is_empty())
        .map(|names| names.iter().map(find).collect())
        .transpose()
}
