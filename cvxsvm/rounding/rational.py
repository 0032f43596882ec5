"""Exact corrections for linear equations, which no float64 point need satisfy."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.arrays import Array
from .ball import UNDERFLOW

SparseVector = dict[int, Fraction]
to_fractions: Any = np.frompyfunc(Fraction, 1, 1)


def convert_rows(A: sparse.csr_array) -> list[SparseVector]:
    """Return the rows of A as exact sparse vectors."""
    entries = list(zip(A.indices.tolist(), map(Fraction, A.data.tolist()), strict=True))
    return [dict(entries[start:stop]) for start, stop in zip(A.indptr, A.indptr[1:], strict=False)]


def multiply_vectors(a: SparseVector, b: SparseVector) -> Fraction:
    return sum((value * b[j] for j, value in a.items() if j in b), Fraction(0))


def bound_entries(x: SparseVector, length: int) -> Array:
    """Return upper bounds on the absolute values of x, with the excess of a ``Ball``'s radius."""
    bounds = np.zeros(length)
    bounds[list(x)] = [float(abs(value)) * 1.001 + UNDERFLOW * bool(value) for value in x.values()]
    return bounds


def solve_exactly(
    rows: Sequence[SparseVector], targets: Sequence[Fraction], scales: Array
) -> SparseVector | None:
    """Return an x with row·x = target for all ``rows``, or None if there is none.

    Gaussian elimination pivots on the largest ∣entry∣·``scales``, which keeps x/``scales`` small.
    Unknowns whose scale is 0 stay 0.
    """
    pivots: list[tuple[int, SparseVector, Fraction]] = []
    for row, target in zip(rows, targets, strict=True):
        row = {j: value for j, value in row.items() if value and scales[j]}
        for index, pivot_row, pivot_target in pivots:
            if index in row:
                factor = row[index] / pivot_row[index]
                row |= {j: row.get(j, 0) - factor * value for j, value in pivot_row.items()}
                row, target = {j: v for j, v in row.items() if v}, target - factor * pivot_target
        if row:
            pivots.append((max((abs(v) * scales[j], j) for j, v in row.items())[1], row, target))
        elif target:
            return None
    x: SparseVector = {}
    for index, row, target in reversed(pivots):
        x[index] = (target - multiply_vectors(row, x)) / row[index]
    return x
