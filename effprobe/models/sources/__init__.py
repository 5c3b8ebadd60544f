"""One file for each place that a PyTorch model can come from."""
