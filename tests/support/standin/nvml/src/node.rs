//! This is the test's side, which writes the scenario and reads what the library was asked.

use std::fs;
use std::sync::Mutex;

use harness::Launch;
use tempfile::TempDir;

use crate::Scenario;
use crate::scenario_file::{CALLS, OPEN, SCENARIO_VARIABLE};

/// Keep it for as long as the daemon runs.
pub struct Node {
    folder: TempDir,
    scenario: Mutex<Scenario>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub thread: String,
    pub function: String,
}

impl Node {
    pub fn new(scenario: Scenario) -> Self {
        let node = Self {
            folder: tempfile::tempdir().unwrap(),
            scenario: Mutex::new(scenario),
        };
        node.edit(|_| {});
        node
    }

    /// Has the daemon read this node through NVML.
    pub fn attach(&self, launch: Launch) -> Launch {
        self.describe(launch)
            .set("nvml.library", harness::built("libstandin_nvml.so"))
    }

    /// Names the scenario to whichever stand-in the daemon loads.
    pub fn describe(&self, launch: Launch) -> Launch {
        launch.env(SCENARIO_VARIABLE, self.folder.path().join("scenario.json"))
    }

    /// Takes effect at the library's next call.
    pub fn edit(&self, change: impl FnOnce(&mut Scenario)) {
        let mut scenario = self.scenario.lock().unwrap();
        change(&mut scenario);
        let draft = self.folder.path().join("draft.json");
        fs::write(&draft, serde_json::to_vec(&*scenario).unwrap()).unwrap();
        fs::rename(draft, self.folder.path().join("scenario.json")).unwrap();
    }

    /// The library has been initialized more often than shut down.
    pub fn is_initialized(&self) -> bool {
        self.folder.path().join(OPEN).exists()
    }

    /// Returns every call so far, in order.
    pub fn calls(&self) -> Vec<Call> {
        let text = fs::read_to_string(self.folder.path().join(CALLS)).unwrap_or_default();
        let lines = text.lines().filter_map(|line| line.split_once('\t'));
        lines
            .map(|(thread, function)| Call {
                thread: thread.into(),
                function: function.into(),
            })
            .collect()
    }

    pub fn count(&self, function: &str) -> usize {
        self.calls()
            .iter()
            .filter(|call| call.function == function)
            .count()
    }
}
