"""Stands in for vLLM or SGLang: the methods that the adapters hook, on a scheduler of chunked prompts and drafts.

It loads its plugins as the engines do. Its arguments are the engine's name and options as `key=value`. It answers
each order on standard input with a number.
"""

import importlib.metadata
import os
import sys
from collections import Counter
from enum import Enum
from types import ModuleType
from types import SimpleNamespace as Object

import gpu

NAME = sys.argv[1]
OPTIONS = {key: int(value) for key, value in (option.split("=") for option in sys.argv[2:])}
DRAFTS, RANK = OPTIONS.get("drafts", 0), OPTIONS.get("rank", 0)
TENSOR, PIPELINE = OPTIONS.get("tensor", 1), OPTIONS.get("pipeline", 1)
SAMPLES = not OPTIONS.get("embeds") and RANK // TENSOR == PIPELINE - 1
PROMPT, CHUNK = 300, 128
counts = Counter()


def module(name, **members):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(members)


def load_plugins(group, variable):
    allowed = os.environ.get(variable)
    for plugin in importlib.metadata.entry_points(group=group):
        if allowed is None or plugin.name in allowed.split(","):
            plugin.load()()


class Request:
    def __init__(self, name):
        self.req_id, self.num_computed_tokens, self.output_ids = name, 0, []
        self.origin_input_ids = [0] * PROMPT

    def tokens(self):
        left = PROMPT - self.num_computed_tokens
        return min(left, CHUNK) if left > 0 else 1 + DRAFTS

    def advance(self):
        """Returns the new tokens. Of the drafts, one is accepted."""
        if self.num_computed_tokens < PROMPT:
            counts["prompt"] += self.tokens()
            self.num_computed_tokens += self.tokens()
            new = [7] * (SAMPLES and self.num_computed_tokens == PROMPT)
        else:
            new = [7] * (1 + bool(DRAFTS))
            counts.update(drafts=DRAFTS, accepted=bool(DRAFTS), decode_keys=self.num_computed_tokens + 1 + DRAFTS)
            self.num_computed_tokens += len(new)
        counts["generated"] += len(new)
        return new


class WorkerBase:
    def __init__(self):
        sizes = {"tensor_parallel_size": TENSOR, "pipeline_parallel_size": PIPELINE, "data_parallel_size": 1}
        others = {"data_parallel_rank": 0, "enable_expert_parallel": False, "distributed_executor_backend": "mp"}
        self.rank = RANK
        self.vllm_config = Object(
            parallel_config=Object(**sizes, **others),
            speculative_config=DRAFTS or None,
            model_config=Object(served_model_name="<b>model</b>"),
        )


class LateOutput:
    def __init__(self, output):
        self.output = output

    def get_output(self):
        return self.output


class Worker(WorkerBase):
    def load_model(self): ...
    def compile_or_warm_up_model(self): ...
    def sleep(self): ...

    def execute_dummy_batch(self):
        model.step(1, False)

    def execute_model(self, *batch):
        if OPTIONS.get("raises") and counts["steps"] == 5:
            raise KeyError("the engine's own")
        if batch[-1].total_num_scheduled_tokens:
            model.step(batch[-1].total_num_scheduled_tokens, batch[-1].has_prompt)

    def sample_tokens(self, requests):
        return LateOutput(Object(sampled_token_ids=[request.advance() for request in requests]))


class InprocClient:
    unfinished = True
    engine_core = Object(scheduler=Object(has_unfinished_requests=lambda: InprocClient.unfinished))

    def get_output(self): ...
    def abort_requests(self, _ids): ...


class Vllm:
    def __init__(self):
        module("vllm.v1.engine.core_client", InprocClient=InprocClient)
        module("vllm.v1.worker.worker_base", WorkerBase=WorkerBase)
        if OPTIONS.get("lacks_method"):
            del Worker.sleep
        load_plugins("vllm.general_plugins", "VLLM_PLUGINS")
        self.worker = Worker()
        self.worker.load_model()
        self.worker.compile_or_warm_up_model()

    def step(self, requests):
        if OPTIONS.get("in_process") and not requests:
            InprocClient.unfinished = False
            return InprocClient().get_output()
        running = [request for request in requests if request.num_computed_tokens]
        decoding = [request for request in requests if request.num_computed_tokens >= PROMPT]
        batch = Object(
            scheduled_new_reqs=[request for request in requests if request not in running],
            scheduled_cached_reqs=Object(
                req_ids=[request.req_id for request in running],
                num_computed_tokens=[request.num_computed_tokens for request in running],
            ),
            num_scheduled_tokens={request.req_id: request.tokens() for request in requests},
            total_num_scheduled_tokens=sum(request.tokens() for request in requests),
            scheduled_spec_decode_tokens={request.req_id: [7] * DRAFTS for request in decoding if DRAFTS},
            finished_req_ids=set() if requests else set(range(16)),
            has_prompt=decoding != requests,
        )
        if OPTIONS.get("lacks_attribute") and counts["steps"] >= 5:
            del batch.num_scheduled_tokens
        self.worker.execute_model(*["a new argument"] * OPTIONS.get("new_signature", 0), batch)
        if requests:
            self.worker.sample_tokens(requests).get_output()


Mode = Enum("Mode", "EXTEND DECODE MIXED LATER")


class Scheduler:
    is_generation = SAMPLES
    spec_algorithm = Object(is_none=lambda: not DRAFTS)

    def run_event_loop(self): ...
    def on_idle(self): ...
    def pause_generation(self): ...

    def run_batch(self, batch):
        model.step(sum(batch.extend_lens), batch.forward_mode != Mode.DECODE)

    def process_batch_result(self, batch, result):
        for request in batch.reqs:
            request.output_ids += request.advance()


class Sglang:
    def __init__(self):
        module("sglang.srt.managers.scheduler", Scheduler=Scheduler)
        attention = {"attn_dp_size": OPTIONS.get("attention_groups", 1), "attn_dp_rank": RANK}
        ranks = Object(tp_size=TENSOR, tp_rank=RANK, dp_size=1, dp_rank=None, pp_size=1, pp_rank=0, moe_ep_size=1)
        vars(ranks).update(attention)
        if OPTIONS.get("ranks_in_scheduler"):
            Scheduler.ps, ranks = ranks, Object()
        module(
            "sglang.srt.runtime_context",
            get_parallel=lambda: ranks,
            get_serving=lambda: Object(served_model_name="model"),
            get_spec=lambda: Object(speculative_adaptive=False, speculative_num_draft_tokens=1 + DRAFTS),
        )
        load_plugins("sglang.srt.plugins", "SGLANG_PLUGINS")
        self.scheduler = Scheduler()
        self.scheduler.run_event_loop()

    def step(self, requests):
        if not requests:
            return self.scheduler.on_idle()
        decoding = [request for request in requests if request.num_computed_tokens >= PROMPT]
        requests = [request for request in requests if request not in decoding] + decoding
        mode = Mode.DECODE if decoding == requests else Mode.MIXED if decoding else Mode.EXTEND
        # Its peer is taken to run prompts, and it then decodes as a prompt is run.
        if OPTIONS.get("attention_groups") and mode == Mode.DECODE:
            mode = Mode.EXTEND
        batch = Object(
            forward_mode=Mode.LATER if OPTIONS.get("new_mode") and counts["steps"] >= 5 else mode,
            reqs=requests,
            decoding_reqs=decoding or None,
            extend_lens=[request.tokens() for request in requests],
            prefix_lens=[request.num_computed_tokens for request in requests],
            seq_lens_cpu=Object(is_cpu=True, tolist=lambda: [request.num_computed_tokens + 1 for request in requests]),
        )
        self.scheduler.run_batch(batch)
        self.scheduler.process_batch_result(batch, Object(num_correct_drafts=len(decoding) * bool(DRAFTS)))


def serve(steps):
    """Runs so many steps. Three requests arrive in turn and stay, but one that is embedded leaves after its prompt."""
    requests = []
    for step in range(steps):
        if OPTIONS.get("embeds"):
            requests = [request for request in requests if request.num_computed_tokens < PROMPT] or [Request(0)]
        elif step in (0, 2, 9):
            requests.append(Request(step))
        counts.update(steps=1, rows=sum(request.tokens() for request in requests))
        try:
            engine.step(requests)
        except KeyError:
            counts["errors"] += 1
    engine.step([])


def launch_only(steps, sparse):
    """No adapter tells these steps. They have no sampler, or else a kernel with a sampler's name in each layer."""
    for _ in range(steps):
        gpu.launch(gpu.SLOTS, 10)
        gpu.layers(9, before_attention=[gpu.PICK_KEYS] * sparse)
        if sparse:
            gpu.sample(9)


module(NAME, __version__="9.9")
model = gpu.Model(SAMPLES, OPTIONS.get("draft_passes", 0), OPTIONS.get("micro_batches", 1))
engine = {"vllm": Vllm, "sglang": Sglang}.get(NAME, Object)()
for line in sys.stdin:
    order, argument = line.split()
    if order == "serve":
        serve(int(argument))
    elif order == "dummy":
        for _ in range(int(argument)):
            engine.worker.execute_dummy_batch()
    elif order in ("stage", "sparse"):
        launch_only(int(argument), order == "sparse")
    print(counts[argument], flush=True)
