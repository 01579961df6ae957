"""Starts the example service on loopback, and sends it requests."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).parents[2] / "examples/serving"
WORKERS = {"uvicorn": 1, "gunicorn": 2}
_READY = "Application startup complete"
_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self._process = process
        self._url = f"http://127.0.0.1:{port}"

    def get(self, path: str) -> str:
        with _WITHOUT_PROXY.open(self._url + path, timeout=240) as reply:
            return str(reply.read().decode())

    def embed(self, texts: Sequence[str]) -> Any:
        """Raises HTTPError for an error status."""
        body, headers = json.dumps({"texts": texts}).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(self._url + "/embed", body, headers)
        with _WITHOUT_PROXY.open(request, timeout=240) as reply:
            return json.load(reply)["embeddings"]

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def workers(self) -> list[int]:
        """The processes that have the model."""
        pid = self._process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [*map(int, children)] or [pid]


def _arguments(kind: str, descriptor: int) -> list[str]:
    if kind == "uvicorn":
        return ["uvicorn", f"--fd={descriptor}", f"--workers={WORKERS[kind]}", "--no-access-log"]
    return [
        *("gunicorn", f"--bind=fd://{descriptor}", f"--workers={WORKERS[kind]}"),
        # A worker that the benchmark has stopped must not be taken for dead.
        *("--worker-class=uvicorn.workers.UvicornWorker", "--timeout=0"),
    ]


@contextlib.contextmanager
def start(
    kind: str, environment: Mapping[str, str], log: Path, launcher: Sequence[str] = ()
) -> Iterator[Server]:
    """Gives the server once each of its workers has loaded the model."""
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        process = subprocess.Popen(
            [*launcher, sys.executable, "-m", *_arguments(kind, listener.fileno()), "service:app"],
            cwd=EXAMPLE,
            env={**os.environ, **environment},
            pass_fds=[listener.fileno()],
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        server = Server(process, listener.getsockname()[1])
    try:
        while log.read_text().count(_READY) < WORKERS[kind]:
            if process.poll() is not None:
                raise RuntimeError(f"{kind} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield server
    finally:
        server.send_signal(signal.SIGKILL)
        process.wait()
