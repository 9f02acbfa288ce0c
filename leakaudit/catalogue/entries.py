"""The catalogue of library semantics, loaded from `rules/libraries/*.toml` and user files.

Each entry describes the effect of a callable on the rows of its arguments.
"""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from leakaudit.catalogue.traits import TRAITS
from leakaudit.records import Role

FORMS_BY_ROLE: Mapping[str, frozenset[str]] = {
    role: frozenset(["", *forms.split()])
    for role, forms in {
        "source": "archive blank dataset draw open permutation positions generator expression",
        "split": "folds chunks sample cross-validate lengths subset stream directory",
        "row-wise": (
            "first concat beside stack transpose reshape frame array shape locate"
            " labels drop drop-missing fill lookup where member-of missing difference positions-of"
            " cases"
            " sort shuffle apply transformer assign rename insert pop query take merge group rows"
            " product outer operator batches view expressions alias over window distinct select"
            " named-column stored outcomes formula one-group shift carry windows within deduplicate"
            " spelling by-type pieces"
        ),
        "opaque": "",
        "reduces": "association two-sample pairwise decompose pivot aggregate einsum",
        "learns": "at-once in-place train pipeline union search optimiser frozen",
        "resamples": "at-once repeat",
        "metric": "estimator loss backward",
        "harmless": "write same partial clone stopper limits aggregation selector candidates",
    }.items()
}
"""The valid forms of each role. docs/libraries.md defines them."""

_ENTRY_TABLE_NAMES = ("function", "method", "property")


class CatalogueError(Exception):
    """Raised for an invalid or unreadable library file. The message is one line."""


@dataclass(frozen=True, eq=False)
class CatalogueEntry:
    """The semantics of one library function, method or property."""

    name: str
    role: str
    library: str = ""
    form: str = ""
    args: Mapping[str, list[int | str]] = field(default_factory=dict)
    """The position and keyword names of each logical argument, such as `data` or `axis`."""
    step: Role | None = None
    supervised: bool = False
    axis: int | None = None
    writes: str | None = None
    traits: tuple[str, ...] = ()
    stateless_when: Mapping[str, object] = field(default_factory=dict)
    """The keyword values that together make the output independent of the training rows."""


class Catalogue:
    """An index of entries by library and unqualified name.

    A class that moves to another submodule therefore keeps its entry.
    """

    def __init__(self) -> None:
        self.functions: dict[str, list[tuple[str, list[str], CatalogueEntry]]] = {}
        self.methods: dict[str, CatalogueEntry] = {}
        self.properties: dict[str, CatalogueEntry] = {}
        self.default_entries: dict[str, CatalogueEntry | None] = {}
        self.file_names: dict[str, str] = {}
        """The name of the file that set each library's `otherwise` role."""
        self._lookup_cache: dict[str, CatalogueEntry | None] = {}

    def has_library(self, module: str) -> bool:
        return module.partition(".")[0] in self.default_entries

    def get_function(self, path: str) -> CatalogueEntry | None:
        """Return the entry for the dotted `path`, or None.

        An empty first component matches any library.
        """
        if path not in self._lookup_cache:
            self._lookup_cache[path] = self._find_best_entry(*path.split("."))
        return self._lookup_cache[path]

    def get_method(self, name: str) -> CatalogueEntry:
        """Return the entry for the table method `name`, which is opaque if it is not listed."""
        return self.methods.get(name) or CatalogueEntry(name, "opaque")

    def list_assumed_calls(self) -> list[tuple[str, CatalogueEntry]]:
        """Return each looked-up path that got its library's `otherwise` entry, with that entry."""
        entries = sorted(self._lookup_cache.items())
        return [(path, entry) for path, entry in entries if entry and entry.name == "*"]

    def _find_best_entry(self, root: str, *names: str) -> CatalogueEntry | None:
        matches = [
            (len(packages), -order, entry)
            for order, (module, packages, entry) in enumerate(
                self.functions.get(names[-1] if names else root, ())
            )
            if (root == module and set(packages) <= set(names))
            or (not root and "generic-name" not in entry.traits and not packages)
        ]
        return max(matches)[2] if matches else self.default_entries.get(root)

    def add_library(self, library: Mapping[str, Any], file_name: str) -> None:
        """Add the entries of `library`, parsed from `file_name`, overriding existing entries."""
        if unknown_keys := set(library) - {"modules", "otherwise", *_ENTRY_TABLE_NAMES}:
            raise ValueError(f"unknown key {min(unknown_keys)!r}")
        modules = _parse_name_list(library.get("modules"), "modules")
        if "otherwise" in library:
            default = next(
                _parse_entries({"names": ["*"], "role": library["otherwise"]}, modules[0])
            )[1]
            self.default_entries.update(dict.fromkeys(modules, default))
            self.file_names[modules[0]] = file_name
        for module in modules:
            self.default_entries.setdefault(module, None)
        for table in _ENTRY_TABLE_NAMES:
            for group in library.get(table, ()):
                for packages, entry in _parse_entries(group, modules[0]):
                    if table == "function":
                        overloads = self.functions.setdefault(entry.name, [])
                        overloads[:0] = [(module, packages, entry) for module in modules]
                    else:
                        (self.methods if table == "method" else self.properties)[entry.name] = entry


_ENTRY_KEYS = {item.name for item in fields(CatalogueEntry)} - {"name", "library"} | {"names"}


def _parse_name_list(value: object, key: str) -> list[str]:
    names = value.split() if isinstance(value, str) else value
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise ValueError(f"{key!r} must list some names")
    return names


def _parse_traits(traits: object) -> tuple[str, ...]:
    """Return `traits` as a tuple, or raise `ValueError` unless it is a list of known traits."""
    if not (isinstance(traits, list) and all(isinstance(trait, str) for trait in traits)):
        raise ValueError("'traits' must be a list of names, such as traits = [\"frame\"]")
    for trait in traits:
        if trait not in TRAITS:
            from difflib import get_close_matches

            hints = (f"; did you mean `{name}`?" for name in get_close_matches(trait, TRAITS, n=1))
            raise ValueError(f"unknown trait {trait!r}{''.join(hints)}")
    return tuple(traits)


def _parse_entries(
    group: Mapping[str, Any], library: str
) -> Iterator[tuple[list[str], CatalogueEntry]]:
    if not isinstance(group, dict):
        raise ValueError("entries are arrays of tables, such as [[function]]")
    if unknown_keys := set(group) - _ENTRY_KEYS:
        raise ValueError(f"unknown key {min(unknown_keys)!r}")
    role, form, args = group.get("role"), group.get("form", ""), group.get("args", {})
    if not isinstance(role, str) or role not in FORMS_BY_ROLE:
        raise ValueError(f"role {role!r} is not one of {', '.join(FORMS_BY_ROLE)}")
    if not isinstance(form, str) or form not in FORMS_BY_ROLE[role]:
        raise ValueError(f"role {role!r} has no form {form!r}")
    if group.get("step", "scale") not in get_args(Role):
        raise ValueError(f"step {group['step']!r} is not one of {', '.join(get_args(Role))}")
    if role == "learns" and "step" not in group and form in ("", "at-once", "in-place", "train"):
        raise ValueError("role 'learns' needs a 'step'")
    if group.get("axis", 0) not in (-1, 0, 1):
        raise ValueError("'axis' must be 0, 1 or -1")
    if not isinstance(args, dict) or not all(
        isinstance(aliases, list) for aliases in args.values()
    ):
        raise ValueError("'args' must give each meaning a list, such as data = [0, \"X\"]")
    conditions = group.get("stateless_when", {})
    if not isinstance(conditions, dict) or not all(
        isinstance(value, str | int | float) for value in conditions.values()
    ):
        raise ValueError("'stateless_when' must give each keyword a constant, such as k = \"all\"")
    settings = {**group, "traits": _parse_traits(group.get("traits", []))}
    for dotted_name in _parse_name_list(settings.pop("names", None), "names"):
        *packages, name = dotted_name.split(".")
        yield packages, CatalogueEntry(name=name, library=library, **settings)


@cache
def load_catalogue(extra_paths: tuple[str, ...] = ()) -> Catalogue:
    """Return a catalogue of the bundled library files, overridden by those in `extra_paths`."""
    bundled_files = files("leakaudit.rules").joinpath("libraries").iterdir()
    catalogue = Catalogue()
    for file in (*sorted(bundled_files, key=lambda file: file.name), *map(Path, extra_paths)):
        try:
            catalogue.add_library(tomllib.loads(file.read_text("utf-8-sig")), file.name)
        except OSError as error:
            raise CatalogueError(f"{file.name}: {error.strerror}") from None
        except (ValueError, TypeError) as error:
            raise CatalogueError(f"{file.name}: {error}") from None
    return catalogue
