"""Changes that must be caught and named, and those that must pass. Each comes at minute 40."""

from dataclasses import replace

import pytest
from fleet import Pod, input_series
from promtool import expect, firing, run, says
from test_regressions import CHAT, FILL, silent

STEP = CHAT | {"alertname": "HopperStepRegression"}
POD = CHAT | {"pod": "chat-a1"}
NEW = Pod(phases=True, engine=None)
BASELINES = 'group by (view) (pod:hopper_judged_baseline:value{view=~"fill|step"})'


def change(before, after, others=(), minutes=70):
    return input_series(lambda minute: [before if minute < 40 else after, *others], minutes)


def peers(pod, count):
    return [replace(pod, name=f"chat-b{index}", node="n2", gpus=(index,)) for index in range(count)]


def still_judged(minute):
    return expect(minute, BASELINES, ({"view": "fill"}, 1), ({"view": "step"}, 1))


def test_slower_steps_name_the_pod_the_role_and_both_times():
    text = (
        "The decode steps of chat take 40% longer than in its past at this load. "
        "In chat-a1, they went from 5.556ms to 7.778ms. The role that grew most is gaps, by 2.222ms."
    )
    checks = [firing(70, STEP), says(70, "HopperStepRegression", CHAT | {"view": "step"}, text)]
    run(change(NEW, replace(NEW, gaps=0.4)), checks)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_slower_steps_by_the_engines_count(engine):
    run(change(Pod(engine=engine), Pod(engine=engine, gaps=0.4)), [firing(70, STEP)])


def test_slower_steps_that_push_the_load_to_a_new_class():
    run(change(NEW, replace(NEW, gaps=1, rows=16)), [firing(70, STEP)])


def test_a_lower_fill_that_comes_with_a_new_class():
    run(change(Pod(), Pod(tile=64, rows=11, gaps=0.375)), [firing(70, FILL, STEP)])


def test_a_lower_fill_names_the_role():
    text = "The fill of chat is 87.5% below its past at this load. In chat-a1, gate_up went from 100% to 12.5%."
    run(change(NEW, replace(NEW, tile=64)), [says(70, "HopperFillRegression", CHAT | {"view": "fill"}, text)])


def test_one_bad_canary_of_five_is_named():
    text = "The fill of chat-a1 is 87.5% below its past at this load. In chat-a1, it went from 100% to 12.5%."
    checks = [firing(70, FILL | POD), says(70, "HopperFillRegression", POD | {"view": "fill"}, text)]
    run(change(Pod(), Pod(tile=64), peers(Pod(), 4)), checks)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(NEW, replace(NEW, rows=64, gaps=0.5), id="more traffic makes longer steps"),
        pytest.param(NEW, replace(NEW, rows=1), id="less traffic"),
        pytest.param(NEW, replace(NEW, attention_share=0.6), id="attention takes a larger share"),
        pytest.param(NEW, replace(NEW, idle=0.5), id="the probe's steps with pauses"),
        pytest.param(Pod(), Pod(idle=0.5), id="the engine's steps with pauses"),
        pytest.param(Pod(), Pod(gaps=0.4, prefills_per_second=5), id="the engine's steps with prompts"),
        pytest.param(NEW, replace(NEW, node="n2", model="A100", gaps=0.4), id="a slower card"),
    ],
)
def test_silent_when_nothing_is_worse(before, after):
    run(change(before, after), [still_judged(39), silent(70, "firing")])


@pytest.mark.parametrize("engine", ["vllm", None])
def test_upgrading_the_exporter_node_by_node_and_going_back(engine):
    old = Pod(engine=engine, rows=9)
    new = replace(old, phases=True, wave_efficiency=0.4)

    def story(minute):
        first = new if 40 <= minute < 90 else old
        return [first, *peers(new if minute >= 60 else old, 1)]

    fills = "max(pod:hopper_fragment_fill:ratio) - min(pod:hopper_fragment_fill:ratio)"
    checks = [expect(55, fills, ({}, 0.282)), still_judged(89), silent(105)]
    run(input_series(story, 105), checks)


def test_a_fill_of_under_half_of_the_time_is_absent():
    checks = [
        expect(15, "pod:hopper_fragment_fill:ratio"),
        expect(15, "pod:hopper_role_fill:ratio", (POD | {"role": "attention"}, 0.06)),
    ]
    run(input_series(lambda _: [replace(NEW, fill_known=0.4)], 15), checks)


def test_a_rollout_that_loses_the_probe():
    never = Pod(name="code-0", workload="code", node="n3", probe=False)
    resting = Pod(name="chat-c3", node="n4", rows=0)
    series = change(Pod(), Pod(name="chat-b2", probe=False), [never, resting], 55)
    run(series, [firing(45), firing(55, CHAT | {"alertname": "HopperProbeSilent", "pod": "chat-b2"})])


@pytest.mark.parametrize("engine", ["vllm", "ray", "sglang"])
def test_an_idle_gpu_with_requests_running_is_stalled(engine):
    def story(minute):
        return [Pod(engine=engine, stalled=5 <= minute < 9, rows=0 if minute >= 12 else 8)]

    text = "chat-a1 has 8 requests running, and launches next to no kernels."
    run(input_series(story, 17), [firing(6), says(8, "HopperEngineStalled", POD, text), firing(10), firing(17)])
