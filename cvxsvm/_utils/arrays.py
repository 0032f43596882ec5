"""Array types and conversions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Value = Any  # a number, an array or a CVXPY expression

EPS = float(np.finfo(float).eps)


def to_dense(X: Any) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def estimate_sum_error(term_count: int) -> float:
    """Estimate the rounding error of a float64 sum, relative to the sum of absolute values.

    The errors are modeled as a random walk, so this is a typical value and not a bound.
    """
    return EPS * (1 + term_count**0.5 / 8)
