"""Results into tables and figures, once, then one file per format."""
