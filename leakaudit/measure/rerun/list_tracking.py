"""Track the rows of a list that is extended once per fold, which only measurement needs."""

from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.runtime.tracking.axes import concatenate_axes
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter


def record_list_extension(state: ShadowInterpreter, operation: ReplayableOperation) -> None:
    is_extended = operation.name == "extend" or (operation.kind, operation.name) == ("update", "+")
    if not (is_extended and isinstance(pooled := operation.receiver, list)):
        return
    tag, metadata = (
        state.side_table.get_tag(operation.operands[-1]),
        state.side_table.get_metadata(pooled),
    )
    if tag and tag.axes and metadata and metadata.predictions:
        combined = concatenate_axes([*filter(None, [metadata.source_axis]), tag.axes[0]])
        metadata.source_axis = combined if combined.size == len(pooled) else None
