"""Loading and validation of the `[tool.leakaudit]` settings."""
