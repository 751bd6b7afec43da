PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard predictor/kernels/*.[ch])
# Without isolation, so that zig builds each system's C library only once.
BUILD := $(BIN)/uv build --quiet --python $(BIN)/python --no-build-isolation --out-dir dist
PLATFORMS ?= manylinux_2_17_x86_64 manylinux_2_17_aarch64 musllinux_1_2_x86_64 \
	musllinux_1_2_aarch64 macosx_11_0_x86_64 macosx_11_0_arm64 win_amd64

.PHONY: demo test lint docs wheels proto

demo: $(VENV)/has-demo  ## Train a LeNet, export it, and predict from its bytes
	$(BIN)/python examples/digits.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-test  ## Write the list of operators again
	$(BIN)/python -m docs.list_operators

wheels: $(VENV)/has-wheels  ## In dist/: the source archive, and from it a wheel for each platform
	rm -f dist/netbrew-*
	$(BUILD) --sdist
	set -e; for platform in $(PLATFORMS); do \
		NETBREW_PLATFORM=$$platform $(BUILD) --wheel dist/netbrew-*.tar.gz; done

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
