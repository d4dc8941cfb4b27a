PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
LATEST ?= .venv-312
BIN = $(VENV)/bin

.PHONY: run test test-all test-latest device lint parity bench reproduce clean

run: $(VENV)/installed  ## Train on built-in data beside a graph-blind baseline, and draw a picture
	RESULTS=out $(BIN)/python -m experiments.quickstart

# The tests spend most of their time compiling.
test test-latest: export XLA_FLAGS += --xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true

test: $(VENV)/installed
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not slow"

test-all: $(VENV)/installed  ## Also the longer reproductions of papers
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-latest: $(LATEST)/installed  ## The core tests on Python 3.12, with the JAX that GPUs should use
	$(LATEST)/bin/pytest -q -n auto --maxprocesses 4 $(CORE_TESTS) -k "$(CORE_NAMES)"
CORE_TESTS = tests/test_kernels.py tests/test_training.py tests/test_own_models.py
CORE_NAMES = value_and_gradients or hessian or platform or plain_dense or edited_global or differ_in_an_array or nnx_class

device: $(VENV)/installed  ## Test the kernels on whatever device JAX finds, and time them
	$(BIN)/pytest -q tests/test_kernels.py tests/test_gpu_kernels.py
	RESULTS=$${RESULTS:-out} $(BIN)/python -m experiments.benchmarks.device $(FLAGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

parity: $(PEERS)/installed  ## Compare the layers with PyG's and DGL's
	$(PEERS)/bin/python -m pip install -q -e . hypothesis ogb pytest
	DGLBACKEND=pytorch $(PEERS)/bin/pytest -q -o addopts= tests/parity

bench: $(VENV)/installed $(PEERS)/installed  ## All suites, or some: make bench SUITES="gcn products"
	$(BIN)/python -m experiments.benchmarks.run --peer-python $(PEERS)/bin/python $(if $(SUITES),--suites $(SUITES))

reproduce: $(VENV)/installed  ## Rewrite the tables and pictures in experiments/results
	for name in $(EXPERIMENTS); do $(BIN)/python -m experiments.$$name || exit; done
EXPERIMENTS ?= kipf_table2 kipf_table3 karate depth graph_size leaderboard best_recipes \
	spectral_pictures chebnet_mnist spatial_models own_graph graph_classification link_prediction \
	text_classification skeletons label_graph retrieval abnormal_users sampling large_graph equinox_model contrastive \
	relations

clean:
	rm -rf $(VENV) $(PEERS) $(LATEST) out

$(VENV)/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r requirements.txt
	touch $@

$(LATEST)/installed: pyproject.toml
	python3.12 -m venv $(LATEST)
	$(LATEST)/bin/python -m pip install -q --no-compile -e . jax==0.11.2 flatbuffers hypothesis pytest pytest-xdist
	touch $@

$(PEERS)/installed: experiments/benchmarks/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install -q -r $<
	touch $@
