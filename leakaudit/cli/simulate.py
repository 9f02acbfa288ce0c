"""Implement the `leakaudit simulate` command.

The scenarios are imported lazily, because they depend on scikit-learn.
"""

import sys
from collections.abc import Iterator, Sequence

import click

from leakaudit.cli.console import write_stdout
from leakaudit.errors import AuditError
from leakaudit.output.destinations import check_destination, write_output_file


@click.command("simulate")
@click.argument("name", required=False)
@click.option("--seed", default=0, metavar="N", show_default=True, help="The random seed.")
@click.option("--replicates", type=int, metavar="N", help="How often to generate data and fit.")
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change a parameter of the scenario. May be repeated.",
)
@click.option("--parameters", is_flag=True, help="List the scenario's parameters, and run nothing.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "html"]),
    default="text",
    show_default=True,
    help="The form of the results.",
)
@click.option("--output", metavar="FILE", help="Write the results here, and not to the terminal.")
def run_simulate_command(
    name: str | None,
    seed: int,
    replicates: int | None,
    assignments: tuple[str, ...],
    parameters: bool,
    output_format: str,
    output: str | None,
) -> None:
    """Show what a leak does to a score, or list the scenarios."""
    if name is None and (
        assignments or parameters or replicates is not None or output_format == "html"
    ):
        raise AuditError("name a scenario; `leakaudit simulate` alone lists them")
    if parameters and output_format == "html":
        raise AuditError("--parameters lists as text or json")
    overrides = dict(map(_parse_assignment, assignments))
    if output and output != "-":
        check_destination(output)

    from leakaudit import scenarios
    from leakaudit.scenarios import registry, rendering

    try:
        if name is None:
            text = rendering.render_scenarios(output_format)
        elif parameters:
            text = rendering.render_parameters(
                registry.configure_scenario(name, overrides), output_format
            )
        else:
            scenario = registry.configure_scenario(name, overrides)
            simulation = scenarios.simulate(
                scenario, seed=seed, replicates=replicates, progress=_iterate_with_progress_bar
            )
            text = rendering.render_simulation(simulation, output_format)
    except scenarios.ScenarioError as error:
        raise AuditError(str(error)) from error
    except MemoryError as error:
        raise AuditError("there is not enough memory for a simulation of this size") from error
    if output and output != "-":
        write_output_file(text, output)
    else:
        write_stdout(text, is_document=output_format != "text")


def _parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise AuditError(f"--set takes NAME=VALUE, not {text!r}")
    return name.strip().replace("-", "_"), value.strip()


def _iterate_with_progress_bar[Item](replicates: Sequence[Item]) -> Iterator[Item]:
    if not sys.stderr.isatty():
        yield from replicates
        return
    with click.progressbar(replicates, label="replicates", show_pos=True, file=sys.stderr) as bar:
        yield from bar
