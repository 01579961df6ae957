"""Reports workspaces to Prometheus, through the package prometheus_client."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tenure import _core

if TYPE_CHECKING:
    from prometheus_client.registry import Collector, CollectorRegistry

__all__ = ["register"]


def register(
    workspace: _core.Workspace | None = None,
    *,
    registry: CollectorRegistry | None = None,
    pid_label: bool = False,
) -> Collector:
    """Adds a workspace's statistics to `registry`, by default prometheus_client's own.

    Each scrape reads them afresh, as `tenure_live_bytes{workspace="NAME"}` and so on. Without a
    workspace, it reports the one that `tenure run` or `python -m tenure` has given this process.

    `pid_label` adds the label `pid`, which keeps apart the workers that answer on one port.

    Returns the collector of all the registry's workspaces, which `registry.unregister` takes.
    """
    try:
        from prometheus_client import REGISTRY
    except ImportError as error:
        raise ImportError(
            "tenure.prometheus needs the package prometheus_client; run "
            "`pip install prometheus_client`"
        ) from error
    from tenure import _metrics

    if workspace is None:
        sources = _metrics.sources_of_process()
    elif isinstance(workspace, _core.Workspace):
        sources = {workspace.name: workspace}
    else:
        raise TypeError(
            f"`workspace` is of type {type(workspace).__name__}; pass one tenure.Workspace in each "
            "call, or none for the process's own"
        )
    return _metrics.add(REGISTRY if registry is None else registry, sources, pid_label)
