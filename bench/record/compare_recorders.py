"""What `tenure run --record` costs, beside memray and heaptrack.

Each recorder takes every step in turn with the allocator that it runs on, and is compared with it.
"""

import contextlib
import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, TENURE_RUN, Contender, preloading, tenure_run
from harness.processes import Samples, turns
from harness.series import Results
from harness.tables import print_grid

PROGRAMS = [
    *("resnet50-infer", "gpt-train", "mobilenet-train", "minilm-varlen", "tiny-mlp-train"),
    *("jax-transformer", "opencv-pillow", "onnx-minilm", "pandas-sklearn", "xarray-dask"),
    "objects",
]
RECORDERS = [
    tenure_run("record", "--record"),
    Contender("memray", python_options=["-m", "memray", "run", "--quiet", "--output"]),
    preloading("heaptrack", "/usr/lib/heaptrack/libheaptrack_preload.so"),
]
BASELINES = {"record": TENURE_RUN, "memray": DEFAULT, "heaptrack": DEFAULT}
WARM_UP_STEPS = 3
LEAST_STEPS, LEAST_MS = 10, 2000  # for each contender


def writing_to(output: str, recorder: Contender) -> Contender:
    if recorder.name == "record":
        return replace(recorder, launcher=[*recorder.launcher, output])
    if recorder.name == "memray":
        return replace(recorder, python_options=[*recorder.python_options, output])
    return recorder.with_variables(DUMP_HEAPTRACK_OUTPUT=output)


def mebibytes_in(path: Path) -> float:
    files = path.iterdir() if path.is_dir() else [path]
    return sum(file.stat().st_blocks for file in files) / 2048


def measure(round_: Round) -> Samples:
    program = [Path(__file__).with_name("run_steps.py"), round_.workload]
    baselines = {BASELINES[r.name].name: BASELINES[r.name] for r in round_.contenders}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        recorders = [writing_to(f"{folder}/{r.label}", r) for r in round_.contenders]
        contenders = [*recorders, *baselines.values()]
        times: dict[str, list[float]] = {contender.label: [] for contender in contenders}
        with contextlib.closing(turns(contenders, program)) as steps:
            for taken, step in enumerate(itertools.islice(steps, WARM_UP_STEPS, None), 1):
                for label, sample in step.items():
                    times[label].append(sample["ms"])
                if taken >= LEAST_STEPS and sum(map(sum, times.values())) > LEAST_MS * len(times):
                    break
            sizes = {r.label: mebibytes_in(Path(folder, r.label)) for r in recorders}

    samples: Samples = {label: {"steps_ms": ms, "ms": median(ms)} for label, ms in times.items()}
    for recorder in recorders:
        pairs = zip(times[recorder.label], times[BASELINES[recorder.name].name], strict=True)
        ratio = median(recorded / plain for recorded, plain in pairs)
        samples[recorder.label].update(ratio=ratio, written_mib=sizes[recorder.label])
    return samples


def report(results: Results) -> None:
    caption = "The time of a step against no recording / MiB written."
    print_grid(caption, results, "{ratio:.2f} / {written_mib:.1f}")


if __name__ == "__main__":
    workloads = dict.fromkeys(PROGRAMS, RECORDERS)
    Benchmark(__doc__, workloads, ["ms", "written_mib"]).run(measure, report)
