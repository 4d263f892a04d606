//! These tests cover counters that stop without an error, and a library that cannot be opened again.

use standin_nvml::Quantity::{
    DramPercent, EnginePercent, OccupancyPercent, SmPercent, TensorPercent, UtilizationPercent,
};
use standin_nvml::{Answer, Driver, Gpu, Scenario};

use crate::fixture::{Backend, Fixture, POWER, SM_ACTIVE, is, of};

through_both!(
    zeros_on_a_busy_gpu_are_left_out_and_the_library_is_reopened,
    a_daemon_that_only_a_restart_can_mend_is_not_live,
);

fn set_activity(gpu: &mut Gpu, answer: Answer) {
    let activity = [
        EnginePercent,
        SmPercent,
        OccupancyPercent,
        TensorPercent,
        DramPercent,
    ];
    gpu.answers
        .extend(activity.map(|quantity| (quantity, answer)));
}

fn await_opens(fixture: &Fixture, count: usize) {
    let opens = || fixture.node.count("nvmlInit_v2") + fixture.node.count("dcgmStartEmbedded");
    fixture.daemon.until(|_| opens() >= count);
}

fn zeros_on_a_busy_gpu_are_left_out_and_the_library_is_reopened(backend: Backend) {
    let mut scenario = Scenario::h100s(2);
    set_activity(&mut scenario.gpus[0], Answer::Value(0.0));
    let fixture = Fixture::start(backend, scenario, &[]);
    fixture.status(Some(0), "degraded", "zero while the GPU is busy");
    await_opens(&fixture, 3);
    fixture.rounds(3, |scrape| {
        assert_eq!(of(scrape, SM_ACTIVE, 0), None);
        assert!(
            scrape
                .all("hopper_verdict", &[("verdict", "host_bound")])
                .is_empty()
        );
    });
    fixture
        .daemon
        .until(|scrape| is(of(scrape, POWER, 0), 412.5) && is(of(scrape, SM_ACTIVE, 1), 0.61));

    fixture
        .node
        .edit(|scenario| scenario.gpus[0].set(UtilizationPercent, 0.0));
    assert_eq!(of(&fixture.active(2), SM_ACTIVE, 0), Some(0.0));
}

#[test]
fn dcgm_connects_again_when_its_profiling_goes_blank() {
    let fixture = Fixture::start(Backend::Dcgm, Scenario::h100s(1), &[]);
    fixture.active(1);
    fixture
        .node
        .edit(|scenario| set_activity(&mut scenario.gpus[0], Answer::Sentinel));
    fixture.status(Some(0), "degraded", "no profiling values");
    await_opens(&fixture, 2);
    fixture
        .node
        .edit(|scenario| scenario.gpus[0] = Gpu::h100(0));
    fixture.active(1);
}

#[test]
fn a_working_nvml_is_kept_until_it_can_be_opened_again() {
    let fixture = Fixture::start(Backend::Nvml, Scenario::h100s(2), &[]);
    fixture.rounds(3, |_| {});
    fixture.node.edit(|scenario| {
        scenario.driver = Driver::Refusing;
        scenario.gpus[1].xids.push(31);
    });
    fixture.status(Some(1), "degraded", "could not be opened again");
    fixture.rounds(3, |_| {});
    fixture
        .daemon
        .until(|scrape| is(of(scrape, SM_ACTIVE, 1), 0.61));
    assert_eq!(fixture.node.count("nvmlShutdown"), 0);
    assert_eq!(fixture.daemon.get("/healthz").0, 200);

    fixture
        .node
        .edit(|scenario| scenario.driver = Driver::Running);
    fixture.active(2);
}

fn a_daemon_that_only_a_restart_can_mend_is_not_live(backend: Backend) {
    let refusing = Scenario {
        driver: Driver::Refusing,
        ..Scenario::h100s(1)
    };
    let fixture = Fixture::start(backend, refusing, &[]);
    let set_driver = |driver| fixture.node.edit(|scenario| scenario.driver = driver);
    let await_health = |status| {
        fixture
            .daemon
            .until(|_| fixture.daemon.get("/healthz").0 == status)
    };
    // A process that never had the GPUs has nothing to gain from a restart.
    await_opens(&fixture, 4);
    assert_eq!(fixture.daemon.get("/healthz").0, 200);

    set_driver(Driver::Running);
    fixture.active(1);
    set_driver(Driver::Refusing);
    for command in ["pause", "resume"] {
        assert!(fixture.daemon.control(&[command]).status.success());
    }
    await_health(503);
    assert!(
        fixture
            .daemon
            .get("/healthz")
            .1
            .contains("no longer be opened")
    );

    // A driver that is being upgraded comes back by itself.
    set_driver(Driver::Stopped);
    await_health(200);
}
