"""Points from a mistaken command line of `python -m tenure` to the one that was probably meant."""

import difflib
import shlex
import shutil
from collections.abc import Sequence

_SUBCOMMANDS = ("run", "plan", "check", "report", "devices")
# The options that only the `tenure` command has, and how to write each.
_COMMAND_OPTIONS = {
    "--memory": "`tenure run --memory SIZE -- python script.py`, or cap only tensors and arrays "
    "with --limit or --ram-budget",
    "--keep-warm": "`tenure run --keep-warm TIME -- python script.py`",
    "--quiet": "`tenure run --quiet -- python script.py`",
    "--version": "`tenure --version`",
}


def explain_unknown_option(word: str, known: Sequence[str]) -> str:
    name = word.partition("=")[0]
    if name in _COMMAND_OPTIONS:
        return f"{name} is an option of the `tenure` command; write {_COMMAND_OPTIONS[name]}"
    if nearest := difflib.get_close_matches(name, known, n=1):
        return f"there is no option {name}; did you mean {nearest[0]}?"
    return f"there is no option {name}; --help lists them, and the script's go after its name"


def explain_missing_script(command: Sequence[str]) -> str:
    name, line = command[0], shlex.join(command)
    if name in _SUBCOMMANDS:
        return f"{name} belongs to the `tenure` command; write `tenure {line}`"
    remedy = "name the script as you would to `python`"
    if shutil.which(name):
        remedy += f", or run that program with `tenure run -- {line}`"
    return f"{name} is not a file; {remedy}"
