"""Time for each layer, and the machine's limits."""
