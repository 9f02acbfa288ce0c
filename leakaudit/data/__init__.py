"""Checks on data values, shared by `run` and `check`.

This package depends only on `leakaudit.records` and `leakaudit.heuristics`.
"""
