"""Architectures, described so that any process can build them."""
