PYTHON ?= python3
VENV ?= .venv
# ONNX Runtime's wheel: cpu, or gpu for CUDA.
EXTRA ?= cpu
OUT ?= results/guidelines-$(shell date +%Y%m%d-%H%M%S)

BIN = $(VENV)/bin

.PHONY: guidelines test lint gpu reports benchmarks

guidelines: $(VENV)/$(EXTRA).installed
	$(BIN)/effprobe guidelines --out $(OUT) $(ARGS)

test: $(VENV)/$(EXTRA).installed
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/$(EXTRA).installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reports: $(VENV)/$(EXTRA).installed
	$(BIN)/python experiments/guidelines.py cpu
	$(BIN)/python experiments/whole_networks.py cpu
	$(BIN)/python experiments/time_shares.py cpu
	$(BIN)/python experiments/count_zoos.py

benchmarks: $(VENV)/$(EXTRA).installed
	$(BIN)/python benchmarks/stability.py
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/wall_time.py
	$(BIN)/python benchmarks/count_torch.py
	$(BIN)/python benchmarks/count_onnx.py
	$(BIN)/python benchmarks/count_scale.py
	$(BIN)/python benchmarks/phases.py
	$(BIN)/python benchmarks/profile_accounts.py

gpu: $(VENV)/gpu.installed
	PYTHON=$(BIN)/python experiments/gpu.sh

# The two ONNX Runtime wheels overwrite each other, so switching removes both first.
$(VENV)/%.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	rm -f $(VENV)/*.installed
	$(BIN)/python -m pip uninstall --quiet --quiet --yes onnxruntime onnxruntime-gpu
	$(BIN)/python -m pip install --editable ".[$*,dev]"
	touch $@
