"""Validation of a user's weights, intercepts and multipliers, shaped as in a ``Solution``."""

from typing import Any

import numpy as np

from .._utils.arrays import Array, to_dense
from ..exceptions import InputError
from ..operators.inputs import validate_values
from .specification import Specification


def validate_shape(values: Any, shape: tuple[int, ...], name: str) -> Array:
    """Return finite ``values`` in ``shape``. Axes of length 1, as in ``coef_``, are ignored."""
    values = np.asarray(to_dense(values), dtype=object if isinstance(values, list) else None)
    if values.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(f"{name} must have shape {shape}, not {values.shape}.")
    return validate_values(values.ravel(), values.size, name).reshape(shape)


def validate_per_sample(
    problem: Specification, values: Any, entry_shape: tuple[int, ...], name: str
) -> Array:
    """Return the entries of the samples with positive weight, on the last axis."""
    values = validate_shape(values, (problem.data.sample_count, *entry_shape), name).T
    selected = problem.selection.select_weighted(values)
    if not np.array_equal(problem.selection.expand_to_all_samples(selected), values):
        raise InputError(
            f"{name} must be 0 for samples whose weight is 0: they are not part of the problem."
        )
    return np.array(selected, order="C")


def validate_alpha(problem: Specification, alpha: Any) -> Array:
    """Return the dual variables of the standard form."""
    form = problem.standard_form
    return form.loss.split_duals(
        validate_per_sample(problem, alpha, form.multiplier_shape, "alpha")
    )


def validate_intercept(problem: Specification, w: Array, b: Any) -> tuple[Array, Array]:
    """Return the offsets u, and the mask of those that ``b`` determines. The others are 0."""
    form = problem.standard_form
    intercept_count, offset_count = form.margin.intercept_count, len(form.offset_linear_term)
    u, fixed_mask = np.zeros(offset_count), np.zeros(offset_count, bool)
    if b is not None:
        b = validate_shape(b, form.margin.score_shape or (1,), "b")
        if problem.task == "novelty":
            u[-1], fixed_mask[-1] = -b[0], True
        elif intercept_count:
            u[:intercept_count], fixed_mask[:intercept_count] = form.shift_offsets(w, b), True
        elif b.any():
            raise InputError(f"{problem!r} has no intercept, so b must be 0 or None.")
    return u, fixed_mask
