"""The version of leakaudit."""

__version__ = "0.1.0"
