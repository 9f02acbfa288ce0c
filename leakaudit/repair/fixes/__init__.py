"""Implements the repair strategies, each of which builds a patch for one finding."""
