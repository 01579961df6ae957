"""PyTorch under `tenure run --memory` gives the bytes that it gives without."""

import re
import sys

import pytest

from support import MIB, SCRIPTS, run_code, tenure_run

SCRIPT = SCRIPTS / "paged_torch.py"


@pytest.fixture(scope="module")
def cap():
    """Far less than any case needs, whichever build of PyTorch this is."""
    status = run_code("import torch._dynamo; print(open('/proc/self/status').read())").stdout
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024 + 260 * MIB


@pytest.mark.parametrize("case", ["checkpoints", "workers", "scattered", "training"])
def test_a_case_gives_the_same_result(case, cap):
    capped = tenure_run("--memory", cap, sys.executable, SCRIPT, case)
    assert "a day" in capped.stderr, "nothing was paged out"
    assert capped.stdout == tenure_run(sys.executable, SCRIPT, case).stdout


def test_two_ranks_give_the_same_result(cap, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command = [*torchrun, "--standalone", "--local-addr=127.0.0.1", SCRIPT, "ranks"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    capped = tenure_run("--memory", cap, *command, RENDEZVOUS=tmp_path / "capped", **loopback)
    plain = tenure_run(*command, RENDEZVOUS=tmp_path / "plain", **loopback)
    assert len(capped.stdout.split()) == 2
    written = [
        [int(count) for count in re.findall(r"^write_bytes: (\d+)", done.stderr, re.M)]
        for done in (capped, plain)
    ]
    assert len(written[0]) == 2
    assert min(written[0]) > max(written[1]) + 100 * MIB, "a rank paged nothing out"
    assert "above its cap" not in capped.stderr
    assert capped.stdout == plain.stdout
