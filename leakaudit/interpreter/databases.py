"""Recognises the calls that store rows in a database, and the queries that read them back."""

import re
from collections.abc import Sequence

from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.values import AbstractValue, get_string

_WRITE_METHODS = frozenset(["to_sql", "write_database", "to_gbq"])
_READ_FUNCTIONS = frozenset(
    "read_sql read_sql_query read_sql_table read_gbq read_database read_database_uri".split()  # noqa: SIM905
)
_QUERY_METHODS = frozenset(["execute", "executemany", "executescript", "sql", "query"])
_INSERTION = re.compile(
    r"""(?:\b(?:insert|replace)\b[\w\s]*?\binto|\bupdate(?=\s+\S+\s+set\b)"""
    r"""|\bcreate\b[\w\s]*?\b(?:table|view)(?:\s+if\s+not\s+exists)?(?=\s+\S+\s+as\b))"""
    r"""\s+["`\[]?([\w.\0]+)""",
    re.I,
)
_SELECTION = re.compile(r"\bselect\b", re.I)
_ANY_TABLE = ""


def find_written_tables(name: str, arguments: Sequence[AbstractValue]) -> set[str]:
    """Return the tables that a call of `name` with `arguments` fills. An unknown name is ""."""
    if name in _WRITE_METHODS:
        tables = [text for text in map(get_concrete_string, arguments[:1]) if text]
    elif name in _QUERY_METHODS and arguments:
        tables = _INSERTION.findall(get_string(arguments[0]) or "")
    else:
        return set()
    names = {_ANY_TABLE if "\0" in table else table.rpartition(".")[2].lower() for table in tables}
    return names or ({_ANY_TABLE} if name in _WRITE_METHODS else set())


def may_read_tables(name: str, arguments: Sequence[AbstractValue], tables: set[str]) -> bool:
    """Return whether a call of `name` with `arguments` may read one of `tables`."""
    query = get_string(arguments[0]) if arguments else None
    if not (name in _READ_FUNCTIONS or (name in _QUERY_METHODS and _SELECTION.search(query or ""))):
        return False
    if query is None or "\0" in query or _ANY_TABLE in tables:
        return bool(tables)
    return not tables.isdisjoint(re.findall(r"\w+", query.lower()))
