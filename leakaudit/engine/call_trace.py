"""The calls recorded during a run, and the rows passed to each."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from leakaudit.records import Location, Rows

if TYPE_CHECKING:
    import pandas as pd


class TracedCall(NamedTuple):
    """One recorded call of an estimator method or a metric."""

    step: str
    """The name of the estimator's class or of the metric."""
    method: str
    location: Location
    rows: Rows
    saw_outcome: bool
    fold: tuple[int, ...]
    """The number of each fold that contains `rows`, outermost first."""
    features: Any = None
    """The names or indices of the features that a selector retained."""
    parameters: Mapping[str, Any] | None = None

    @property
    def is_fit(self) -> bool:
        return "fit" in self.method


class CallTrace(NamedTuple):
    """The calls of a run, in order. Rows are stored as bitsets and converted to IDs on demand."""

    calls: tuple[TracedCall, ...]
    row_ids_by_source: Mapping[Hashable, Any]
    """The row identifiers of each source. Rows of other sources are identified by index."""

    def get_row_ids(self, rows: Rows) -> list[Any] | None:
        """Return the distinct identifiers of `rows` in source order, or None if `rows` is not
        concrete.
        """
        from leakaudit.records.masks import convert_bitset_to_mask

        by_source = rows.get_bitsets_by_source(layer=0)
        if by_source is None:
            return None
        row_ids: list[Any] = []
        for source, bits in by_source.items():
            (positions,) = convert_bitset_to_mask(bits, bits.bit_length()).nonzero()
            names = self.row_ids_by_source.get(source)
            row_ids += (positions if names is None else names[positions]).tolist()
        return row_ids

    def to_data_frame(self, *, only_fits: bool) -> pd.DataFrame:
        import pandas as pd

        records: Iterable[tuple[Any, ...]] = (
            (order, *call[:3], self.get_row_ids(call.rows), *call[4:])
            for order, call in enumerate(self.calls)
            if call.is_fit or not only_fits
        )
        return pd.DataFrame(records, columns=["order", *TracedCall._fields])
