"""One contender of compare_sessions.py: run_session.py MODEL varying|fixed arena|malloc|tenure

Each turn but the last is a run of the model.
"""

import hashlib
import sys
import time
from collections.abc import Callable, Iterator
from statistics import mean
from typing import Any

from harness import kernel
from harness.worker import REST_SECONDS, Sample, take_turns
from hosts import onnx_minilm, onnx_unet, turn_arena_off
from run_host import WARM_UP_STEPS

MODELS = {"unet": onnx_unet, "minilm": onnx_minilm}
STEPS = 40


def serve(options: Any) -> None:
    import tenure

    tenure.serve_onnxruntime(tenure.Workspace(), options)


ALLOCATORS: dict[str, Callable[[Any], None]] = {
    "arena": lambda options: None,
    "malloc": turn_arena_off,
    "tenure": serve,
}


def work(model: str, shapes: str, allocator: str) -> Iterator[Sample]:
    step, inputs, outlier = MODELS[model](ALLOCATORS[allocator])
    loaded_mib = kernel.resident_mib()
    yield {}
    times, results = [], hashlib.sha256()
    for number in range(STEPS):
        if shapes == "varying" and number == STEPS // 4:
            step(outlier)
        start = time.perf_counter()
        result = step(inputs[number % len(inputs) if shapes == "varying" else 0])
        times.append(1000 * (time.perf_counter() - start))
        results.update(result)
        yield {}

    time.sleep(REST_SECONDS)
    yield {
        "ms": mean(times[WARM_UP_STEPS:]),
        "steps_ms": times,
        "loaded_mib": loaded_mib,
        "peak_mib": kernel.peak_mib(),
        "rested_mib": kernel.resident_mib(),
        "result": results.hexdigest(),
    }


if __name__ == "__main__":
    take_turns(work(*sys.argv[1:]))
