//! This is a library's side, which reads the scenario and leaves its traces beside it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::{Driver, Scenario};

/// This variable names the scenario file.
pub const SCENARIO_VARIABLE: &str = "STANDIN_SCENARIO";
pub(crate) const CALLS: &str = "calls";
pub(crate) const OPEN: &str = "open";

fn path() -> PathBuf {
    std::env::var_os(SCENARIO_VARIABLE)
        .expect("no scenario is named")
        .into()
}

/// Returns the scenario as it is now, or the last one once the test has removed it.
fn current() -> Arc<Scenario> {
    static LAST: Mutex<Option<(Vec<u8>, Arc<Scenario>)>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap();
    if let Ok(text) = fs::read(path())
        && last.as_ref().is_none_or(|(known, _)| *known != text)
    {
        let scenario = serde_json::from_slice(&text).unwrap();
        *last = Some((text, Arc::new(scenario)));
    }
    last.as_ref()
        .expect("the scenario cannot be read")
        .1
        .clone()
}

/// Returns the scenario, once neither it nor its driver `hangs` the call.
pub fn scenario(hangs: impl Fn(&Scenario) -> bool) -> Arc<Scenario> {
    loop {
        let scenario = current();
        if scenario.driver != Driver::Hung && !hangs(&scenario) {
            return scenario;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn record(function: &str) {
    let thread = fs::read_to_string("/proc/thread-self/comm").unwrap_or_default();
    if let Ok(mut calls) = File::options()
        .append(true)
        .create(true)
        .open(path().with_file_name(CALLS))
    {
        let _ = calls.write_all(format!("{}\t{function}\n", thread.trim()).as_bytes());
    }
}

pub fn set_initialized(initialized: bool) {
    let mark = path().with_file_name(OPEN);
    let _ = if initialized {
        fs::write(mark, "")
    } else {
        fs::remove_file(mark)
    };
}
