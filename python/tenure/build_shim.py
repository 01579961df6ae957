"""Builds the shims for the installed PyTorch ahead of time, for machines without a compiler."""

import argparse
import base64
import hashlib
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from tenure._core import __version__

if TYPE_CHECKING:
    from tenure._shim_build import Shim

_RECORD = f"tenure-{__version__}.dist-info/RECORD"


def _with_entry(record: bytes, shim: Path) -> bytes:
    """A RECORD that lists the shim, so that installers check it and remove it."""
    content = shim.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    others = [line for line in record.decode().splitlines() if shim.name not in line]
    return "\n".join([*others, f"tenure/{shim.name},sha256={digest},{len(content)}\n"]).encode()


def _add_to_installation(shim: Path, package: Path) -> None:
    shutil.copy(shim, package / f"{shim.name}.new")
    (package / f"{shim.name}.new").replace(package / shim.name)
    if (record := package.parent / _RECORD).exists():
        record.write_bytes(_with_entry(record.read_bytes(), shim))


def _add_to_wheel(shim: Path, wheel: Path) -> None:
    name = f"tenure/{shim.name}"
    rewritten = shim.with_name(wheel.name)
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(rewritten, "w") as target:
        if _RECORD not in source.namelist():
            raise zipfile.BadZipFile(f"it is not a wheel of Tenure {__version__}")
        for member in source.infolist():
            if member.filename not in (name, _RECORD):
                target.writestr(member, source.read(member))
        target.write(shim, name, zipfile.ZIP_DEFLATED)
        target.writestr(source.getinfo(_RECORD), _with_entry(source.read(_RECORD), shim))
    shutil.move(rewritten, wheel)


def _add(shim: "Shim", wheel: Path | None) -> None:
    destination = wheel or Path(__file__).parent
    try:
        with tempfile.TemporaryDirectory() as scratch:
            built = shim.build(Path(scratch))
            (_add_to_wheel if wheel else _add_to_installation)(built, destination)
    except (OSError, zipfile.BadZipFile) as error:
        raise SystemExit(
            f"cannot add the shim to {destination}: {error}; run this as the user who installed "
            "Tenure, or give --wheel a wheel of this version"
        ) from None
    print(f"Added {built.name} to {destination}")


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tenure.build_shim", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "--wheel", type=Path, help="add them to this wheel of Tenure, and not to the installation"
    )
    wheel = parser.parse_args().wheel
    try:
        from tenure import _cuda_shim, _torch_shim
        from tenure._shim_build import ShimError
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}; install the PyTorch that the shim is for") from None
    except RuntimeError as error:  # it is too old
        raise SystemExit(str(error)) from None
    import torch

    try:
        _add(_torch_shim.SHIM, wheel)
    except ShimError as error:
        raise SystemExit(str(error)) from None
    if torch.version.cuda is None:
        return
    try:
        _add(_cuda_shim.find(), wheel)
    except ShimError as error:  # an image that never uses a GPU is still complete
        print(f"{error}\nThe shim for `serve_cuda` was left out.", file=sys.stderr)


if __name__ == "__main__":
    _main()
