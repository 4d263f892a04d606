//! This module holds certificates made for one test, and a TLS client that uses them.

use std::net::TcpStream;
use std::sync::Arc;

use harness::Daemon;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};

use crate::client::connect;

pub const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
pub const MUTUAL: &str =
    "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Makes what `openssl req -x509` makes: a CA's certificate, used as a server's.
    pub fn identity(&self) -> Identity {
        Identity {
            certificate: self.pem(),
            key: self.0.key().serialize_pem(),
        }
    }

    /// Issues a certificate for a DNS name, an IP address or a URI.
    pub fn issue(&self, name: &str) -> Identity {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        if name.contains("://") {
            params.subject_alt_names = vec![SanType::URI(name.try_into().unwrap())];
        }
        let key = KeyPair::generate().unwrap();
        Identity {
            certificate: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// Makes a daemon that has `server.crt`, `server.key` and `ca.crt` beside its web
    /// configuration.
    pub fn launch(&self, web: &str) -> harness::Launch {
        let server = self.issue("127.0.0.1");
        crate::launch(
            web,
            &[
                ("server.crt", &server.certificate),
                ("server.key", &server.key),
                ("ca.crt", &self.pem()),
            ],
        )
    }

    pub fn connect(&self, daemon: &Daemon, identity: Option<&Identity>) -> Stream {
        self.connect_with(daemon, identity, rustls::ALL_VERSIONS)
    }

    pub fn connect_with(
        &self,
        daemon: &Daemon,
        identity: Option<&Identity>,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Stream {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder =
            ClientConfig::builder_with_provider(hopper_exporter::crypto::provider().into());
        let builder = builder
            .with_protocol_versions(versions)
            .unwrap()
            .with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some(Identity { certificate, key }) => {
                let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
                builder
                    .with_client_auth_cert(
                        chain,
                        PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
                    )
                    .unwrap()
            }
        };
        let connection = ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap());
        StreamOwned::new(connection.unwrap(), connect(daemon))
    }
}

pub type Stream = StreamOwned<ClientConnection, TcpStream>;
