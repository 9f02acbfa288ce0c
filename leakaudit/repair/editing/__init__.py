"""Applies edits to source text, and writes files and diffs."""
