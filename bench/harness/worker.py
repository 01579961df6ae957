"""The measured process's side of `processes`."""

import json
import sys
from collections.abc import Iterator
from typing import Any

#: What one process reports in one round. Numbers go into the tables, and lists only into the file
#: of samples. Whatever is under "result" must be the same in every sample of a workload.
Sample = dict[str, Any]

#: Memory *at rest* is read so long after the work.
REST_SECONDS = 3


def report(sample: Sample) -> None:
    print(json.dumps(sample), flush=True)


def take_turns(work: Iterator[Sample]) -> None:
    """The work yields once it has loaded, and then to end each turn."""
    for sample in work:
        report(sample)
        if not sys.stdin.readline():
            return
