//! This module lays out the files of small images.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::compile;

#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns this path inside an image, and makes its folder.
pub fn inside(root: &Path, path: &str) -> PathBuf {
    let file = root.join(path.trim_start_matches('/'));
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    file
}

pub fn libc_path() -> String {
    format!("/lib/{ARCH}-linux-gnu/libc.so.6")
}

/// Copies this machine's libraries that a program or a library links to.
pub fn add_libraries_of(root: &Path, program: &Path) {
    let list = run(Command::new("ldd").arg(program));
    for path in list.split_whitespace().filter(|word| word.starts_with('/')) {
        fs::copy(path, inside(root, path)).unwrap();
    }
}

/// Adds all that the daemon and its probe link to.
pub fn add_glibc(root: &Path) {
    add_libraries_of(root, &harness::built("../hopper-exporter"));
}

/// Adds a libc that has no symbol version after glibc 2.17.
pub fn add_old_libc(root: &Path) {
    let script = inside(root, "/versions");
    fs::write(&script, "GLIBC_2.2.5 {}; GLIBC_2.17 { *; };").unwrap();
    let script = format!("-Wl,--version-script={}", script.display());
    let options = ["-shared", "-fPIC", &script];
    let libc = inside(root, &libc_path());
    compile(&source("tests/nri/workload.c"), &libc, &options);
}

/// Adds `/workload`, linked to the real musl. `debian` holds the files of Debian's packages.
pub fn add_musl_workload(root: &Path, debian: &str) {
    let folder = format!("{debian}/usr/lib/{ARCH}-linux-musl");
    let loader = format!("/lib/ld-musl-{ARCH}.so.1");
    fs::copy(format!("{folder}/libc.so"), inside(root, &loader)).unwrap();
    let options = [
        "-nostdlib",
        "-fno-stack-protector",
        &format!("-I{debian}/usr/include/{ARCH}-linux-musl"),
        &format!("{folder}/Scrt1.o"),
        &format!("-L{folder}"),
        "-lc",
        &format!("-Wl,--dynamic-linker={loader}"),
    ];
    let program = inside(root, "/workload");
    compile(&source("tests/nri/workload.c"), &program, &options);
}

/// Adds the stand-in driver and the engine that runs on it, in `folder`.
pub fn add_engine(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let search = format!("-L{}", folder.display());
    let library = ["-shared", "-fPIC", "-ldl"];
    let host = ["-pthread", "-ldl", &search, "-l:libcublasLt.so.13"];
    for (file, output, options) in [
        ("libcuda.cpp", "libcuda.so.1", &library[..]),
        ("libcublasLt.c", "libcublasLt.so.13", &library),
        ("other_hook.c", "libother.so", &library),
        ("host.c", "host", &host),
    ] {
        let file = source("tests/support/standin/driver").join(file);
        compile(&file, &folder.join(output), options);
    }
}
