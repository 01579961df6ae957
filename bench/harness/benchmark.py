"""The options that every driver has, and the rounds in which it measures."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.contenders import Contender
from harness.kernel import describe_machine
from harness.processes import Samples, shuffled
from harness.series import Figures, Results, Series
from harness.tables import print_variants
from harness.worker import Sample


class Round(NamedTuple):
    """One run of a workload under each contender."""

    workload: str
    contenders: Sequence[Contender]  # in a new order each time
    number: int  # from 0


class Benchmark:
    """Reads the command line. A driver with options of its own gives a `parser` that has them.

    `workloads` lists the contenders of each workload, with the baseline first. `compared` has the
    figures by which a variant of Tenure is compared with its original.
    """

    def __init__(
        self,
        description: str | None,
        workloads: Mapping[str, Sequence[Contender]],
        compared: Sequence[str] = ("ms", "peak_mib"),
        rounds: int = 3,
        parser: argparse.ArgumentParser | None = None,
    ) -> None:
        parser = parser or argparse.ArgumentParser()
        parser.description = description
        names = {contender.name: None for listed in workloads.values() for contender in listed}
        for option, choices in (("--workloads", workloads), ("--contenders", names)):
            parser.add_argument(
                option, nargs="+", choices=list(choices), metavar="NAME", help="of %(choices)s"
            )
        parser.add_argument("--rounds", type=count, default=rounds, help="%(default)s by default")
        parser.add_argument("--json", type=Path, metavar="FILE", help="write every sample there")
        parser.add_argument(
            "--also",
            type=_change,
            action="append",
            default=[],
            metavar="NAME:CHANGE",
            help="run a variant of each of Tenure's contenders too. CHANGE is VARIABLE=VALUE, or "
            "the folder of another build. Repeat a NAME to give it several changes",
        )
        self.options = parser.parse_args()
        self._compared = compared
        chosen = {
            name: self._choose(workloads[name]) for name in self.options.workloads or workloads
        }
        self._contenders = {name: contenders for name, contenders in chosen.items() if contenders}
        if not self._contenders:
            parser.error("none of these workloads has one of these contenders")
        if self.options.also and not self._originals():
            parser.error("--also varies Tenure; choose one of its contenders")

    def run(self, measure: Callable[[Round], Samples], report: Callable[[Results], None]) -> None:
        """Measures every round and prints the tables. `report` is not shown the variants."""
        for contenders in self._contenders.values():
            for contender in contenders:
                contender.require_libraries()
        machine = describe_machine()
        rounds = self._measure(measure, machine)
        results = {
            workload: {c.label: _figures([r[c.label] for r in rounds[workload]]) for c in listed}
            for workload, listed in self._contenders.items()
        }

        print(f"Machine: {machine}.")
        print(f"Rounds: {self.options.rounds}. A figure is their median (least to most).")
        originals = self._originals()
        report(
            {
                workload: {label: row[label] for label in row if label not in originals}
                for workload, row in results.items()
            }
        )
        print_variants(results, originals, self._compared)

    def _choose(self, listed: Sequence[Contender]) -> list[Contender]:
        names, changes = self.options.contenders, self.options.also
        chosen = []
        for contender in listed:
            if contender.name in names if names else contender.runs_by_default:
                chosen.append(contender)
                for variant in dict(changes) if contender.build_part else ():
                    own = [change for name, change in changes if name == variant]
                    chosen.append(contender.varied(variant, own))
        return chosen

    def _originals(self) -> dict[str, str]:
        return {c.label: c.name for cs in self._contenders.values() for c in cs if c.variant}

    def _measure(
        self, measure: Callable[[Round], Samples], machine: str
    ) -> dict[str, list[Samples]]:
        """A workload's rounds lie far apart, so that the spread shows the machine's drift."""
        rounds: dict[str, list[Samples]] = {workload: [] for workload in self._contenders}

        def save() -> None:
            if self.options.json:
                record = {"command": sys.argv, "machine": machine, "rounds": rounds}
                self.options.json.write_text(json.dumps(record))

        save()  # so that a bad path fails at once
        for number in range(self.options.rounds):
            for workload, contenders in self._contenders.items():
                samples = measure(Round(workload, shuffled(contenders), number))
                rounds[workload].append(samples)
                save()
                for label, sample in samples.items():
                    figures = " ".join(f"{k}={v}" for k, v in _figures([sample]).items())
                    print(f"{workload}, round {number + 1}, {label}: {figures}", file=sys.stderr)
                _require_one_result(workload, rounds[workload])
        return rounds


def _figures(samples: Sequence[Sample]) -> Figures:
    """A figure that some rounds leave out is a series of the others."""
    keys = [key for key, value in samples[0].items() if isinstance(value, int | float)]
    return {key: Series(s[key] for s in samples if key in s) for key in keys if key != "result"}


def _require_one_result(workload: str, rounds: Sequence[Samples]) -> None:
    results = [
        (label, sample["result"])
        for samples in rounds
        for label, sample in samples.items()
        if sample.get("result") is not None
    ]
    if any(result != results[0][1] for _, result in results):
        raise SystemExit(f"the results of {workload} differ between runs: {results}")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is no positive number")
    return int(text)


def _change(text: str) -> tuple[str, str]:
    name, _, change = text.partition(":")
    if not name or not change:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME:VARIABLE=VALUE or NAME:FOLDER")
    return name, change
