//! This module makes blocking requests to the API server, as the pod's service account.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::time::Duration;

use ureq::tls::{PemItem, RootCerts, TlsConfig};

use crate::settings::Kubernetes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("neither kubernetes.api_server nor KUBERNETES_SERVICE_HOST is set")]
    NoAddress,
    #[error("cannot read {}: {reason}", path.display())]
    Account { path: PathBuf, reason: String },
    #[error("HTTP status {0}")]
    Status(u16),
    #[error("{0}")]
    Connection(String),
    #[error("the reply is larger than {0} MiB")]
    TooLarge(u64),
    #[error("the reply is malformed: {0:.200}")]
    Malformed(String),
}

impl ApiError {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NoAddress => "Set kubernetes.api_server, or leave kubernetes.node_name empty.",
            Self::Account { .. } | Self::Status(401) => {
                "Mount a valid service account token in the pod."
            }
            Self::Status(403) => "Let the service account list and watch pods and resourceslices.",
            _ => "Check that the API server is well, and that the pod may reach it.",
        }
    }
}

impl From<ureq::Error> for ApiError {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::StatusCode(code) => Self::Status(code),
            other => Self::Connection(other.to_string()),
        }
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        Self::Connection(error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        if error.is_io() {
            Self::Connection(error.to_string())
        } else {
            Self::Malformed(error.to_string())
        }
    }
}

/// The client sees the objects of one node only.
#[derive(Clone)]
pub struct Api {
    address: Option<String>,
    account: PathBuf,
    node: String,
}

impl Api {
    /// Returns `None` where the settings name no node.
    pub fn new(settings: &Kubernetes) -> Option<Self> {
        let variable = |name| std::env::var(name).ok();
        let own = variable("KUBERNETES_SERVICE_HOST")
            .map(|host| cluster_address(&host, variable("KUBERNETES_SERVICE_PORT").as_deref()));
        Some(Self {
            address: settings.api_server.clone().or(own),
            account: settings.service_account.clone(),
            node: settings.node_name.clone()?,
        })
    }

    /// The timeout covers reading the body too.
    pub fn get(
        &self,
        path: &str,
        query: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<impl BufRead + use<>, ApiError> {
        let address = self
            .address
            .as_deref()
            .ok_or(ApiError::NoAddress)?
            .trim_end_matches('/');
        let mut config = ureq::Agent::config_builder()
            .user_agent(concat!("hopper-exporter/", env!("CARGO_PKG_VERSION")))
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(timeout));
        // Plain HTTP is for `kubectl proxy`, and never carries the token.
        let secure = !address.to_ascii_lowercase().starts_with("http://");
        if secure {
            config = config.https_only(true).tls_config(self.tls()?);
        }
        let mut request = config.build().new_agent().get(format!("{address}{path}"));
        if secure {
            // The token is read each time, because the kubelet rotates it.
            request = request.header(
                "Authorization",
                format!("Bearer {}", self.read("token")?.trim()),
            );
        }
        let node = format!("spec.nodeName={}", self.node);
        let response = request
            .query("fieldSelector", node)
            .query_pairs(query.iter().copied())
            .call()?;
        match response.status().as_u16() {
            200 => Ok(BufReader::new(response.into_body().into_reader())),
            other => Err(ApiError::Status(other)),
        }
    }

    fn tls(&self) -> Result<TlsConfig, ApiError> {
        let pem = self.read("ca.crt")?;
        let certificates: Vec<_> = ureq::tls::parse_pem(pem.as_bytes())
            .filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            })
            .collect();
        if certificates.is_empty() {
            let reason = "it holds no PEM certificate".into();
            return Err(ApiError::Account {
                path: self.account.join("ca.crt"),
                reason,
            });
        }
        Ok(crate::crypto::client()
            .root_certs(RootCerts::new_with_certs(&certificates))
            .build())
    }

    fn read(&self, name: &str) -> Result<String, ApiError> {
        let path = self.account.join(name);
        std::fs::read_to_string(&path).map_err(|error| ApiError::Account {
            path,
            reason: error.to_string(),
        })
    }
}

fn cluster_address(host: &str, port: Option<&str>) -> String {
    let port = port.unwrap_or("443");
    if host.contains(':') {
        format!("https://[{host}]:{port}")
    } else {
        format!("https://{host}:{port}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ipv6_host_gets_brackets() {
        assert_eq!(cluster_address("::1", Some("6443")), "https://[::1]:6443");
        assert_eq!(cluster_address("127.0.0.1", None), "https://127.0.0.1:443");
    }
}
