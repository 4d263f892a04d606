//! These tests check that the cost of `analyze` follows the size of its input.

/// Returns all that `analyze` prints when it has 100 MiB of memory.
fn in_little_memory(report: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, report).unwrap();
    let output = std::process::Command::new("sh")
        .args(["-c", "ulimit -d 102400; exec \"$0\" analyze \"$1\""])
        .arg(harness::command().get_program())
        .arg(file.path())
        .output()
        .unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn short_rows_are_not_held() {
    let rows = "0,k,__,,1\n".repeat((4 << 20) / 10);
    let said = in_little_memory(&format!(
        "ID,Kernel Name,Metric Name,Metric Unit,Metric Value\n{rows}0,k,launch__waves_per_multiprocessor,,2\n"
    ));
    assert!(said.contains("- (2.00)"), "{said}");
}

#[test]
fn too_many_kernels_or_columns_are_refused() {
    let said = in_little_memory(&format!("ID,Kernel Name\n-,\n{}", "0,k\n".repeat(1 << 20)));
    assert!(
        said.contains("line 100003: the report passes the limit of 100000 kernels"),
        "{said}"
    );
    let said = in_little_memory(&format!("Kernel Name{}\n", ",a".repeat(1 << 20)));
    assert!(said.contains("limit of 100000 columns"), "{said}");
}
