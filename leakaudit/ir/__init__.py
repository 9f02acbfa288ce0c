"""Lowering of source text to an intermediate representation (IR).

Only the lowering and parser modules import libcst.
"""
