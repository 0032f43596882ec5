"""The features and targets of a file, ready for preprocessing."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.arrays import Array
from ..operators.sources import is_dask
from ..results.preprocessing import Preprocessing
from .cells import (
    build_spelling_map,
    coerce_numbers,
    has_numeric_dtype,
    parse_labels,
    parse_numbers,
)


@dataclass(frozen=True)
class Table:
    """The samples of a data file.

    Attributes:
        X: A data frame of numeric and text columns, a matrix, or a Dask data frame.
        row_numbers: The row of the file that each sample comes from.
        target: The verbatim cells of the target column, or None.
        has_continuous_target: Whether the target suggests regression rather than classification.
        weights: The sample weights, or None.
        dropped_rows: The numbers of the rows that were dropped for their missing values.
        free_text_columns: The names of the columns to encode by tf-idf.
        header: The names of all columns of the file, in order.
        first_index: The index of the first feature in a LIBSVM file.
        feature_indices: The LIBSVM index of each feature, or None if they are consecutive.
        decimal: The decimal mark of the numbers in ``target``.
    """

    X: Any
    row_numbers: Array
    target: Any = None
    has_continuous_target: bool = False
    weights: Any = None
    dropped_rows: tuple[int, ...] = ()
    free_text_columns: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    first_index: int = 1
    feature_indices: Array | None = None
    decimal: str = "."

    @property
    def is_lazy(self) -> bool:
        return is_dask(self.X)

    def parse_values(self) -> Array:
        """Return the target as floats."""
        return parse_numbers(self.target, self.decimal).to_numpy()

    def parse_labels(self) -> Array:
        """Return the target as class labels."""
        return parse_labels(self.target, self.decimal).to_numpy()

    def match_labels(self, classes: Array) -> Array:
        """Return the target as labels of the same type as a model's ``classes``."""
        if has_numeric_dtype(classes):
            return coerce_numbers(self.target, self.decimal).to_numpy()
        cells = parse_labels(self.target) if has_numeric_dtype(self.target) else self.target
        class_by_text = {str(label): label for label in classes}
        spellings = build_spelling_map(class_by_text)
        class_by_text = {spelling: class_by_text[text] for spelling, text in spellings.items()}
        return np.array([class_by_text.get(cell, cell) for cell in map(str, cells)], dtype=object)

    def select_samples(self, mask: Array) -> "Table":
        """Return the table of the samples where the boolean ``mask`` is true."""
        if self.is_lazy:
            row_mask = np.zeros(max((self.row_numbers[-1], *self.dropped_rows)) + 1, bool)
            row_mask[self.row_numbers[mask]] = True
            X = self.X.map_partitions(_filter_partition, np.packbits(row_mask), meta=self.X._meta)
        else:
            X = self.X[mask]
        target, weights = (None if v is None else v[mask] for v in (self.target, self.weights))
        return replace(
            self, X=X, row_numbers=self.row_numbers[mask], target=target, weights=weights
        )

    def fit_preprocessing(self, standardize: bool = False) -> Preprocessing:
        return replace(
            Preprocessing.fit(self.X, standardize, self.free_text_columns),
            target=getattr(self.target, "name", None),
            header=self.header,
            first_index=self.first_index,
            feature_indices=self.feature_indices,
        )


def _filter_partition(partition: Any, packed_mask: Array) -> Any:
    rows = partition.index.to_numpy()
    return partition[(packed_mask[rows // 8] >> (7 - rows % 8)) & 1 == 1]
