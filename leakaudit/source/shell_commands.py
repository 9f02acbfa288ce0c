"""Finds the scripts that a shell command runs."""

import re
from typing import NamedTuple

_SCRIPT_COMMAND = re.compile(
    r"""(?<![^\s;&|("'])(?:"""
    r"""(?:[^\s;&|]*/)?(?:i?python[\d.]*|\{sys\.executable\}"""
    r"""|torchrun|uv[ ]run|accelerate[ ]launch)"""
    r"""["']?(?:[ \t]+-(?![cm]\b)\S+)*[ \t]+"""
    r"""(?:-m[ \t]+(?P<module>[\w.]+)|["']?(?P<script>[^\s"';&|]+\.py)\b|-c\b|["']?[\0${])"""
    r"""|(?P<program>Rscript|R[ ]CMD[ ]BATCH|julia|matlab|octave|papermill)[ \t])"""
)
_TOOL_MODULES = frozenset(
    "black build ensurepip flake8 http ipykernel isort jupyter mypy nltk pip pylint pytest ruff "  # noqa: SIM905
    "setup spacy unittest uv venv zipfile".split()
)
"""The modules and scripts that maintain an environment or a project and run no analysis."""


class ScriptCommand(NamedTuple):
    """A command that runs analysis code. Both fields are None if it names no Python source."""

    text: str
    path: str | None
    module: str | None


def find_script_commands(command_line: str) -> list[ScriptCommand]:
    """Return the commands in `command_line` that run analysis code, in order."""
    commands = []
    for line in command_line.replace("\\\n", " ").split("\n"):
        for match in _SCRIPT_COMMAND.finditer(line.partition("#")[0]):
            name = (match["module"] or match["script"] or "").rpartition("/")[2]
            if name.partition(".")[0] not in _TOOL_MODULES:
                commands.append(ScriptCommand(match[0], match["script"], match["module"]))
    return commands
