"""Render simulations, scenario lists and parameter lists as text, JSON or HTML."""

import json
import textwrap
from collections.abc import Iterable, Sequence

from leakaudit.output.templating import create_template_environment
from leakaudit.scenarios.parameters import describe_parameters
from leakaudit.scenarios.plot_axis import PlotAxis
from leakaudit.scenarios.registry import SCENARIOS
from leakaudit.scenarios.scenario import Scenario
from leakaudit.scenarios.simulation import Simulation, SimulationResult
from leakaudit.version import __version__

_LINE_WIDTH = 100
_INTERPRETATION_NOTE = (
    "Expected comes from a formula, where there is one. Observed comes from generating data and "
    "fitting, and is the mean across replicates. About 1 in 20 of its 95% intervals misses by "
    "chance, and more with small samples, as the formulas for fitted models assume large ones."
)


def render_simulation(simulation: Simulation, output_format: str) -> str:
    """Return `simulation` in `output_format`, which is `text`, `json` or `html`."""
    return {"text": _render_text, "json": _render_json, "html": _render_html}[output_format](
        simulation
    )


def render_scenarios(output_format: str) -> str:
    if output_format == "json":
        entries = [{"name": s.name, "title": s.title, "rules": s.rules} for s in SCENARIOS.values()]
        return _serialize_json({"scenarios": entries})
    lines = _align_columns(
        [(scenario.name, scenario.title) for scenario in SCENARIOS.values()], "<<"
    )
    return "\n".join([*lines, "", "Run one with `leakaudit simulate NAME`.", ""])


def render_parameters(scenario: Scenario, output_format: str) -> str:
    rows = describe_parameters(scenario)
    if output_format == "json":
        entries = [
            {"name": name, "value": getattr(scenario, name), "about": description}
            for name, _, description in rows
        ]
        return _serialize_json({"scenario": scenario.name, "parameters": entries})
    lines = _align_columns(
        [(f"{name}={value}", description) for name, value, description in rows], "<<"
    )
    return "\n".join([*lines, "", "Change one with `--set NAME=VALUE`.", ""])


def _render_text(simulation: Simulation) -> str:
    scenario, panels = simulation.scenario, simulation.group_results_by_panel()
    rows = []
    for panel, results in panels.items():
        rows.append((panel.title, "expected", "observed", "95% interval"))
        rows += [(f"  {result.label}", *_format_result_cells(result)) for result in results]
    table = iter(_align_columns(rows, "<>><"))
    lines = [f"{scenario.name}: {scenario.title}", "", _wrap_text(scenario.explanation)]
    for panel, results in panels.items():
        lines += [
            "",
            *(next(table) for _ in range(len(results) + 1)),
            _wrap_text(panel.caption, "  = "),
        ]
    assignments = " ".join(f"{name}={value}" for name, value, _ in describe_parameters(scenario))
    run = f"Seed {simulation.seed}, {simulation.replicates} replicates, {assignments}"
    rules = f"Related rules: {', '.join(scenario.rules)}"
    return "\n".join([*lines, "", _wrap_text(_INTERPRETATION_NOTE), "", _wrap_text(run), rules, ""])


def _render_json(simulation: Simulation) -> str:
    results = [
        {"name": r.name, "expected": r.expected, "observed": r.observed, "interval": r.interval}
        for r in simulation.results
    ]
    return _serialize_json({"scenario": simulation.scenario.name, "results": results})


def _render_html(simulation: Simulation) -> str:
    environment = create_template_environment()
    environment.filters.update(
        format_result_cells=_format_result_cells, build_axis=PlotAxis.build_from_results
    )
    return environment.get_template("simulation.html").render(
        simulation=simulation,
        parameters=describe_parameters(simulation.scenario),
        interpretation_note=_INTERPRETATION_NOTE,
        version=__version__,
    )


def _format_result_cells(result: SimulationResult) -> tuple[str, str, str]:
    expected = "-" if result.expected is None else _format_number(result.expected)
    interval = " to ".join(map(_format_number, result.interval)) if result.interval else "exact"
    return expected, _format_number(result.observed), interval


def _format_number(value: float) -> str:
    digits = 4 if abs(value) < 10 else 2
    return f"{round(value, digits) + 0.0:.{digits}f}"


def _align_columns(rows: Sequence[Sequence[str]], alignments: Iterable[str]) -> list[str]:
    widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    layout = "  ".join(
        f"{{:{alignment}{width}}}" for alignment, width in zip(alignments, widths, strict=True)
    )
    return [layout.format(*row).rstrip() for row in rows]


def _wrap_text(text: str, prefix: str = "") -> str:
    indent = " " * len(prefix)
    return textwrap.fill(
        text, _LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent, break_on_hyphens=False
    )


def _serialize_json(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"
