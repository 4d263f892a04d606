"""Cuts the demo's clips out of the recordings of chat. They belong in `recordings/`."""

import gzip
import json
from typing import Any

from ..fixture import Fixture

MODELS = ["llama", "qwen-moe", "llama-fp8"]


def write_clips(fixture: Fixture) -> None:
    """A clip keeps the samples from the first counter window to the last report under full load."""
    for model in MODELS:
        with gzip.open(fixture.out / f"{model}-chat.jsonl.gz") as file:
            header, *samples = (json.loads(line) for line in file)
        start = next(sample["at"] for sample in samples if "counters" in sample["event"])
        end = [sample["at"] for sample in samples if "steps" in sample["event"]][-2]

        def is_kept(sample: Any, start: float = start, end: float = end) -> bool:
            is_state = "inventory" in sample["event"] or "status" in sample["event"]
            return bool(sample["at"] <= end and (is_state or sample["at"] > start + 0.5))

        kept = [sample | {"at": round(max(0, sample["at"] - start), 3)} for sample in samples if is_kept(sample)]
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in (header, *kept))
        (fixture.out / f"vllm-{model}-chat.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
