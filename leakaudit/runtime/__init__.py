"""Trace a running analysis and record which rows each fit receives.

For each concrete operation, the tracer performs the abstract operation of the static front end, so
both use the same catalogue and produce the same `AnalysisRecords`. Tracing adds the identity of the
rows on every axis.

`instrumentation` inserts probes into user code and `hooks` patches libraries. Both send events to
`tracking`. The entry points are `runner` and the `api` package, and `session_report` builds the
report.
"""
