"""Rows come from the default probe's complete counts, and from the traced steps where there are none."""

from dataclasses import replace

import pytest
from fleet import PREFILL_ROWS, STEPS_PER_SECOND, TIMED_STEPS, Pod, input_series
from grafana import QUERIES, interpolate
from promtool import expect, firing, run
from test_regressions import FILL, PADDING, fires_and_clears, judged, rollout, silent

COUNTING = Pod(counts=True, engine=None)
LAUNCHED = "sum(pod:hopper_launched_rows:mean)"
LOAD = 'sum(pod:hopper_load:level{basis="probe"}) / 0.99'
EVERYWHERE = pytest.mark.parametrize("namespace", ["llm", ""])


def with_other_traced_rows(counted, traced):
    """The counted series of one pod and the other series of another, as after an unlucky sample."""
    of_counted, of_traced = (input_series(lambda _, pod=pod: [pod], 15) for pod in (counted, traced))
    return [one for one in of_counted if "_counted_" in one["series"]] + [
        one for one in of_traced if "_counted_" not in one["series"]
    ]


def all_steps_mean(prefills):
    return (8 * STEPS_PER_SECOND + prefills * PREFILL_ROWS) / (STEPS_PER_SECOND + prefills)


@EVERYWHERE
def test_counted_rows_come_before_traced_ones(namespace):
    pod = replace(COUNTING, namespace=namespace, engine="vllm", gpus=(0, 1), rows=10)
    checks = [
        expect(15, LAUNCHED, ({}, 16)),
        expect(15, "sum(pod:hopper_real_rows:ratio)", ({}, 10 / 16)),
        expect(15, 'sum(pod:hopper_counted:rate{part="steps"})', ({}, 2 * STEPS_PER_SECOND)),
        expect(15, 'sum(pod:hopper_traced:rate{part="steps"})', ({}, 2 * TIMED_STEPS / 60)),
    ]
    run(with_other_traced_rows(pod, replace(pod, graph_sizes=(32,))), checks)


@EVERYWHERE
def test_a_sample_of_decode_steps_does_not_overrule_a_count_of_mostly_prefills(namespace):
    pod = replace(COUNTING, namespace=namespace)
    series = with_other_traced_rows(replace(pod, prefills_per_second=200), pod)
    run(series, [expect(15, LAUNCHED), expect(15, LOAD, ({}, all_steps_mean(200)))])


@EVERYWHERE
@pytest.mark.parametrize(("prefills", "load"), [(0, 8), (200, all_steps_mean(200))])
def test_steps_of_unknown_rows_do_not_change_the_load(namespace, prefills, load):
    pod = replace(COUNTING, namespace=namespace, prefills_per_second=prefills, unknown_per_second=400)
    run(input_series(lambda _: [pod], 15), [expect(15, LOAD, ({}, load))])


def test_a_host_that_goes_over_to_the_cupti_tracer_leaves_its_counts_behind():
    pod = replace(COUNTING, namespace="")
    series = with_other_traced_rows(replace(pod, rows=0), replace(pod, counts=False, rows=32))
    run(series, [expect(15, LAUNCHED, ({}, 32))])


def test_pods_of_both_kinds_weigh_the_same():
    pods = [COUNTING, replace(COUNTING, name="chat-b2", node="n2", counts=False, rows=32)]
    by_pod = "sum by (pod) (pod:hopper_launched_rows:mean)"
    checks = [expect(15, by_pod, ({"pod": "chat-a1"}, 8), ({"pod": "chat-b2"}, 32))]
    panel = [interpolate(query.board, query.expr, {}) for query in QUERIES if query.panel == "Rows per step"]
    checks += [expect(15, query, ({}, 20)) for query in panel]
    assert len(checks) == 3
    run(input_series(lambda _: pods, 15), checks)


@pytest.mark.parametrize("engine", ["vllm", None])
def test_silent_through_a_rollout_of_the_default_probe(engine):
    old = Pod(engine=engine, rows=9, prefills_per_second=2)
    series = input_series(rollout(old, replace(old, counts=True)), 200)
    run(series, [judged(75), silent(200), firing(200)])


def test_a_regression_that_comes_with_the_default_probe_is_judged_against_the_traced_past():
    good = Pod(rows=9, prefills_per_second=1)
    fires_and_clears(good, replace(good, counts=True, graph_sizes=(32,)), FILL, PADDING)
