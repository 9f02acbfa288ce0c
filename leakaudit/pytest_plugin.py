"""The `no_leaks` fixture. Imports are deferred, because pytest loads this in every session."""

import inspect
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from leakaudit.api.tracing import Tracer
    from leakaudit.engine.findings import Finding


@pytest.fixture
def no_leaks(request: pytest.FixtureRequest) -> Iterator[Tracer]:
    """Trace the test, and fail it if data leakage is detected."""
    from leakaudit.api.tracing import Tracer

    tracer = Tracer()
    tracer.script = str(request.path)
    with tracer:
        yield tracer


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any]:
    """Mark a passing test as failed if its `no_leaks` tracer detected leakage.

    Raising during fixture teardown would instead report an error next to a passed test.
    """
    result = (yield).get_result()
    tracer = getattr(item, "funcargs", {}).get("no_leaks")
    if (
        tracer is not None
        and call.when == "call"
        and result.passed
        and (leaks := _find_test_leaks(tracer, item))
    ):
        from leakaudit.output.text import render_findings

        result.outcome, result.longrepr = "failed", render_findings(leaks).rstrip()


def _find_test_leaks(tracer: Tracer, item: Any) -> list[Finding]:
    """Return the leaks that were observed at runtime or lie on lines of the test `item`.

    The static scan covers the entire file, so findings in other tests are filtered out.
    """
    report, (lines, first_line) = tracer.report(), inspect.getsourcelines(item.function)
    test_lines = {
        (Path(item.path).name, line) for line in range(first_line, first_line + len(lines))
    }
    traced = (call.location for call in report.call_trace.calls) if report.call_trace else ()
    test_lines.update((Path(location.path).name, location.line) for location in traced)
    return [
        leak
        for leak in report.leaks()
        if "runtime" in leak.evidence
        or any(
            (Path(p.location.path).name, p.location.line) in test_lines
            for p in leak.labelled_locations
        )
    ]
