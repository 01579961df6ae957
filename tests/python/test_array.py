import weakref

import numpy as np
import pytest

import torch
from support import is_flagged_as_a_copy
from tenure import Array, DataType

TYPES = [kind for kind in DataType if kind.value <= DataType.FLOAT64.value]


def test_numpy_and_pytorch_share_an_array_and_keep_its_block(ws):
    with ws:
        array = Array.zeros((2, 3), DataType.FLOAT32, "f")
    assert (array.shape, array.strides, array.size_bytes) == ((2, 3), (1, 2), 24)
    seen, tensor = np.from_dlpack(array), torch.from_dlpack(array)
    del array
    tensor[0, 1] = 7
    assert seen.tolist() == [[0, 7, 0], [0, 0, 0]]
    del tensor
    assert ws.stats().live_bytes == 24
    del seen
    assert ws.stats().live_bytes == 0


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_crosses_both_ways(kind):
    tensor = torch.from_dlpack(Array.zeros([3], kind))
    assert tensor.dtype == getattr(torch, kind.name.lower())
    assert Array.from_dlpack(tensor).data_type == kind


@pytest.mark.parametrize("index", [..., (slice(None, None, -1), slice(1, None, 2)), (0, 0, ...)])
def test_imports_any_strides_without_copying(index):
    source = np.arange(12.0).reshape(3, 4)[index]
    array = Array.from_dlpack(source)
    assert np.shares_memory(np.from_dlpack(array), source)
    assert np.array_equal(np.from_dlpack(array.dup()), source)


def test_an_import_keeps_its_source():
    source = np.ones(5)
    watched, array = weakref.ref(source), Array.from_dlpack(source)
    del source
    assert watched() is not None
    del array
    assert watched() is None


def test_empty_arrays_cross_too():
    assert Array.from_dlpack(torch.empty(0, 3)).shape == (0, 3)
    assert np.from_dlpack(Array.empty([0, 3], DataType.INT8)).shape == (0, 3)


def test_copies_are_separate(ws):
    with ws:
        array = Array.zeros([4], DataType.INT32)
    copies = [np.from_dlpack(array, copy=True), np.from_dlpack(array.detach())]
    torch.from_dlpack(array)[:] = 1
    assert not np.any(copies)
    assert ws.stats().live_bytes == 16


@pytest.mark.parametrize("copy", [None, False, True])
def test_only_a_copy_is_flagged_as_one(copy):
    array = Array.zeros([4], DataType.INT32)
    assert is_flagged_as_a_copy(array.__dlpack__(max_version=(1, 0), copy=copy)) == bool(copy)
    assert np.from_dlpack(array).tolist() == torch.from_dlpack(array.__dlpack__(copy=copy)).tolist()


def test_serves_consumers_of_either_dlpack_version():
    array = Array.zeros([1], DataType.INT8)
    assert '"dltensor"' in repr(array.__dlpack__())
    assert '"dltensor_versioned"' in repr(array.__dlpack__(max_version=(1, 0)))
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(2, 0))


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(BufferError, match="read-only"):
        Array.from_dlpack(np.broadcast_to(1.0, [3]))
    with pytest.raises(BufferError, match="data type"):
        Array.from_dlpack(np.ones(3, complex))
    with pytest.raises(TypeError, match="__dlpack__"):
        Array.from_dlpack([1, 2])
