"""A model of exporters and engines, which turns a story into promtool's input series."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

GRAPH_SIZES = (1, 2, 4, *range(8, 513, 8))
STEPS_PER_SECOND = 180
PREFILL_ROWS = 2048
PREFILL_SECONDS = 0.055
ATTENTION_FILL = 0.06
MFU = 0.05
VLLM_PREFIXES = {"vllm": "vllm:", "ray": "ray_vllm_", "old_ray": "ray_vllm:"}
# The probe traces this many seconds of a minute.
TRACED = 0.4
# The default probe times this many steps of a minute.
TIMED_STEPS = 12

Labels = dict[str, str]
# A sample has a series' name and labels, and its value if it is a gauge, or its growth if it is a counter.
Point = tuple[str, Labels, float]


@dataclass(frozen=True)
class Pod:
    """One minute of a serving pod. With no namespace it is a process on a plain host."""

    name: str = "chat-a1"
    workload: str = "chat"
    namespace: str = "llm"
    node: str = "n1"
    gpus: tuple[int, ...] = (0,)
    engine: str | None = "vllm"
    probe: bool = True
    # The default probe counts every step and times few. The CUPTI tracer counts none.
    counts: bool = False
    # Steps that are counted, and whose rows are not known.
    unknown_per_second: float = 0.0
    # Real rows per decode step. 0 is idle.
    rows: int = 8
    graph_sizes: Sequence[int] = GRAPH_SIZES
    # 8 for cuBLAS, and 64 for a kernel with tokens on M.
    tile: int = 8
    extra_stall: float = 0.0
    wave_efficiency: float = 0.8
    prefills_per_second: float = 0.0
    # This is each GPU's share of kernel time in collectives.
    collectives: tuple[float, ...] = ()
    speculative: bool = False
    # The exporter serves phases, roles and tokens, and its fill covers attention.
    phases: bool = False
    fill_known: float = 1.0
    attention_share: float = 0.3
    # The host lengthens each step by this share of its kernels' time.
    gaps: float = 0.0
    # The engine has no request for this share of the time.
    idle: float = 0.0
    stalled: bool = False
    model: str = "H100"
    # These are vLLM's data-parallel engines, each with the same load.
    engines: int = 1
    kv_cache: float = 0.1
    waiting: int = 0

    @property
    def step_seconds(self) -> float:
        return (1 + self.gaps) / STEPS_PER_SECOND

    @property
    def steps(self) -> float:
        """The decode steps of one minute."""
        return 60 * (1 - self.idle) / self.step_seconds if self.rows and not self.stalled else 0

    @property
    def launched(self) -> int:
        return next(size for size in self.graph_sizes if size >= self.rows)

    @property
    def fill(self) -> float:
        return self.launched / (math.ceil(self.launched / self.tile) * self.tile)

    @property
    def stall(self) -> float:
        return 0.85 - 0.04 * math.log2(max(self.rows, 1)) + self.extra_stall

    @property
    def labels(self) -> Labels:
        return {"namespace": self.namespace, "pod": self.name} if self.namespace else {}


Story = Callable[[int], Sequence[Pod]]


def input_series(story: Story, minutes: int, exporter_down: range = range(0)) -> list[Labels]:
    """Gives one sample a minute. A counter that vanishes starts again from 0."""
    chance = random.Random(1)
    columns: dict[str, list[str]] = defaultdict(list)
    last: dict[str, float] = {}
    for minute in range(minutes + 1):
        pods = story(minute)
        points = [point for pod in pods for point in engine_points(pod)]
        if minute not in exporter_down:
            points += [point for pod in pods for point in exporter_points(pod, minute, chance)]
        now = {}
        for name, labels, value in points:
            key = name + "{" + ",".join(f'{label}="{text}"' for label, text in labels.items()) + "}"
            now[key] = value + (last.get(key, 0) if name.endswith(("_total", "_count", "_sum")) else 0)
        for key in sorted(now.keys() | last.keys()):
            columns[key] += ["_"] * (minute - len(columns[key]))
            columns[key].append(f"{now[key]:.6f}" if key in now else "stale")
        last = now
    return [{"series": key, "values": " ".join(values)} for key, values in columns.items()]


def engine_points(pod: Pod) -> Iterator[Point]:
    labels = pod.labels | {"instance": f"{pod.name if pod.namespace else pod.node}:8000"}
    steps = pod.steps
    prefills = 60 * pod.prefills_per_second
    running = 0 if pod.idle else pod.rows
    if prefix := VLLM_PREFIXES.get(pod.engine or ""):
        for index in range(pod.engines):
            own = labels | {"engine": str(index)}
            yield f"{prefix}generation_tokens_total", own, steps * pod.rows
            yield f"{prefix}prompt_tokens_total", own, prefills * PREFILL_ROWS
            yield f"{prefix}iteration_tokens_total_count", own, steps
            yield f"{prefix}num_requests_running", own, running
            yield f"{prefix}num_requests_waiting", own, pod.waiting
            yield f"{prefix}kv_cache_usage_perc", own, pod.kv_cache
            if pod.speculative:
                yield f"{prefix}spec_decode_num_draft_tokens_total", own, steps * pod.rows
    if pod.engine == "sglang":
        yield "sglang:num_running_reqs", labels, running
        yield "sglang:num_queue_reqs", labels, pod.waiting
        yield "sglang:token_usage", labels, pod.kv_cache
        # Every rank counts its passes, and only the first counts tokens.
        for rank in range(len(pod.gpus)):
            own = labels | {"tp_rank": str(rank)}
            yield (
                "sglang:cuda_graph_passes_total",
                own | {"mode": "decode_cuda_graph"},
                steps,
            )
            yield (
                "sglang:cuda_graph_passes_total",
                own | {"mode": "prefill_none"},
                prefills,
            )
        first = labels | {"tp_rank": "0"}
        yield (
            "sglang:realtime_tokens_total",
            first | {"mode": "decode"},
            steps * pod.rows,
        )
        yield (
            "sglang:realtime_tokens_total",
            first | {"mode": "prefill_compute"},
            prefills * PREFILL_ROWS,
        )


def exporter_points(pod: Pod, minute: int, chance: random.Random) -> Iterator[Point]:
    for rank, gpu in enumerate(pod.gpus):
        device = {
            "instance": f"{pod.node}:9410",
            "gpu": str(gpu),
            "uuid": f"GPU-{pod.node}-{gpu}",
        }
        yield from device_points(pod, device, minute)
        held = device | pod.labels | {"workload": pod.workload}
        if pod.namespace:
            for container in ("engine", "sidecar"):
                yield "hopper_gpu_pod_info", held | {"container": container}, 1
        if pod.probe:
            for stem, value in traced(pod, chance):
                name = {"steps": "step_rows_count", "step_rows": "step_rows_sum"}.get(stem, f"{stem}_total")
                yield f"hopper_{name}", device, value
                if pod.namespace:
                    yield f"hopper_pod_{stem}_total", held, value
        if pod.probe and pod.counts:
            yield from counted_points(pod, device, held)
        if pod.probe and pod.phases:
            yield from phase_points(pod, device, held)
        if pod.collectives:
            yield "hopper_kernel_seconds_total", device, TRACED
            nccl = device | {"family": "nccl"}
            yield (
                "hopper_family_kernel_seconds_total",
                nccl,
                TRACED * pod.collectives[rank],
            )


def phase_points(pod: Pod, device: Labels, held: Labels) -> Iterator[Point]:
    steps = TIMED_STEPS if pod.steps else 0
    prefill_seconds = steps * PREFILL_SECONDS * pod.prefills_per_second / STEPS_PER_SECOND
    decode = {"phase": "decode"}
    own = [
        ("generated_tokens", {}, pod.steps * pod.rows),
        ("phase_seconds", decode, steps * pod.step_seconds),
        ("phase_seconds", {"phase": "prefill"}, prefill_seconds),
    ]
    for stem, value in (("step_seconds", pod.step_seconds), ("rows", pod.launched), ("real_rows", pod.rows)):
        own += [(f"phase_{stem}", decode, steps * value), (f"phase_{stem}_steps", decode, steps)]
    for stem, labels, value in own:
        yield f"hopper_{stem}_total", device | labels, value
        if pod.namespace:
            yield f"hopper_pod_{stem}_total", held | labels, value
    yield "hopper_phase_mfu_ratio", device | decode, MFU
    kernel_seconds = steps / STEPS_PER_SECOND
    for stem, value in mean("tensor_fill_known", pod.fill_known, kernel_seconds):
        yield f"hopper_{stem}_total", device, value
    for role, share, fill, known in (
        ("attention", pod.attention_share, ATTENTION_FILL, 1),
        ("gate_up", 1 - pod.attention_share, pod.fill, pod.fill_known),
    ):
        yield "hopper_decode_role_kernel_seconds_total", device | {"role": role}, share * kernel_seconds
        for stem, value in mean("decode_role_fragment_fill", fill, known * share * kernel_seconds):
            yield f"hopper_{stem}_total", device | {"role": role}, value


def counted_points(pod: Pod, device: Labels, held: Labels) -> Iterator[Point]:
    decodes = 60 * STEPS_PER_SECOND if pod.rows else 0
    prefills = 60 * pod.prefills_per_second
    rows = decodes * pod.launched + prefills * PREFILL_ROWS
    yield "hopper_counted_step_rows_count", device, decodes + prefills
    yield "hopper_counted_step_rows_sum", device, rows
    if pod.namespace:
        yield "hopper_pod_counted_step_rows_total", held, rows
    for stem, value in (
        ("steps", decodes + prefills + 60 * pod.unknown_per_second),
        ("decode_steps", decodes),
        ("decode_rows", decodes * pod.launched),
    ):
        yield f"hopper_counted_{stem}_total", device, value
        if pod.namespace:
            yield f"hopper_pod_counted_{stem}_total", held, value


def mean(stem: str, value: float, seconds: float) -> Iterator[tuple[str, float]]:
    yield f"{stem}_numerator_seconds", value * seconds
    yield f"{stem}_denominator_seconds", seconds


def device_points(pod: Pod, device: Labels, minute: int) -> Iterator[Point]:
    busy = 0.99 if pod.steps else 0
    yield "hopper_gpu_info", device | {"model": pod.model}, 1
    yield "hopper_power_watts", device, 400
    yield "hopper_memory_total_bytes", device, 140e9
    yield "hopper_memory_used_bytes", device, 120e9
    tensor = busy * min(0.77, 0.02 + 0.004 * pod.rows)
    for view, ratio in (
        ("gpu_utilization", busy),
        ("tensor_active", tensor),
        ("dram_bandwidth", 0.6 * busy),
    ):
        for stem, value in mean(view, ratio, 60):
            yield f"hopper_{stem}_total", device, value
    # A counter window falls in two minutes of three.
    for stem, value in mean("warp_stall", pod.stall, 6 * busy if minute % 3 else 0):
        yield f"hopper_{stem}_total", device | {"reason": "long_scoreboard"}, value


def traced(pod: Pod, chance: random.Random) -> Iterator[tuple[str, float]]:
    """The probe's windows meet a prefill by chance."""
    seconds = (TIMED_STEPS / STEPS_PER_SECOND if pod.counts else TRACED) if pod.rows else 0
    steps = seconds * STEPS_PER_SECOND
    prefills = sum(chance.random() < pod.prefills_per_second * seconds / 10 for _ in range(10))
    prefill_seconds = PREFILL_SECONDS * prefills
    yield "steps", steps + prefills
    yield "step_rows", steps * pod.launched + prefills * PREFILL_ROWS
    yield "decode_steps", steps
    yield "decode_rows", steps * pod.launched
    attention = pod.attention_share if pod.phases else 0
    fill = (1 - attention) * pod.fill + attention * ATTENTION_FILL
    yield "fragment_fill_numerator_seconds", fill * seconds + prefill_seconds
    yield "fragment_fill_denominator_seconds", seconds + prefill_seconds
    yield from mean("wave_efficiency", pod.wave_efficiency, seconds)
