"""Runs an unchanged script in a workspace, finding the cycles of its loop."""

import argparse
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from tenure._core import Workspace
from tenure._import_hook import after_import
from tenure._run_summary import summarise_at_end
from tenure._versions import require_torch


def _find_cycles(workspace: Workspace) -> None:
    require_torch()
    from tenure._cycle_finder import step_on_model_calls

    step_on_model_calls(workspace)


def _problem_with(page: Path, script: Path) -> str | None:
    """Found before the script runs, because that may take hours."""
    if page.is_dir():
        return "is a folder; name a file"
    if page.exists() and page.samefile(script):
        return "is the script; name another file"
    if not (page.parent.is_dir() and os.access(page.parent, os.W_OK)):
        return "is in no folder that can be written; make one, or name another"
    return None


def _run_as_main(script: Path) -> None:
    """Unlike runpy, this leaves the module in place, for threads and exit handlers that pickle."""
    path = str(script.absolute())
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = path
    main.__loader__ = loader = SourceFileLoader("__main__", path)
    exec(loader.source_to_code(script.read_bytes(), path), vars(main))


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tenure",
        usage="%(prog)s [options] script [args ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--ram-budget",
        metavar="SIZE",
        help="keep all tensors, weights included, within this much RAM, such as 1GiB; what waits "
        "for backward goes to disk",
    )
    parser.add_argument(
        "--directory", type=Path, help="where on disk; by default TMPDIR or /var/tmp"
    )
    parser.add_argument(
        "--report",
        metavar="FILE.html",
        type=lambda name: Path(name).absolute(),  # the script may change the directory
        help="at the end, write a page that shows where the memory of the last cycles went",
    )
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a Python file and its arguments")
    options = parser.parse_args()
    command = options.script
    if not command:
        parser.error("name the script to run")
    script = Path(command[0])
    if not script.is_file():
        parser.error(f"{script} is not a file; name the script as you would to `python`")
    if options.directory and not options.ram_budget:
        parser.error("--directory has no use without --ram-budget; give both")
    if options.report and (problem := _problem_with(options.report, script)):
        parser.error(f"--report: {options.report} {problem}")

    sys.argv = command
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = str(script.resolve().parent)
    try:
        workspace = Workspace(
            script.name,
            ram_budget=options.ram_budget,
            directory=options.directory,
            record=options.report is not None,
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))
    summarise_at_end(workspace, options.report)
    after_import("torch", lambda: _find_cycles(workspace))
    workspace.step()
    _run_as_main(script)


if __name__ == "__main__":
    _main()
