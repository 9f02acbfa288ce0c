"""The upper bound of a slice by label, which includes the rows that carry that label."""

import re
from collections.abc import Hashable
from typing import NamedTuple

_ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d( \d\d(:\d\d){0,2})?)?)?")


class InclusiveBound(NamedTuple):
    """The position after the last row whose label has the value key `label`."""

    label: Hashable

    def includes_label(self, label: Hashable) -> bool | None:
        """Return whether the value key `label` precedes this bound, or None if it is unknown.

        A partial date such as `"2020"` covers its whole period.
        """
        if label == self.label:
            return True
        end, start = _get_date(self.label), _get_date(label)
        return start[: len(end)] <= end if start and end else None


def _get_date(key: Hashable) -> str | None:
    match key:
        case ("is", str(text)) if _ISO_DATE.fullmatch(text):
            return text
    return None
