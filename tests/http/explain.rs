//! These tests cover `explain` as a client of a guarded daemon.

use crate::pki::{Authority, MUTUAL, TLS};
use crate::{launch, users};

#[test]
fn explain_names_each_missing_credential_and_works_with_all() {
    let authority = Authority::new();
    let daemon = authority
        .launch(&format!("{TLS}{MUTUAL}{}", users("operator", "secret")))
        .start();
    let client = authority.issue("operator");
    for (name, text) in [
        ("client.crt", client.certificate),
        ("client.key", client.key),
        ("password", "secret\r\n".into()),
    ] {
        std::fs::write(daemon.path(name), text).unwrap();
    }
    let mut command = harness::command();
    command
        .current_dir(daemon.path(""))
        .env("HOPPER_PASSWORD", "wrong");
    command.args(["explain", &format!("https://{}", daemon.address)]);
    for (complaint, remedy) in [
        ("--ca-cert", &["--ca-cert", "ca.crt"][..]),
        (
            "--client-cert",
            &["--client-cert", "client.crt", "--client-key", "client.key"],
        ),
        ("give --user", &["--user", "operator"]),
        (
            "refused the user or the password",
            &["--password-file", "password"],
        ),
    ] {
        let output = command.output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && error.contains(complaint),
            "{complaint}: {error}"
        );
        command.args(remedy);
    }
    let output = command.output().unwrap();
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stdout).contains("No GPU is known")
    );
}

#[test]
fn a_certificate_that_is_its_own_ca_gets_a_remedy() {
    let own = Authority::new().identity();
    let daemon = launch(
        TLS,
        &[("server.crt", &own.certificate), ("server.key", &own.key)],
    )
    .start();
    let explain = |args: &[&str]| {
        let url = format!("https://{}", daemon.address);
        harness::command()
            .current_dir(daemon.path(""))
            .args(["explain", &url])
            .args(args)
            .output()
            .unwrap()
    };
    assert!(
        String::from_utf8_lossy(&explain(&["--ca-cert", "server.crt"]).stderr).contains("CA:FALSE")
    );
    assert!(explain(&["--insecure"]).status.success());
}
