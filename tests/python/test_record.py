"""`tenure run --record`, and what `tenure report` and `tenure top` make of its folder."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios

import pytest

from support import MIB, SCRIPTS, run, tenure_run

JOBS = SCRIPTS / "recorded_jobs.py"


def report_on(folder, *options):
    return json.loads(run("tenure", "report", "--json", folder, *options).stdout)


def record(folder, *job, options=(), **more):
    tenure_run(*options, "--record", folder, "--", sys.executable, JOBS, *job, **more)
    return report_on(folder)


def warnings_in(report):
    return [finding for finding in report["findings"] if finding["tone"] == "warning"]


@pytest.mark.parametrize(
    ("job", "kind", "cause", "mebibytes"),
    [
        ("large", "large", "kept", 100),
        ("objects", "objects", "cache", 72),
        ("small", "small", "unknown", 58),
        ("mappings", "mappings", "unknown", 100),
        ("one_mapping", "mappings", "unknown", 200),
        ("filled_buffer", "large", "unknown", 200),
        ("longer_copies", "large", "cache", 100),
        ("resized", "large", "kept", 53),
        ("in_thread", "large", "kept", 100),
        ("freed_by_main", "large", "kept", 100),
        ("graph", "large", "graph", 300),
    ],
)
def test_a_leak_is_named_with_its_line_and_its_size(job, kind, cause, mebibytes, tmp_path):
    report = record(tmp_path, job)
    [finding] = warnings_in(report)
    assert (finding["topic"], finding["cause"]) == ("growth", cause)
    assert "# leak`" in finding["detail"].split("More is made")[0]
    largest = report["at_peak"][0]
    assert largest["source_text"].endswith("# leak")
    assert largest["kind"] == kind
    assert largest["bytes"] == pytest.approx(mebibytes * MIB, rel=0.25)


@pytest.mark.parametrize("job", ["loading", "filling_cache", "generation", "epochs"])
def test_a_healthy_job_gets_no_alarm(job, tmp_path):
    report = record(tmp_path, job)
    assert [finding["tone"] for finding in report["findings"]] == ["good", "good"]


def test_the_figures_add_up_and_untouched_memory_is_left_out(tmp_path):
    report = record(tmp_path, "untouched")
    assert report["at_peak"][0]["source_text"].endswith("# leak")
    account = report["account_at_end"]
    assert account["recorded_bytes"] == sum(line["bytes"] for line in report["at_end"])
    resident, absent = account.pop("resident_bytes"), account.pop("absent_bytes")
    assert sum(account.values()) - absent == resident
    assert max(absent, account["unexplained_bytes"]) < resident / 5


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_that_do_the_same_are_reported_together(method, tmp_path):
    report = record(tmp_path, "workers", method)
    [finding] = warnings_in(report)
    assert "2 processes of python" in finding["detail"]
    [workers] = [group for group in report["groups"] if len(group["processes"]) == 2]
    assert workers["at_peak"][0]["bytes"] == pytest.approx(200 * MIB, rel=0.01)
    assert [process["ending"] for process in workers["processes"]] == ["exit", "exit"]


def test_a_killed_job_still_names_the_line_also_after_the_next_run(tmp_path):
    ending = record(tmp_path, "killed", check=False)["findings"][0]
    assert "by a signal" in ending["headline"]
    assert re.search(r"100\.0 MiB, was made at recorded_jobs.py:\d+ `.*# leak`", ending["detail"])
    tenure_run("--record", tmp_path, "--", "sh", "-c", "exit 3", check=False)
    later = report_on(tmp_path)["findings"]
    assert "code 3" in later[0]["headline"]
    assert "--run 2" in later[-1]["detail"]
    assert report_on(tmp_path, "--run", 2)["findings"][0] == ending


def test_an_exit_without_libc_is_not_taken_for_a_kill(tmp_path):
    (tmp_path / "bare.c").write_text(
        "#include <sys/syscall.h>\n#include <unistd.h>\nint main() { syscall(SYS_exit, 0); }\n"
    )
    run("gcc", tmp_path / "bare.c", "-o", tmp_path / "bare")
    tenure_run("--record", tmp_path, "--", tmp_path / "bare")
    ending = report_on(tmp_path)["findings"][0]
    assert re.search(r"\) ended after", ending["headline"])
    assert "exited without libc" in ending["detail"]


def test_a_worker_that_grows_without_a_call_is_watched(tmp_path):
    assert record(tmp_path, "copying_worker")["groups"][1]["processes"][0]["peak_bytes"] > 170 * MIB


def test_a_parent_tells_how_its_worker_died(tmp_path):
    [worker] = record(tmp_path, "killed_worker")["groups"][1]["processes"]
    assert (worker["ending"], worker["status"]) == ("signal", 9)


@pytest.mark.parametrize("options", [["--memory", "64MiB"], ["--share"]])
def test_it_works_beside_the_other_options(options, tmp_path, disk):
    report = record(tmp_path, "workers", "spawn", options=options, TMPDIR=disk)
    assert "# leak`" in warnings_in(report)[0]["detail"]
    assert report["at_peak"][0]["bytes"] == pytest.approx(200 * MIB, rel=0.01)


@pytest.mark.parametrize("variables", [{"PYTHONMALLOC": "malloc"}, {"PYTHONDEVMODE": "1"}])
def test_objects_are_found_when_python_has_another_allocator(variables, tmp_path):
    report = record(tmp_path, "objects", **variables)
    assert "recorded_jobs.py" in warnings_in(report)[0]["detail"]


@pytest.mark.parametrize(
    ("flag", "named"), [("-g", "leaking_server.cpp:13 `sessions"), ("-g0", "remember_session")]
)
def test_a_native_stack_is_resolved_afterwards(flag, named, tmp_path):
    server = tmp_path / "a server"
    run("g++", "-O2", flag, "-pthread", SCRIPTS / "leaking_server.cpp", "-o", server)
    tenure_run("--record", tmp_path, "--", server)
    assert f"made at {named}" in warnings_in(report_on(tmp_path))[0]["detail"]
    run("g++", "-O1", "-pthread", SCRIPTS / "leaking_server.cpp", "-o", server)
    assert "made at a server+0x" in warnings_in(report_on(tmp_path))[0]["detail"]


def test_a_journal_has_code_and_paths_but_no_data(tmp_path):
    script = tmp_path / "tab\tand \x1b[31m ü.py"
    code = "import sys\r\nkept = sys.argv[1].encode() * 2**20  # </script>€\r\n"
    script.write_text(code, encoding="utf-8-sig", newline="")
    tenure_run(
        "--record", tmp_path / "a/b", "--", sys.executable, script, "swordfish", KEY="oyster"
    )
    [journal] = (tmp_path / "a/b").iterdir()
    assert not re.search(b"swordfish|oyster", journal.read_bytes())
    assert [path.stat().st_mode & 0o777 for path in (journal, journal.parent)] == [0o600, 0o700]
    script.unlink()
    text = run("tenure", "report", journal.parent).stdout
    assert "tab and  [31m ü.py:2  kept = sys.argv[1].encode() * 2**20  # </script>€\n" in text


def test_small_tools_leave_no_journal_and_the_variable_does_as_the_option(tmp_path):
    library = tenure_run("--share", "printenv", "LD_PRELOAD").stdout.strip()
    script = (
        f"cd /; for n in 1 2 3; do seq 100 | cat | sort; done; {sys.executable} {JOBS} large; :"
    )
    variables = os.environ | {"LD_PRELOAD": library, "TENURE_RECORD": "relative"}
    subprocess.run(
        ["sh", "-c", script], cwd=tmp_path, env=variables, check=True, capture_output=True
    )
    subprocess.run(["true"], cwd=tmp_path, env=variables, check=True)
    assert report_on(tmp_path / "relative")["runs"] == 1
    titles = [group["title"] for group in report_on(tmp_path / "relative")["groups"]]
    assert titles == ["sh -c", "python recorded_jobs.py"]


@pytest.mark.parametrize("option", [["--record", "."], ["--memory", "256MiB"]])
def test_no_thread_is_started_under_the_loaders_lock(option, tmp_path, monkeypatch, disk):
    monkeypatch.chdir(tmp_path)
    run("g++", "-pthread", SCRIPTS / "allocates_in_loader.cpp", "-o", "program", "-ldl")
    tenure_run(*option, "--", "timeout", "-s", "KILL", "60", "./program", TMPDIR=disk)


def test_the_length_of_a_job_that_only_waits_is_right(tmp_path):
    tenure_run("--record", tmp_path, "--", sys.executable, "-c", "import time; time.sleep(1)")
    assert report_on(tmp_path)["seconds"] > 0.9


def test_without_room_the_job_goes_on(tmp_path):
    command = f"ulimit -f 8; exec tenure run --record {tmp_path} -- {sys.executable} -c 'print(6)'"
    done = run("sh", "-c", command)
    assert done.stdout == "6\n"
    assert "is not recorded" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["run", "--record", "/dev/null/x", "--", "true"], "a folder that can be written to"),
        (["run", "--record", "--", "true"], "name a folder"),
        (["report", SCRIPTS], "tenure run --record DIR"),
        (["top", JOBS], "is not a folder"),
        (["report", SCRIPTS.parents[1] / "fixtures", "--run", "2"], "has 1 run"),
    ],
)
def test_a_mistake_gets_its_remedy(arguments, remedy):
    done = run("tenure", *arguments, check=False)
    assert (done.returncode, remedy in done.stderr) == (2, True), done.stderr


@pytest.fixture
def running(tmp_path):
    command = ["tenure", "run", "--record", tmp_path, "--", sys.executable, JOBS, "until_told"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        yield tmp_path


def test_a_running_job_is_reported_on_and_top_is_plain_when_piped(running):
    tenure_run("--record", running, "--", "true")
    assert report_on(running)["is_running"]
    text = run("tenure", "top", running).stdout
    assert "\x1b" not in text
    assert re.search(r"Largest lines\n +[\d.]+ MiB  recorded_jobs.py:\d+  .*# leak\n", text)


def test_top_redraws_a_terminal_and_leaves_it_as_it_was(running):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    before = termios.tcgetattr(theirs)
    variables = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        ["tenure", "top", running], stdin=theirs, stdout=theirs, env=variables
    ) as top:
        shown = b""
        while shown.count(b"q quits") < 7:
            shown += os.read(ours, 4096)
        os.write(ours, b"q")
        while not shown.endswith(b"\x1b[?1049l"):
            shown += os.read(ours, 4096)
    last = shown.split(b"\x1b[H")[7].decode()
    assert last.count("\n") == 23
    assert re.search(r"a second  recorded_jobs.py:\d+  kept.append\(b.x. \* MIB\)\x1b", last)
    assert (top.returncode, termios.tcgetattr(theirs)) == (0, before)
