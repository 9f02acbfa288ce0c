"""Starts, executes and verifies the reruns of an analysis."""
