"""Inserts probes into user code as it is compiled."""
