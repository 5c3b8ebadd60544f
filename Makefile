PYTHON ?= python3
VENV ?= .venv
# ONNX Runtime's wheel: cpu, or gpu for CUDA.
EXTRA ?= cpu
OUT ?= results/guidelines-$(shell date +%Y%m%d-%H%M%S)

BIN = $(VENV)/bin

.PHONY: guidelines test test-oldest installs lint gpu reports benchmarks

guidelines: $(VENV)/$(EXTRA).installed
	$(BIN)/effprobe guidelines --out $(OUT) $(ARGS)

test: $(VENV)/$(EXTRA).installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

test-oldest:
	$(MAKE) test VENV=.venv-oldest PINS="torch==2.11.0 torchvision==0.26.0 onnxruntime==1.30.0"

installs: $(VENV)/$(EXTRA).installed
	PYTHON=$(abspath $(BIN)/python) .ci/installs

lint: $(VENV)/$(EXTRA).installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reports: $(VENV)/$(EXTRA).installed
	$(BIN)/python experiments/pretrained.py
	$(BIN)/effprobe run experiments/cpu.toml --out results/cpu --overwrite
	cp -r results/cpu/*-cpu results/cpu/vet-* reports/
	$(BIN)/python experiments/fashion_mnist.py cpu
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
	$(BIN)/python benchmarks/search_scoring.py
	$(BIN)/python benchmarks/search_predictions.py
	$(BIN)/python benchmarks/search_rescoring.py
	$(BIN)/python benchmarks/vet_verdicts.py
	$(BIN)/python benchmarks/real_samples.py
	$(BIN)/python benchmarks/sweep_resume.py
	$(BIN)/python benchmarks/large_inputs.py

gpu: $(VENV)/gpu.installed
	PYTHON=$(BIN)/python experiments/gpu.sh

# The two ONNX Runtime wheels overwrite each other, so switching removes both first.
$(VENV)/%.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	rm -f $(VENV)/*.installed
	$(BIN)/python -m pip uninstall --quiet --quiet --yes onnxruntime onnxruntime-gpu
	$(BIN)/python -m pip install --editable ".[$*,dev]" $(PINS)
	touch $@
