//! These tests cover each way in which a pod can hold a GPU.

use serde_json::{Value, json};
use standin_nvml::{Instance, Node, Scenario, mig_uuid, uuid};

use crate::kubelet::{Answer, Kubelet, pod};
use crate::{Cluster, DRA, GPU, INFO, NODE, expect_status, launch, launch_with_api_server};

#[test]
fn whole_gpus_under_any_resource_name() {
    let pods = [
        pod("big-7d9f8c6b54-x2v4q")
            .holding(GPU, (0..4).map(uuid))
            .holding("rdma/ib", ["0000:3b:00.2"]),
        pod("pair-0")
            .holding("example.com/h100", [uuid(4)])
            .container("draft")
            .holding(GPU, [uuid(5)]),
        pod("notebook").holding(GPU, [uuid(7)]).container("sidecar"),
        pod("web").holding("rdma/ib", ["1"]),
    ];
    let cluster = Cluster::start(launch(), Scenario::h100s(8), pods);
    let mut expected: Vec<_> = (0..4)
        .map(|gpu| format!("{gpu} big-7d9f8c6b54-x2v4q engine big"))
        .collect();
    expected.extend(
        [
            "4 pair-0 engine pair",
            "5 pair-0 draft pair",
            "7 notebook engine notebook",
        ]
        .map(Into::into),
    );
    let scrape = cluster.shows(&expected);
    assert_eq!(
        scrape.value(INFO, &[("uuid", &uuid(7)), ("pod", "notebook")]),
        Some(1.0)
    );
    expect_status(&cluster.daemon, "up", "");
}

#[test]
fn a_shared_gpu_has_its_values_once_and_every_holder() {
    let share = |replicas: &[u32]| {
        replicas
            .iter()
            .map(|replica| format!("{}::{replica}", uuid(1)))
            .collect::<Vec<_>>()
    };
    let pods = [
        ("a", share(&[0, 1])),
        ("b", share(&[2])),
        ("c", share(&[3])),
    ];
    let pods = pods.map(|(name, ids)| pod(name).holding("nvidia.com/gpu.shared", ids));
    let cluster = Cluster::start(launch(), Scenario::h100s(8), pods);
    cluster.shows(&["1 a engine a", "1 b engine b", "1 c engine c"]);
    let scrape = cluster
        .daemon
        .until(|scrape| scrape.value("hopper_sm_active_ratio", &[("gpu", "1")]) == Some(0.61));
    assert!(scrape.series.iter().all(|series| {
        [INFO, "hopper_pod_probe_missing"].contains(&&*series.name)
            || !series.labels.contains_key("pod")
    }));
}

#[test]
fn fifty_six_mig_instances_each_name_their_pod() {
    let all = || (0..8).flat_map(|gpu| (1..=7).map(move |id| (gpu, id)));
    let pods = all().map(|(gpu, id)| {
        pod(&format!("m{gpu}-{id}")).holding("nvidia.com/mig-1g.10gb", [mig_uuid(gpu, id)])
    });
    let cluster = Cluster::start(launch(), Scenario::h100s(8).sliced(7), pods);
    let expected: Vec<_> = all()
        .map(|(gpu, id)| format!("{gpu}/{id} m{gpu}-{id} engine m{gpu}"))
        .collect();
    cluster.shows(&expected);
    cluster
        .daemon
        .until(|scrape| scrape.all("hopper_sm_active_ratio", &[]).len() == 56);
}

#[test]
fn holders_follow_a_re_slicing() {
    let pods = [
        pod("old").holding(GPU, [mig_uuid(0, 1)]),
        pod("other").holding(GPU, [mig_uuid(1, 1) + "::4"]),
    ];
    let cluster = Cluster::start(launch(), Scenario::h100s(2).sliced(2), pods.clone());
    cluster.shows(&["0/1 old engine old", "1/1 other engine other"]);

    // The new instance has the id of the old one, and must not inherit its pod.
    let uuids = vec![mig_uuid(0, 9)];
    cluster.node.edit(|node| {
        node.gpus[0].instances = Some(vec![Instance {
            uuids,
            ..Instance::new(0, 1, 7)
        }])
    });
    cluster.shows(&["1/1 other engine other"]);
    expect_status(
        &cluster.daemon,
        "degraded",
        &format!("default/old holds {}", mig_uuid(0, 1)),
    );

    cluster.kubelet.answer(Answer::pods([
        pod("new").holding(GPU, [mig_uuid(0, 9)]),
        pods[1].clone(),
    ]));
    cluster.shows(&["0/1 new engine new", "1/1 other engine other"]);
    expect_status(&cluster.daemon, "up", "");
}

#[test]
fn gke_names_devices_by_their_minor_number() {
    let mut scenario = Scenario::h100s(3);
    scenario.gpus[0].minor = 1;
    scenario.gpus[1].minor = 0;
    scenario.gpus[2].instances = Some(vec![Instance::new(2, 3, 1), Instance::new(2, 4, 1)]);
    let ids = [
        ("a", "nvidia0"),
        ("b", "nvidia1/vgpu2"),
        ("c", "nvidia2/gi3"),
        ("d", "nvidia2/gi4/vgpu0"),
    ];
    let cluster = Cluster::start(
        launch(),
        scenario,
        ids.map(|(name, id)| pod(name).holding(GPU, [id])),
    );
    cluster.shows(&[
        "1 a engine a",
        "0 b engine b",
        "2/3 c engine c",
        "2/4 d engine d",
    ]);
}

#[test]
fn a_pod_that_the_kubelet_drops_is_gone() {
    let stays = pod("stays").holding(GPU, [uuid(1)]);
    let cluster = Cluster::start(
        launch(),
        Scenario::h100s(8),
        [pod("job").holding(GPU, [uuid(0)]), stays.clone()],
    );
    cluster.shows(&["0 job engine job", "1 stays engine stays"]);
    cluster.kubelet.answer(Answer::pods([stays]));
    cluster.shows(&["1 stays engine stays"]);
}

fn slice(version: &str, devices: &[(&str, String)]) -> Value {
    let device = |(name, uuid): &(&str, String)| {
        let attributes =
            json!({"uuid": {"string": uuid}, "driverVersion": {"version": "580.95.5"}});
        match version {
            "v1beta1" => json!({"name": name, "basic": {"attributes": attributes}}),
            _ => json!({"name": name, "attributes": attributes}),
        }
    };
    let devices: Value = devices.iter().map(device).collect();
    json!({"metadata": {"name": "gpus"}, "spec": {"driver": DRA, "pool": {"name": NODE, "generation": 1}, "devices": devices}})
}

#[test]
fn dra_gives_the_same_labels_as_a_device_plugin() {
    for version in ["v1", "v1beta2", "v1beta1"] {
        let (launch, api) = launch_with_api_server();
        let slices = format!("/apis/resource.k8s.io/{version}/resourceslices");
        api.put(
            &slices,
            slice(
                version,
                &[("gpu-0", uuid(3)), ("gpu-7-mig", mig_uuid(7, 1))],
            ),
        );
        let mut scenario = Scenario::h100s(8);
        scenario.gpus[7].instances = Some(vec![Instance::new(7, 1, 1), Instance::new(7, 2, 1)]);
        let pods = [
            pod("a").holding(GPU, [uuid(3)]),
            pod("b").holding(GPU, [mig_uuid(7, 1)]),
        ];
        let cluster = Cluster::start(launch, scenario, pods);
        let by_plugin = cluster.shows(&["3 a engine a", "7/1 b engine b"]);

        let a = pod("a")
            .claiming(DRA, "gpu-0")
            .claiming("compute-domain.nvidia.com", "channel-0");
        cluster
            .kubelet
            .answer(Answer::pods([a, pod("b").claiming(DRA, "gpu-7-mig")]));
        cluster.kubelet.await_rounds(5);
        cluster
            .daemon
            .until(|scrape| scrape.all(INFO, &[]) == by_plugin.all(INFO, &[]));
        expect_status(&cluster.daemon, "up", "");

        api.put(
            &slices,
            slice(
                version,
                &[("gpu-0", uuid(3)), ("gpu-7-mig", mig_uuid(7, 2))],
            ),
        );
        cluster.shows(&["3 a engine a", "7/2 b engine b"]);
    }
}

#[test]
fn dra_without_the_api_server_says_what_is_missing() {
    let pods = [
        pod("a").claiming(DRA, "gpu-0"),
        pod("b").holding(GPU, [uuid(1)]),
    ];
    let cluster = Cluster::start(launch(), Scenario::h100s(2), pods);
    cluster.shows(&["1 b engine b"]);
    expect_status(&cluster.daemon, "degraded", "DRA device");
}

#[test]
fn dcgm_finds_the_same_holders() {
    let mut scenario = Scenario::h100s(8).sliced(7);
    scenario.gpus[..2]
        .iter_mut()
        .for_each(|gpu| gpu.instances = None);
    let ids = [
        ("a", uuid(0)),
        ("b", "nvidia1".into()),
        ("c", mig_uuid(2, 5)),
        ("d", "nvidia7/gi7".into()),
    ];
    let pods = Answer::pods(ids.map(|(name, id)| pod(name).holding(GPU, [id])));
    let launch = launch();
    let node = Node::new(scenario);
    let kubelet = Kubelet::start(&launch.path("kubelet.sock"), pods);
    let cluster = Cluster {
        daemon: standin_dcgm::attach(&node, launch).start(),
        kubelet,
        node,
    };
    cluster.shows(&[
        "0 a engine a",
        "1 b engine b",
        "2/5 c engine c",
        "7/7 d engine d",
    ]);
    expect_status(&cluster.daemon, "up", "");
}
