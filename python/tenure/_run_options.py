"""The command line of `python -m tenure`."""

import argparse
import os
from pathlib import Path

from tenure._core import Workspace, require_writable_format
from tenure._run_mistakes import explain_missing_script, explain_unknown_option


def read_options() -> tuple[Workspace, argparse.Namespace]:
    """The workspace that the options describe, and the options. A mistake ends the process."""
    parser = _make_parser()
    options, unknown = parser.parse_known_args()
    if unknown:
        parser.error(explain_unknown_option(unknown[0], list(parser._option_string_actions)))
    command = options.script
    if not command:
        parser.error(f"name the {'module' if options.is_module else 'script'} to run")
    script = None if options.is_module else Path(command[0])
    if script and not script.is_file():
        parser.error(explain_missing_script(command))
    if options.directory and not options.ram_budget:
        parser.error("--directory has no use without --ram-budget; give both")
    if options.report and (problem := _problem_with(options.report, script)):
        parser.error(f"--report: {options.report} {problem}")
    try:
        if options.report:
            require_writable_format(options.report)
        workspace = Workspace(
            script.name if script else command[0],
            limit_bytes=options.limit,
            ram_budget=options.ram_budget,
            directory=options.directory,
            record=options.report is not None,
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return workspace, options


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tenure",
        usage="%(prog)s [options] (script.py | -m module) [args ...]",
        description="Runs an unchanged script or module in a workspace, finding the cycles of "
        "its loop.",
        epilog="A SIZE is like 512MB (powers of 1,000), or 2g, 2Gi or 1.5GiB (powers of 1,024).",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--limit",
        metavar="SIZE",
        help="raise an out-of-memory error if tensors and arrays would pass this, such as 4GiB",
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
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "script", nargs=argparse.REMAINDER, help="a Python file or a module, and its arguments"
    )
    return parser


def _problem_with(page: Path, script: Path | None) -> str | None:
    """Found before the script runs, because that may take hours."""
    if page.is_dir():
        return "is a folder; name a file"
    if script and page.exists() and page.samefile(script):
        return "is the script; name another file"
    if not (page.parent.is_dir() and os.access(page.parent, os.W_OK)):
        return "is in no folder that can be written; make one, or name another"
    return None
