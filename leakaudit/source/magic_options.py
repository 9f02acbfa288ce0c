"""Parses the arguments of the magics that run code, as IPython and rpy2 do."""

import keyword
import re

_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|\S+)"""


def _build_options_pattern(getopt_spec: str) -> str:
    """Return a pattern for the leading options that `getopt` accepts under `getopt_spec`."""
    flags = "".join(re.findall(r"\w(?!:)", getopt_spec))
    with_value = "".join(re.findall(r"\w(?=:)", getopt_spec))
    option = rf"-[{flags}]*[{with_value}][ \t]*{_VALUE}|-[{flags}]+"
    return rf"(?:[ \t]+(?:{option})(?!\S))*+(?:[ \t]+--(?!\S))?"


def _build_long_option_pattern(name: str) -> str:
    """Return a pattern for `--name` and for each abbreviation that `argparse` accepts."""
    return f"--(?:{'|'.join(name[:length] for length in range(len(name), 0, -1))})"


TIME_OPTION = re.compile(rf"[ \t]{_build_long_option_pattern('no-raise-error')}(?!\S)")
"""Matches the `--no-raise-error` option of `%time`, which may also follow the statement."""

_STATEMENT_MAGICS = {
    "time": f"(?:[ \t]*{TIME_OPTION.pattern})*+",
    "timeit": _build_options_pattern("n:r:tcp:qov:"),
    "prun": _build_options_pattern("D:l:rs:T:q"),
    "memit": _build_options_pattern("r:t:i:coq"),
    "debug": rf"(?:[ \t]+(?:-b|{_build_long_option_pattern('breakpoint')})[ \t=]*{_VALUE})*+",
}
STATEMENT_MAGIC = re.compile(
    rf"%{{0,2}}(?:{'|'.join(map(''.join, _STATEMENT_MAGICS.items()))})[ \t]+(?=\S)"
)
"""Matches a magic and its options, up to the statement that it runs."""

_RUN = re.compile(
    rf"%?run{_build_options_pattern('nidtN:b:pD:l:rs:T:eG')}[ \t]+"
    r"""(?:-[nidtpreG]*m[ \t]*([\w.]+)|"([^"\n]+)"|'([^'\n]+)'|([^\s"'-]\S*))"""
)

_FOREIGN_MAGIC = re.compile(r"%%?(R|octave)(pull|get|_pull)?(?!\S)((?:.*\\\n)*.*)")
_VARIABLE_OPTION = re.compile(r"(?<!\S)(?:-([io])[ \t]*|--(in|out)put[ \t=]+)([\w.,=]+)")


def parse_run_path(text: str, position: int) -> str | None:
    """Return the path of the file that a `%run` at `position` executes, if there is one."""
    match = _RUN.match(text, position)
    if match is None:
        return None
    return match[1].replace(".", "/") + ".py" if match[1] else match[2] or match[3] or match[4]


def parse_foreign_magic(text: str, position: int) -> tuple[str, list[str], list[str]] | None:
    """Return the language, input variables and output variables of a magic such as `%R`."""
    match = _FOREIGN_MAGIC.match(text, position)
    if match is None:
        return None
    language, command, arguments = match.groups()
    inputs: list[str] = []
    outputs = arguments.split() if command in ("pull", "_pull") else []
    for short_name, long_name, value in _VARIABLE_OPTION.findall(arguments):
        if (short_name or long_name).startswith("i"):  # `-i r_name=python_name` renames
            inputs += (item.rpartition("=")[2] for item in value.split(","))
        else:
            outputs += value.split(",")
    return language, _filter_variable_names(inputs), _filter_variable_names(outputs)


def _filter_variable_names(names: list[str]) -> list[str]:
    return [name for name in names if name.isidentifier() and not keyword.iskeyword(name)]
