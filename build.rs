//! Builds the probe, so that the one binary carries it. Cargo cannot yet depend on a cdylib as a file.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for path in ["probe", "cupti", "names", "protocol"] {
        println!("cargo::rerun-if-changed={path}");
    }
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (target, folder) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")).join("probe"));
    let (profile, profile_folder) =
        if variable("PROFILE") == "release" { ("release", "release") } else { ("dev", "debug") };
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--package",
            "hopper-probe",
            "--profile",
            profile,
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        // Under clippy, the probe is linted as a member of the workspace already.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the probe did not build");
    let library = folder.join(target).join(profile_folder).join("libhopper_probe.so");
    println!("cargo::rustc-env=HOPPER_PROBE_LIBRARY={}", library.display());
}
