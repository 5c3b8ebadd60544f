"""Parameters, multiply-adds and memory traffic."""
