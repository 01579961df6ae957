"""The ways to run a program: with Tenure, with another build of it, or with a rival."""

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

#: A Python script as a path, or the name of an executable on PATH; and then its arguments.
Program = Sequence[object]


@dataclass(frozen=True)
class Contender:
    """It runs `LAUNCHER [python PYTHON_OPTIONS] PROGRAM ARGUMENTS`, with `variables` set."""

    name: str
    launcher: Sequence[str] = ()
    python_options: Sequence[str] = ()
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    #: Where in a build's folder the Tenure is that it runs. A rival has none.
    build_part: str = ""
    runs_by_default: bool = True
    #: What tells it from others of the same name.
    variant: str = ""

    @property
    def label(self) -> str:
        return f"{self.name}+{self.variant}" if self.variant else self.name

    def command(self, program: Program) -> list[str]:
        python = [sys.executable, *self.python_options] if isinstance(program[0], Path) else []
        return [*self.launcher, *python, *map(str, program), *self.arguments]

    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}

    def with_variables(self, **variables: str) -> "Contender":
        return replace(self, variables={**self.variables, **variables})

    def varied(self, variant: str, changes: Iterable[str]) -> "Contender":
        """A change is VARIABLE=VALUE, or else the folder of a build, with bin/ and site/."""
        varied = replace(self, variant=variant)
        for change in changes:
            variable, equals, value = change.partition("=")
            if equals and variable.isidentifier():
                varied = varied.with_variables(**{variable: value})
                continue
            build = Path(change).expanduser().resolve()
            # The search would otherwise go on, and find the usual build.
            if not (build / self.build_part).exists():
                raise SystemExit(f"{varied.label} needs {build / self.build_part}; build it")
            for variable, folder in (("PATH", "bin"), ("PYTHONPATH", "site")):
                folders = filter(None, [str(build / folder), os.environ.get(variable)])
                varied = varied.with_variables(**{variable: os.pathsep.join(folders)})
        return varied

    def require_libraries(self) -> None:
        """The loader only warns of a missing library, and the figures would then be glibc's."""
        listing = self.environment() | {"LD_TRACE_LOADED_OBJECTS": "1"}
        if (
            b"preloaded"
            in subprocess.run([sys.executable], env=listing, capture_output=True).stderr
        ):
            raise SystemExit(
                f"{self.label} cannot preload {listing['LD_PRELOAD']}; "
                "run `tools/install-packages allocators`"
            )


def preloading(name: str, library: str, **variables: str) -> Contender:
    return Contender(name, variables={"LD_PRELOAD": library, **variables})


def tenure_run(name: str, *options: str) -> Contender:
    return Contender(name, ["tenure", "run", "--quiet", *options], build_part="bin/tenure")


def tenure_package(name: str, *arguments: str) -> Contender:
    """The arguments tell the program to use the Python package."""
    return Contender(name, arguments=arguments, build_part="site/tenure")


DEFAULT = Contender("default")
TENURE_RUN = tenure_run("tenure-run")
WITH_WS = tenure_package("with-ws", "workspace")
TCMALLOC = preloading("tcmalloc", "libtcmalloc_minimal.so.4")
MIMALLOC = preloading("mimalloc", "libmimalloc.so.2")
JEMALLOC = preloading("jemalloc", "libjemalloc.so.2")
# It gives free memory back within a second, as Tenure does.
JEMALLOC_TUNED = replace(JEMALLOC, name="jemalloc-tuned").with_variables(
    MALLOC_CONF="background_thread:true,dirty_decay_ms:1000"
)
# These two never give memory back, and use huge pages.
JEMALLOC_KEEPING = replace(JEMALLOC, name="jemalloc-keeping").with_variables(
    MALLOC_CONF="oversize_threshold:1,background_thread:true,metadata_thp:auto,thp:always,"
    "dirty_decay_ms:-1,muzzy_decay_ms:-1"
)
GLIBC_TUNED = Contender("glibc-tuned").with_variables(
    GLIBC_TUNABLES="glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=17179869184"
)
