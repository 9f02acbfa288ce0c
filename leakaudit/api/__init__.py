"""The Python API: `scan`, `trace`, `wrap`, `report` and the IPython extension."""
