"""Context, the enums and shapes."""

import pickle

import pytest

import tenure
from tenure import ArrayType, Context, DataType, LocationPolicy, ShapeInfoProvider, Workspace


def test_a_context_is_a_value():
    gpu = Context("gpu", 1)
    assert (gpu.device_type, gpu.device_type_id, gpu.device_id) == ("gpu", 2, 1)
    assert str(gpu) == "gpu(1)"
    assert {gpu, Context("gpu", 1), pickle.loads(pickle.dumps(gpu))} == {gpu}
    assert gpu not in (Context("gpu"), "gpu(1)", None)
    with pytest.raises(ValueError, match="cpu_pinned"):
        Context("tpu")


def test_with_scope_sets_the_context_and_restores_it():
    shared = Context("cpu_shared")
    assert shared.with_scope(Workspace).context == shared
    with pytest.raises(ZeroDivisionError):
        shared.with_scope(lambda: 1 / 0)
    assert Context.current() == Context()


def test_enums_have_the_upstream_names_in_order():
    assert [policy.name for policy in LocationPolicy] == ["RAM", "MMAP"]
    assert [kind.name for kind in ArrayType][:2] == ["INPUT", "ACTIVATIONS"]
    assert ArrayType["FF_CACHE"] is ArrayType.FF_CACHE


def test_the_four_overloads_agree_and_shapes_survive_a_purge():
    shapes = ShapeInfoProvider()
    create = shapes.create_shape_information
    info = create((5, 3), DataType.FLOAT64)
    assert {
        create([5, 3], "c", DataType.FLOAT64),
        create([5, 3], [3, 1], 1, "c", DataType.FLOAT64, False),
        create([5, 3], [3, 1], 1, "c", 16384),
    } == {info}
    assert create([5, 3], "f", DataType.FLOAT64).strides == (1, 5)
    cached = shapes.cached_bytes()
    shapes.purge_cache()
    assert shapes.cached_bytes() < cached
    assert info.words == (2, 5, 3, 3, 1, 16384, 1, 99)
    with pytest.raises(ValueError, match="negative"):
        create([-1], DataType.INT8)


def test_a_pickle_names_no_private_module():
    for value in (Context(), tenure.DataType.INT8, tenure.Block(0, 1, 8), tenure.plan_offsets([])):
        assert b"tenure._" not in pickle.dumps(value)
        assert pickle.loads(pickle.dumps(value)) == value
