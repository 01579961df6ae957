# The benchmarks' targets, for the Makefile at the root.
BENCH := $(PYTHON_PATHS) PYTHONPATH="$(SITE):$(CURDIR)/bench" "$(PYTHON_ENV)/bin/python"

.PHONY: bench bench-torch bench-gpu-memory bench-recording bench-record bench-paging bench-memory
.PHONY: bench-sharing bench-ordinary bench-run bench-onnxruntime bench-serving

# Single operations, and then the traces in the folder TRACES under each allocator.
TRACES ?= bench/traces
bench: configure
	@tools/install-packages allocators
	@cmake --build --preset $(PRESET) --target micro replay
	@$(BIN)/micro
	@$(BIN)/replay "$(TRACES)" $(ARGS)

bench-torch: python
	@tools/install-packages allocators
	@$(BENCH) bench/torch/compare.py $(ARGS)

# The memory of the GPU benchmark, which the stand-in driver can measure.
bench-gpu-memory: python
	@cmake --build --preset $(PRESET) --target cudart_stand_in
	@LD_PRELOAD="$(CURDIR)/build/$(PRESET)/stand_in/libcudart_stand_in.so" $(BENCH) bench/torch/gpu.py

bench-recording: python
	@$(BENCH) bench/torch/recording.py

bench-record: python
	@tools/install-packages heaptrack
	@$(PYTHON) -m pip install -q --root-user-action ignore \
	  memray jax opencv-python-headless pillow pandas scikit-learn xarray 'dask[array]'
	@$(BENCH) bench/record/compare_recorders.py $(ARGS)

bench-paging: python
	@tools/install-packages allocators
	@$(BENCH) bench/torch/paging.py $(ARGS)

bench-memory: python
	@$(PYTHON) -m pip install -q --root-user-action ignore pandas pyarrow polars duckdb faiss-cpu
	@$(BENCH) bench/memory/compare_caps.py $(ARGS)

bench-sharing: python
	@tools/install-packages allocators
	@$(PYTHON) -m pip install -q --root-user-action ignore ctranslate2 faiss-cpu scikit-learn
	@$(BENCH) bench/sharing/compare_workers.py $(ARGS)

bench-ordinary: python
	@tools/install-packages allocators
	@$(PYTHON) -m pip install -q --root-user-action ignore pandas pyarrow scikit-learn 'dask[array]'
	@$(BENCH) bench/ordinary/never_worse.py $(ARGS)
	@$(BENCH) bench/ordinary/pauses.py

bench-run: python
	@tools/install-packages allocators
	@$(PYTHON) -m pip install -q --root-user-action ignore \
	  jax opencv-python-headless pillow pandas scikit-learn xarray 'dask[array]'
	@cmake --build --preset $(PRESET) --target preload_costs
	@$(BIN)/preload_costs
	@$(BENCH) bench/hosts/compare_hosts.py $(ARGS)

bench-onnxruntime: python
	@tools/install-packages allocators
	@$(BENCH) bench/hosts/compare_sessions.py $(ARGS)

bench-serving: python
	@tools/install-packages allocators
	@$(BENCH) bench/serving/compare_servers.py $(ARGS)
