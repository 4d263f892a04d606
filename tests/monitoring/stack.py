"""Real servers on loopback, each on a port that the kernel picks."""

import json
import re
import subprocess
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar

from paths import EXPORTER, RULES

T = TypeVar("T")
ANY_PORT = "127.0.0.1:0"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SHORT_TIMES = ["interval=1s", "window=10s", "baseline_samples=10", "regression_for=12s", "regression_hold=2s"]


def until(condition: Callable[[], T | None], what: object, seconds: float = 180) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.5)
    return value


def get(address: str, path: str, **parameters: object) -> str:
    try:
        with DIRECT.open(
            f"http://{address}{path}?{urllib.parse.urlencode(parameters, doseq=True)}",
            timeout=60,
        ) as reply:
            return str(reply.read().decode())
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{path} {parameters}: {error.read().decode()}") from error


def api(address: str, path: str, **parameters: object) -> Any:
    """Prometheus's."""
    return json.loads(get(address, f"/api/v1/{path}", **parameters))["data"]


def alerts(alertmanager: str) -> Any:
    return json.loads(get(alertmanager, "/api/v2/alerts"))


class Stack(ExitStack):
    """Each method returns its server's address. All are stopped on exit."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def start(self, name: str, command: Sequence[object], ready: str = "") -> str:
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                stdout=output,
                stderr=output,
                cwd=self.folder,
            )
        self.callback(process.wait)
        self.callback(process.kill)

        def address() -> str | None:
            text = log.read_text()
            assert process.poll() is None, f"{name} ended:\n{text}"
            found = re.search(r"(?i)listening.*?(127\.0\.0\.1:[1-9]\d*)", text)
            return found[1] if found and ready in text else None

        return until(address, f"{name} to listen")

    def exporter(self, name: str, *arguments: object) -> str:
        return self.start(name, [EXPORTER, *arguments, "--listen", ANY_PORT])

    def alertmanager(self) -> str:
        config = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
        (self.folder / "alertmanager.yml").write_text(json.dumps(config))
        flags = [
            "--config.file=alertmanager.yml",
            "--storage.path=alerts",
            "--cluster.listen-address=",
        ]
        return self.start(
            "alertmanager",
            ["prometheus-alertmanager", *flags, f"--web.listen-address={ANY_PORT}"],
        )

    def prometheus(
        self,
        targets: dict[str, dict[str, str]],
        alertmanager: str,
        settings: Sequence[str],
    ) -> str:
        subprocess.run([RULES / "configure", self.folder / "rules", *settings], check=True)
        static = [{"targets": [address], "labels": labels} for address, labels in targets.items()]
        config = {
            "global": {"scrape_interval": "1s"},
            "rule_files": ["rules/*.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
            "scrape_configs": [{"job_name": "all", "honor_labels": True, "static_configs": static}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={ANY_PORT}",
        ]
        return self.start("prometheus", ["prometheus", *flags], ready="Server is ready")

    def counters(self, rates: dict[str, float]) -> str:
        """Serves series that grow at these rates per second."""
        started = time.monotonic()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                elapsed = time.monotonic() - started
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write("".join(f"{name} {rate * elapsed}\n" for name, rate in rates.items()).encode())

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"
