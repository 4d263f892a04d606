//! Settings come from the defaults, then the TOML file, then the environment, then flags.
//!
//! The defaults and the meaning of each key are in `config.example.toml`, which is compiled in.

mod duration;
mod load;
mod schema;

pub(crate) use duration::parse_duration;
pub use load::SettingsError;
pub use schema::{
    Compat, Counters, Dcgm, Kubernetes, Log, LogFormat, LogLevel, Nri, Nvml, Probe, Range,
    Settings, Web,
};
