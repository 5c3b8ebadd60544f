"""The search for a network with cheaper blocks."""
