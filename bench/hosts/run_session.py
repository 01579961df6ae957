"""One contender of compare_sessions.py: run_session.py MODEL ALLOCATOR varying|fixed

It takes a step for each line that it reads, and answers with a line of JSON. After the last step
it rests, and answers with its memory, in MiB.
"""

import hashlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from hosts import onnx_minilm, onnx_unet, turn_arena_off
from run_host import SECONDS_TO_GIVE_BACK, status_mib

MODELS = {"U-Net": onnx_unet, "MiniLM": onnx_minilm}
STEPS = 40


def serve(options: Any) -> None:
    import tenure

    tenure.serve_onnxruntime(tenure.Workspace(), options)


ALLOCATORS: dict[str, Callable[[Any], None]] = {
    "arena": lambda options: None,
    "malloc": turn_arena_off,
    "tenure": serve,
}


def main(model: str, allocator: str, shapes: str) -> None:
    step, inputs, outlier = MODELS[model](ALLOCATORS[allocator])
    loaded_mib = status_mib("VmRSS")
    for number in range(STEPS):
        input()
        if shapes == "varying" and number == STEPS // 4:
            step(outlier)
        start = time.perf_counter()
        result = step(inputs[number % len(inputs) if shapes == "varying" else 0])
        milliseconds = 1000 * (time.perf_counter() - start)
        digest = hashlib.sha256(result).hexdigest()
        print(json.dumps({"ms": milliseconds, "result": digest}), flush=True)

    input()
    time.sleep(SECONDS_TO_GIVE_BACK)
    memory = {"loaded": loaded_mib, "peak": status_mib("VmHWM"), "rest": status_mib("VmRSS")}
    print(json.dumps(memory), flush=True)
    input()


if __name__ == "__main__":
    main(*sys.argv[1:])
