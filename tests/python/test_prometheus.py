import json
import os
import sys
import textwrap

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import tenure
from support import MIB, array_of, python, run_code, tenure_run

SCRAPE = """
import json, os, prometheus_client, tenure
def scrape(workspace="process"):
    families = prometheus_client.REGISTRY.collect()
    samples = [s for f in families for s in f.samples if s.labels.get("workspace") == workspace]
    print(json.dumps({s.name.removeprefix("tenure_"): s.value for s in samples}), flush=True)
"""


@pytest.fixture
def registry():
    return CollectorRegistry()


def scraped(registry):
    text = generate_latest(registry).decode()
    return {family.name: family for family in text_string_to_metric_families(text)}


def scrapes_under_run(code, *options):
    done = tenure_run(*options, "--", sys.executable, "-c", SCRAPE + textwrap.dedent(code))
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_each_scrape_reads_the_workspace_afresh(ws, registry):
    tenure.prometheus.register(ws, registry=registry)

    def value(name):
        return registry.get_sample_value(name, {"workspace": "default"})

    assert value("tenure_live_bytes") == 0
    with ws:
        kept = array_of(5 * MIB)
    assert (value("tenure_live_bytes"), value("tenure_cycles_total")) == (5 * MIB, 1)
    del kept
    ws.trim()
    assert (value("tenure_live_bytes"), value("tenure_peak_live_bytes")) == (0, 5 * MIB)
    assert value("tenure_committed_bytes_total") == value("tenure_released_bytes_total") == 6 * MIB


def test_every_statistic_has_a_metric_whose_name_fits_its_type(ws, registry):
    tenure.prometheus.register(ws, registry=registry)
    families = scraped(registry).values()
    for family in families:
        assert family.documentation
        suffix = {"counter": "_total", "gauge": "_bytes"}[family.type]
        assert all(sample.name.endswith(suffix) for sample in family.samples)

    stats = ws.stats()
    parts = (stats, stats.planning, stats.paging)
    fields = [name for part in parts for name in dir(part) if not name.startswith("_")]
    assert (
        sum(len(family.samples) for family in families) == len(fields) - 3
    )  # one is the process's


def test_workspaces_share_the_metrics_and_any_name_stays_a_label(registry):
    names = ["first", 'a "b"}\n\\ é']
    for ws in map(tenure.Workspace, names):
        tenure.prometheus.register(ws, registry=registry)
        tenure.prometheus.register(ws, registry=registry)
    samples = scraped(registry)["tenure_live_bytes"].samples
    assert [sample.labels for sample in samples] == [{"workspace": name} for name in names]


def test_a_name_is_taken_until_the_collector_is_unregistered(ws, registry):
    collector = tenure.prometheus.register(ws, registry=registry)
    with pytest.raises(ValueError, match="registered as 'default' already"):
        tenure.prometheus.register(tenure.Workspace(), registry=registry)
    registry.unregister(collector)
    assert not scraped(registry)
    tenure.prometheus.register(tenure.Workspace(), registry=registry)
    assert len(scraped(registry)["tenure_live_bytes"].samples) == 1


def test_a_forked_worker_reports_its_own_pid():
    done = run_code("""
        import os, prometheus_client, tenure
        tenure.prometheus.register(tenure.Workspace(), pid_label=True)
        if os.fork() == 0:
            labels = {"workspace": "default", "pid": str(os.getpid())}
            print(prometheus_client.REGISTRY.get_sample_value("tenure_live_bytes", labels))
        else:
            os.wait()
    """)
    assert done.stdout == "0\n"


def test_without_an_argument_it_reports_the_workspace_of_tenure_run():
    before, during, after = scrapes_under_run("""
        tenure.prometheus.register()
        tenure.prometheus.register()
        scrape(); kept = bytearray(64 << 20); scrape(); del kept; scrape()
    """)
    assert during["live_bytes"] - before["live_bytes"] == pytest.approx(64 * MIB, abs=MIB)
    assert after["live_bytes"] == pytest.approx(before["live_bytes"], abs=MIB)
    assert after["peak_live_bytes"] >= 64 * MIB


def test_the_figures_go_on_once_a_cap_pages(disk):
    code = """
        tenure.prometheus.register()
        kept = [b"x" * (16 << 20)]; scrape()
        kept += [b"x" * (16 << 20) for _ in range(15)]; scrape()
        del kept; scrape()
    """
    fits, paged, freed = scrapes_under_run(code, "--memory", "150MiB", "--directory", disk)
    assert fits["on_disk_bytes"] == fits["disk_written_bytes_total"] == 0
    assert paged["resident_bytes"] < 150 * MIB < 256 * MIB <= paged["live_bytes"]
    assert min(paged["on_disk_bytes"], paged["disk_written_bytes_total"]) > 100 * MIB
    assert paged["committed_bytes_total"] >= fits["committed_bytes_total"] >= 16 * MIB
    assert freed["live_bytes"] < 32 * MIB < 256 * MIB <= freed["peak_live_bytes"]


def test_without_an_argument_it_reports_the_workspace_of_the_launcher(tmp_path):
    code = (
        "tenure.prometheus.register()\n" * 2
        + "import numpy; x = numpy.ones(1000); scrape('app.py')"
    )
    (tmp_path / "app.py").write_text(SCRAPE + code)
    assert json.loads(python("-m", "tenure", tmp_path / "app.py").stdout)["live_bytes"] >= 8000


def test_mistakes_name_their_remedy(ws, monkeypatch):
    assert "tenure" not in os.environ.get("LD_PRELOAD", "")
    with pytest.raises(RuntimeError, match=r"no workspace of its own .* `tenure run`"):
        tenure.prometheus.register()
    with pytest.raises(TypeError, match=r"of type list; pass one tenure\.Workspace"):
        tenure.prometheus.register([ws])
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with pytest.raises(ImportError, match="pip install prometheus_client"):
        tenure.prometheus.register(ws)
