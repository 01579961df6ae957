"""The IPython extension: one workspace serves all threads, and each cell is a cycle."""

import functools
import html
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from tenure import _core
from tenure._import_hook import after_import

# The sandbox keeps the page's script and styles away from the notebook's.
_FRAME = (
    '<div><iframe title="Where the memory goes" sandbox="allow-scripts" '
    'style="width:100%;height:800px;border:0" srcdoc="{}"></iframe></div>'
)


class _Thread(threading.local):
    open_cells = 0  # a cell can run another, as under %%capture


class _Extension:
    def __init__(self) -> None:
        # Under `python -m tenure`, that workspace goes on serving, so that its options hold.
        self.launched = _core.process_workspace()
        self.workspace = self.launched or _core.Workspace("notebook", record=True)
        self.thread = _Thread()
        self.module_count = 0

    def begin_cell(self, _info: object = None) -> None:
        if self.thread.open_cells == 0:
            self.workspace.step()
        self.thread.open_cells += 1

    def end_cell(self, _result: object = None) -> None:
        self.thread.open_cells = max(self.thread.open_cells - 1, 0)  # an empty cell never begins
        if self.thread.open_cells == 0:
            if self.module_count != len(sys.modules):  # what an import adds to the heap is no leak
                self.module_count = len(sys.modules)
                _core.restart_heap_watch(self.workspace)
            self.workspace.leave()
            # The next cell may be hours away, and is unlikely to need the same pages.
            self.workspace.trim()

    def stop_serving(self) -> None:
        self.thread.open_cells = 0
        self.end_cell()
        _core.serve_all_threads(self.launched)

    def magic(self, line: str) -> None:
        """`%tenure` shows what the notebook's workspace holds. `%tenure report` shows where."""
        command = line.partition("#")[0].strip()
        stats = self.workspace.stats()
        if command == "":
            shown = {"text/plain": str(stats), "text/html": stats._repr_html_()}
        elif command == "report":
            text = f"{stats}\n\nThe report's page shows only in a notebook that is trusted."
            shown = {"text/plain": text, "text/html": _FRAME.format(html.escape(self._page()))}
        else:
            raise UsageError(
                f"%tenure does not know {command!r}; use `%tenure` or `%tenure report`"
            )
        display(shown, raw=True)

    def _page(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder) / "report.html"
            self.workspace.report(page)
            return page.read_text(encoding="utf-8")


@functools.cache
def _extension() -> _Extension:
    """Loading it again goes on with the same workspace, whose blocks may still be in use."""
    return _Extension()


def _unload_if_torch_cannot_be_served(shell: Any) -> None:
    """An error would make the import fail, and a process cannot import PyTorch a second time."""
    from tenure import _torch_shim
    from tenure._shim_build import ShimError

    if "tenure" not in shell.extension_manager.loaded:
        return
    try:
        _torch_shim.load()
    except ShimError as error:
        shell.extension_manager.unload_extension("tenure")
        _torch_shim.warn_once(f"Tenure has stopped serving this notebook. {error}")


def load(shell: Any) -> None:
    extension = _extension()
    if "torch" not in sys.modules:
        after_import("torch", functools.partial(_unload_if_torch_cannot_be_served, shell))
    try:
        _core.serve_all_threads(extension.workspace)
        extension.begin_cell()  # for the rest of the cell that is loading it
    except BaseException:
        extension.stop_serving()
        raise
    shell.events.register("pre_run_cell", extension.begin_cell)
    shell.events.register("post_run_cell", extension.end_cell)
    shell.register_magic_function(extension.magic, "line", "tenure")


def unload(shell: Any) -> None:
    extension = _extension()
    shell.events.unregister("pre_run_cell", extension.begin_cell)
    shell.events.unregister("post_run_cell", extension.end_cell)
    del shell.magics_manager.magics["line"]["tenure"]
    extension.stop_serving()
