"""The collector behind tenure.prometheus: a workspace's statistics, in Prometheus's terms."""

import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple, Protocol

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry

from tenure import _core

_PAGE_BYTES = 2 << 20  # the unit of the `pages_` statistics


class _Figure(NamedTuple):
    name: str  # without `tenure_`, and without a counter's `_total`
    field: str  # of WorkspaceStats
    meaning: str
    unit: int = 1


_GAUGES = [
    _Figure("live_bytes", "live_bytes", "Bytes in use now."),
    _Figure("peak_live_bytes", "peak_live_bytes", "The most bytes in use at once, ever."),
    _Figure("last_cycle_bytes", "last_cycle_bytes", "The same, in the cycle that ended last."),
    _Figure("floor_bytes", "floor_bytes", "The same, in this cycle and the last 16."),
    _Figure("outlived_bytes", "outlived_bytes", "Bytes in use that earlier cycles have left."),
    _Figure("resident_bytes", "resident_bytes", "Memory held, idle pages included."),
    _Figure("capacity_bytes", "capacity_bytes", "Addresses in use lately."),
    _Figure("spilled_bytes", "spilled_bytes", "Bytes in use in heap blocks of their own."),
    _Figure("on_disk_bytes", "paging.on_disk_bytes", "Bytes in use that are not in RAM now."),
]
_COUNTERS = [
    _Figure("cycles", "cycles", "Cycles that have ended."),
    _Figure("committed_bytes", "pages_committed", "Memory taken from the system.", _PAGE_BYTES),
    _Figure("released_bytes", "pages_released", "Memory given back to the system.", _PAGE_BYTES),
    _Figure("moved_bytes", "pages_moved", "Memory moved in place of a page fault.", _PAGE_BYTES),
    _Figure("plans", "planning.plans", "Plans made for a cycle that repeats."),
    _Figure("plan_hits", "planning.hits", "Blocks that went where a plan had them."),
    _Figure("disk_written_bytes", "paging.written_bytes", "Bytes paged out."),
    _Figure("disk_read_bytes", "paging.read_bytes", "Bytes paged in."),
    _Figure("disk_wait_seconds", "paging.waited_seconds", "Time spent waiting for the disk."),
]
_REASONS_FOR_MISSES = ["long_lived", "unexpected", "unavailable"]


class Source(Protocol):
    def stats(self) -> _core.WorkspaceStats: ...


class _PreloadedWorkspace:
    """The workspace of `tenure run`, which lives in a library of its own."""

    def stats(self) -> _core.WorkspaceStats:
        stats = _core.preloaded_stats()
        assert stats is not None  # it was there when this was registered
        return stats


_PRELOADED = _PreloadedWorkspace()


def sources_of_process() -> dict[str, Source]:
    sources: dict[str, Source] = {}
    if _core.preloaded_stats() is not None:
        sources["process"] = _PRELOADED
    if (launched := _core.process_workspace()) is not None:
        sources[launched.name] = launched
    if not sources:
        raise RuntimeError(
            "this process has no workspace of its own to report; start it with the `tenure run` "
            "that was installed with this package, or pass a tenure.Workspace"
        )
    return sources


class _Entry(NamedTuple):
    source: Source
    has_pid_label: bool


class _WorkspaceCollector(Collector):
    """One for all the workspaces of a registry, which allows a metric only one collector."""

    def __init__(self) -> None:
        self.entries: Mapping[str, _Entry] = {}  # replaced whole, because a scrape may be reading

    def describe(self) -> Iterator[Metric]:
        return _families([])

    def collect(self) -> Iterator[Metric]:
        pid = {"pid": str(os.getpid())}  # read now, because the process may be a fork
        entries = self.entries
        yield from _families(
            [
                ({"workspace": name} | (pid if entry.has_pid_label else {}), entry.source.stats())
                for name, entry in entries.items()
            ]
        )
        if entries and (process := _core.preloaded_stats()) is not None:
            saved = GaugeMetricFamily("tenure_saved_by_sharing_bytes", "Memory that --share saves.")
            labels = pid if any(entry.has_pid_label for entry in entries.values()) else {}
            saved.add_sample(saved.name, labels, process.saved_by_sharing_bytes)
            yield saved


def _families(readings: list[tuple[dict[str, str], _core.WorkspaceStats]]) -> Iterator[Metric]:
    for kind, suffix, figures in (
        (GaugeMetricFamily, "", _GAUGES),
        (CounterMetricFamily, "_total", _COUNTERS),
    ):
        for name, field, meaning, unit in figures:
            family = kind(f"tenure_{name}", meaning)
            for labels, stats in readings:
                family.add_sample(family.name + suffix, labels, attrgetter(field)(stats) * unit)
            yield family

    misses = CounterMetricFamily("tenure_plan_misses", "Blocks that a plan could not place.")
    for labels, stats in readings:
        for reason in _REASONS_FOR_MISSES:
            count = getattr(stats.planning, f"misses_{reason}")
            misses.add_sample(misses.name + "_total", labels | {"reason": reason}, count)
    yield misses


_collectors = weakref.WeakKeyDictionary[CollectorRegistry, _WorkspaceCollector]()
_lock = threading.Lock()


def _collector_in(registry: CollectorRegistry) -> _WorkspaceCollector:
    """Only the registry knows whether an earlier collector is still registered."""
    collector = _WorkspaceCollector()
    try:
        registry.register(collector)
    except ValueError:  # the names are taken
        if registry not in _collectors:
            raise
        return _collectors[registry]
    _collectors[registry] = collector
    return collector


def add(registry: CollectorRegistry, sources: Mapping[str, Source], pid_label: bool) -> Collector:
    with _lock:
        collector = _collector_in(registry)
        for name, source in sources.items():
            if name in collector.entries and collector.entries[name].source != source:
                raise ValueError(
                    f"another workspace is registered as {name!r} already, and the name is the "
                    "label that tells them apart; make each as tenure.Workspace('its own name')"
                )
        added = {name: _Entry(source, pid_label) for name, source in sources.items()}
        collector.entries = {**collector.entries, **added}
        return collector
