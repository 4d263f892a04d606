//! These tests cover the HTTP server of the real binary.

mod auth;
mod client;
mod config;
mod explain;
mod limits;
mod pki;
mod routes;
mod tls;

use harness::{Daemon, Launch, eventually};

/// Makes a daemon with this web configuration, and these files beside it.
fn launch(web: &str, files: &[(&str, &str)]) -> Launch {
    let launch = Launch::new(["serve"]);
    for (name, text) in files.iter().chain(&[("web.yml", web)]) {
        std::fs::write(launch.path(name), text).unwrap();
    }
    let path = launch.path("web.yml");
    launch.set("web.config_file", path)
}

fn users(name: &str, password: &str) -> String {
    format!(
        "basic_auth_users:\n  {name}: {}\n",
        bcrypt::hash(password, 4).unwrap()
    )
}

#[track_caller]
fn until(daemon: &Daemon, mut holds: impl FnMut() -> bool) {
    assert!(
        eventually(|| holds().then_some(())).is_some(),
        "never came about. Log:\n{}",
        daemon.log()
    );
}
