"""The networks that effprobe builds itself."""
