"""Analyses the file that is being repaired, and checks the preconditions of repairs."""
