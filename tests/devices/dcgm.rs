//! These tests cover what holds for DCGM alone: its engine, and the replies that it can give.

use standin_nvml::{Driver, Engine, Scenario};

use crate::fixture::{Backend, Fixture, POWER, SM_ACTIVE, expect};

const HOST_ENGINE: (&str, &str) = ("dcgm.address", "127.0.0.1:5555");

fn with_engine(engine: Engine) -> Scenario {
    Scenario {
        engine,
        ..Scenario::h100s(1)
    }
}

#[test]
fn an_address_names_a_port_or_a_socket_and_none_embeds_an_engine() {
    for (address, call) in [
        ("", "dcgmStartEmbedded"),
        ("127.0.0.1:5555", "tcp 127.0.0.1:5555"),
        ("/run/engine.sock", "unix /run/engine.sock"),
        ("unix:///run/engine.sock", "unix /run/engine.sock"),
    ] {
        let fixture = Fixture::start(
            Backend::Dcgm,
            Scenario::h100s(1),
            &[("dcgm.address", address)],
        );
        fixture.active(1);
        assert!(fixture.node.count(call) >= 1, "{:?}", fixture.node.calls());
    }
}

#[test]
fn a_host_engine_that_is_off_or_restarts_is_connected_to_and_watched_again() {
    let fixture = Fixture::start(
        Backend::Dcgm,
        Scenario {
            driver: Driver::Stopped,
            ..Scenario::h100s(1)
        },
        &[HOST_ENGINE],
    );
    fixture.status(None, "broken", "dcgmConnect_v2 failed: no connection (-21)");
    fixture
        .node
        .edit(|scenario| scenario.driver = Driver::Running);
    fixture.active(1);
    fixture.node.edit(|scenario| {
        scenario.boot += 1;
        scenario.gpus[0].set(standin_nvml::Quantity::Milliwatts, 100_000.0);
    });
    fixture
        .daemon
        .until(|scrape| scrape.value(POWER, &[]) == Some(100.0) && scrape.has(SM_ACTIVE));
}

#[test]
fn a_huge_or_malformed_reply_costs_only_its_values_and_shows_in_the_status() {
    for (engine, reason, words) in [
        (Engine::Huge, "too_large", "room for 32"),
        (Engine::Malformed, "malformed", "wrong type"),
    ] {
        let fixture = Fixture::start(Backend::Dcgm, Scenario::h100s(1), &[HOST_ENGINE]);
        fixture.active(1);
        fixture.node.edit(|scenario| scenario.engine = engine);
        fixture.status(Some(0), "broken", words);
        let scrape = fixture
            .daemon
            .until(|scrape| !scrape.has(POWER) && scrape.has("hopper_rejected_total"));
        assert!(
            scrape.value(
                "hopper_rejected_total",
                &[("source", "dcgm"), ("reason", reason)]
            ) >= Some(1.0)
        );
        fixture
            .node
            .edit(|scenario| scenario.engine = Engine::Sound);
        fixture.active(1);
    }
}

#[test]
fn an_engine_without_profiling_gives_the_rest() {
    let fixture = Fixture::start(Backend::Dcgm, with_engine(Engine::WithoutProfiling), &[]);
    fixture.status(Some(0), "degraded", "no profiling values");
    assert!(
        !fixture
            .daemon
            .until(|scrape| scrape.has(POWER))
            .has(SM_ACTIVE)
    );
}

#[test]
fn an_older_engine_lacks_only_the_slowdown_times() {
    let scrape = Fixture::start(Backend::Dcgm, with_engine(Engine::Old), &[]).active(1);
    assert_eq!(scrape.all("hopper_throttle_seconds_total", &[]).len(), 2);
    expect(&scrape, POWER, &[], 412.5);
}

#[test]
fn a_library_that_is_missing_or_not_dcgm_is_named() {
    for (library, state, words) in [
        ("/no/such/dcgm.so", "absent", "/no/such/dcgm.so"),
        ("libm.so.6", "broken", "not DCGM"),
    ] {
        Fixture::start(
            Backend::Dcgm,
            Scenario::h100s(1),
            &[("dcgm.library", library)],
        )
        .status(None, state, words);
    }
}
