"""Runs a command, and reports its time and peak: time_command.py COMMAND..."""

import resource
import subprocess
import sys
import time

from harness.worker import report

if __name__ == "__main__":
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    report({"seconds": seconds, "peak_mib": peak_kib / 1024})
