"""The scan pipeline: discovers files, analyses them and merges the results into a report.

This package connects the static front end to the engine.
"""
