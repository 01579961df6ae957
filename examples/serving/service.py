"""A service that embeds text, with its memory capped and in its metrics: `uvicorn service:app`

BACKEND is `torch` or `onnx`, MODEL a folder or a name on Hugging Face's hub, and LIMIT the most
memory that the workspace may have in use. USE_TENURE=0 leaves Tenure out, for comparison.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated

import prometheus_client
from fastapi import Body, FastAPI, HTTPException, Request, Response

import tenure
from embedders import Embedder

MAX_TEXTS = 256

workspace = None
if os.environ.get("USE_TENURE") != "0":
    workspace = tenure.Workspace("requests", limit_bytes=os.environ.get("LIMIT", "2GiB"))
    tenure.prometheus.register(workspace, pid_label=True)

# One batch keeps all cores busy, so requests take turns. Each then has the whole limit to itself.
model_thread = ThreadPoolExecutor(max_workers=1)


async def run_model(embedder: Embedder, texts: list[str]) -> list[list[float]]:
    def cycle() -> list[list[float]]:
        with workspace or nullcontext():
            return list(embedder(texts).tolist())

    return await asyncio.wrap_future(model_thread.submit(cycle))


@asynccontextmanager
async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, Embedder]]:
    embedder = Embedder(os.environ.get("BACKEND", "torch"), os.environ.get("MODEL"), workspace)
    # The first `with workspace` may have to compile the shim for PyTorch, which takes seconds.
    await run_model(embedder, ["No request should have to wait for that."])
    yield {"embedder": embedder}


app = FastAPI(title="Embeddings", lifespan=lifespan)


@app.post("/embed")
async def embed(
    request: Request,
    texts: Annotated[list[str], Body(embed=True, min_length=1, max_length=MAX_TEXTS)],
) -> dict[str, list[list[float]]]:
    try:
        return {"embeddings": await run_model(request.state.embedder, texts)}
    except MemoryError as error:
        logging.warning("refused %d texts: %s", len(texts), str(error))
    raise HTTPException(413, "this batch needs too much memory; send fewer or shorter texts")


@app.get("/metrics")
async def metrics() -> Response:
    text = prometheus_client.generate_latest()
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)
