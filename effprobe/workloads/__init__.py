"""What one timed call is, and which values it gets."""
