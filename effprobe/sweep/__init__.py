"""Saved sets of comparisons, on one machine or on several."""
