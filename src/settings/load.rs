//! This module layers and checks the settings.

use std::path::Path;
use std::time::Duration;

use config::{Config, Environment, File, FileFormat};

use super::Settings;

const DEFAULTS: &str = include_str!("../../config.example.toml");
/// Kubernetes injects variables such as `HOPPER_EXPORTER_PORT`. Two underscores keep ours apart.
const PREFIX: &str = "HOPPER__";
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read {path}: {reason}")]
    File { path: String, reason: String },
    #[error("setting `{key}`: {reason}")]
    Invalid { key: String, reason: String },
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_layers(None, []).expect("config.example.toml is valid")
    }
}

impl Settings {
    pub fn load(file: Option<&Path>) -> Result<Self, SettingsError> {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Self::from_layers(
            file,
            std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))),
        )
    }

    fn from_layers(
        file: Option<&Path>,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, SettingsError> {
        let unreadable = |reason: &dyn ToString| SettingsError::File {
            path: file.map_or("the environment".into(), |path| path.display().to_string()),
            reason: reason.to_string(),
        };
        let bytes = file
            .map(std::fs::read)
            .transpose()
            .map_err(|error| unreadable(&error))?
            .unwrap_or_default();
        // `decode` follows a byte-order mark, which editors on Windows add.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(unreadable(&"it is not UTF-8 text"));
        }
        let ours = environment
            .into_iter()
            .filter_map(|(name, value)| Some((name.strip_prefix(PREFIX)?.to_owned(), value)));
        let layers = Config::builder()
            .add_source(File::from_str(DEFAULTS, FileFormat::Toml))
            .add_source(File::from_str(&text, FileFormat::Toml))
            .add_source(
                Environment::default()
                    .separator("__")
                    .source(Some(ours.collect())),
            )
            .build()
            .map_err(|error| unreadable(&error))?;
        let settings: Self =
            serde_path_to_error::deserialize(layers).map_err(|error| SettingsError::Invalid {
                key: error.path().to_string(),
                reason: error.inner().to_string(),
            })?;
        settings.check()?;
        Ok(settings)
    }

    fn check(&self) -> Result<(), SettingsError> {
        let millis = Duration::from_millis;
        let seconds = Duration::from_secs;
        // GPM gives plausible but wrong values for samples 100 ms apart or less.
        within("interval", self.interval, millis(200), seconds(3600))?;
        within("web.timeout", self.web.timeout, millis(100), seconds(3600))?;
        within(
            "counters.window",
            self.counters.window,
            millis(100),
            seconds(5),
        )?;
        within(
            "counters.period",
            self.counters.period,
            self.counters.window * 10,
            DAY,
        )?;
        within("probe.window", self.probe.window, millis(10), seconds(2))?;
        within(
            "probe.period",
            self.probe.period,
            self.probe.window * 5,
            DAY,
        )?;
        within("range.window", self.range.window, millis(50), seconds(2))?;
        for (key, period) in [
            ("counters.role_period", self.counters.role_period),
            ("range.period", self.range.period),
        ] {
            if !period.is_zero() {
                within(key, period, seconds(1), DAY)?;
            }
        }
        for (key, count) in [
            ("web.max_connections", self.web.max_connections),
            ("probe.max_connections", self.probe.max_connections),
        ] {
            if !(1..=65_536).contains(&count) {
                return Err(invalid(key, "must be from 1 to 65536"));
            }
        }
        if self.range.enabled && !self.probe.enabled {
            return Err(invalid(
                "range.enabled",
                "range counters run in the probe, and probe.enabled is false",
            ));
        }
        if self.nri.enabled {
            self.check_nri()?;
        }
        Ok(())
    }

    fn check_nri(&self) -> Result<(), SettingsError> {
        if !self.probe.enabled {
            return Err(invalid(
                "nri.enabled",
                "the plugin gives containers the probe, and probe.enabled is false",
            ));
        }
        let in_name = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-');
        let mut namespaces = self.nri.namespaces.iter();
        if let Some(name) = namespaces.find(|name| name.is_empty() || !name.chars().all(in_name)) {
            let reason = format!("\"{name}\" is not the name of a namespace");
            return Err(invalid("nri.namespaces", reason));
        }
        for (key, path) in [
            ("probe.socket", &self.probe.socket),
            ("nri.library_folder", &self.nri.library_folder),
        ] {
            if !path.is_absolute() {
                let reason = "must be an absolute path, since the container runtime mounts it";
                return Err(invalid(key, reason));
            }
        }
        let shared = self.probe.socket.parent().unwrap_or(&self.probe.socket);
        for (key, path) in [
            ("control_socket", &self.control_socket),
            ("nri.socket", &self.nri.socket),
            ("nri.containerd_socket", &self.nri.containerd_socket),
            ("kubernetes.kubelet_socket", &self.kubernetes.kubelet_socket),
        ] {
            if path.starts_with(shared) {
                let reason = format!(
                    "needs a folder of its own: the NRI plugin shows {} to containers, and {key} is in it",
                    shared.display()
                );
                return Err(invalid("probe.socket", reason));
            }
        }
        Ok(())
    }
}

fn invalid(key: &str, reason: impl ToString) -> SettingsError {
    SettingsError::Invalid {
        key: key.into(),
        reason: reason.to_string(),
    }
}

fn within(key: &str, value: Duration, min: Duration, max: Duration) -> Result<(), SettingsError> {
    if (min..=max).contains(&value) {
        return Ok(());
    }
    let [value, min, max] = [value, min, max].map(humantime::format_duration);
    Err(invalid(
        key,
        format!("must be from {min} to {max}, not {value}"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(file: &str, environment: &[(&str, &str)]) -> Result<Settings, String> {
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, file).unwrap();
        let environment = environment
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()));
        Settings::from_layers(Some(path.path()), environment).map_err(|error| error.to_string())
    }

    /// No field has a default in code and unknown keys are refused, so the example is complete.
    #[test]
    fn the_example_file_is_the_defaults() {
        let settings = load(DEFAULTS, &[]).unwrap();
        assert_eq!(settings, load("", &[]).unwrap());
        assert_eq!(
            (settings.listen.port(), settings.interval.as_secs()),
            (9410, 5)
        );
        assert_eq!(
            settings.probe.socket,
            Path::new(hopper_protocol::DEFAULT_SOCKET)
        );
        assert!(!settings.range.enabled);
    }

    #[test]
    fn the_environment_overrides_the_file() {
        let environment = [
            ("HOPPER__INTERVAL", "2s"),
            ("HOPPER__COMPAT__DCGM_NAMES", "true"),
            (hopper_protocol::SOCKET_VARIABLE, "/tmp/p.sock"),
            ("HOPPER_EXPORTER_PORT", "tcp://10.0.0.1:9410"),
        ];
        let settings = load(
            "\u{feff}interval = '9s'\r\n[probe]\r\nperiod = '1m'",
            &environment,
        )
        .unwrap();
        assert_eq!(
            (settings.interval.as_secs(), settings.probe.period.as_secs()),
            (2, 60)
        );
        assert_eq!(settings.probe.socket, Path::new("/tmp/p.sock"));
        assert!(settings.compat.dcgm_names);
    }

    #[test]
    fn namespaces_are_an_array_or_a_text_with_commas() {
        let from_file = load("[nri]\nnamespaces = ['a', 'b']", &[]).unwrap();
        assert_eq!(from_file.nri.namespaces, ["a", "b"]);
        let variable = [("HOPPER__NRI__NAMESPACES", "a, b,")];
        assert_eq!(load("", &variable).unwrap(), from_file);
    }

    #[test]
    fn the_plugin_refuses_settings_that_would_harm_a_container_or_the_node() {
        for (name, value, reason) in [
            ("HOPPER__PROBE__ENABLED", "false", "probe.enabled is false"),
            ("HOPPER__NRI__NAMESPACES", "a b", "not the name"),
            ("HOPPER__NRI__LIBRARY_FOLDER", "lib", "absolute"),
            ("HOPPER__PROBE__SOCKET", "probe.sock", "absolute"),
            ("HOPPER__PROBE__SOCKET", "/run/p.sock", "folder of its own"),
        ] {
            let error = load("[nri]\nenabled = true", &[(name, value)]).unwrap_err();
            assert!(error.contains(reason), "{name}: {error}");
        }
    }

    #[test]
    fn a_bad_setting_is_named_with_its_reason() {
        for (file, key, reason) in [
            ("[probe]\nperoid = '1m'", "probe.peroid", "unknown field"),
            ("interval = 'soon'", "interval", "expected a duration"),
            ("interval = '50ms'", "interval", "from 200ms"),
            ("listen = '9410'", "listen", "socket address"),
            ("[log]\nformat = 'xml'", "log.format", "xml"),
            (
                "[web]\nmax_connections = 0",
                "web.max_connections",
                "from 1",
            ),
            ("[counters]\nperiod = '2s'", "counters.period", "from 10s"),
        ] {
            let error = load(file, &[]).unwrap_err();
            assert!(
                error.contains(&format!("`{key}`")) && error.contains(reason),
                "{file}: {error}"
            );
        }
        assert!(
            load("", &[("HOPPER__PROBE__PEROID", "1m")])
                .unwrap_err()
                .contains("probe.peroid")
        );
    }
}
