use std::io::Write;

use harness::Scrape;

use crate::client::{basic, connect, get};
use crate::{launch, until, users};

#[test]
fn all_but_the_health_routes_need_the_password() {
    let daemon = launch(&users("prometheus", "pass:wörd"), &[]).start();
    let right = basic("prometheus:pass:wörd");
    for route in ["/metrics", "/report.json", "/"] {
        let answer = get(&daemon, route, "");
        assert_eq!(answer.status, 401, "{route}");
        assert!(
            answer
                .header("www-authenticate")
                .unwrap()
                .starts_with("Basic")
        );
        assert_eq!(get(&daemon, route, &right).status, 200, "{route}");
    }
    // The right password is cached by now, which must not help these.
    for wrong in [
        basic("prometheus:pass"),
        basic("other:pass:wörd"),
        right.replace("Basic", "Bearer"),
        basic(""),
    ] {
        assert_eq!(get(&daemon, "/metrics", &wrong).status, 401, "{wrong}");
    }
    assert_eq!(get(&daemon, "/healthz", "").status, 200);
    assert_eq!(get(&daemon, "/readyz", "").status, 503);
    until(&daemon, || {
        get(&daemon, "/metrics", &right).refused("unauthorized") == 7.0
    });
}

#[test]
fn hashes_from_htpasswd_work() {
    let hash = bcrypt::hash_with_result("secret", 4)
        .unwrap()
        .format_for_version(bcrypt::Version::TwoY);
    let daemon = launch(
        &format!("\u{feff}basic_auth_users:\r\n  007: {hash}\r\n"),
        &[],
    )
    .start();
    assert_eq!(get(&daemon, "/metrics", &basic("007:secret")).status, 200);
}

#[test]
fn a_check_that_takes_hours_holds_up_no_scrape() {
    let slow = bcrypt::hash("unused", 4).unwrap().replace("$04$", "$30$");
    let mut daemon = launch(
        &format!("{}  slow: {slow}\n", users("prometheus", "secret")),
        &[],
    )
    .start();
    let right = basic("prometheus:secret");
    assert_eq!(get(&daemon, "/metrics", &right).status, 200);
    let mut waiting = Vec::new();
    for number in 0..20 {
        let mut stream = connect(&daemon);
        write!(
            stream,
            "GET /metrics HTTP/1.1\r\n{}\r\n",
            basic(&format!("slow:{number}"))
        )
        .unwrap();
        waiting.push(stream);
        assert_eq!(get(&daemon, "/metrics", &right).status, 200);
    }
    assert!(daemon.stop().success());
}

#[test]
fn a_new_password_replaces_the_old_one() {
    let daemon = launch(&users("prometheus", "old"), &[]).start();
    assert_eq!(
        get(&daemon, "/metrics", &basic("prometheus:old")).status,
        200
    );
    std::fs::write(daemon.path("web.yml"), users("prometheus", "new")).unwrap();
    until(&daemon, || {
        get(&daemon, "/metrics", &basic("prometheus:new")).status == 200
    });
    assert_eq!(
        get(&daemon, "/metrics", &basic("prometheus:old")).status,
        401
    );
}

#[test]
fn an_emptied_file_does_not_open_the_port() {
    let web = users("prometheus", "secret");
    let daemon = launch(&web, &[]).start();
    let valid = || {
        let scrape = Scrape::parse(get(&daemon, "/metrics", &basic("prometheus:secret")).text());
        scrape.value("hopper_http_config_valid", &[])
    };
    assert_eq!(valid(), Some(1.0));
    std::fs::write(daemon.path("web.yml"), "").unwrap();
    until(&daemon, || valid() == Some(0.0));
    assert_eq!(get(&daemon, "/metrics", "").status, 401);
    assert!(daemon.log().contains("turning it off takes a restart"));
    std::fs::write(daemon.path("web.yml"), web).unwrap();
    until(&daemon, || valid() == Some(1.0));
}
