"""What torch.profiler really exports, opened by the `tenure` command."""

import csv
import json

import pytest
from torch.profiler import ProfilerActivity, profile, schedule

import torch
from support import DRIVER, MIB, STAND_IN, python, run, run_code
from torch import nn

STEPS = 8
pytestmark = pytest.mark.filterwarnings("ignore:.*Profiler clears events")


def export(path, *, leaks=False, **options):
    net = nn.Sequential(nn.Linear(16, 512), nn.Tanh(), nn.Linear(512, 64), nn.Sigmoid())
    optimizer, kept = torch.optim.Adam(net.parameters()), []
    steps = schedule(wait=1, warmup=1, active=STEPS, repeat=1)
    with profile(activities=[ProfilerActivity.CPU], schedule=steps, **options) as profiler:
        for _ in range(STEPS + 2):
            optimizer.zero_grad()
            net(torch.randn(64, 16)).sum().backward()
            optimizer.step()
            if leaks:
                kept.append(net(torch.randn(64, 16)).sum())
            profiler.step()
    profiler.export_chrome_trace(str(path))
    return path


def report_on(path):
    return json.loads(run("tenure", "report", "--json", path).stdout)


@pytest.mark.parametrize(("name", "with_stack"), [("p.json", True), ("p.json.gz", False)])
def test_operators_are_labels_and_steps_are_cycles(name, with_stack, tmp_path):
    path = export(tmp_path / name, profile_memory=True, record_shapes=True, with_stack=with_stack)
    report = report_on(path)
    assert report["cycles"] == STEPS
    assert "steady" in [finding["topic"] for finding in report["findings"]]

    run("tenure", "plan", path, "--device", "cpu", "--timeout", "0", "-o", tmp_path / "plan.csv")
    with (tmp_path / "plan.csv").open() as file:
        rows = list(csv.DictReader(file))
    made = [row for row in rows if row["label"] != "code before the profile"]
    assert {(row["label"], row["array_type"]) for row in made if row["size"] == "131072"} >= {
        ("aten::linear", "forward"),
        ("aten::tanh", "forward"),
        ("TanhBackward0", "backward"),
        ("Adam.step", "optimizer"),
    }
    assert {int(row["cycle"]) for row in rows} == set(range(2, STEPS + 2))


def test_a_retained_graph_is_one_finding(tmp_path):
    findings = report_on(export(tmp_path / "p.json", leaks=True, profile_memory=True))["findings"]
    [growth] = [finding for finding in findings if finding["topic"] == "growth"]
    assert growth["cause"] == "graph"
    assert "made by aten::tanh" in growth["detail"]


@pytest.mark.skipif(
    not (STAND_IN and torch.version.cuda), reason="needs the stand-in, and PyTorch's build for GPUs"
)
def test_a_gpus_reserved_bytes_are_pytorchs_own(tmp_path):
    code = f"""
        import torch
        from torch.profiler import ProfilerActivity, profile
        model = torch.empty(3 << 20, device="cuda")
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
            for mebibytes in (30, 40, 50):
                torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
        profiler.export_chrome_trace({str(tmp_path / "p.json")!r})
        print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
    """
    floor, reserved = map(int, run_code(code, **DRIVER).stdout.split())
    report = report_on(tmp_path / "p.json")
    assert (report["floor_bytes"], report["reserved_bytes"]) == (floor, reserved)
    assert reserved > 2 * floor


def test_an_export_without_memory_says_how_to_get_it(tmp_path):
    done = run("tenure", "report", export(tmp_path / "p.json"), check=False)
    assert done.returncode == 2
    assert "profile_memory=True" in done.stderr


def test_operators_take_no_memory_and_a_pipe_is_read(tmp_path):
    memory = '{"name": "[memory]", "ts": 1, "args": {"Addr": 8, "Bytes": 8}}'
    operator = '{"cat": "cpu_op", "name": "aten::add", "ts": 0, "dur": 2},'
    (tmp_path / "p.json").write_text(f"[{operator * 1_000_000}{memory}]")
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    text = python("-S", "-c", measure, "tenure", "report", tmp_path / "p.json").stdout
    assert "made by aten::add" in text
    assert int(text.split()[-1]) * 1024 < 24 * MIB

    done = run("sh", "-c", f"echo '[{memory}]' | tenure report /dev/stdin")
    assert "The peak is 8 B" in done.stdout
