//! This module defines the web configuration file of Prometheus's exporter toolkit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {path}: {reason}")]
    Unreadable { path: PathBuf, reason: String },
    #[error("{0}")]
    Syntax(String),
    #[error("`{key}`: {reason}")]
    Invalid { key: String, reason: String },
}

pub fn invalid(key: impl ToString, reason: impl ToString) -> ConfigError {
    ConfigError::Invalid {
        key: key.to_string(),
        reason: reason.to_string(),
    }
}

/// This is not `Debug`, because it holds keys and password hashes.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a mapping with keys such as tls_server_config"
)]
pub struct WebConfig {
    pub tls_server_config: Option<TlsConfig>,
    pub http_server_config: Option<HttpConfig>,
    pub basic_auth_users: Option<BTreeMap<String, String>>,
    rate_limit: Option<RateLimit>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a mapping with keys such as cert_file"
)]
pub struct TlsConfig {
    /// This is PEM text. [`WebConfig::read`] fills these three from their `_file` keys.
    pub cert: Option<String>,
    pub key: Option<String>,
    pub client_ca: Option<String>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    client_ca_file: Option<PathBuf>,
    pub client_auth_type: Option<String>,
    pub client_allowed_sans: Option<Vec<String>>,
    pub min_version: Option<String>,
    pub max_version: Option<String>,
    pub cipher_suites: Option<Vec<String>>,
    pub prefer_server_cipher_suites: Option<Switch>,
    pub curve_preferences: Option<Vec<String>>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a mapping with the keys http2 and headers"
)]
pub struct HttpConfig {
    pub http2: Option<Switch>,
    pub headers: Option<BTreeMap<String, String>>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a mapping with the keys interval and burst"
)]
struct RateLimit {
    interval: Option<String>,
    burst: Option<u64>,
}

/// A switch is a boolean of YAML 1.1, which the toolkit reads.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Switch(pub bool);

impl TryFrom<String> for Switch {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        match word.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Self(true)),
            "false" | "no" | "off" => Ok(Self(false)),
            _ => Err(format!("expected true or false, not `{word}`")),
        }
    }
}

impl WebConfig {
    /// Reads the file, with the contents of the files that it names.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let mut config = Self::parse(&read_text(path)?)?;
        config
            .tls_server_config
            .take_if(|tls| *tls == TlsConfig::default());
        if let Some(tls) = &mut config.tls_server_config {
            tls.read_files(path.parent().unwrap_or(Path::new("")))?;
        }
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self, ConfigError> {
        let syntax = |error: serde_norway::Error| ConfigError::Syntax(error.to_string());
        // Only an untyped parse refuses a user who is listed twice.
        if serde_norway::from_str::<serde_norway::Value>(text)
            .map_err(syntax)?
            .is_null()
        {
            return Ok(Self::default());
        }
        let config: Self = serde_norway::from_str(text).map_err(syntax)?;
        let interval = config
            .rate_limit
            .as_ref()
            .and_then(|limit| limit.interval.as_deref());
        if interval.is_some_and(|interval| !matches!(interval, "0" | "0s")) {
            return Err(invalid(
                "rate_limit",
                "not supported, because any client could use up the scraper's share; remove it",
            ));
        }
        Ok(config)
    }
}

impl TlsConfig {
    fn read_files(&mut self, folder: &Path) -> Result<(), ConfigError> {
        for (name, text, file) in [
            ("cert", &mut self.cert, &self.cert_file),
            ("key", &mut self.key, &self.key_file),
            ("client_ca", &mut self.client_ca, &self.client_ca_file),
        ] {
            text.take_if(|text| text.is_empty());
            let Some(file) = file.as_ref().filter(|file| !file.as_os_str().is_empty()) else {
                continue;
            };
            let key = format!("tls_server_config.{name}_file");
            if text.is_some() {
                return Err(invalid(
                    key,
                    format!("`{name}` is set too; keep one of them"),
                ));
            }
            *text = Some(read_text(&folder.join(file)).map_err(|error| invalid(key, error))?);
        }
        Ok(())
    }
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let unreadable = |reason: String| ConfigError::Unreadable {
        path: path.into(),
        reason,
    };
    let bytes = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
    // `decode` follows a byte-order mark, which editors on Windows add.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(unreadable("it is not UTF-8 text".into())),
    }
}
