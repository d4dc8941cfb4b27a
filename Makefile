PYTHON ?= python3
# The peers do not run on the current Python: DGL 1.1.3 is built for up to 3.11, and DGL 2.1.0 for up to 3.12.
PEER_PYTHON ?= python3.11
PARITY_PYTHON ?= python3.12
VENV ?= .venv
PEERS ?= .venv-peers
PARITY ?= .venv-parity
OLDEST ?= .venv-oldest
ARM ?= .venv-arm
ARM_PYTHON ?= 3.14
UV ?= .venv-uv
BIN = $(VENV)/bin

.PHONY: run test test-thorough test-all test-oldest test-arm device lint parity bench reproduce clean

run: $(VENV)/installed  ## Train on built-in data beside a graph-blind baseline, and draw a picture
	RESULTS=out $(BIN)/python -m experiments.quickstart

# The tests spend most of their time compiling.
test test-thorough test-oldest test-arm: export XLA_FLAGS += --xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true

test: $(VENV)/installed
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not slow and not thorough"

test-thorough: $(VENV)/installed  ## The tests that take seconds each, which CI runs too
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "thorough and not slow"

test-all: $(VENV)/installed  ## Also the longer reproductions of papers
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-oldest: $(OLDEST)/installed  ## The core tests and those of NNX, with every dependency at its lower bound
	$(OLDEST)/bin/python -c "import flax.nnx"
	$(OLDEST)/bin/pytest -q -n auto --maxprocesses 4 $(CORE_TESTS) -k "$(CORE_NAMES)"
CORE_TESTS = $(addprefix tests/test_,$(addsuffix .py,kernels training own_models nnx message_passing docs))
CORE_NAMES = value_and_gradients or hessian or platform or plain_dense or edited_global or differ_in_an_array or nnx

# Under qemu, XLA's YNNPACK crashes even on a plain matrix product.
test-arm: export XLA_FLAGS += --xla_cpu_experimental_ynn_fusion_type=
test-arm: $(ARM)/installed  ## The kernels on an emulated aarch64. Needs micromamba, and Debian's qemu-user-static and mmdebstrap
	$(ARM)/python -m pytest -q -m "not slow and not thorough" $(KERNEL_TESTS)
KERNEL_TESTS = $(addprefix tests/test_,$(addsuffix .py,kernels dense dropout large_builds threads message_passing))

device: $(VENV)/installed  ## Test the kernels on whatever device JAX finds, and time them
	$(BIN)/pytest -q tests/test_kernels.py tests/test_gpu_kernels.py
	RESULTS=$${RESULTS:-out} $(BIN)/python -m experiments.benchmarks.device $(FLAGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

parity: $(PARITY)/installed  ## Compare the layers with PyG's and DGL's
	DGLBACKEND=pytorch $(PARITY)/bin/python -m pytest -q -o addopts= tests/parity

bench: $(VENV)/installed $(PEERS)/installed  ## All suites, or some: make bench SUITES="gcn products"
	$(BIN)/python -m experiments.benchmarks.run --peer-python $(PEERS)/bin/python $(if $(SUITES),--suites $(SUITES)) $(FLAGS)

reproduce: $(VENV)/installed  ## Rewrite the tables and pictures in experiments/results
	for name in $(EXPERIMENTS); do $(BIN)/python -m experiments.$$name || exit; done
EXPERIMENTS ?= kipf_table2 kipf_table3 karate depth graph_size leaderboard best_recipes \
	spectral_pictures chebnet_mnist spatial_models own_graph graph_classification link_prediction \
	text_classification skeletons label_graph retrieval abnormal_users sampling large_graph equinox_model contrastive \
	relations molecules

clean:
	rm -rf $(VENV) $(PEERS) $(PARITY) $(OLDEST) $(ARM) $(UV) out

$(VENV)/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r requirements.txt
	touch $@

TEST_TOOLS = equinox flatbuffers hypothesis pandas pytest pytest-xdist

# The tools have no bounds, so they come afterwards and leave the rest as it is.
$(OLDEST)/installed: pyproject.toml | $(UV)/bin/uv
	$(UV)/bin/uv venv -q --clear --python $(PYTHON) $(OLDEST)
	$(UV)/bin/uv pip install -q --python $(OLDEST) --resolution lowest-direct -r pyproject.toml -e .
	$(UV)/bin/uv pip install -q --python $(OLDEST) $(TEST_TOOLS)
	touch $@

# Python takes the script's name for its own, so the processes that tests start are emulated too.
$(ARM)/installed: pyproject.toml | $(ARM)/debian $(ARM)/conda $(UV)/bin/uv
	$(UV)/bin/uv pip install -q --target $(ARM)/packages --python-version $(ARM_PYTHON) \
		--python-platform aarch64-manylinux_2_36 -r pyproject.toml $(TEST_TOOLS)
	printf '%s\n' '#!/bin/sh' 'arm="$(abspath $(ARM))"' \
		'export PYTHONHOME="$$arm/conda" PYTHONPATH="$$arm/packages:$$PYTHONPATH"' \
		'exec qemu-aarch64-static -cpu neoverse-n1 -L "$$arm/debian" -0 "$$arm/python" "$$PYTHONHOME/bin/python3" "$$@"' \
		> $(ARM)/python
	chmod +x $(ARM)/python
	touch $@

$(ARM)/conda:
	micromamba create --yes --quiet --prefix $(abspath $@) --platform linux-aarch64 --channel conda-forge \
		python=$(ARM_PYTHON) --no-pyc

$(ARM)/debian:
	mkdir -p $(ARM)
	mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 \
		--include=libstdc++6,libgomp1 bookworm $@

$(UV)/bin/uv:
	$(PYTHON) -m venv $(UV)
	$(UV)/bin/python -m pip install -q uv

$(PEERS)/installed: experiments/benchmarks/requirements.txt
	$(PEER_PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install -q -r $<
	touch $@

$(PARITY)/installed: pyproject.toml | $(UV)/bin/uv
	$(UV)/bin/uv venv -q --clear --python $(PARITY_PYTHON) $(PARITY)
	$(UV)/bin/uv pip install -q --python $(PARITY) -r pyproject.toml dgl==2.1.0 hypothesis pandas pytest torch==2.15.0 \
		torch-geometric ogb
	touch $@
