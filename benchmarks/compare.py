"""Diff the findings and checklists of two commits over real code.

    python benchmarks/compare.py OLD NEW PATH...

OLD and NEW are git revisions, or `.` for the working tree. Each PATH is one scan: a file, or a
directory that is scanned from its root. With `--run`, each PATH is a script that is executed and
traced, so pass only code that you trust. The exit code is 1 if any result differs.
"""

import difflib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click

ROOT = Path(__file__).resolve().parent.parent
TIMED_OUT = ["timed out"]


def export_revision(revision: str, directory: Path) -> None:
    """Write the package at `revision` into `directory`, laid out as it is installed."""
    if revision == ".":
        for name in ("leakaudit", "rules"):
            shutil.copytree(ROOT / name, directory / name)
    else:
        command = ["git", "-C", str(ROOT), "archive", revision, "leakaudit", "rules"]
        archive = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if archive.returncode:
            raise click.BadParameter(f"cannot export revision {revision!r}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as members:
            members.extractall(directory)
    (directory / "rules").rename(directory / "leakaudit" / "rules")


def format_location(location: dict[str, Any] | None) -> str:
    values = (location[key] for key in ("path", "cell", "line", "column")) if location else ()
    return ":".join(str(value) for value in values if value is not None)


def summarize_audit(audit: dict[str, Any]) -> Iterator[str]:
    """Yield one line for each finding, checklist step, gap and unread file in `audit`."""
    for section in ("findings", "suppressed", "allowed"):
        for finding in audit[section]:
            related = " ".join(
                format_location(related_item["location"]) for related_item in finding["related"]
            )
            yield (
                f"{section} {format_location(finding['location'])} "
                f"{finding['level']}[{finding['rule']}] {finding['message']}; related {related}; "
                f"{'+'.join(finding['evidence'])}; rows {finding['rows']}; {finding['fingerprint']}"
            )
    for step in audit["checklist"]:
        yield f"step {step['step']} {step['status']}"
        for gap in step["gaps"]:
            location = format_location(gap["location"]) or gap["path"]
            yield f"step {step['step']} gap {location} {gap['reason']}"
    for file in audit["files"]:
        if file["status"] != "analysed":
            yield f"file {file['path']} {file['status']} {file['reason']}"


def audit_path(package_directory: Path, is_run: bool, timeout: float, path: Path) -> list[str]:
    """Return the summary of `path`, audited by the package in `package_directory`."""
    directory, name = (path, ".") if path.is_dir() else (path.parent, path.name)
    environment = os.environ | {"PYTHONPATH": str(package_directory), "LEAKAUDIT_NO_CACHE": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as output_directory:
        output = Path(output_directory, "audit.json")
        # -P keeps the audited directory off sys.path, so that a scan imports nothing from it.
        command = [sys.executable, "-P", "-m", "leakaudit", "run" if is_run else "scan"]
        with subprocess.Popen(
            [*command, "--include-data", "--format", "json", "--output", output, name],
            cwd=directory,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                _, errors = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return TIMED_OUT
        if not output.exists():
            raise click.ClickException(f"{path}: no audit was written\n{errors}")
        return list(summarize_audit(json.loads(output.read_text("utf-8"))))


@click.command(help=__doc__)
@click.argument("old")
@click.argument("new")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--run", "is_run", is_flag=True, help="Execute and trace each script.")
@click.option("--timeout", default=90.0, show_default=True, help="Seconds for each audit.")
@click.option("--jobs", default=1, show_default=True, help="Audits to run at once.")
def main(
    old: str, new: str, paths: tuple[Path, ...], is_run: bool, timeout: float, jobs: int
) -> None:
    summaries = []
    for revision in (old, new):
        with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(jobs) as pool:
            export_revision(revision, Path(directory))
            summaries.append(
                list(pool.map(partial(audit_path, Path(directory), is_run, timeout), paths))
            )
    changed_count = timeout_count = 0
    for path, before, after in zip(paths, *summaries, strict=True):
        if before == after == TIMED_OUT:
            timeout_count += 1
            click.echo(f"{path}: timed out under both revisions")
        elif before != after:
            changed_count += 1
            labels = f"{old} {path}", f"{new} {path}"
            click.echo("\n".join(difflib.unified_diff(before, after, *labels, n=0, lineterm="")))
    click.echo(f"{changed_count} of {len(paths)} paths differ; {timeout_count} not compared")
    sys.exit(bool(changed_count))


if __name__ == "__main__":
    main()
