"""Runs a program under each contender in a fresh process, which reports in lines of JSON."""

import contextlib
import json
import os
import random
import shlex
import signal
import subprocess
from collections.abc import Generator, Iterable, Sequence
from typing import TypeVar

from harness.contenders import Contender, Program
from harness.worker import Sample

Samples = dict[str, Sample]  # by the contenders' labels
T = TypeVar("T")


def shuffled(items: Iterable[T]) -> list[T]:
    """On a virtual machine, the cost of touching fresh memory depends on what ran before."""
    order = list(items)
    random.shuffle(order)
    return order


def run_once(contender: Contender, program: Program) -> Sample:
    """The sample is the last line that the program prints."""
    command = contender.command(program)
    done = subprocess.run(command, env=contender.environment(), capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(
            f"{contender.label}: {shlex.join(command)} ended with {done.returncode}:\n{done.stderr}"
        )
    return dict(json.loads(done.stdout.splitlines()[-1]))


def one_by_one(contenders: Sequence[Contender], program: Program) -> Samples:
    return {contender.label: run_once(contender, program) for contender in contenders}


def in_turns(contenders: Sequence[Contender], program: Program) -> Samples:
    """For a program whose turns report nothing until the last."""
    with contextlib.closing(turns(contenders, program)) as replies:
        return next(samples for samples in replies if any(samples.values()))


def turns(contenders: Sequence[Contender], program: Program) -> Generator[Samples, None, None]:
    """Gives each process a turn for every item, so that a machine whose speed drifts favours none.

    The program calls `worker.take_turns`. All are in memory at once, until the generator is closed.
    """
    with contextlib.ExitStack() as stack:
        workers = {
            contender.label: stack.enter_context(contextlib.closing(_Worker(contender, program)))
            for contender in contenders
        }
        for worker in workers.values():
            worker.await_reply()
        while True:
            yield {label: workers[label].take_turn() for label in shuffled(workers)}


class _Worker:
    """Between turns it is stopped, because its idle threads would spin."""

    def __init__(self, contender: Contender, program: Program) -> None:
        command, pipe = contender.command(program), subprocess.PIPE
        self._name = f"{contender.label}: {shlex.join(command)}"
        self._process = subprocess.Popen(
            command, env=contender.environment(), stdin=pipe, stdout=pipe
        )

    def take_turn(self) -> Sample:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"\n")
        return self.await_reply()

    def await_reply(self) -> Sample:
        assert self._process.stdout
        if not (reply := self._process.stdout.readline()):
            raise SystemExit(f"{self._name} failed; if it was killed, run fewer contenders at once")
        self._process.send_signal(signal.SIGSTOP)
        return dict(json.loads(reply))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
