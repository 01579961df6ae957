"""The page that `tenure report` writes, in a real browser."""

import csv
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from browser import Browser

FIXTURES = Path(__file__).parent.parent / "fixtures"
MARKUP = '</script><img src=x onerror="console.error(1)"><b>&amp;'
# They fill the left half of the map, its upper right quarter and its lower right quarter.
ROWS = [
    ("a", 0, 5, 4096, 0, "forward", "conv (Conv2d)"),
    ("b", 5, 10, 2048, 2048, "backward", "=1+1"),
    ("c", 5, 10, 2048, 0, MARKUP, MARKUP),
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


def page_of(trace: Path, folder: Path) -> Path:
    subprocess.run(["tenure", "report", trace, "-o", folder / "page.html"], check=True)
    return folder / "page.html"


@pytest.fixture
def page(tmp_path: Path) -> Path:
    with (tmp_path / "trace.csv").open("w") as file:
        header = ("id", "lower", "upper", "size", "offset", "array_type", "label")
        csv.writer(file).writerows([header, *ROWS])
    return page_of(tmp_path / "trace.csv", tmp_path)


def label_at(browser: Browser, x: float, y: float) -> str:
    browser.mouse("mouseMoved", "#map", x, y)
    return browser.text("#tooltip b")


def test_hovering_a_block_shows_its_label(browser: Browser, page: Path) -> None:
    browser.open(page)
    assert label_at(browser, 0.25, 0.5) == "conv (Conv2d)"
    assert "4.0 KiB, forward" in browser.text("#tooltip")
    assert label_at(browser, 0.75, 0.25) == "=1+1"
    assert browser.errors == []
    assert [url for url in browser.requests if not url.startswith("data:")] == [page.as_uri()]


def test_every_block_of_a_large_trace_is_drawn(browser: Browser, tmp_path: Path) -> None:
    rows = [(i, i, i + 1, 64, 0, f"quarter {i // 25_000}") for i in range(100_000)]
    with (tmp_path / "trace.csv").open("w") as file:
        csv.writer(file).writerows([("id", "lower", "upper", "size", "offset", "label"), *rows])
    browser.open(page_of(tmp_path / "trace.csv", tmp_path))
    assert [label_at(browser, x, 0.5) for x in (0.2, 0.9)] == ["quarter 0", "quarter 3"]
    assert browser.errors == []


def test_markup_in_a_label_stays_text(browser: Browser, page: Path) -> None:
    browser.open(page)
    assert label_at(browser, 0.75, 0.75) == MARKUP
    assert MARKUP in browser.text("#types")
    assert MARKUP in browser.text("#at-peak")
    assert browser.evaluate("document.images.length") == 0
    assert browser.errors == []


def test_the_wheel_zooms_and_dragging_pans(browser: Browser, page: Path) -> None:
    browser.open(page)
    browser.mouse("mouseWheel", "#map", 0.01, 0.01, deltaX=0, deltaY=-300)
    assert label_at(browser, 0.9, 0.9) == "conv (Conv2d)"
    for action, x in [("mousePressed", 0.9), ("mouseMoved", 0.1), ("mouseReleased", 0.1)]:
        browser.mouse(action, "#map", x, 0.9, button="left")
    assert label_at(browser, 0.9, 0.9) == "=1+1"
    assert browser.errors == []


def test_addresses_that_the_shown_cycles_leave_empty_are_cut_out(
    browser: Browser, tmp_path: Path
) -> None:
    (tmp_path / "moved.csv").write_text(
        "id,lower,upper,size,cycle,offset,label\n"
        "0,0,8,100,0,0,weights\n1,0,2,50,0,100,old\n"
        + "".join(f"{n},{2 * n},{2 * n + 2},100,{n},900,planned\n" for n in (1, 2, 3))
    )
    browser.open(page_of(tmp_path / "moved.csv", tmp_path))
    assert [label_at(browser, 0.5, y) for y in (0.6, 0.4)] == ["weights", "planned"]
    assert "at offset 900" in browser.text("#tooltip")


@pytest.mark.parametrize("name", ["trace.csv", "recording.csv"])
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_the_samples_fit_the_screen(
    browser: Browser, tmp_path: Path, name: str, width: int, scheme: str
) -> None:
    browser.open(page_of(FIXTURES / name, tmp_path), width, scheme)
    assert "The peak" in browser.text("#findings")
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert browser.errors == []


def test_a_graph_is_one_row_with_the_line_that_keeps_it(browser: Browser, tmp_path: Path) -> None:
    makers = [(f"layer {n}", "model.py:9", "x = layer(x)", "graph") for n in range(20)]
    makers.append(("loss", "train.py:41", MARKUP, "graph output"))
    with (tmp_path / "trace.csv").open("w") as file:
        header = ("id", "lower", "upper", "size", "cycle", "label", "source_line", "source_text")
        rows = [("", cycle, 9, 1024, cycle, *maker) for cycle in range(8) for maker in makers]
        csv.writer(file).writerows([(*header, "held_by"), *rows])
    browser.open(page_of(tmp_path / "trace.csv", tmp_path), 375)
    assert browser.text("#findings code") == MARKUP
    assert browser.evaluate("document.querySelectorAll('#survivors tbody tr').length") == 1
    row = browser.text("#survivors tbody tr")
    assert row.startswith("A retained graph")
    assert f"train.py:41 {MARKUP}" in row
    assert "+21.0 KiB" in row
    assert "model.py:9 x = layer(x)" in browser.text("#at-peak")
    assert browser.evaluate("document.documentElement.scrollWidth") <= 375
    assert browser.errors == []


def test_an_empty_trace_says_so(browser: Browser, tmp_path: Path) -> None:
    (tmp_path / "empty.csv").write_text("id,lower,upper,size\n")
    browser.open(page_of(tmp_path / "empty.csv", tmp_path))
    assert browser.text("#findings").startswith("No memory was recorded")
    assert browser.errors == []


def test_a_snapshot_shows_its_failure_and_what_was_reserved(
    browser: Browser, tmp_path: Path
) -> None:
    browser.open(page_of(FIXTURES / "snapshot.pickle.gz", tmp_path))
    assert "ran out of memory when asked for 1.0 TiB" in browser.text("#findings")
    assert "124.0 MiB" in browser.text("#account")
    assert "most reserved" in browser.text("#lines")
    assert browser.errors == []


def test_a_jobs_page_opens_with_its_end_and_shows_each_group(
    browser: Browser, tmp_path: Path
) -> None:
    script = tmp_path / "job.py"
    script.write_text(
        "import os\n"
        f"kept = b'x' * 2**24  # {MARKUP}\n"
        "if os.fork() == 0:\n"
        "    more = b'y' * 2**25\n"
        "    os.kill(os.getpid(), 9)\n"
        "os.wait()\n"
    )
    command = ["tenure", "run", "--record", str(tmp_path), "--", sys.executable, str(script)]
    subprocess.run(command, check=True)
    browser.open(page_of(tmp_path, tmp_path))
    assert "signal 9" in browser.text("#findings li")
    assert MARKUP in browser.text("#at_end")
    browser.evaluate("document.querySelector('#flames-at_end').click()")
    assert "job.py:2" in browser.text("#flames")
    browser.evaluate("document.querySelectorAll('#groups button')[1].click()")
    assert "32.0 MiB" in browser.text("#at_end tbody tr")
    assert "job.py:2" not in browser.text("#flames")
    browser.evaluate("document.querySelector('#flames .own').click()")
    browser.mouse("mouseMoved", "#job-plot", 0.8, 0.5)
    assert "python job.py" in browser.text("#tooltip")
    assert browser.errors == []
