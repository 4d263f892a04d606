use rustls::version::{TLS12, TLS13};

use crate::client::{ask, connect, is_closed};
use crate::pki::{Authority, MUTUAL, Stream, TLS};
use crate::{launch, until};

fn is_served(mut stream: Stream) -> bool {
    ask(&mut stream, "GET /metrics", "").is_ok_and(|answer| answer.status == 200)
}

#[test]
fn tls_replaces_plain_http() {
    let authority = Authority::new();
    let daemon = authority.launch(TLS).start();
    drop(connect(&daemon));
    assert!(ask(&mut connect(&daemon), "GET /metrics", "").is_err());
    let scrape = || ask(&mut authority.connect(&daemon, None), "GET /metrics", "").unwrap();
    until(&daemon, || scrape().refused("handshake") == 1.0);
}

#[test]
fn the_certificate_and_key_can_stand_in_the_file() {
    let authority = Authority::new();
    let server = authority.issue("127.0.0.1");
    let daemon = launch(
        &format!(
            "tls_server_config:\n  cert: {:?}\n  key: {:?}\n",
            server.certificate, server.key
        ),
        &[],
    )
    .start();
    assert!(is_served(authority.connect(&daemon, None)));
}

#[test]
fn a_client_certificate_is_verified() {
    let authority = Authority::new();
    let ours = authority.issue("prometheus");
    let foreign = Authority::new().issue("prometheus");
    for (policy, without) in [
        ("RequireAndVerifyClientCert", false),
        ("VerifyClientCertIfGiven", true),
    ] {
        let web = format!("{TLS}  client_auth_type: {policy}\n  client_ca_file: ca.crt\n");
        let daemon = authority.launch(&web).start();
        assert!(
            is_served(authority.connect(&daemon, Some(&ours))),
            "{policy}"
        );
        assert!(
            !is_served(authority.connect(&daemon, Some(&foreign))),
            "{policy}"
        );
        assert_eq!(
            is_served(authority.connect(&daemon, None)),
            without,
            "{policy}"
        );
    }
}

#[test]
fn only_the_allowed_names_get_in() {
    let authority = Authority::new();
    let allowed = [
        "prometheus.monitoring.svc",
        "192.0.2.7",
        "spiffe://example.org/prometheus",
    ];
    let daemon = authority
        .launch(&format!(
            "{TLS}{MUTUAL}  client_allowed_sans: {allowed:?}\n"
        ))
        .start();
    let gets_in = |name| is_served(authority.connect(&daemon, Some(&authority.issue(name))));
    assert_eq!(allowed.map(gets_in), [true; 3]);
    assert_eq!(
        [
            "*.monitoring.svc",
            "192.0.2.8",
            "spiffe://example.org/tenant"
        ]
        .map(gets_in),
        [false; 3]
    );
}

#[test]
fn versions_suites_and_curves_are_obeyed() {
    let authority = Authority::new();
    let daemon = authority
        .launch(&format!("{TLS}  min_version: TLS13\n"))
        .start();
    assert!(!is_served(authority.connect_with(&daemon, None, &[&TLS12])));
    assert!(is_served(authority.connect_with(&daemon, None, &[&TLS13])));

    let suite = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256";
    let web = format!(
        "{TLS}  max_version: TLS12\n  cipher_suites: [{suite}]\n  curve_preferences: [CurveP384]\n"
    );
    let daemon = authority.launch(&web).start();
    let mut stream = authority.connect(&daemon, None);
    assert_eq!(ask(&mut stream, "GET /healthz", "").unwrap().status, 200);
    assert_eq!(
        stream
            .conn
            .negotiated_cipher_suite()
            .unwrap()
            .suite()
            .as_str(),
        Some(suite)
    );
    assert_eq!(
        stream.conn.negotiated_key_exchange_group().unwrap().name(),
        rustls::NamedGroup::secp384r1
    );
}

#[test]
fn a_renewed_certificate_is_taken_once_its_key_is_there() {
    let old = Authority::new();
    let new = Authority::new();
    let daemon = old.launch(TLS).start();
    let mut kept_open = old.connect(&daemon, None);
    assert_eq!(ask(&mut kept_open, "GET /metrics", "").unwrap().status, 200);

    let renewed = new.issue("127.0.0.1");
    std::fs::write(daemon.path("server.crt"), renewed.certificate).unwrap();
    until(&daemon, || {
        daemon.log().contains("does not fit the certificate")
    });
    assert!(is_served(old.connect(&daemon, None)));

    std::fs::write(daemon.path("server.key"), renewed.key).unwrap();
    until(&daemon, || is_served(new.connect(&daemon, None)));
    assert!(!is_served(old.connect(&daemon, None)));
    assert!(is_closed(&mut kept_open));
}
