"""The descriptions of library calls, loaded from TOML files."""
