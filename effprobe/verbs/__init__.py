"""The Python API: each verb joins planning, timing and reporting."""
