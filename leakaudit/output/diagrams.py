"""Compute the geometry of the HTML report's diagrams, which the templates draw as SVG."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from leakaudit.engine.facts import EvaluationSet, LearnedOperation, RowMap
from leakaudit.engine.findings import Finding
from leakaudit.engine.report import AuditResult
from leakaudit.records import Association, Location

_LEFT_X, _CENTRE_X, _RIGHT_X = 84, 176, 268
_ROW_SPACING, _HALF_HEIGHT, _HALF_WIDTH = 56, 19, 80
_MAX_NODES_PER_COLUMN = 4
_MAX_DIAGRAMS = 6
_MAX_LABEL_LENGTH = 22


class DiagramNode(NamedTuple):
    x: int
    y: int
    title: str
    caption: str
    css_class: str = ""


class FlowDiagram(NamedTuple):
    height: int
    nodes: list[DiagramNode]
    edges: list[str]
    leak_edges: list[str]
    """The SVG paths of the arrows that mark leaks of held-out rows."""
    description: str


def truncate_label(text: str, max_length: int = _MAX_LABEL_LENGTH) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _format_line_number(location: Location | None) -> str:
    cell = f"cell {location.cell}, " if location and location.cell else ""
    return f"{cell}line {location.line}" if location else ""


def find_leaks_affecting_set(report: AuditResult, evaluation_set: EvaluationSet) -> list[Finding]:
    def get_line_keys(locations: Sequence[Location]) -> set[object]:
        return {location[:3] for location in locations}

    score_lines = get_line_keys([score.location for score in evaluation_set.scores])
    return [
        f
        for f in report.leaks()
        if score_lines & get_line_keys([labelled.location for labelled in f.labelled_locations])
    ]


def select_diagram_sets(report: AuditResult) -> list[EvaluationSet]:
    """Return at most `_MAX_DIAGRAMS` evaluation sets of `report` that have operations.

    Sets with a leak sort first. Within each group, sets that an independent test set follows sort
    last.
    """
    sets = [evaluation_set for evaluation_set in report.sets if evaluation_set.operations]
    return sorted(sets, key=lambda s: (not find_leaks_affecting_set(report, s), s.is_followed))[
        :_MAX_DIAGRAMS
    ]


def _build_node_column(
    operations: list[LearnedOperation], x: int, top: int, leak_lines: set[object]
) -> list[DiagramNode]:
    """Return a column of nodes for at most `_MAX_NODES_PER_COLUMN` of `operations`.

    Operations on `leak_lines` have priority, followed by the last operation.
    """
    ranked = sorted(
        operations, key=lambda o: (o.location[:3] not in leak_lines, o is not operations[-1])
    )
    shown = [operation for operation in operations if operation in ranked[:_MAX_NODES_PER_COLUMN]]
    nodes = []
    for index, operation in enumerate(shown):
        is_leak = operation.saw_held_out == "yes" and operation.location[:3] in leak_lines
        is_unverified = operation.saw_held_out == "unknown" or operation.role == "unseen"
        css_class = "leak" if is_leak else "unknown" if is_unverified else ""
        omitted_count = len(operations) - len(shown) if operation is shown[-1] else 0
        caption = _format_line_number(operation.location) + (
            f", and {omitted_count} more"
            if omitted_count
            else ", not verified" * (css_class == "unknown")
        )
        nodes.append(DiagramNode(x, top + index * _ROW_SPACING, operation.name, caption, css_class))
    return nodes


def build_flow_diagram(report: AuditResult, evaluation_set: EvaluationSet) -> FlowDiagram:
    findings = find_leaks_affecting_set(report, evaluation_set)
    kinds, leak_lines = {item.kind for item in findings}, {item.location[:3] for item in findings}
    columns: dict[str, list[LearnedOperation]] = {"both sides": [], "training": [], "held out": []}
    for item in evaluation_set.operations:
        has_column = item.role != "model" and item.learned_from in columns
        columns[item.learned_from if has_column else "training"].append(item)
    has_predictor_leak = "predictor" in kinds or any(f.rule == "look-ahead" for f in findings)
    source = evaluation_set.sources[0].rpartition("/")[2] if evaluation_set.sources else "data"
    caption = "holds what is not yet known" if has_predictor_leak else "all rows"
    head = [DiagramNode(_CENTRE_X, 22, source, caption, "leak" * has_predictor_leak)]
    head += _build_node_column(
        columns["both sides"], _CENTRE_X, head[-1].y + _ROW_SPACING, set(leak_lines)
    )
    head.append(
        DiagramNode(
            _CENTRE_X, head[-1].y + _ROW_SPACING, "split", _format_line_number(evaluation_set.split)
        )
    )
    top = head[-1].y + _ROW_SPACING + 8
    fold_label = "fold by fold" * any(item.in_folds for item in evaluation_set.operations)
    size = ", ".join(
        filter(None, [f"{evaluation_set.size:,} rows" if evaluation_set.size else "", fold_label])
    )
    left = [
        DiagramNode(_LEFT_X, top, "training", ""),
        *_build_node_column(columns["training"], _LEFT_X, top + _ROW_SPACING, set(leak_lines)),
    ]
    right = [
        DiagramNode(_RIGHT_X, top, "held out", size, "held"),
        *_build_node_column(columns["held out"], _RIGHT_X, top + _ROW_SPACING, set(leak_lines)),
    ]
    last_score = evaluation_set.scores[-1]
    score_node = DiagramNode(
        _CENTRE_X,
        max(left[-1].y, right[-1].y) + _ROW_SPACING + 8,
        last_score.metric,
        _format_line_number(last_score.location),
    )
    chains = (head, [head[-1], *left, score_node], [head[-1], *right, score_node])
    edges = [_build_edge_path(a, b) for chain in chains for a, b in pairwise(chain)]
    leak_edges = [
        _build_leak_edge_path(right[0], node)
        for node in (*head[1:], *left)
        if node.css_class == "leak"
    ]
    if any(f.rule in ("group-split", "duplicate-rows", "time-order") for f in findings):
        leak_edges.append(f"M{_RIGHT_X - _HALF_WIDTH + 14} {top + _HALF_HEIGHT}q-26 30 -52 2")
    if "reuse" in kinds:
        leak_edges.append(
            f"M{_CENTRE_X - _HALF_WIDTH} {score_node.y}H24V{left[-1].y + _HALF_HEIGHT + 2}"
        )
    rule_ids = ", ".join(dict.fromkeys(item.rule for item in findings))
    steps = ", then ".join(node.title for node in (*head, *left[1:], score_node))
    description = f"{steps}. " + (f"Leaks: {rule_ids}." if rule_ids else "No leak is marked.")
    return FlowDiagram(
        score_node.y + _HALF_HEIGHT + 3,
        [*head, *left, *right, score_node],
        edges,
        leak_edges,
        description,
    )


def _build_edge_path(source: DiagramNode, target: DiagramNode) -> str:
    start, stop = source.y + _HALF_HEIGHT, target.y - _HALF_HEIGHT
    if source.x == target.x:
        return f"M{source.x} {start}V{stop}"
    return f"M{source.x} {start}V{stop - 16}H{target.x}V{stop}"


def _build_leak_edge_path(held_out: DiagramNode, step: DiagramNode) -> str:
    end_x = step.x + _HALF_WIDTH + 2
    if step.y < held_out.y:
        return f"M{held_out.x + 56} {held_out.y - _HALF_HEIGHT}V{step.y}H{end_x}"
    return f"M{held_out.x - 56} {held_out.y + _HALF_HEIGHT}V{step.y}H{end_x}"


class BinSegment(NamedTuple):
    """A run of adjacent bins with the same `code`, in percent of the strip's width."""

    start: float
    width: float
    code: str


def compute_bin_segments(cells: str) -> list[BinSegment]:
    segments, start = [], 0.0
    for code, group in groupby(cells):
        segments.append(
            BinSegment(
                round(start, 2), round(width := 100 * len(list(group)) / len(cells), 2), code
            )
        )
        start += width
    return segments


def describe_row_map(row_map: RowMap) -> str:
    leaking = dict.fromkeys(strip.name for strip in row_map.strips if "x" in strip.cells)
    return f"{', '.join(leaking)} saw held-out rows." if leaking else "No fit saw a held-out row."


def compute_axis_position(association: Association, value: float) -> float:
    """Return `value` scaled to the range 0 to 100, where 50 means no association."""
    return round(100 * (value if association.measure == "AUC" else (value + 1) / 2), 1)
