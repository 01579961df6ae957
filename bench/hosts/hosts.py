"""Loops in frameworks other than PyTorch. Their inputs vary in size, and one is far larger.

Each imports what it needs, and knows nothing of Tenure.
"""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Loop(NamedTuple):
    step: Callable[[Any], bytes]  # returns the result, or a sample of it
    inputs: list[Any]
    outlier: Any


def jax_transformer() -> Loop:
    """Trains two layers on three lengths, each of which is compiled once."""
    import jax
    import jax.numpy as jnp

    width, heads, words = 128, 4, 2000
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> jax.Array:
        return jnp.asarray(0.02 * random.standard_normal((rows, columns), np.float32))

    def norm(x: jax.Array) -> jax.Array:
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)

    def loss_of(weights: Any, tokens: jax.Array) -> jax.Array:
        x = weights["words"][tokens[:, :-1]]
        for qkv, out, up, down in weights["layers"]:
            q, k, v = jnp.split((norm(x) @ qkv).reshape(*x.shape[:2], 3 * heads, -1), 3, axis=2)
            x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ out
            x += jax.nn.gelu(norm(x) @ up) @ down
        scores = jax.nn.log_softmax(norm(x) @ weights["words"].T)
        return -jnp.take_along_axis(scores, tokens[:, 1:, None], -1).mean()

    def update(weights: Any, tokens: jax.Array) -> tuple[Any, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients), loss

    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    layers = [[matrix(*shape) for shape in shapes] for _ in range(2)]
    weights = {"words": matrix(words, width), "layers": layers}
    train = jax.jit(update)

    def step(length: int) -> bytes:
        nonlocal weights
        weights, loss = train(weights, random.integers(0, words, (8, length + 1), np.int32))
        return np.asarray(loss).tobytes()

    return Loop(step, [128, 192, 256] * 5, outlier=768)


def opencv_pillow() -> Loop:
    """Decodes, filters, shrinks and encodes photos. The outlier has 35 megapixels."""
    import cv2
    from PIL import Image, ImageEnhance

    random = np.random.default_rng(0)
    seed = random.integers(0, 256, (60, 80, 3), np.uint8)
    *files, outlier = (
        cv2.imencode(".jpg", cv2.resize(seed, (width, width * 3 // 4)))[1]
        for width in [*map(int, random.integers(1400, 3000, 8)), 6800]
    )

    def step(file: Any) -> bytes:
        light = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR), np.float32) / 255
        sharp = cv2.addWeighted(light, 1.5, cv2.GaussianBlur(light, (5, 5), 0), -0.5, 0)
        photo = cv2.convertScaleAbs(sharp, alpha=255)
        edges = cv2.Canny(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY), 20, 60)
        image = Image.fromarray(cv2.cvtColor(photo, cv2.COLOR_BGR2RGB))
        encoded = io.BytesIO()
        ImageEnhance.Contrast(image.reduce(2)).enhance(1.2).save(encoded, "JPEG")
        return encoded.getvalue() + bytes(edges[::16].tobytes())

    return Loop(step, files * 2, outlier)


def turn_arena_off(options: Any) -> None:
    options.enable_cpu_mem_arena = False


def make_session(model: str | bytes, configure: Callable[[Any], None]) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    configure(options)
    return onnxruntime.InferenceSession(model, options)


def unet_model(random: np.random.Generator) -> bytes:
    from onnx import NodeProto, TensorProto, helper, numpy_helper

    nodes: list[NodeProto] = []
    weights = [numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "twice")]

    def add(kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def conv(x: str, fan_in: int, fan_out: int, stride: int = 1) -> str:
        values = random.standard_normal((fan_out, fan_in, 3, 3), np.float32) / (2 * fan_in**0.5)
        weights.append(numpy_helper.from_array(values, f"w{len(weights)}"))
        return add("Relu", add("Conv", x, weights[-1].name, pads=[1] * 4, strides=[stride] * 2))

    full = conv("x", 3, 16)
    half = conv(conv(full, 16, 32, 2), 32, 32)
    quarter = conv(conv(half, 32, 64, 2), 64, 64)
    x = conv(add("Concat", add("Resize", quarter, "", "twice"), half, axis=1), 96, 32)
    x = conv(add("Concat", add("Resize", x, "", "twice"), full, axis=1), 48, 16)
    image = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, "h", "w"])
    mask = helper.make_tensor_value_info(add("ReduceMean", x, axes=[1]), TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "unet", [image], [mask], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def onnx_unet(configure: Callable[[Any], None] = turn_arena_off) -> Loop:
    """A small U-Net with random weights."""
    random = np.random.default_rng(0)
    session = make_session(unet_model(random), configure)

    def step(size: tuple[int, int]) -> bytes:
        [mask] = session.run(None, {"x": random.random((1, 3, *size), np.float32)})
        return bytes(mask[..., ::8, ::8].tobytes())

    return Loop(step, [tuple(32 * random.integers(8, 21, 2)) for _ in range(20)], (1024, 1536))


def onnx_minilm(configure: Callable[[Any], None] = turn_arena_off) -> Loop:
    from huggingface_hub import hf_hub_download

    session = make_session(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), configure)
    random = np.random.default_rng(0)

    def step(shape: tuple[int, int]) -> bytes:
        ids = random.integers(1000, 30_000, shape)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        return bytes(session.run(None, feed)[0].mean(axis=1).tobytes())

    shapes = [(random.integers(2, 9), random.integers(32, 257)) for _ in range(20)]
    return Loop(step, shapes, outlier=(16, 512))


def pandas_sklearn() -> Loop:
    """Builds features from tables, and fits them."""
    import pandas as pd
    from scipy import signal
    from sklearn.decomposition import PCA
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    random = np.random.default_rng(0)
    shops = pd.DataFrame({"shop": np.arange(5000), "area": random.random(5000)})

    def step(rows: int) -> bytes:
        table = pd.DataFrame(random.random((rows, 6)), columns=list("abcdef"))
        table["shop"] = random.integers(0, 5000, rows)
        table = table.merge(shops, on="shop").sort_values("a")
        table["usual"] = table.groupby("shop")["b"].transform("mean")
        table["smooth"] = signal.fftconvolve(table["c"], np.hanning(101), "same")
        target = table.pop("f") + table["a"] * table["b"]
        model = make_pipeline(StandardScaler(), PolynomialFeatures(2), PCA(12), Ridge())
        return bytes(model.fit(table, target).predict(table)[::100].tobytes())

    return Loop(step, list(random.integers(40_000, 120_000, 12)), outlier=500_000)


def xarray_dask() -> Loop:
    """Finds anomalies in gridded data, on four threads."""
    import dask.array
    import xarray

    dask.config.set(scheduler="threads", num_workers=4)

    def step(side: int) -> bytes:
        values = dask.array.random.default_rng(side).random((96, side, side), chunks=(12, -1, -1))
        field = xarray.DataArray(values, dims=("time", "y", "x"))
        anomaly = (field - field.mean("time")) / field.std("time")
        heat = (anomaly.where(anomaly > 0.5) ** 2).sum("time") + abs(anomaly.diff("x")).mean()
        return bytes(heat.values.tobytes())

    return Loop(step, list(map(int, np.random.default_rng(0).integers(200, 360, 10))), outlier=720)


HOSTS: dict[str, Callable[[], Loop]] = {
    host.__name__.replace("_", "-"): host
    for host in (
        jax_transformer,
        opencv_pillow,
        onnx_unet,
        onnx_minilm,
        pandas_sklearn,
        xarray_dask,
    )
}
