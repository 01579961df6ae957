"""Runs an unchanged script or module in a workspace, finding the cycles of its loop."""

# Importing argparse and pathlib would slow a short program, so only options bring them in.
# ruff: noqa: PTH109, PTH113, PTH118, PTH119, PTH120

import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from tenure._core import Workspace, serve_all_threads
from tenure._import_hook import after_import
from tenure._run_summary import summarise_at_end
from tenure._versions import require_torch


def _find_cycles(workspace: Workspace) -> None:
    require_torch()
    from tenure._cycle_finder import step_on_model_calls

    step_on_model_calls(workspace)


def _new_main_module() -> ModuleType:
    """Unlike runpy's, it stays in place for threads and exit handlers that pickle."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    return main


def _run_script(name: str, arguments: list[str]) -> None:
    sys.argv = [name, *arguments]
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    main = _new_main_module()
    main.__file__ = path = os.path.join(os.getcwd(), name)
    main.__loader__ = loader = SourceFileLoader("__main__", path)
    exec(loader.source_to_code(loader.get_data(path), path), vars(main))


def _run_module(name: str, arguments: list[str]) -> None:
    """This makes the very call that `python -m` makes."""
    sys.argv = ["-m", *arguments]
    _new_main_module()
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]


def _main() -> None:
    is_module = sys.argv[1:2] == ["-m"]
    command = sys.argv[2:] if is_module else sys.argv[1:]
    if command and not command[0].startswith("-") and (is_module or os.path.isfile(command[0])):
        workspace, page = Workspace(os.path.basename(command[0])), None
    else:
        from tenure._run_options import read_options

        workspace, options = read_options()
        is_module, command, page = options.is_module, options.script, options.report
        if options.ram_budget:
            from tenure._thread_paging import page_on_every_thread

            page_on_every_thread()

    summarise_at_end(workspace, page)
    after_import("torch", lambda: _find_cycles(workspace))
    serve_all_threads(workspace)
    (_run_module if is_module else _run_script)(command[0], command[1:])


if __name__ == "__main__":
    _main()
