"""Keeps a rerun from changing files, and replays the inputs of the first run."""
