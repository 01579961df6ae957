"""Builds, finds and loads the shim that makes Tenure PyTorch's CPU allocator."""

import ctypes
import fcntl
import functools
import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch

from tenure._core import __version__
from tenure._versions import require_torch

require_torch()

PACKAGE = Path(__file__).parent
_FOLDER = PACKAGE / "_shim"
_SOURCES = sorted(_FOLDER.glob("*.cpp"))
# conda-forge links this to its prefix, beside whose `lib` the headers are.
_C10 = (Path(torch.__file__).parent / "lib" / "libc10.so").resolve()
_CXX11_ABI = int(torch.compiled_with_cxx11_abi())


class ShimError(RuntimeError):
    """The shim cannot be built or installed."""


def file_name() -> str:
    """Differs for each version of Tenure, build of PyTorch and C++ ABI."""
    inputs = [_C10, *sorted(_FOLDER.glob("*.?pp"))]
    build = hashlib.sha256(b"".join(map(Path.read_bytes, inputs))).hexdigest()[:16]
    return f"shim-{__version__}-torch{torch.__version__}-abi{_CXX11_ABI}-{build}.so"


def build(folder: Path) -> Path:
    """Compiles the shim into `folder` unless it is there. Processes may race to do so."""
    shim = folder / file_name()
    if shim.exists():
        return shim
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, _SOURCES[0].open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # only to save work: the rename is what makes it safe
        if not shim.exists():
            _compile(Path(scratch) / shim.name).replace(shim)
    return shim


def _compile(output: Path) -> Path:
    # Both libraries are loaded before the shim is, so it needs no search path and can be moved.
    # The sources are compiled as one unit, because most of the time goes to PyTorch's headers.
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
        f"-D_GLIBCXX_USE_CXX11_ABI={_CXX11_ABI}",
        *(f"-I{_FOLDER}", f"-I{_C10.parent.parent / 'include'}"),
        *(word for source in _SOURCES[1:] for word in ("-include", str(source))),
        *map(str, [_SOURCES[0], _C10, PACKAGE / "libtenure.so", "-o", output]),
    ]
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", "")[-2000:].strip() or error
        raise ShimError(
            f"Tenure needs a small shim for PyTorch {torch.__version__}, and cannot compile it "
            f"with `{command[0]}`: {cause}\nInstall a C++20 compiler or name one in CXX. For a "
            "machine without one, run `python -m tenure.build_shim` where its image is built."
        ) from None
    return output


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "tenure"


@functools.cache
def load() -> ctypes.PyDLL:
    # PyDLL keeps the GIL, so that two threads cannot install at once.
    if (built_ahead := PACKAGE / file_name()).exists():
        return ctypes.PyDLL(str(built_ahead))
    try:
        return ctypes.PyDLL(str(build(_cache_folder())))
    except ShimError:
        raise
    except (OSError, RuntimeError):  # a home that is unknown, read-only, or mounted noexec
        with tempfile.TemporaryDirectory() as folder:
            return ctypes.PyDLL(str(build(Path(folder))))


def install() -> None:
    install_allocator = load().tenure_install_torch_allocator
    install_allocator.restype = ctypes.c_bool
    if not install_allocator():
        raise ShimError(
            "another library has replaced PyTorch's CPU allocator, and Tenure cannot take its "
            "place; use only one of them"
        )
