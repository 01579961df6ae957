"""The release's names, arguments and flags remain, including those that its tests do not use."""

import ast
import re
from pathlib import Path

import pytest

import tenure


def described(node, prefix=""):
    """Yields a line for a definition, and for each of its members and parameters."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        yield prefix + ast.unparse(node)
    elif isinstance(node, ast.ClassDef):
        yield prefix + node.name
        for member in node.body:
            yield from described(member, f"{prefix}{node.name}.")
    elif isinstance(node, ast.FunctionDef) and not re.match("_[a-z]", node.name):
        name, arguments = prefix + node.name, node.args
        yield name
        positional = arguments.posonlyargs + arguments.args
        for place, argument in enumerate(arguments.args, len(arguments.posonlyargs)):
            yield f"{name}({argument.arg} at {place})"
        yield from (f"{name}({argument.arg})" for argument in arguments.args + arguments.kwonlyargs)
        for argument, default in [
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]:
            if default:
                yield f"{name}({argument.arg}={ast.unparse(default)})"


def interface_of(package, names):
    nodes = [node for file in package.glob("*.py*") for node in ast.parse(file.read_text()).body]
    public = [node for node in nodes if getattr(node, "name", None) in names]
    return {line for node in public for line in described(node)}


def test_the_package_keeps_its_names_parameters_and_defaults(then, work):
    names = set(then("python", "-c", "import tenure; print(*tenure.__all__)").split())
    assert names <= set(tenure.__all__)
    old = interface_of(work / "then/site/tenure", names)
    assert "Workspace.__init__(record=False)" in old
    assert old - interface_of(Path(tenure.__file__).parent, names) == set()


@pytest.mark.parametrize(
    "command",
    [f"tenure {name}" for name in ("", "plan", "check", "report", "devices")]
    + ["python -m tenure", "python -m tenure.build_shim"],
)
def test_a_command_keeps_its_flags(command, then, now):
    helps = (run(*command.split(), "--help") for run in (then, now))
    old, new = (set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)) for text in helps)
    assert "--help" in old
    assert old <= new
