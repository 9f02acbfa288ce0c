"""Extracts code from the magics of an exported notebook, which pass it as string arguments."""

from leakaudit.ir.nodes import Attribute, CallExpression, Literal, Name
from leakaudit.source.magics import mask_cell


def extract_magic_code(call: CallExpression) -> str | None:
    """Return the Python code in `call`, or None if it is not an exported magic.

    An example of such a call is `get_ipython().run_cell_magic("time", "", "f(x)")`.
    """
    match call.callee:
        case Attribute(owner=CallExpression(callee=Name("get_ipython")), name=method):
            match method, call.args:
                case "run_cell_magic", (Literal(name), Literal(line), Literal(body)):
                    return mask_cell(f"%%{name} {line}\n{body}")
                case "run_line_magic", (Literal(name), Literal(line)):
                    return _mask_line_magic(f"{name} {line}")
                case "system", (Literal(line),):
                    return mask_cell(f"!{line}")
                case "magic", (Literal(line),):
                    return _mask_line_magic(line)
    return None


def _mask_line_magic(magic: object) -> str:
    """Return the line magic `magic` as Python, without the padding that preserves columns."""
    return mask_cell(f"%{magic}").removeprefix("0;").lstrip()
