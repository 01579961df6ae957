"""Spreads tasks over two processes in one of the usual ways, on loopback: workers.py WAY

It prints the results, and for each process that took part whether it was served, as JSON.
"""

import hashlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy
from served import is_served
from torch_exit import exit_without_finalizing

SEEDS = range(8)


def task(seed):
    values = numpy.random.default_rng(seed).random(500_000 * (1 + seed % 4))
    digest = hashlib.sha256(numpy.sort(values * 2 + 1)).hexdigest()
    return digest, os.getpid(), is_served()


def loky():
    import joblib

    return joblib.Parallel(2, backend="loky")(joblib.delayed(task)(seed) for seed in SEEDS)


def data_loader():
    from torch.utils.data import DataLoader

    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "spawn"}
    return list(DataLoader(SEEDS, collate_fn=task, **options))


def dask_cluster():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        return [*client.gather(client.map(task, SEEDS)), *client.run(task, 0).values()]


def application(environment, start_response):
    time.sleep(0.05)  # so that the other worker gets a request too
    start_response("200 OK", [])
    return [json.dumps(task(int(environment["QUERY_STRING"]))).encode()]


def gunicorn():
    listener = socket.create_server(("127.0.0.1", 0))
    options = ["--workers=2", f"--bind=fd://{listener.fileno()}", f"--chdir={sys.path[0]}"]
    command = [sys.executable, "-m", "gunicorn", *options, "workers:application"]
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(seed):
        return json.load(without_proxy.open(f"http://127.0.0.1:{listener.getsockname()[1]}?{seed}"))

    with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
        try:
            answers = []
            while len({process for _, process, _ in answers}) < 2:
                answers = list(ThreadPoolExecutor(4).map(ask, SEEDS))
            return answers
        finally:
            server.terminate()


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as free:
        loopback = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    lines = subprocess.check_output([*command, __file__, "rank"], env=environment).splitlines()
    return [json.loads(line) for line in lines]


def rank():
    import torch.distributed as dist

    import torch

    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(10):
        model(torch.randn(256, 512)).square().mean().backward()
        optimizer.step()
    digest = hashlib.sha256(model.module.weight.detach().numpy()).hexdigest()
    os.write(1, json.dumps([digest, os.getpid(), is_served()]).encode() + b"\n")
    dist.barrier()
    dist.destroy_process_group()
    exit_without_finalizing()


if __name__ == "__main__" and (answers := globals()[sys.argv[1]]()):
    served = {process: was_served for _, process, was_served in answers} | {
        os.getpid(): is_served()
    }
    print(json.dumps({"results": [answer[0] for answer in answers], "served": [*served.values()]}))
