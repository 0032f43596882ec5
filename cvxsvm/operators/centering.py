"""Exact centering of features that lie far from zero.

A feature near 1e6 costs six digits in every score. A free intercept allows it to be shifted, and
x − shift is exact when the two are within a factor of two (Sterbenz's lemma). The shifted problem
is therefore the user's problem to the last bit, and only the intercept is rounded on conversion.
"""

from fractions import Fraction

import numpy as np

from .._utils.arrays import EPS, Array
from ..rounding.ball import find_exact_midpoints
from .design import FeatureMatrix


def compute_exact_shift(features: FeatureMatrix) -> Array:
    return find_exact_midpoints(*features.column_bounds)


def shift_intercepts(b: Array, w: Array, shift: Array) -> Array:
    """Return b + w·shift for each class, with a single rounding."""
    shifted = np.flatnonzero(shift)
    sums = [
        Fraction(intercept) + sum(Fraction(weights[j]) * Fraction(shift[j]) for j in shifted)
        for intercept, weights in zip(b, np.atleast_2d(w), strict=True)
    ]
    return np.array(sums, dtype=float)


def round_to_original_coordinates(
    w: Array, b: Array, shift: Array, column_max_abs: Array
) -> tuple[Array, Array]:
    """Return the (w, b) for unshifted features that best approximates a centered model.

    The unshifted b is large, so it is rounded coarsely. One weight absorbs that error if it can.
    """
    original_b, w = shift_intercepts(b, w, -shift), w.copy()
    errors = b - shift_intercepts(original_b, w, shift)
    for weights, error in zip(np.atleast_2d(w), errors, strict=True):
        usable = np.flatnonzero(weights * shift)
        new_errors = EPS * abs(weights * shift)[usable]
        new_errors += abs(error * column_max_abs[usable] / shift[usable])
        if len(usable) and new_errors.min() < abs(error) / 4:
            j = usable[new_errors.argmin()]
            weights[j] += error / shift[j]
    return w, original_b
