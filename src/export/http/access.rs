//! This module decides who may connect, by the web configuration file, which is read again while
//! the daemon runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use prometheus::IntGauge;
use tokio::sync::watch;

use super::auth::Users;
use super::config::{ConfigError, HttpConfig, WebConfig, invalid};
use super::tls::Tls;

const RELOAD_PERIOD: Duration = Duration::from_secs(2);

/// These are the headers that the toolkit lets a file set, each with its values where they are a
/// closed set.
const HEADERS: [(&str, &[&str]); 5] = [
    ("Content-Security-Policy", &[]),
    ("Strict-Transport-Security", &[]),
    ("X-Content-Type-Options", &["nosniff"]),
    ("X-Frame-Options", &["deny", "sameorigin"]),
    ("X-XSS-Protection", &[]),
];

#[derive(Default)]
pub struct Access {
    pub tls: Option<Tls>,
    pub users: Option<Users>,
    pub headers: HeaderMap,
    config: WebConfig,
}

impl Access {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::new(WebConfig::read(path)?)
    }

    fn new(config: WebConfig) -> Result<Self, ConfigError> {
        let http = config.http_server_config.clone().unwrap_or_default();
        let access = Self {
            tls: config
                .tls_server_config
                .as_ref()
                .map(Tls::new)
                .transpose()?,
            users: config
                .basic_auth_users
                .as_ref()
                .map(Users::new)
                .transpose()?
                .flatten(),
            headers: headers(&http)?,
            config,
        };
        if access.tls.is_none() && access.users.is_none() {
            tracing::warn!("the web configuration sets neither TLS nor a password");
        }
        if http.http2.is_some_and(|on| on.0) {
            tracing::warn!(
                "`http_server_config.http2` has no effect: clients fall back to HTTP/1.1"
            );
        }
        Ok(access)
    }

    /// Returns `None` when no file has changed.
    fn reload(&self, path: &Path) -> Result<Option<Self>, ConfigError> {
        let config = WebConfig::read(path)?;
        if config == self.config {
            return Ok(None);
        }
        let next = Self::new(config)?;
        // A file that is caught half written must not open the port to everyone.
        for ((key, before), (_, after)) in self.guards().into_iter().zip(next.guards()) {
            if before && !after {
                return Err(invalid(key, "turning it off takes a restart"));
            }
        }
        Ok(Some(next))
    }

    fn guards(&self) -> [(&'static str, bool); 4] {
        let names = self
            .config
            .tls_server_config
            .as_ref()
            .and_then(|tls| tls.client_allowed_sans.as_ref());
        [
            ("tls_server_config", self.tls.is_some()),
            (
                "tls_server_config.client_auth_type",
                self.tls
                    .as_ref()
                    .is_some_and(|tls| tls.requires_certificate),
            ),
            ("tls_server_config.client_allowed_sans", names.is_some()),
            ("basic_auth_users", self.users.is_some()),
        ]
    }
}

/// Follows the file for ever. While it is bad, the last good one stays in force.
pub async fn follow(path: PathBuf, access: watch::Sender<Arc<Access>>, valid: IntGauge) {
    let mut last_error = None;
    loop {
        tokio::time::sleep(RELOAD_PERIOD).await;
        let current = access.borrow().clone();
        let file = path.clone();
        let Ok(reloaded) = tokio::task::spawn_blocking(move || current.reload(&file)).await else {
            continue;
        };
        let error = reloaded.as_ref().err().map(ToString::to_string);
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!(path = %path.display(), error, "the web configuration was not reloaded");
        }
        valid.set(error.is_none().into());
        last_error = error;
        if let Ok(Some(next)) = reloaded {
            access.send_replace(Arc::new(next));
            tracing::info!(path = %path.display(), "the web configuration was reloaded");
        }
    }
}

fn headers(config: &HttpConfig) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    for (name, value) in config.headers.iter().flatten() {
        let refuse = |reason: String| invalid(format!("http_server_config.headers.{name}"), reason);
        let Some((_, allowed)) = HEADERS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
        else {
            return Err(refuse(format!(
                "only {} can be set",
                HEADERS.map(|(name, _)| name).join(", ")
            )));
        };
        let value = value.trim();
        if value.is_empty() {
            continue;
        }
        if !allowed.is_empty()
            && !allowed
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(value))
        {
            return Err(refuse(format!("must be {}", allowed.join(" or "))));
        }
        headers.insert(
            HeaderName::try_from(name).map_err(|error| refuse(error.to_string()))?,
            HeaderValue::try_from(value).map_err(|error| refuse(error.to_string()))?,
        );
    }
    Ok(headers)
}
