"""Jobs that leak in one way each, and healthy ones: python recorded_jobs.py NAME.

A line that a report should name ends in the comment `leak`.
"""

import collections
import ctypes
import json
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import time

STEPS = 100
MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
kept = []


def steps(count=STEPS):
    """Each also makes more temporaries than any leak keeps, which must not be blamed."""
    for step in range(count):
        scratch = [str(number) for number in range(20_000)]
        yield step
        del scratch
        time.sleep(0.01)


def large():
    for _ in steps():
        kept.append(b"x" * MIB)  # leak


def objects():
    seen = {}
    for step in steps():
        for number in range(4000):
            seen[f"{step}-{number}"] = (step, number + 0.5)  # leak
    kept.append(seen)


def small():
    for _ in steps():
        for _ in range(300):
            ctypes.memset(libc.malloc(2000), 1, 2000)  # leak


def mappings():
    for _ in steps():
        region = mmap.mmap(-1, MIB, mmap.MAP_PRIVATE)  # leak
        region.write(b"x" * MIB)
        kept.append(region)


def one_mapping():
    region = mmap.mmap(-1, 4096 * MIB, mmap.MAP_PRIVATE | 0x4000)  # leak
    kept.append(region)
    for _ in steps(2 * STEPS):
        region.write(b"x" * MIB)


def filled_buffer():
    import numpy

    buffer = numpy.zeros(1024 * MIB, "u1")  # leak
    kept.append(buffer)
    for step in steps(4 * STEPS):
        buffer[step * MIB // 2 : (step + 1) * MIB // 2] = 1


def longer_copies():
    text = b""
    for _ in steps():
        text = b"".join([text, b"x" * (MIB // 2)])  # leak
    kept.append(text)


def resized():
    buffer = bytearray()
    for _ in steps():
        buffer.extend(b"x" * (MIB // 8) * 4)  # leak
    kept.append(buffer)


def in_thread():
    thread = threading.Thread(target=large)
    thread.start()
    thread.join()


def freed_by_main():
    results = []
    for _ in steps():
        results.append(b"x" * MIB)  # leak


def graph():
    import torch

    layers = [
        torch.nn.Linear(256, 256),
        torch.nn.GELU(),
        torch.nn.Linear(256, 256),
        torch.nn.Tanh(),
    ]
    model = torch.nn.Sequential(*layers)
    for _ in steps(3 * STEPS):
        kept.append(model(torch.ones(256, 256)).mean())  # leak


def workers(method):
    context = multiprocessing.get_context(method)
    started = [context.Process(target=large) for _ in range(2)]
    for worker in started:
        worker.start()
    for worker in started:
        worker.join()


def killed():
    large()
    os.kill(os.getpid(), signal.SIGKILL)


def killed_worker():
    worker = multiprocessing.get_context("fork").Process(target=killed)
    worker.start()
    worker.join()


def copying_worker():
    table = bytearray(b"x" * 300 * MIB)
    if os.fork() == 0:
        for first in range(0, len(table), MIB):
            ctypes.memset((ctypes.c_char * MIB).from_buffer(table, first), 1, MIB)
            time.sleep(0.015)
        os._exit(0)
    os.wait()


def until_told():
    """Goes on leaking, more slowly, until its input ends."""
    large()
    print("leaked", flush=True)
    reader = threading.Thread(target=sys.stdin.read)
    reader.start()
    while reader.is_alive():
        kept.append(b"x" * MIB)
        time.sleep(0.05)


def loading():
    for _ in steps(STEPS // 2):
        kept.append(json.loads(json.dumps([[0.5] * 10] * 2000)))
    for _ in steps(2 * STEPS):
        json.dumps(kept[0])


def filling_cache():
    cache = collections.deque(maxlen=STEPS // 3)
    for _ in steps(2 * STEPS):
        cache.append(b"x" * MIB)


def generation():
    for _ in range(4):
        cache = b""
        for _ in steps(STEPS // 3):
            cache = b"".join([cache, b"x" * MIB])


def epochs():
    for _ in range(4):
        outputs = [b"x" * MIB for _ in steps(STEPS // 3)]
        del outputs


def untouched():
    len(b"x" * (100 * MIB))  # leak
    len(bytes(2048 * MIB))
    kept.append(bytes(1024 * MIB))
    kept.append(b"x" * 32 * MIB)
    for _ in steps(2 * STEPS):
        pass


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
