"""Compiles a shim for the installed PyTorch, and finds it again."""

import ctypes
import fcntl
import hashlib
import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from tenure._core import __version__, overlook_children_of
from tenure._versions import require_torch

require_torch()

PACKAGE = Path(__file__).parent
SOURCES = PACKAGE / "_shim"
# conda-forge links this to its prefix, beside whose `lib` the headers are.
C10 = (Path(torch.__file__).parent / "lib" / "libc10.so").resolve()
_CXX11_ABI = int(torch.compiled_with_cxx11_abi())


class ShimError(RuntimeError):
    """A shim cannot be built or installed."""


@dataclass(frozen=True)
class Shim:
    name: str
    folder: Path
    libraries: tuple[Path, ...]
    header_folders: tuple[Path, ...] = ()
    remedy: str = "Install a C++20 compiler or name one in CXX."

    def file_name(self) -> str:
        """Differs for each version of Tenure, build of PyTorch and C++ ABI."""
        inputs = [C10, *sorted(SOURCES.rglob("*.?pp"))]
        build = hashlib.sha256(b"".join(map(Path.read_bytes, inputs))).hexdigest()[:16]
        return f"{self.name}-{__version__}-torch{torch.__version__}-abi{_CXX11_ABI}-{build}.so"

    def build(self, folder: Path) -> Path:
        """Compiles it into `folder` unless it is there. Processes may race to do so."""
        shim = folder / self.file_name()
        if shim.exists():
            return shim
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch, self._sources()[0].open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # only to save work: the rename is what makes it safe
            if not shim.exists():
                self._compile(Path(scratch) / shim.name).replace(shim)
        return shim

    def load(self) -> ctypes.PyDLL:
        """Builds it first if need be. Every failure is a ShimError."""
        try:
            return self._find_or_build()
        except OSError as error:
            raise ShimError(
                f"Tenure needs a small shim for PyTorch {torch.__version__}, and cannot store or "
                f"load it ({error}); delete a damaged one, or name a folder in XDG_CACHE_HOME that "
                "can be written and may hold programs."
            ) from None

    def _find_or_build(self) -> ctypes.PyDLL:
        # PyDLL keeps the GIL, so that two threads cannot install at once.
        if (built_ahead := PACKAGE / self.file_name()).exists():
            return ctypes.PyDLL(str(built_ahead))
        try:
            return ctypes.PyDLL(str(self.build(_cache_folder())))
        except ShimError:
            raise
        except (OSError, RuntimeError):  # a home that is unknown, read-only, or mounted noexec
            with tempfile.TemporaryDirectory() as folder:
                return ctypes.PyDLL(str(self.build(Path(folder))))

    def _sources(self) -> list[Path]:
        return sorted(self.folder.glob("*.cpp"))

    def _compile(self, output: Path) -> Path:
        # The libraries are loaded before a shim is, so it needs no search path and can be moved.
        # The sources are compiled as one unit, because most of the time goes to PyTorch's headers.
        first, *others = self._sources()
        command = [
            *shlex.split(os.environ.get("CXX") or "c++"),
            *("-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
            f"-D_GLIBCXX_USE_CXX11_ABI={_CXX11_ABI}",
            *(f"-I{path}" for path in (SOURCES, C10.parent.parent / "include")),
            *(f"-I{path}" for path in self.header_folders),
            *(word for source in others for word in ("-include", str(source))),
            *map(str, [first, *self.libraries, "-o", output]),
        ]
        try:
            overlook_children_of(
                lambda: subprocess.run(
                    command, check=True, capture_output=True, text=True, errors="replace"
                )
            )
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", "")[-2000:].strip() or error
            raise ShimError(
                f"Tenure needs a small shim for PyTorch {torch.__version__}, and cannot compile it "
                f"with `{command[0]}`: {cause}\n{self.remedy} For a machine without one, run "
                "`python -m tenure.build_shim` where its image is built."
            ) from None
        return output


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "tenure"
