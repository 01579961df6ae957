"""Measuring processes that take turns, so that a machine whose speed drifts favours none."""

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


class Contender:
    """A process that answers each line that it reads with a line of JSON.

    Between turns it is stopped, because its idle threads would spin.
    """

    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._name = " ".join(command)
        self._preload = variables.get("LD_PRELOAD", "").partition(".")[0]
        self._process = subprocess.Popen(
            command, env={**os.environ, **variables}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def take_turn(self, order: object = "") -> dict[str, Any]:
        assert self._process.stdin
        assert self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{order}\n".encode())
        if not (reply := self._process.stdout.readline()):
            raise SystemExit(f"{self._name} failed; if it was killed, run fewer contenders at once")
        self._process.send_signal(signal.SIGSTOP)
        # The loader only warns of a missing library, and the figures would then be glibc's.
        if self._preload not in Path(f"/proc/{self._process.pid}/maps").read_text():
            raise SystemExit(f"{self._preload} is missing; run `tools/install-packages allocators`")
        return dict(json.loads(reply))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def in_turn(names: Iterable[str], turn: int) -> list[str]:
    """Every other turn goes backwards, so that no contender always follows the same one."""
    return [*names][:: -1 if turn % 2 else 1]
