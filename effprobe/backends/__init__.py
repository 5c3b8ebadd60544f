"""One file per runtime: load a model and call it. No clocks and no statistics."""
