"""The dual problem over the rationals, and an active-set method that solves it exactly.

    maximise Σ α − ½ αᵀQ α − ½ Σ diagonal α²
    subject to 0 ≤ α ≤ upper_bound, and Σ α y = 0 if b is free

Vectors are NumPy object arrays of FLINT rationals. From the optimal active set, one linear solve
is sufficient.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat

from .._utils.arrays import Array


class UnboundedDualError(Exception):
    """The dual is unbounded along the ray ``args[0]``, so the hard-margin problem is infeasible."""


def to_column(values: Any) -> fmpq_mat:
    return fmpq_mat(len(values), 1, list(values))


def to_vector(matrix: Any) -> Array:
    return np.array(matrix.entries(), dtype=object)


@dataclass(frozen=True)
class RationalDual:
    K: fmpq_mat  # the kernel matrix; Q = diag(y) K diag(y)
    y: Array
    upper_bound: Array | None
    diagonal: Array
    free_intercept: bool

    def compute_scores(self, alpha: Array) -> Array:
        return to_vector(self.K * to_column(alpha * self.y))

    def compute_gradient(self, alpha: Array) -> Array:
        return 1 - self.y * self.compute_scores(alpha) - self.diagonal * alpha

    def can_increase(self, alpha: Array) -> Array:
        return np.ones(len(alpha), bool) if self.upper_bound is None else alpha < self.upper_bound

    def compute_intercept_interval(self, alpha: Array, gradient: Array) -> tuple[fmpq, fmpq]:
        """Return the lower and upper bounds on b that the KKT conditions imply."""
        if not self.free_intercept:
            return fmpq(0), fmpq(0)
        bounds, can_increase, can_decrease = self.y * gradient, self.can_increase(alpha), alpha > 0
        return (
            max(bounds[np.where(self.y > 0, can_increase, can_decrease)]),
            min(bounds[np.where(self.y > 0, can_decrease, can_increase)]),
        )

    def find_violators(self, alpha: Array, reduced_gradient: Array) -> Array:
        """Return the indices of the multipliers that violate the KKT conditions."""
        return np.flatnonzero(
            (reduced_gradient > 0) & self.can_increase(alpha) | (reduced_gradient < 0) & (alpha > 0)
        )

    def build_kkt_matrix(self, indices: list[int]) -> fmpq_mat:
        """Return the KKT matrix for the free multipliers ``indices``, in the unknowns α y and b."""
        rows: list[list[Any]] = [
            [self.K[i, j] + self.diagonal[i] if i == j else self.K[i, j] for j in indices]
            for i in indices
        ]
        if self.free_intercept:
            rows = [[*row, 1] for row in rows] + [[1] * len(indices) + [0]]
        return fmpq_mat(rows)


def solve_dual(dual: RationalDual, alpha: Array) -> Array:
    """Return the optimal multipliers, starting from any ``alpha`` that satisfies the bounds.

    The dual objective never decreases, and each pivot selects the lowest eligible index, which is
    Bland's anti-cycling rule.
    """
    alpha = _restore_feasibility(dual, alpha)
    free_indices = np.flatnonzero((alpha > 0) & dual.can_increase(alpha)).tolist()
    while True:
        if null_direction := _find_null_direction(dual, free_indices):
            indices, direction = null_direction
            if not (step_limits := _compute_step_limits(dual, alpha, indices, direction)):
                ray = alpha * 0
                ray[indices] = direction
                raise UnboundedDualError(ray)
            step, blocking_index = min(step_limits)
            alpha[indices] += direction * step
            free_indices.remove(blocking_index)
            continue
        gradient = dual.compute_gradient(alpha)
        b = sum(dual.compute_intercept_interval(alpha, gradient)) / 2
        if free_indices:
            rhs = to_column([*(dual.y * gradient)[free_indices], *[0] * dual.free_intercept])
            solution = to_vector(dual.build_kkt_matrix(free_indices).solve(rhs))
            direction = dual.y[free_indices] * solution[: len(free_indices)]
            step, blocking_index = min(
                _compute_step_limits(dual, alpha, free_indices, direction), default=(1, -1)
            )
            alpha[free_indices] += direction * min(step, 1)
            if step < 1:
                free_indices.remove(blocking_index)
                continue
            b, gradient = solution[-1] * int(dual.free_intercept), dual.compute_gradient(alpha)
        if not len(violators := dual.find_violators(alpha, gradient - dual.y * b)):
            return alpha
        free_indices.append(int(violators[0]))


def _restore_feasibility(dual: RationalDual, alpha: Array) -> Array:
    """Enforce Σ α y = 0 by decreasing multipliers, those at their upper bound last."""
    alpha = alpha.copy()
    residual: Any = alpha @ dual.y if dual.free_intercept else 0
    for i in np.argsort(~dual.can_increase(alpha), kind="stable"):
        if residual * dual.y[i] > 0:
            decrease = min(alpha[i], abs(residual))
            alpha[i], residual = alpha[i] - decrease, residual - decrease * dual.y[i]
    return alpha


def _find_null_direction(
    dual: RationalDual, free_indices: list[int]
) -> tuple[list[int], Array] | None:
    """Return dependent indices and a direction that preserves w and does not decrease Σ α."""
    if not free_indices or dual.diagonal.all():  # a positive diagonal makes Q + diag nonsingular
        return None
    for exponent in range(len(free_indices).bit_length() + 1):
        indices = free_indices[: 2**exponent]  # a short prefix is usually dependent already
        basis, nullity = dual.build_kkt_matrix(indices).numer_denom()[0].nullspace()
        if nullity:
            direction = dual.y[indices] * [fmpq(basis[k, 0]) for k in range(len(indices))]
            return indices, direction if direction.sum() >= 0 else -direction
    return None


def _compute_step_limits(
    dual: RationalDual, alpha: Array, indices: list[int], direction: Array
) -> list[tuple[Any, int]]:
    """Return (step length, index) for each multiplier that reaches a bound along ``direction``."""
    components = list(zip(indices, direction, strict=True))
    limits = [(-alpha[i] / rate, i) for i, rate in components if rate < 0]
    if (bound := dual.upper_bound) is not None:
        limits += [((bound[i] - alpha[i]) / rate, i) for i, rate in components if rate > 0]
    return limits
