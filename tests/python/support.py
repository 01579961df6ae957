import ctypes
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import tenure

MIB = 1 << 20
SCRIPTS = Path(__file__).parent / "scripts"
STAND_IN = os.environ.get("TENURE_STAND_IN")
DRIVER = {"LD_PRELOAD": Path(STAND_IN) / "libcudart_stand_in.so"} if STAND_IN else {}


def run(*command, check=True, **environment):
    done = subprocess.run(
        [*map(str, command)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def python(*arguments, **options):
    """Runs a fresh interpreter."""
    return run(sys.executable, *arguments, **options)


def tenure_run(*arguments, **options):
    return run("tenure", "run", *arguments, **options)


def run_code(code, **options):
    return python("-c", textwrap.dedent(code), **options)


def report_of(trace, folder):
    """What `tenure report --json` says of the saved trace."""
    trace.save(folder / "trace.csv")
    return json.loads(run("tenure", "report", "--json", folder / "trace.csv").stdout)


def promised_values(value, path=""):
    """Each value in a command's JSON by its path, with only the type of sentences and times."""
    if isinstance(value, dict | list) and value:
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return set().union(*(promised_values(member, f"{path}/{key}") for key, member in members))
    return {
        (path, repr(type(value) if path.endswith(("headline", "detail", "seconds")) else value))
    }


def data_of_page(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.read_text(), re.S)[1])


def array_of(size):
    return tenure.Array.empty([size], tenure.DataType.UINT8)


def is_flagged_as_a_copy(capsule):
    """Reads DLPack's flags, which follow a version and two pointers."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dltensor_versioned"
    )
    return ctypes.c_uint64.from_address(address + 24).value == 2


def resident_bytes():
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])
