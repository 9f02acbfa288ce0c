"""Collects the literals that a report may quote without masking."""

from leakaudit.domain.lineage import get_field_names
from leakaudit.domain.recorder import Recorder
from leakaudit.passes.predictors import get_schema_column_names
from leakaudit.records import Block, Rows


def collect_known_literals(recorder: Recorder) -> frozenset[str]:
    """Return the option values, and the column names of the tables that models are trained on.

    The columns of a transposed table are samples. Its rows are not a model's, so they are left out.
    """
    known = set(recorder.options)
    sample_blocks: dict[object, Block] = {}
    for model in (
        pending for pending in recorder.pending_operations.values() if pending.role == "model"
    ):
        sample_blocks.update(
            ((block.source, block.joined_sources), block) for block in model.rows.blocks
        )
        if model.training_inputs and model.training_inputs.schema:
            known.update(get_schema_column_names(recorder, model.training_inputs.schema))
        # Several names may be the keys of a dict with one entry for each sample.
        if len(outcome_names := get_field_names(model.target or frozenset())) == 1:
            known.update(outcome_names)
    samples = Rows(tuple(sample_blocks.values()))
    for source, names in recorder.column_names.items():
        if samples.shares_source(Rows((Block(source),))):
            known.update(names)
    return frozenset(known)
