"""A report says what it did not see."""

import re

import pytest

from support import MIB, SCRIPTS, data_of_page, python


@pytest.fixture
def report_on(tmp_path):
    """The page's data, with the findings by their topics, and what the launcher said."""

    def report(*arguments, **environment):
        page = tmp_path / "page.html"
        command = ["-m", "tenure", "--report", page, SCRIPTS / "unseen.py", *arguments]
        said = python(*command, **environment).stderr
        data = data_of_page(page)
        return data | {"said": said} | {found["topic"]: found for found in data["findings"]}

    return report


def mib_in(finding):
    return float(re.search(r"([\d.]+) MiB", finding["headline"])[1])


def test_a_healthy_program_hears_of_nothing_unseen_even_if_the_shim_is_built(report_on, tmp_path):
    report = report_on("healthy", XDG_CACHE_HOME=tmp_path)
    assert report["steady"]["headline"] == "Nothing in the workspace keeps growing."
    assert not report.keys() & {"heap", "shared", "children", "loop"}
    assert "child" not in report["said"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_that_leak_are_named_with_their_memory(report_on, method):
    report = report_on("workers", method, 20)
    assert report["children"]["headline"] == "Child processes ran, and were not recorded."
    assert report["child_bytes"] > 150 * MIB  # one look falls in the later half
    assert "does not cover the child processes" in report["steady"]["detail"]
    assert "child processes ran, and were not recorded; they held at least" in report["said"]


def test_healthy_workers_are_no_alarm_and_what_they_share_is_not_theirs(report_on):
    report = report_on("workers", "fork", 0)
    assert "warning" not in [finding["tone"] for finding in report["findings"]]
    assert "shared" not in report
    assert 0 < report["child_bytes"] < 100 * MIB


def test_a_child_that_has_ended_between_two_looks_is_named(report_on):
    report = report_on("fork_before_the_loop")
    assert "could not be measured" in report["children"]["detail"]
    assert report["child_bytes"] is None


def test_kept_batches_of_workers_show_as_shared_memory(report_on):
    assert 60 <= mib_in(report_on("kept_batches")["shared"]) <= 80


def test_kept_objects_show_as_the_heap(report_on):
    report = report_on("objects")
    assert report["heap"]["tone"] == "warning"
    assert "Outside the workspace, the heap grew by" in report["steady"]["detail"]


def test_without_a_loop_it_says_so_and_tells_of_objects_that_were_freed_in_the_end(report_on):
    report = report_on("objects_without_a_loop")
    assert report["loop"]["headline"] == "No loop was found, so growth could not be judged."
    assert "steady" not in report
    assert 90 <= mib_in(report["heap"]) <= 110
