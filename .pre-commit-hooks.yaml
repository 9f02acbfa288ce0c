- id: leakaudit
  name: leakaudit
  description: Block data leakage in Python analysis scripts and notebooks.
  entry: leakaudit scan --fail-on error
  language: python
  # Any Python from 3.14 on that is on PATH, whichever version pre-commit itself runs on.
  language_version: python~=3.14
  types_or: [python, jupyter]
  # One process sees all the files, so it can link a script to the one that reads its output.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
