"""Masks identifiers, secrets and paths in the text of a report."""
