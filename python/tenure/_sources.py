"""Which files are the user's own code, and what a report shows of them."""

import linecache
import sys
import sysconfig
from pathlib import Path


def library_folders() -> list[str]:
    """Those of this interpreter and this package, which need not have the usual names."""
    folders = {sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "scripts")}
    return [f"{folder}/" for folder in (*folders, Path(__file__).parent)]


def listing_of(path: str) -> tuple[str, list[str]]:
    """Its name and its lines, of which there are none if it cannot be read."""
    lines = [line.strip().encode(errors="replace").decode() for line in linecache.getlines(path)]
    return _name_of_cell(path) or Path(path).name, lines


def _name_of_cell(path: str) -> str | None:
    """A notebook runs each cell under a made-up path, and shows it as `In[3]`."""
    try:
        _, name = sys.modules["IPython"].get_ipython().compile.format_code_name(path)
    except (KeyError, AttributeError, TypeError):  # no shell, one before IPython 8.5, or no cell
        return None
    return str(name)
