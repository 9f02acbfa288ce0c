"""Derives facts from `AnalysisRecords`, matches them to rules, and builds the checklist.

It depends on neither libcst nor any modelling library.
"""
