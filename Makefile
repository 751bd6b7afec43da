PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard predictor/kernels/*.[ch])

.PHONY: demo test lint docs proto

demo: $(VENV)/has-demo  ## Train a LeNet, export it, and predict from its bytes
	$(BIN)/python examples/digits.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-test  ## Write the list of operators again
	$(BIN)/python -m docs.list_operators

# Code from this protoc loads in every later protobuf. Code from a newer one refuses older ones.
proto:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/pip install --quiet grpcio-tools==1.62.3 mypy-protobuf==3.6.0
	PATH=build/protoc/bin:$$PATH python -m grpc_tools.protoc -I. --python_out=. --mypy_out=. \
		netdef/proto/*.proto exporter/caffe/caffe.proto

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# has-NAME records that the package is installed, with its extra NAME.
$(VENV)/has-%: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
