"""What the examples share: reading their input, and running with and without Tenure."""

import argparse
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tenure

# Loads the model, and returns the work to measure. That gets a workspace, or None for stock
# PyTorch, and returns a number that sums up its results.
Job = Callable[[tenure.Workspace | None], float]
Prepare = Callable[[str, list[str]], Job]


def _read_lines(name: str) -> list[str]:
    try:
        text = Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"cannot read {name}: {error}; give a text file in UTF-8") from None
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines or "\0" in text:
        raise SystemExit(f"{name} has no text in UTF-8; give a file with one passage on each line")
    return lines


def _status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _measure(prepare: Prepare, model: str, lines: list[str], with_tenure: bool) -> str:
    job = prepare(model, lines)
    workspace = tenure.Workspace()
    if with_tenure:
        # The first use on a machine compiles the shim, which is not the loop's time.
        with workspace:
            pass
    Path("/proc/self/clear_refs").write_text("5")  # resets the kernel's peak
    loaded, start = _status_mib("VmRSS"), time.perf_counter()
    result = job(workspace if with_tenure else None)
    seconds, peak = time.perf_counter() - start, _status_mib("VmHWM") - loaded
    return f"{seconds:7.1f} s {peak:7.0f} MiB above the model   result {result!r}"


def main(prepare: Prepare, description: str, default_model: str) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", help="text in UTF-8, one passage on each line")
    parser.add_argument("--model", default=default_model, help="a name on the hub, or a folder")
    options = parser.parse_args()
    lines = _read_lines(options.file)
    for name in ("stock", "tenure"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            run = fresh_process.submit(_measure, prepare, options.model, lines, name == "tenure")
            try:
                print(f"{name:6} {run.result()}", flush=True)
            except OSError as error:
                raise SystemExit(f"cannot run {options.model}: {error}") from None
