//! This crate is a stand-in for `libnvidia-ml.so.1`. It answers from a [`Scenario`] file, which a
//! test can rewrite while the daemon runs, and it writes down every call.
//!
//! ```no_run
//! use harness::Launch;
//! use standin_nvml::{Node, Scenario, State, uuid};
//!
//! // GPU N has the UUID `uuid(N)` and the minor number N. `sliced(7)` gives each GPU MIG instances
//! // with the ids 1 to 7 and the UUIDs `mig_uuid(N, id)`.
//! let node = Node::new(Scenario::h100s(2));
//! let daemon = node.attach(Launch::new(["serve"])).start();
//! daemon.until(|scrape| scrape.value("hopper_gpu_up", &[("uuid", &uuid(1))]) == Some(1.0));
//! assert!(node.is_initialized());
//!
//! node.edit(|scenario| scenario.gpus[0].pids = vec![std::process::id()]);
//! node.edit(|scenario| scenario.gpus[1].state = State::Lost);
//! ```

mod library;
mod node;
mod scenario;
pub mod scenario_file;

pub use library::Out;
pub use node::{Call, Node};
pub use scenario::{
    Answer, Answers, Driver, Engine, Gpu, Instance, Quantity, Scenario, State, mig_uuid, uuid,
};
