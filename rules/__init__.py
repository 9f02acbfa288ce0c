"""Data only: one Markdown page per rule, and in `libraries/` one TOML file per library."""
