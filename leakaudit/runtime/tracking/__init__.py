"""Tracks the lineage and the concrete rows of runtime objects."""
