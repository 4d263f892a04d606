"""The recorded series, and the alerts that need no past."""

from dataclasses import replace

import pytest
from fleet import Pod, input_series
from promtool import expect, firing, run

CHAT = {"namespace": "llm", "workload": "chat", "pod": "chat-a1"}


def phases(bad, good, end):
    return input_series(lambda minute: [bad if minute < end else good], end + 20)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_gpus_and_containers_are_not_counted_twice(engine):
    pod = Pod(engine=engine, gpus=(0, 1, 2, 3), rows=9, tile=64)
    checks = [
        expect(15, "pod:hopper_real_rows:mean", (CHAT, 9)),
        expect(15, "pod:hopper_launched_rows:mean", (CHAT, 16)),
        expect(15, "pod:hopper_token_fill:ratio", (CHAT, 9 / 64)),
        expect(15, "sum(pod:hopper_engine_tokens:rate)", ({}, 9 * 180)),
        expect(15, "sum(gpu_pod:hopper_allocated:gpus)", ({}, 4)),
        expect(15, "sum(gpu_pod:hopper_lost:gpus)", ({}, 4 * (1 - 0.6 * 0.99))),
        expect(15, "sum(gpu_pod:hopper_power:watts)", ({}, 1600)),
    ]
    run(input_series(lambda _: [pod], 15), checks)


def test_a_shared_gpu_is_split_and_its_stalls_belong_to_no_pod():
    pods = [Pod(), Pod(name="code-0", workload="code", tile=64)]
    by_pod = "sum by (pod) ({})".format
    chat = {"pod": "chat-a1"}
    code = {"pod": "code-0"}
    checks = [
        expect(15, by_pod("gpu_pod:hopper_allocated:gpus"), (chat, 0.5), (code, 0.5)),
        expect(15, by_pod("pod:hopper_token_fill:ratio"), (chat, 1), (code, 0.125)),
        expect(15, "pod:hopper_warp_stall:ratio"),
    ]
    run(input_series(lambda _: pods, 15), checks)


def test_without_an_engine_there_is_no_token_fill():
    checks = [
        expect(15, "pod:hopper_token_fill:ratio"),
        expect(15, "pod:hopper_fragment_fill:ratio", (CHAT, 1)),
    ]
    run(input_series(lambda _: [Pod(engine=None)], 15), checks)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_graph_padding(engine):
    good = Pod(engine=engine, rows=9)
    alert = {"alertname": "HopperGraphPadding", "namespace": "llm", "workload": "chat"}
    run(
        phases(replace(good, graph_sizes=(32,)), good, 25),
        [firing(10), firing(24, alert), firing(45)],
    )


def test_rejected_draft_tokens_are_not_padding():
    pod = Pod(rows=9, graph_sizes=(32,), speculative=True)
    run(
        input_series(lambda _: [pod], 25),
        [expect(25, "pod:hopper_real_rows:ratio", (CHAT, 9 / 32)), firing(25)],
    )


@pytest.mark.parametrize(("namespace", "labels"), [("llm", CHAT), ("", {"workload": "n1", "pod": "n1"})])
def test_allocated_but_idle(namespace, labels):
    good = Pod(namespace=namespace, gpus=(0, 1))
    alert = labels | {"alertname": "HopperAllocatedButIdle"}
    run(
        phases(replace(good, rows=0), good, 70),
        [firing(55), firing(69, alert), firing(75)],
    )


def test_straggler_rank():
    good = Pod(gpus=(0, 1, 2, 3), collectives=(0.12, 0.1, 0.08, 0.11))
    bad = replace(good, collectives=(0.3, 0.32, 0.05, 0.31))
    alert = CHAT | {
        "alertname": "HopperStragglerRank",
        "instance": "n1:9410",
        "gpu": "2",
        "uuid": "GPU-n1-2",
    }
    run(phases(bad, good, 25), [firing(10), firing(24, alert), firing(45)])
