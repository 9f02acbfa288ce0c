"""Decides which literals a report may quote. Every other string and long number is masked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from leakaudit.redaction.sensitive_text import (
    MASK,
    get_data_file_name,
    mask_path,
    mask_sensitive_text,
)

_SEPARATOR = re.compile(r"(?:\\[ntrs]\+?|[\W_]){0,2}")
_ONE_WORD_STRING = re.compile(r"""(?<=["'])\w+(?=["'])""")
_MIN_MASKED_DIGITS = 4


@dataclass(frozen=True)
class Allowlist:
    """The literals of one audited file that the analysis determined are safe to quote."""

    values: frozenset[str] = frozenset()
    """Option values and column names. Numbers are stored in their `str` format."""
    file_names: frozenset[str] = frozenset()
    """The base names of the data files that are read."""

    def mask_string(self, text: str) -> str:
        """Return the redacted form of `text`, the source between the quotes of a string."""
        if _SEPARATOR.fullmatch(text):
            return text
        if text in self.values:
            return mask_sensitive_text(text)
        return mask_path(text) if get_data_file_name(text) in self.file_names else MASK

    def mask_number(self, text: str) -> str:
        """Return the redacted form of the numeric literal `text`, retaining short or round ones."""
        text_without_separators = text.replace("_", "").lower()
        mantissa = re.sub(r"^0[xob]|(?<=[\d.])e[+-]?\d{1,2}$|\.0*$", "", text_without_separators)
        digits = mantissa.replace(".", "").lstrip("0")
        is_allowed = len(digits) < _MIN_MASKED_DIGITS or len(digits.rstrip("0")) == 1
        return text if is_allowed or text_without_separators in self.values else MASK

    def mask_name(self, name: str) -> str:
        """Mask the Python identifier `name` if it may be a sample ID, as in `counts.GSM1234567`."""
        return MASK if re.search(r"\d{5}", name) and name not in self.values else name

    def allow_generated_strings(self, original_code: str, new_code: str) -> Allowlist:
        """Return a copy that allows the one-word strings that a repair wrote, such as step names.

        A string that extends a masked one, as `model__key` does, stays masked.
        """
        masked = set(_ONE_WORD_STRING.findall(original_code)) - self.values
        generated = (
            word
            for word in _ONE_WORD_STRING.findall(new_code)
            if masked.isdisjoint([word, word.partition("__")[2]])
        )
        return replace(self, values=self.values.union(generated))


def build_allowlist(
    known_literals: Iterable[str], subjects: Iterable[str], inputs: Iterable[str]
) -> Allowlist:
    """Return an allowlist of `known_literals`, the columns in `subjects`, and `inputs`.

    Column names are the text between backticks; only the base names of `inputs` are allowed.
    """
    columns = (name for subject in subjects for name in subject.split("`")[1::2])
    return Allowlist(
        frozenset([*known_literals, *columns]),
        frozenset(filter(None, map(get_data_file_name, inputs))),
    )
