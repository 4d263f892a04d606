"""A real Prometheus scrapes the real binary, which replays rollouts between real vLLM servers at 9 rows.

Every reading and report is as it was recorded. Each recording plays in a loop, and the pods are made up.
"""

import itertools
import time
from types import SimpleNamespace

import jsonl
import pytest
from grafana import BOARDS, RANGE_SECONDS, interpolate
from paths import VLLM
from stack import SHORT_TIMES, Stack, alerts, api, until

# Each workload has the recording before its rollout, and the one after it.
ROLLOUTS = {
    "no-graphs": ("llama-int4-decode-9", "llama-int4-no-graphs-decode-9"),
    "coarse-graphs": ("llama-int4-decode-9", "llama-int4-coarse-graphs-decode-9"),
    # Of four starts on one H200, these are the fastest and the slowest. The host sets the small model's pace.
    "restart": ("restarts/llama-first", "restarts/llama-second"),
    "host-bound-restart": ("restarts/qwen-small-first", "restarts/qwen-small-second"),
    # These two servers had the same model on different H200s. The first had longer contexts and an earlier probe.
    "other-server": ("llama-fp8-decode", "llama-fp8-decode-9"),
    "other-server-back": ("llama-fp8-decode-9", "llama-fp8-decode"),
}
DUE = {
    "no-graphs": {"HopperStepRegression"},
    "coarse-graphs": {"HopperFillRegression", "HopperGraphPadding"},
}
ROLLOUT_SECOND = 60
RESTART_SECONDS = 5
SECONDS = 300
# A workload that stays silent has been judged for this long, which is more than a window and an alert's wait.
JUDGED_SECONDS = 30


def looped(samples, workload, name, start, end):
    pod = {"namespace": "llm", "name": name, "workload": workload, "workload_kind": "Deployment"}
    for offset in itertools.count(start, samples[-1]["at"]):
        for sample in samples:
            if (at := offset + sample["at"]) >= end:
                return
            yield sample | {"at": at}
            if reading := sample["event"].get("reading"):
                holder = {"device": reading["device"], "pod": pod, "container": "engine"}
                yield {"at": at, "event": {"pods": {"holders": [holder]}}}


def write(path, workload):
    (header, *before), (_, *after) = (jsonl.read(VLLM / f"{name}.jsonl.gz") for name in ROLLOUTS[workload])
    lines = itertools.chain(
        [header],
        looped(before, workload, f"{workload}-old", 0, ROLLOUT_SECOND),
        [{"at": ROLLOUT_SECOND, "event": {"probe_gone": {"connection": 1}}}],
        looped(after, workload, f"{workload}-new", ROLLOUT_SECOND + RESTART_SECONDS, SECONDS),
    )
    jsonl.write(path, lines)


def query(prometheus, expression):
    return [series["metric"] for series in api(prometheus, "query", query=expression)["result"]]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """The servers, once the alerts that are due have arrived and every new pod has been judged."""
    with Stack(tmp_path_factory.mktemp("replayed")) as stack:
        for workload in ROLLOUTS:
            write(stack.folder / f"{workload}.jsonl", workload)
        alertmanager = stack.alertmanager()
        targets = {
            stack.exporter(workload, "serve", "--replay", f"{workload}.jsonl", "--once"): {"instance": workload}
            for workload in ROLLOUTS
        }
        prometheus = stack.prometheus(targets, alertmanager, [*SHORT_TIMES, "padding_for=12s"])

        def arrived():
            named = {(one["labels"].get("workload"), one["labels"]["alertname"]): one for one in alerts(alertmanager)}
            return named if all((workload, name) in named for workload in DUE for name in DUE[workload]) else None

        def judged():
            changes = "group by (workload, view) (pod:hopper_change:ratio{pod=~'.+-new', view=~'fill|step'})"
            return len(query(prometheus, f"count_over_time({changes}[1h:1s]) >= {JUDGED_SECONDS}")) == 2 * len(ROLLOUTS)

        named = until(arrived, f"the alerts; see the logs in {stack.folder}")
        until(judged, f"the fill and the step of each new pod to be judged; see the logs in {stack.folder}")
        yield SimpleNamespace(prometheus=prometheus, alerts=named)


@pytest.mark.parametrize("workload", ROLLOUTS)
def test_a_rollout_fires_its_own_alerts_and_no_other(live, workload):
    fired = query(live.prometheus, f"last_over_time(ALERTS{{alertstate='firing', workload='{workload}'}}[1h])")
    assert {labels["alertname"] for labels in fired} == DUE.get(workload, set())


def test_the_alert_names_the_new_pod_and_where_the_time_went(live):
    text = live.alerts["no-graphs", "HopperStepRegression"]["annotations"]["description"]
    assert "In no-graphs-new, they went from 5." in text
    assert "The role that grew most is gaps" in text


@pytest.mark.parametrize("board", BOARDS)
def test_a_dashboard_marks_each_rollout_once_and_not_the_first_pod(live, board):
    (mark,) = BOARDS[board]["annotations"]["list"]
    step, now = 20, time.time()
    expression = interpolate(board, mark["expr"], {"__interval": f"{step}s"})
    found = api(live.prometheus, "query_range", query=expression, start=now - RANGE_SECONDS, end=now, step=step)
    marks = {series["metric"]["workload"]: len(series["values"]) for series in found["result"]}
    assert marks == dict.fromkeys(ROLLOUTS, 1)
