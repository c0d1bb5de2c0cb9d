PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
TORCH := torch==2.13.0

.PHONY: install demo test lint gpu-check paper

install: .venv/installed

# On Linux, PyPI's torch brings gigabytes of CUDA. Without a GPU, take the CPU build instead: from
# the places pip is already set to use, or else from PyTorch's own index.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		$(PIP) install -q --no-deps '$(TORCH)+cpu' 2>/dev/null || \
		$(PIP) install -q --no-deps '$(TORCH)' --index-url https://download.pytorch.org/whl/cpu; \
	fi
	$(PIP) install -q -e .
	touch $@

.venv/tools: .venv/installed
	$(PIP) install -q -e '.[test,lint]'
	touch $@

demo: .venv/installed
	$(BIN)/hipposeg predict examples/ds011_sub01.nii.gz -o out/mask.nii.gz --qc out/overlay.png

gpu-check: .venv/installed
	$(BIN)/python tools/gpu_check.py

# DATA holds mnist/ and decathlon/. Repeat the command to resume it.
paper: .venv/installed
	$(if $(DATA),,$(error Name the folder that holds mnist/ and decathlon/: make paper DATA=FOLDER))
	$(BIN)/python examples/occlusion.py --data "$(DATA)/mnist"
	$(BIN)/python examples/noisy_mnist.py --data "$(DATA)/mnist"
	$(BIN)/python examples/hippocampus.py --data "$(DATA)/decathlon"
	$(BIN)/python examples/capsnet_classifier.py --data "$(DATA)/mnist"

test: .venv/tools
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
