"""Exits with blocks open on two threads, and with memory that is used and freed during exit."""

import atexit
import sys
import threading

import numpy as np

import tenure
import torch

workspace = tenure.Workspace()
is_inside = threading.Event()


@workspace
def wait_for_ever():
    kept.append(torch.ones(100_000))
    is_inside.set()
    threading.Event().wait()


workspace.step()
array = tenure.Array.zeros([100], tenure.DataType.FLOAT32)
kept = [torch.ones(1000), np.ones(1000), torch.from_dlpack(array), torch.ones(9, 9).to_mkldnn()]
kept += [tenure.Array.from_dlpack(kept[0]), kept]
atexit.register(lambda: print((kept[0] * 1).sum().item()))
threading.Thread(target=wait_for_ever, daemon=True).start()
is_inside.wait()
with workspace:
    sys.exit(3)
