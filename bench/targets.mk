# The benchmarks' targets, for the Makefile at the root. ARGS=--help lists a driver's options.
BENCH := $(PYTHON_PATHS) PYTHONPATH="$(SITE):$(CURDIR)/bench" "$(PYTHON_ENV)/bin/python"

.PHONY: bench bench-torch bench-gpu-memory bench-recording bench-record bench-paging bench-memory
.PHONY: bench-sharing bench-ordinary bench-run bench-onnxruntime bench-serving bench-turns
.PHONY: bench-replay bench-pauses bench-run-costs bench-hosts bench-operations bench-files

# Single operations, and then the traces in the folder TRACES under each allocator.
bench: bench-operations
	@$(MAKE) bench-replay

bench-operations: configure
	@cmake --build --preset $(PRESET) --target micro
	@$(BIN)/micro --benchmark_repetitions=3 --benchmark_enable_random_interleaving \
	  --benchmark_display_aggregates_only

# Its driver needs only the standard library.
bench-replay: configure
	@tools/install-packages allocators
	@tools/install-packages python
	@cmake --build --preset $(PRESET) --target replay
	@$(PYTHON_PATHS) PYTHONPATH=bench python3 bench/replay/compare_replays.py $(ARGS)

bench-torch: python
	@tools/install-packages allocators
	@$(BENCH) bench/torch/compare.py $(ARGS)

# The memory of the GPU benchmark, which the stand-in driver can measure.
bench-gpu-memory: python
	@cmake --build --preset $(PRESET) --target cudart_stand_in
	@LD_PRELOAD="$(CURDIR)/build/$(PRESET)/stand_in/libcudart_stand_in.so" \
	  $(BENCH) bench/torch/gpu.py $(ARGS)

bench-recording: python
	@$(BENCH) bench/torch/recording.py $(ARGS)

bench-record: python
	@tools/install-packages heaptrack
	@$(PYTHON) -m pip install -q --root-user-action ignore \
	  memray jax opencv-python-headless pillow pandas scikit-learn xarray 'dask[array]'
	@$(BENCH) bench/record/compare_recorders.py $(ARGS)

bench-files: python
	@cmake --build --preset $(PRESET) --target cudart_stand_in
	@$(STAND_IN) $(BENCH) bench/files/open_files.py $(ARGS)

bench-paging: python
	@tools/install-packages allocators
	@$(PYTHON) -m pip install -q --root-user-action ignore matplotlib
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

bench-pauses: python
	@tools/install-packages allocators
	@$(BENCH) bench/ordinary/pauses.py $(ARGS)

bench-turns: python
	@tools/install-packages allocators
	@$(BENCH) bench/ordinary/turns.py $(ARGS)

bench-run: bench-hosts
	@$(MAKE) bench-run-costs ARGS=

bench-hosts: python
	@tools/install-packages allocators
	@$(PYTHON) -m pip install -q --root-user-action ignore \
	  jax opencv-python-headless pillow pandas scikit-learn xarray 'dask[array]'
	@$(BENCH) bench/hosts/compare_hosts.py $(ARGS)

bench-run-costs: python
	@tools/install-packages allocators
	@cmake --build --preset $(PRESET) --target preload_costs
	@$(BENCH) bench/preload/compare_costs.py $(ARGS)

bench-onnxruntime: python
	@tools/install-packages allocators
	@$(BENCH) bench/hosts/compare_sessions.py $(ARGS)

bench-serving: python
	@tools/install-packages allocators
	@$(BENCH) bench/serving/compare_servers.py $(ARGS)
