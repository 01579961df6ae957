"""Programs whose memory grows where a recording has no blocks, and a healthy one."""

import collections
import multiprocessing
import sys

from torch.utils.data import DataLoader, Dataset

import torch

MIB = 1 << 20
CACHE = []


class Rows(Dataset):
    def __init__(self, leaked_bytes=0, width=64):
        self.leaked_bytes, self.width = leaked_bytes, width

    def __len__(self):
        return 20

    def __getitem__(self, _index):
        CACHE.append(b"x" * self.leaked_bytes)
        return torch.ones(self.width, 64)


def train(batches, keep=lambda _batch: None):
    model = torch.nn.Linear(64, 4)
    for batch in batches:
        model(batch).sum().backward()
        keep(batch)


def healthy():
    train(DataLoader(Rows()), collections.deque(maxlen=2).append)


def workers(method, leaked_mib):
    """The ballast is in the parent, and forked workers share it."""
    CACHE.append(b"x" * (200 * MIB))
    train(DataLoader(Rows(int(leaked_mib) * MIB), num_workers=2, multiprocessing_context=method))


def kept_batches():
    train(DataLoader(Rows(width=1 << 14), num_workers=1), CACHE.append)


def fill():
    """Small objects take small pages, also where the kernel would give huge ones."""
    CACHE.extend(map(str, range(1_000_000)))


def fork_before_the_loop():
    child = multiprocessing.get_context("fork").Process(target=fill)
    child.start()
    child.join()
    healthy()


def objects():
    train(DataLoader(Rows(5 * MIB)))


def objects_without_a_loop():
    kept = [(torch.ones(64), b"x" * (5 * MIB)) for _ in range(20)]
    kept.clear()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
