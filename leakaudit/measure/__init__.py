"""Compute the corrected score: the score that an analysis would report without a leak.

`driver` performs the first run, and `intervention_planning` derives an intervention for each leak.
`rerun` executes each rerun in a separate process, `interventions` modifies its calls, and `sandbox`
isolates it from the user's files. `in_memory` is the entry point for a wrapped estimator.

No module that is loaded before the first run imports numpy, because a script may configure threads
before that import.
"""

DEFAULT_MAX_FOLDS = 50
"""The default number of folds above which only a sample of the folds is measured."""
