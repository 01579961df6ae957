# A service under Tenure. From the root of a checkout:
#   docker build -f examples/container/Dockerfile -t embeddings:1 .

# The first stage builds Tenure's wheel, so that the image needs no compiler.
FROM debian:12-slim AS wheel
RUN apt-get update && apt-get install -y --no-install-recommends \
      ca-certificates cmake g++ ninja-build python3-dev python3-pip \
      libcli11-dev libfccp-dev libfmt-dev libzstd-dev nlohmann-json3-dev rapidjson-dev zlib1g-dev
COPY . /tenure
RUN pip wheel --wheel-dir /wheels /tenure

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/venv/bin:$PATH
COPY --from=wheel /wheels /wheels
RUN python3 -m venv /opt/venv && pip install --no-cache-dir /wheels/tenure-*.whl

# Put your own program here. This one embeds text.
WORKDIR /app
RUN pip install --no-cache-dir fastapi huggingface_hub onnxruntime prometheus_client 'tokenizers<1' uvicorn \
    && hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx tokenizer.json --local-dir model
COPY examples/serving/*.py ./
ENV BACKEND=onnx MODEL=/app/model
CMD ["uvicorn", "service:app", "--host", "0.0.0.0"]

# The volume on /scratch is the only place that the container writes to.
RUN useradd --uid 10001 --home-dir /scratch app && install -d -o app -g app /scratch
ENV TMPDIR=/scratch
USER 10001
ENTRYPOINT ["tenure", "run", "--memory", "auto", "--directory", "/scratch", "--record", "/scratch/memory", "--"]
