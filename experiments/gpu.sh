#!/usr/bin/env bash
# Everything that needs a GPU: the CUDA tests, then the GPU reports.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

# Without a GPU the tests would all be skipped, and pass.
"$python" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no GPU.")'
"$python" -m pytest tests/test_cuda.py
"$python" experiments/guidelines.py cuda
"$python" experiments/whole_networks.py cuda
"$python" experiments/time_shares.py cuda
