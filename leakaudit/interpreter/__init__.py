"""The abstract interpreter of the IR.

The classes in `objects`, `expressions`, `statements`, `decorators`, `modules` and `external_code`
form an inheritance chain, in that order. The other modules provide the operations on containers,
strings, operators and built-in functions that these classes call.
"""
