#!/usr/bin/env bash
# Everything that needs a GPU: the CUDA tests, the GPU reports, and the benchmarks of the search.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

# Without a GPU the tests would all be skipped, and pass.
"$python" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no GPU.")'
"$python" -m pytest tests/test_cuda.py
"$python" -m effprobe run experiments/cuda.toml --out results/cuda --overwrite
cp -r results/cuda/*-cuda reports/
data=$(cd tests && "$python" -c 'import fashion; print(fashion.folder())')
for benchmark in search_scoring search_predictions search_rescoring; do
    "$python" "benchmarks/$benchmark.py" --device cuda --data "$data"
done
FASHION_MNIST=$data "$python" experiments/fashion_mnist.py cuda
FASHION_MNIST=$data "$python" experiments/proxies.py cuda
