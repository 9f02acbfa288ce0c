"""Report the progress of the reruns on standard error."""

import sys
import time

import click


def _format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class RerunProgress:
    def __init__(self, first_run_seconds: float, workers: int) -> None:
        self._seconds_per_rerun, self._worker_count = first_run_seconds, workers
        self._total_count = self._completed_count = 0
        self._start_time = self._last_print_time = time.monotonic()
        self._is_terminal = sys.stderr.isatty()

    def set_remaining_count(self, rerun_count: int) -> None:
        """Set the number of remaining reruns to `rerun_count`."""
        is_first, self._total_count = not self._total_count, self._completed_count + rerun_count
        if is_first and rerun_count:
            self._print_status()

    def record_completion(self) -> None:
        self._completed_count += 1
        now = time.monotonic()
        self._seconds_per_rerun = (now - self._start_time) / -(
            -self._completed_count // self._worker_count
        )
        if self._completed_count < self._total_count and (
            self._is_terminal or now > self._last_print_time + 10
        ):
            self._print_status()

    def _print_status(self) -> None:
        self._last_print_time, rounds = (
            time.monotonic(),
            -(-(self._total_count - self._completed_count) // self._worker_count),
        )
        remaining = _format_duration(rounds * self._seconds_per_rerun)
        self.print_message(
            f"measuring: {self._completed_count} of {self._total_count} reruns done, "
            f"about {remaining} to go",
            "",
        )

    def print_summary(self) -> None:
        if self._total_count:
            elapsed = _format_duration(time.monotonic() - self._start_time)
            self.print_message(
                f"measuring: {self._completed_count} "
                f"rerun{'s' * (self._completed_count != 1)} took {elapsed}"
            )

    def print_message(self, text: str, end: str = "\n") -> None:
        click.echo(f"\r\x1b[K{text}{end}" if self._is_terminal else f"{text}\n", err=True, nl=False)
