"""Samples: one reader for each format, their preprocessing, and generated stand-ins."""
