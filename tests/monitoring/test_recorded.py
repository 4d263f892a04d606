"""The alerts, on what the real binary serves for recordings of vLLM: Llama in 4 bits, at 9 rows."""

import jsonl
import pytest
from paths import VLLM
from promtool import firing, run
from stack import Stack, get, until
from test_regressions import silent
from test_rollouts import still_judged

GOOD = "llama-int4-decode-9"
ROLLOUT = 40
END = 70


def lines(name):
    return jsonl.read(VLLM / f"{name}.jsonl.gz")


def counters(folder, clip):
    """Returns the counters at the end of these lines of a recording."""
    jsonl.write(folder / "clip.jsonl", clip)
    with Stack(folder) as stack:
        address = stack.exporter("clip", "serve", "--replay", "clip.jsonl", "--once", "--speed", "inf")
        until(lambda: "has ended" in (folder / "clip.log").read_text(), "the recording's end")
        samples = (line.rsplit(" ", 1) for line in get(address, "/metrics").splitlines() if line[0] != "#")
        return {name: float(value) for name, value in samples if "_total{" in name or "gpu_info{" in name}


def rollout(before, after):
    """Each counter grows by its recorded value in a minute, and goes on through the rollout."""
    series = []
    for name in before.keys() | after.keys():
        old, new = before.get(name, 0), after.get(name, 0)
        values = f"0+{old:f}x{ROLLOUT - 1} {old * ROLLOUT:f}+{new:f}x{END - ROLLOUT}"
        series.append(
            {"series": name.replace("{", '{instance="n1",', 1), "values": f"1x{END}" if "gpu_info" in name else values}
        )
    return series


@pytest.mark.parametrize(
    ("bad", "alerts"),
    [
        ("llama-int4-no-graphs-decode-9", ["HopperStepRegression"]),
        ("llama-int4-coarse-graphs-decode-9", ["HopperFillRegression", "HopperGraphPadding"]),
    ],
)
def test_a_bad_rollout_fires_its_own_alerts(tmp_path, bad, alerts):
    series = rollout(counters(tmp_path, lines(GOOD)), counters(tmp_path, lines(bad)))
    run(series, [firing(ROLLOUT), firing(END, *({"alertname": name, "workload": "n1"} for name in alerts))])


def test_one_stretch_of_a_recording_after_another_fires_none(tmp_path):
    whole = lines(GOOD)
    traces = [index for index, line in enumerate(whole) if "steps" in line.get("event", {})]
    first = counters(tmp_path, whole[: traces[len(traces) // 2]])
    second = {name: value - first.get(name, 0) for name, value in counters(tmp_path, whole).items()}
    run(rollout(first, second), [still_judged(END), silent(END), firing(END)])
