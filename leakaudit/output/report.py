"""Define `leakaudit.Report`, an audit result with methods that render and save it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike

from leakaudit.engine.report import AuditResult
from leakaudit.engine.rules import Level
from leakaudit.errors import AuditError, LeakError
from leakaudit.output import render_report
from leakaudit.output.destinations import write_output_file
from leakaudit.output.text import render_findings, render_unreadable_files


@dataclass(frozen=True, repr=False)
class Report(AuditResult):
    """The findings of an audit, and the checklist of what it verified."""

    measure_callback: Callable[[Report], Report] | None = field(default=None, compare=False)
    """The implementation of `measure`, or None unless a traced model was audited."""

    def __repr__(self) -> str:
        return f"<Report: {self.verdict}>"

    def _repr_html_(self) -> str:
        from leakaudit.output.html import render_notebook_output  # jinja2 is slow to import

        return render_notebook_output(self)

    def measure(self) -> Report:
        """Return a copy with the corrected score of each leak that can be measured in memory."""
        if self.measure_callback is None:
            raise AuditError(
                "only a traced model can be measured here: use `leakaudit run --measure`"
            )
        return self.measure_callback(self)

    def raise_for_leaks(self, level: Level = "warning") -> None:
        """Raise `LeakError` for findings at `level`, or else `AuditError` for unreadable files."""
        if leaks := self.leaks(level):
            raise LeakError(f"{self.verdict}\n\n{render_findings(leaks)}".rstrip())
        if self.unreadable_files:
            raise AuditError(render_unreadable_files(self).rstrip())

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """Return the report as JSON, and also write it to `path` unless that is None."""
        return self._export_text("json", path)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return the report as a self-contained HTML page, and write it to `path` unless None."""
        return self._export_text("html", path)

    def _export_text(self, output_format: str, path: str | PathLike[str] | None) -> str:
        text = render_report(self, output_format)
        if path is not None:
            write_output_file(text, path, self.protected_paths)
        return text
