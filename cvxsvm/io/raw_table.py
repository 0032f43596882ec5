"""The parsed cells of a file, before its columns are assigned roles."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..exceptions import InputError
from .cells import has_numeric_dtype, is_numeric


@dataclass(frozen=True)
class RawTable:
    """A data frame of numeric and text columns, indexed by the row numbers of the file.

    Attributes:
        frame: The cells, or only the first rows if ``lazy_frame`` is set.
        read_verbatim: Returns all rows of the named columns, without converting text to numbers.
        has_header: Whether the column names come from the file.
        decimal: The decimal mark of the numbers in text columns.
        lazy_frame: All rows as a Dask data frame, if they stay on disk.
        categorical: The columns that the file declares to be categorical.
        unnamed: The columns that have no name in the file, and are named by position.
    """

    frame: Any
    read_verbatim: Callable[[list[str]], Any]
    has_header: bool = True
    decimal: str = "."
    lazy_frame: Any = None
    categorical: tuple[str, ...] = ()
    unnamed: frozenset[str] = frozenset()

    @classmethod
    def from_frame(cls, frame: Any) -> "RawTable":
        """Wrap a data frame whose columns already have their final dtypes."""
        return cls(frame, frame.__getitem__)

    def is_numeric(self, name: str) -> bool:
        """Return whether the column ``name`` is meant to hold numbers."""
        predicate = is_numeric if self.lazy_frame is None else has_numeric_dtype
        return name not in self.categorical and predicate(self.frame[name])

    def resolve_column(self, key: str) -> str:
        """Return the column name for ``key``: a name, or a position (1 is first, -1 is last)."""
        names = list(self.frame)
        if key in names:
            return key
        if key.removeprefix("-").isdecimal() and 1 <= abs(int(key)) <= len(names):
            return names[int(key) - (int(key) > 0)]
        raise InputError(
            f"there is no column {key!r}. Specify a position from 1 to {len(names)}, -1 for the "
            f"last, or a name: {format_items(names, 20)}."
        )


def build_default_names(column_count: int) -> tuple[str, ...]:
    """Return the names of columns that a file leaves unnamed."""
    return tuple(f"column {j + 1}" for j in range(column_count))


def check_unique_names(names: Iterable[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {format_items(duplicates)}. Rename them.")


def format_items(items: Iterable[Any], max_count: int = 6) -> str:
    """Return a comma-separated list of at most ``max_count`` items, for a message."""
    texts = [repr(item) if isinstance(item, str) else str(item) for item in items]
    omitted_count = len(texts) - max_count
    return ", ".join(texts[:max_count]) + f" and {omitted_count:,} more" * (omitted_count > 0)
