"""Times the fleet dashboard's tables in a real Prometheus, on a made-up day of 2,000 GPUs in 250 workloads."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from grafana import QUERIES, interpolate
from stack import ANY_PORT, Stack, api

GPUS = 2000
WORKLOADS = 250
DAY = 86_400
TABLES = ("GPUs that could go", "Workloads by lost GPU-hours")
SUMS = "allocated:gpus lost:gpus idle:gpus power:watts tokens:rate spare:gpus needed:replicas serving:replicas"
RANGE = {"__range": "24h", "__interval": "1m", "__interval_ms": "60000"}


def series() -> Iterator[str]:
    """These are the recorded series that the tables read."""
    for gpu in range(GPUS):
        device = f'instance="n{gpu // 8}",gpu="{gpu % 8}",uuid="GPU-{gpu}"'
        yield f'gpu_pod:hopper_holder:info{{{device},namespace="llm",workload="w{gpu % WORKLOADS}",pod="p{gpu}"}}'
    for name in SUMS.split():
        for workload in range(WORKLOADS):
            yield f'workload:hopper_{name}{{namespace="llm",workload="w{workload}"}}'


def backfill(folder: Path, end: int) -> None:
    with (folder / "day.txt").open("w") as file:
        for name in series():
            for second in range(end - DAY, end + 1, 60):
                file.write(f"{name} {1 if 'holder' in name else 1 + second % 997 / 7} {second}\n")
        file.write("# EOF\n")
    command = "promtool tsdb create-blocks-from --quiet --max-block-duration=18h openmetrics day.txt data"
    subprocess.run(command.split(), cwd=folder, check=True)


def main() -> None:
    end = int(time.time()) // 60 * 60
    with tempfile.TemporaryDirectory() as name, Stack(Path(name)) as stack:
        backfill(stack.folder, end)
        (stack.folder / "prometheus.yml").write_text("{}")
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={ANY_PORT}"]
        address = stack.start("prometheus", ["prometheus", *flags], ready="Server is ready")
        for query in (query for query in QUERIES if query.panel in TABLES):
            started = time.monotonic()
            rows = api(address, "query", query=interpolate(query.board, query.expr, RANGE), time=end)["result"]
            assert len(rows) == WORKLOADS, query
            print(f"{time.monotonic() - started:.2f} s  {query}")


if __name__ == "__main__":
    main()
