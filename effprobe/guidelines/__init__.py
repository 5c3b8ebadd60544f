"""The experiments, one file each, and the answers drawn from their timings."""
