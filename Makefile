# A thin front on the CMake presets: make test PRESET=asan, make run ARGS="--network lstm".
MAKEFLAGS += --no-print-directory
PRESET ?= release
BIN := build/$(PRESET)/bin
# PyTorch is large, so its environment is kept outside the checkout.
# PyPI's build has CUDA, which the tests on the stand-in driver need. conda's is a third of the size.
PYTORCH_FROM ?= pypi
ENV_PREFIX := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tenure-dev/python
PYTHON_ENV ?= $(ENV_PREFIX)-$(PYTORCH_FROM)
SITE := $(CURDIR)/build/$(PRESET)/site
# Without cached bytecode, each of the many fresh interpreters would compile PyTorch again.
PYTHON_PATHS := PYTHONDONTWRITEBYTECODE= PYTHONPATH="$(SITE)" PATH="$(CURDIR)/$(BIN):$$PATH"
PYTHON := $(PYTHON_PATHS) "$(PYTHON_ENV)/bin/python"
STAND_IN := TENURE_STAND_IN="$(CURDIR)/build/$(PRESET)/stand_in"

.PHONY: build test test-sanitizers soak soak-run run lint lint-python lint-container format configure clean
.PHONY: python test-python test-pytorch test-gpu wheel test-manylinux test-wheels test-fetch test-release

build: configure
	@cmake --build --preset $(PRESET)

test: build
	@tools/install-packages allocators
	@ctest --preset $(PRESET) --parallel $$(nproc)
# An interpreter cannot load a library that was built with a sanitizer.
ifeq ($(filter asan tsan,$(PRESET)),)
	@$(MAKE) test-python
	@tests/package/install-wheel "$(PYTHON_ENV)/bin/python"
endif

# The library's tests and the fuzzers under ASan with UBSan, those with threads under TSan, and the
# preloaded libraries under UBSan.
test-sanitizers:
	@for preset in asan tsan ubsan; do \
	  $(MAKE) configure PRESET=$$preset && cmake --build --preset quick-$$preset && \
	  ctest --preset quick-$$preset --parallel $$(nproc) || exit; done

# The long forms: 10^8 operations, every test under each sanitizer, minutes of each fuzzer, and soak-run.
FUZZ_SECONDS ?= 180
soak: build
	@$(BIN)/soak 100000000
	@for preset in asan tsan; do \
	  $(MAKE) test PRESET=$$preset && build/$$preset/bin/soak 2000000 || exit; done
	@$(MAKE) build PRESET=fuzz
	@ls tests/fuzz/seeds | xargs -P $$(nproc) -I NAME tests/fuzz/run build/fuzz NAME -max_total_time=$(FUZZ_SECONDS)
	@$(MAKE) soak-run

# Other projects' tests, and a build of this one, with and without `tenure run`.
soak-run: python
	@tools/install-packages cpython-tests
	@$(PYTHON) -m pip install -q --root-user-action ignore pandas hypothesis pytz openvino
	@$(PYTHON) tests/soak/foreign_suites.py $(ARGS)

run: configure
	@cmake --build --preset $(PRESET) --target train
	@$(BIN)/train --report build/$(PRESET)/report.html $(ARGS)

# The Python package, made from this preset's objects, in $(SITE). What CMake has cached may be
# about another environment.
python: configure
	@tools/python-env "$(PYTHON_ENV)" $(PYTORCH_FROM)
	@cmake --preset $(PRESET) -U '*Python_*' -U 'NB_*' -U nanobind_DIR -DTENURE_PYTHON=ON \
	  -DPython_EXECUTABLE="$(PYTHON_ENV)/bin/python" >/dev/null
	@cmake --build --preset $(PRESET) --target python_package
	@rm -rf "$(SITE)"
	@cmake --install build/$(PRESET) --component python --prefix "$(SITE)" >/dev/null

test-python: python
	@tools/install-packages browser
	@cmake --build --preset $(PRESET) --target cudart_stand_in
	@$(STAND_IN) $(PYTHON) -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

# The tests of PyTorch's CUDA allocator with another release: make test-pytorch VERSION=2.11
test-pytorch: VERSION ?= 2.11
test-pytorch: python
	@cmake --build --preset $(PRESET) --target cudart_stand_in
	@tools/other-pytorch "$(PYTHON_ENV)" "$(ENV_PREFIX)-torch$(VERSION)" $(VERSION)
	@$(STAND_IN) PYTHONPATH="$(SITE)" "$(ENV_PREFIX)-torch$(VERSION)/bin/python" -m pytest -q \
	  tests/python/test_gpu.py

# A manylinux wheel in dist/ for each of these versions of CPython.
PYTHONS ?= 3.10 3.11 3.12 3.13 3.14 3.15
PROCESSOR ?= x86_64
wheel:
	@tools/install-packages build
ifeq ($(PROCESSOR),aarch64)
	@tools/install-packages aarch64-wheel
endif
	@tools/wheel dist $(PROCESSOR) $(PYTHONS)

# The oldest, the newest that ONNX Runtime has a wheel for, and the newest.
test-manylinux: PYTHONS = 3.10 3.14 3.15
test-manylinux: wheel
	@tests/package/use-manylinux dist $(PYTHONS)

# Slow: installs from wheels, an sdist and git, and tests with two builds of PyTorch.
test-wheels: configure test-manylinux
	@tools/install-packages browser
	@cmake --build --preset $(PRESET) --target cudart_stand_in
	@$(STAND_IN) tests/python/test-wheels "$(ENV_PREFIX)"

test-fetch:
	@tools/install-packages build
	@tests/package/fetch-dependencies

# The last release's snippets and examples, against this tree.
test-release: python
	@cmake --build --preset $(PRESET) --target tenure cudart_stand_in
	@$(STAND_IN) $(PYTHON_PATHS) tests/release/run build/$(PRESET) "$(PYTHON_ENV)/bin/python"

# Slow: the C++ tests on an emulated AArch64 machine, once for each page size.
PAGE_KIB ?= 64
.PHONY: test-aarch64
test-aarch64:
	@tools/install-packages build
	@tools/install-packages aarch64
	@tests/aarch64/run "$(PAGE_KIB)" $(ARGS)

# Slow: the wheel for AArch64 with PyPI's PyTorch, on an emulated machine with Debian 12's Python.
# This release of PyTorch needs no CUDA libraries there.
.PHONY: test-aarch64-python
test-aarch64-python: VERSION ?= 2.10
test-aarch64-python:
	@tools/install-packages aarch64-python
	@$(MAKE) wheel PROCESSOR=aarch64 PYTHONS=3.11
	@tests/aarch64/python/run dist $(VERSION) $(ARGS)

# Programs under real cgroup limits, on an emulated machine: ARGS="--quick", or "--repeat 5 aio".
.PHONY: test-container
test-container: build
	@tools/install-packages container
	@tests/container/run build/$(PRESET) $(ARGS)

# On a real GPU. Once build/gpu-kit is there, it needs no network.
test-gpu: build/gpu-kit
	@tools/test-gpu $< $(ARGS)

build/gpu-kit:
	@tools/gpu-kit $@

include bench/targets.mk

lint-python: python
	@$(PYTHON) -m ruff check --quiet
	@$(PYTHON) -m ruff format --check --quiet
	@$(PYTHON) -m mypy "$(SITE)/tenure" bench examples/python examples/serving tools/memory_picture.py

lint-container:
	@tools/lint-container "$(ENV_PREFIX)-linters"

lint: configure lint-python lint-container
	@tools/install-packages lint
	@tools/lint build/$(PRESET)

format:
	@tools/install-packages lint
	@git ls-files -z '*.cpp' '*.hpp' '*.c' '*.h' | xargs -0 clang-format-14 -i
	@tools/python-env "$(PYTHON_ENV)" $(PYTORCH_FROM)
	@$(PYTHON) -m ruff format --quiet

configure:
	@tools/install-packages build
ifneq ($(filter asan fuzz,$(PRESET)),)
	@tools/install-packages sanitizers
endif
	@test -f build/$(PRESET)/build.ninja || cmake --preset $(PRESET)

clean:
	rm -rf build
