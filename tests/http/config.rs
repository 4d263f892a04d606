use harness::Launch;

use crate::client::get;
use crate::launch;
use crate::pki::{Authority, MUTUAL, TLS};

#[track_caller]
fn assert_stops(launch: Launch, words: &[&str]) -> String {
    let output = launch.output();
    let error = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(
        !output.status.success() && words.iter().all(|word| error.contains(word)),
        "{words:?}: {error}"
    );
    error
}

#[test]
fn a_bad_file_stops_start_up_with_the_key_and_the_reason() {
    let authority = Authority::new();
    let tls = |more: &str| format!("{TLS}  {more}\n");
    let names = |list: &str| format!("{TLS}{MUTUAL}  client_allowed_sans: {list}\n");
    for (web, key, reason) in [
        ("tls_config: {}".into(), "tls_config", "unknown field"),
        (
            "just words".into(),
            "tls_server_config",
            "expected a mapping",
        ),
        ("basic_auth_users:\n\tbob: x".into(), "line 2", "character"),
        (
            "basic_auth_users:\n  bob: x\n  bob: y".into(),
            "bob",
            "duplicate",
        ),
        (
            "rate_limit:\n  interval: 1s\n  burst: 5".into(),
            "rate_limit",
            "not supported",
        ),
        (
            "http_server_config:\n  headers:\n    Server: x".into(),
            "headers.Server",
            "can be set",
        ),
        (
            "http_server_config:\n  headers:\n    X-Frame-Options: x".into(),
            "X-Frame-Options",
            "deny or",
        ),
        (
            "tls_server_config:\n  cert_file: server.crt".into(),
            "key_file",
            "missing",
        ),
        (
            "tls_server_config:\n  min_version: TLS13".into(),
            "cert_file",
            "missing",
        ),
        (
            TLS.replace("server.crt", "lost.crt"),
            "cert_file",
            "lost.crt",
        ),
        (TLS.replace("server.crt", "server.key"), "cert_file", "PEM"),
        (TLS.replace("server.key", "server.crt"), "key_file", "PEM"),
        (
            TLS.replace("server.crt", "ca.crt"),
            "key_file",
            "does not fit",
        ),
        (tls("cert: text"), "cert_file", "keep one"),
        (
            tls("client_ca: text"),
            "client_auth_type",
            "no certificate is asked for",
        ),
        (
            tls("client_auth_type: RequireAnyClientCert"),
            "client_auth_type",
            "not supported",
        ),
        (
            tls("client_auth_type: RequireAndVerifyClientCert"),
            "client_ca_file",
            "missing",
        ),
        (
            tls("client_allowed_sans: [a]"),
            "client_allowed_sans",
            "RequireAndVerifyClientCert",
        ),
        (names("[]"), "client_allowed_sans", "nobody"),
        (names("[bob@example.org]"), "client_allowed_sans", "e-mail"),
        (tls("min_version: TLS10"), "min_version", "TLS12 or TLS13"),
        (
            tls("min_version: TLS13\n  max_version: TLS12"),
            "min_version",
            "above",
        ),
        (
            tls("cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]"),
            "cipher_suites",
            "choose from",
        ),
        (
            tls("curve_preferences: [CurveP521]"),
            "curve_preferences",
            "choose from",
        ),
    ] {
        assert_stops(authority.launch(&web), &["web.yml", key, reason]);
    }
}

#[test]
fn a_password_in_place_of_its_hash_is_refused_and_not_logged() {
    let error = assert_stops(
        launch("basic_auth_users:\n  bob: hunter2", &[]),
        &["basic_auth_users.bob", "bcrypt"],
    );
    assert!(!error.contains("hunter2"));
}

#[test]
fn a_missing_file_or_a_busy_port_stops_start_up() {
    let launch = Launch::new(["serve"]);
    let path = launch.path("lost.yml");
    assert_stops(
        launch.set("web.config_file", path),
        &["cannot read", "lost.yml"],
    );

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_stops(
        Launch::new(["serve"]).set("listen", &address),
        &["`listen`", &address, "in use"],
    );
}

#[test]
fn a_file_that_sets_nothing_means_plain_http() {
    for web in [
        "",
        "# later\n",
        "---\n",
        "tls_server_config: {}\nbasic_auth_users:\nrate_limit:\n  interval: 0\n",
    ] {
        assert_eq!(
            get(&launch(web, &[]).start(), "/metrics", "").status,
            200,
            "{web}"
        );
    }
}
