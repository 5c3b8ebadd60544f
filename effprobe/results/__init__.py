"""Typed records, their statistics, saving and loading. Imports neither runtime."""
